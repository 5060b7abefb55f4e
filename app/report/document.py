"""What a report is made of. The page and the manuscript's files are two renderings of the same sections."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

from app.report.schemas import ReportFigure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Tone = Literal["supported", "weak", "none"]
Value = str | float | bool | None

_MOST_COLUMNS, _BLOCK_COLUMNS = 8, 7  # beside the first: what fits across A4
_MOST_NAME_LETTERS = 240
_NUMBERED = re.compile(r"\b[Ss]ubtypes? \d+((, | and )\d+)*\b(?![.,]\d|%)")


class Cell(NamedTuple):
    text: str
    note: str = ""  # a smaller line below
    shade: Literal["above", "below"] | None = None
    subtype: int | None = None  # whose name the text is
    indented: bool = False


@dataclass(frozen=True)
class Table:
    """The first cell of each row names it. A table that is too wide for a page is printed in blocks of columns."""

    name: str  # of its file
    title: str
    caption: str
    header: Sequence[Cell | str]
    rows: Sequence[Sequence[Cell | str]]
    prose_columns: tuple[int, ...] = ()  # those that hold words and not numbers
    most_on_page: int | None = None  # of the rows; the files have all
    most_columns: int = _MOST_COLUMNS  # more fit if all are narrow

    def blocks(self) -> Iterator["Table"]:
        """Each repeats the first column."""
        n_columns = len(self.header) - 1
        width = (
            n_columns
            if n_columns <= self.most_columns
            else math.ceil(n_columns / math.ceil(n_columns / _BLOCK_COLUMNS))
        )
        for start in range(1, n_columns + 1, width):
            header, *rows = ([row[0], *row[start : start + width]] for row in (self.header, *self.rows))
            prose = tuple(column - start + 1 for column in self.prose_columns if column >= start)
            yield replace(self, header=header, rows=rows, prose_columns=prose)


@dataclass(frozen=True)
class Chart:
    """A figure that is not drawn yet. It shows nothing but `data`, which is published and so lists no patient."""

    name: str  # of its files
    title: str
    caption: str
    data: Sequence[dict[str, Value]]
    height: float  # in inches, without a legend
    draw: Callable[["Figure"], None]


class Heading(NamedTuple):
    text: str


class Note(NamedTuple):
    """A paragraph in small print."""

    text: str


class Alarm(NamedTuple):
    text: str


class Bullets(NamedTuple):
    items: Sequence[str]


# A string is a paragraph. In any prose, `this` is set as code, and "subtype 2" gets that subtype's name beside it.
Part = str | Heading | Note | Alarm | Bullets | Table | Chart | ReportFigure


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[Part | None]
    methods: Sequence[str] = ()  # sentences for the report's methods
    tone: Tone | None = None  # sets it in a coloured box


@dataclass(frozen=True)
class Document:
    title: str
    about: str  # the dataset, the date and the like
    names: list[str]  # of the subtypes
    sections: Sequence[Section]
    methods: Sequence[str]  # paragraphs
    drawn: Mapping[str, str]  # the SVG of those charts that need not be drawn again

    def with_names(self, prose: str) -> str:
        """Unless so many long names would bury what it says."""

        def named(number: re.Match[str]) -> str:
            name = _own_name(self.names, int(number[0]))
            return number[0] if name is None else f"{number[0]} “{name}”"

        whole = _NUMBERED.sub(lambda found: re.sub(r"\d+", named, found[0]), prose)
        return whole if len(whole) - len(prose) <= _MOST_NAME_LETTERS else prose

    def plain(self, prose: str) -> str:
        return self.with_names(prose.replace("`", ""))


Kind = TypeVar("Kind", Table, Chart)


def parts_of(sections: Iterable[Section], kind: type[Kind]) -> Iterator[Kind]:
    return (part for section in sections for part in section.parts if isinstance(part, kind))


def as_cell(cell: Cell | str) -> Cell:
    return Cell(cell) if isinstance(cell, str) else cell


def default_names(n_subtypes: int) -> list[str]:
    return [f"Subtype {subtype}" for subtype in range(n_subtypes)]


def has_own_names(names: Sequence[str]) -> bool:
    return list(names) != default_names(len(names))


def _own_name(names: Sequence[str], subtype: int) -> str | None:
    return names[subtype] if subtype < len(names) and names[subtype] != f"Subtype {subtype}" else None


def subtype_name(names: Sequence[str], subtype: int) -> str:
    """A name of the user's own follows the number, which is what the API answers with."""
    if name := _own_name(names, subtype):
        return f"{subtype} {name}"
    return "All patients" if len(names) == 1 else f"Subtype {subtype}"


def subtype_columns(names: Sequence[str], subtype: int) -> dict[str, Value]:
    """For a chart's data."""
    return {"subtype": subtype, "name": _own_name(names, subtype) or f"Subtype {subtype}"}


def subtype_cell(names: Sequence[str], subtype: int, note: str = "") -> Cell:
    return Cell(subtype_name(names, subtype), note, subtype=subtype)
