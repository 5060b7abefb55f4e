"""A file's table, as text. Typing comes later, in one place."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from app import limits
from app.errors import InputError, TooLargeError
from app.ingest.numbers import decimal_mark
from app.ingest.options import DecimalMark
from app.ingest.spelling import name_key
from models.arrays import Ints


@dataclass(frozen=True)
class Sheet:
    name: str
    frame: pl.DataFrame
    row_numbers: Ints  # as a spreadsheet would show them
    usual_mark: DecimalMark | None = "."  # for a file that does not show its decimal mark

    def place(self, row: int) -> str:
        return f"{self.name}, row {self.row_numbers[row]}"

    @cached_property
    def mark(self) -> DecimalMark | None:
        """None if the file leaves its decimal mark open."""
        parts = [column.filter(column.str.contains(r"\d[.,]\d")).head(1000) for column in self.frame]
        marked = pl.concat(parts).str.strip_chars()
        return decimal_mark(marked) or (None if marked.str.contains(r"\d,\d{3}\b").any() else self.usual_mark)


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
