"""A file's table, as text. Typing comes later, in one place."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from app import limits
from app.errors import InputError, TooLargeError
from app.ingest.formats.texts import Texts
from app.ingest.options import DecimalMark, ReadOptions
from app.ingest.values.numbers import decimal_mark
from app.ingest.values.spelling import name_key
from models.numerics.arrays import Bools, Ints


@dataclass(frozen=True)
class Sheet:
    name: str
    columns: dict[str, Texts]
    row_numbers: Ints  # as a spreadsheet would show them
    usual_mark: DecimalMark | None = "."  # for a file that does not show its decimal mark

    def __len__(self) -> int:
        return len(self.row_numbers)

    @cached_property
    def frame(self) -> pl.DataFrame:
        """For a small table."""
        return pl.DataFrame({name: texts.cells() for name, texts in self.columns.items()})

    def place(self, row: int) -> str:
        return f"{self.name}, row {self.row_numbers[row]}"

    def first_place(self, rows: Bools, column: str) -> str:
        return f"{self.place(int(np.argmax(rows)))}, column '{column}'"

    def keep(self, rows: Bools) -> Self:
        if rows.all():
            return self
        columns = {name: texts.take(rows) for name, texts in self.columns.items()}
        return replace(self, columns=columns, row_numbers=self.row_numbers[rows])

    def mark_under(self, options: ReadOptions) -> DecimalMark | None:
        """None if the options and the file leave its decimal mark open."""
        return options.decimal_mark or self._shown_mark or options.usual_mark or self._assumed_mark

    @cached_property
    def _shown_mark(self) -> DecimalMark | None:
        return decimal_mark(self.marked())

    @cached_property
    def _assumed_mark(self) -> DecimalMark | None:
        return None if self.marked().str.contains(r"\d,\d{3}\b").any() else self.usual_mark

    def marked(self, most: int = 2000) -> pl.Series:
        """Of each column's first texts, those with a point or comma between digits."""
        labels = pl.concat([texts.labels.head(most) for texts in self.columns.values()])
        return labels.filter(labels.str.contains(r"\d[.,]\d"))


def as_text(column: pl.Series, file: str) -> pl.Series:
    if column.dtype.is_nested() or column.dtype == pl.Object:
        raise InputError(f"{file}, column '{column.name}': a cell must hold one value, not a list or a structure")
    if column.dtype == pl.Duration:
        raise InputError(f"{file}, column '{column.name}': save durations as numbers")
    if column.dtype.is_float():
        # pandas turns whole numbers into floats once one is missing, and ids must still join.
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String)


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
        raise InputError(f"{file}: columns {first} and {second} have the same name")
