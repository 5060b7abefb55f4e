"""What a report is made of. The page and the manuscript's files are two renderings of the same sections."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Tone = Literal["supported", "weak", "none"]
Value = str | float | bool | None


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
Part = str | Heading | Note | Alarm | Bullets | Table | Chart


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


Kind = TypeVar("Kind", Table, Chart)


def parts_of(sections: Iterable[Section], kind: type[Kind]) -> Iterator[Kind]:
    return (part for section in sections for part in section.parts if isinstance(part, kind))


def as_cell(cell: Cell | str) -> Cell:
    return Cell(cell) if isinstance(cell, str) else cell


def default_names(n_subtypes: int) -> list[str]:
    return [f"Subtype {subtype}" for subtype in range(n_subtypes)]


def subtype_name(names: Sequence[str], subtype: int) -> str:
    """A name of the user's own follows the number, which is what the API answers with."""
    plain = f"Subtype {subtype}"
    return plain if subtype >= len(names) or names[subtype] == plain else f"{subtype} {names[subtype]}"


def subtype_cell(names: Sequence[str], subtype: int, note: str = "") -> Cell:
    return Cell(subtype_name(names, subtype), note, subtype=subtype)
