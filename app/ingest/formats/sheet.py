"""A file's table, and where its header is."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from app import limits
from app.errors import InputError, TooLargeError
from app.ingest.options import DecimalMark, FileOptions, ReadOptions
from app.ingest.values.cells import Cells
from app.ingest.values.numbers import decimal_mark
from app.ingest.values.spelling import name_key
from models.numerics.arrays import Bools, Ints

HEADER_SAMPLE = 60  # rows
UNCOMPUTED = "#UNCOMPUTED!"  # stands for a formula that has no saved result

_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")


@dataclass(frozen=True)
class Sheet:
    name: str
    columns: dict[str, Cells]
    row_numbers: Ints  # as a spreadsheet would show them
    usual_mark: DecimalMark | None = "."  # for a file that does not show its decimal mark
    variable_labels: dict[str, str] = field(default_factory=dict)  # by column, as Stata, SAS and SPSS keep them
    has_uncomputed: bool = False
    own: FileOptions = field(default_factory=FileOptions)  # as given for this file, or as its content shows
    header: tuple[str, ...] = ()  # name keys, as it came
    warnings: tuple[str, ...] = ()  # for the upload's summary, if it is read

    def __len__(self) -> int:
        return len(self.row_numbers)

    def rows(self) -> list[dict[str, str]]:
        """Of a small table: each row's filled cells, by name key."""
        frame = pl.DataFrame({name_key(name): cells.to_series() for name, cells in self.columns.items()})
        return [{name: cell for name, cell in row.items() if cell} for row in frame.iter_rows(named=True)]

    def find(self, name: str | None) -> str | None:
        """The column that an option names, as the table spells it."""
        return self._by_key.get(name_key(name or ""))

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {name_key(name): name for name in self.columns}

    def noting(self, *warnings: str, **found: Any) -> Self:
        """`found` are options that its content showed."""
        return replace(self, warnings=self.warnings + warnings, own=self.own.model_copy(update=found))

    def place(self, row: int) -> str:
        return f"{self.name}, row {self.row_numbers[row]}"

    def refuse(self, rows: Bools, column: str, cause: str) -> None:
        """Names the first of these rows, if there is one."""
        if rows.any():
            raise InputError(f"{self.place(int(np.argmax(rows)))}, column '{column}': {cause}")

    def keep(self, rows: Bools) -> Self:
        if rows.all():
            return self
        columns = {name: cells.take(rows) for name, cells in self.columns.items()}
        return replace(self, columns=columns, row_numbers=self.row_numbers[rows])

    def mark_under(self, options: ReadOptions) -> DecimalMark | None:
        """None if the options and the file leave its decimal mark open."""
        given = self.own.decimal_mark or options.decimal_mark
        return given or self._shown_mark or options.usual_mark or self._assumed_mark

    @cached_property
    def _shown_mark(self) -> DecimalMark | None:
        return decimal_mark(self.marked())

    @cached_property
    def _assumed_mark(self) -> DecimalMark | None:
        return None if self.marked().str.contains(r"\d,\d{3}\b").any() else self.usual_mark

    def marked(self, most: int = 2000) -> pl.Series:
        """Of each column's first texts, those with a point or comma between digits. Typed cells show no mark."""
        heads = [cells.distinct.head(most) for cells in self.columns.values()]
        labels = pl.concat(
            head["label"] if head.width == 1 else head.filter(pl.all_horizontal(pl.exclude("label").is_null()))["label"]
            for head in heads
        )
        return labels.filter(labels.str.contains(r"\d[.,]\d"))


def find_header(rows: list[list[str]]) -> tuple[int, int]:
    """The first row that fills about as many cells as the rows below it, since titles fill fewer. Also returns how
    many rows have the commonest width."""
    filled = [sum(map(bool, row)) for row in rows]
    widths = Counter(len(row) for row, count in zip(rows, filled, strict=True) if count > 1)
    if not widths:
        return int(np.argmax(filled)), 0
    width, agreeing = widths.most_common(1)[0]
    fullest = max(count for row, count in zip(rows, filled, strict=True) if len(row) == width)
    enough = max(2, fullest - 1) if fullest < 8 else 3 * fullest // 4
    candidates = [number for number, count in enumerate(filled) if count >= enough]
    return next((number for number in candidates if not rows[number][0].startswith("# ")), candidates[0]), agreeing


def column_names(header: list[str], header_row: int, file: str) -> list[str]:
    if not any(header):
        raise InputError(f"{file} is empty")
    if 2 * sum(bool(_NUMBER.fullmatch(name)) for name in header) >= len(header):
        raise InputError(f"{file}: row {header_row} holds numbers where the column names belong")
    names = [name or f"unnamed {position}" for position, name in enumerate(header, 1)]
    check_header(names, file)
    return names


def without_blanks(sheet: Sheet, header: list[str]) -> Sheet:
    """Without empty rows, repeats of the header, and columns that have neither a name nor a value."""
    filled = np.zeros(len(sheet), bool)
    for cells in sheet.columns.values():
        if not filled.all():
            filled |= cells.filled
    headed = list(zip(header, sheet.columns.items(), strict=True))
    header_again = np.all([cells.where(cells.labels == given) for given, (_, cells) in headed[:3]], axis=0)
    columns = {name: cells for given, (name, cells) in headed if given or cells.filled.any()}
    return replace(sheet, columns=columns).keep(filled & ~header_again)


def check_size(width: int, height: int, file: str) -> None:
    if width * height > limits.CELLS:
        raise TooLargeError(f"{file} has more than {limits.CELLS:,} cells")


def check_header(names: list[str], file: str) -> None:
    if len(names) > limits.COLUMNS:
        raise TooLargeError(f"{file} has more than {limits.COLUMNS:,} columns")
    for position, name in enumerate(names, 1):
        if len(name) > limits.NAME_LENGTH or "\0" in name:
            raise InputError(f"{file}: the name of column {position} is too long or holds a NUL character")
    key, count = Counter(map(name_key, names)).most_common(1)[0]
    if count > 1:
        first, second, *_ = (position for position, name in enumerate(names, 1) if name_key(name) == key)
        raise InputError(
            f"{file}: columns {first} and {second} have the same name; if the header has two rows, join them into one"
        )
