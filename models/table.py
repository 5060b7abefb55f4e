"""Typed columns over compressed rows of cells."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal, Self

import numpy as np

from models.arrays import Bools, Floats, Ints, owners, starts_of
from models.cells import LARGEST, MEAN, SUM, Cells, only, swap_absent, take_rows, transposed

ColumnType = Literal["real", "boolean", "epistemic", "ordinal", "categorical", "count", "periodic", "code", "date"]
# An anchor places a patient in time, as a birth date does. Lookups read it, but it is no input.
Role = Literal["input", "anchor", "outcome", "site", "ignored"]

FLAG_TYPES = ("boolean", "epistemic")


@dataclass(frozen=True)
class Column:
    """A cell holds a number: a value, the index of its level, 0 or 1 for a flag, a code's count, or a date's time."""

    name: str
    type: ColumnType
    role: Role = "input"
    levels: tuple[str, ...] = ()
    period: float | None = None
    # In a sparse column an absent cell is 0, and a missing value is stored as NaN. In any other it is missing.
    # Codes are sparse and never missing. A record's flags may be sparse too.
    sparse: bool = False
    unit: str | None = None

    @property
    def is_sparse_flag(self) -> bool:
        return self.sparse and self.type != "code"


@dataclass(frozen=True)
class Table:
    columns: tuple[Column, ...]
    cells: Cells

    def __len__(self) -> int:
        return len(self.cells.starts) - 1

    @cached_property
    def _by_column(self) -> Cells:
        return transposed(self.cells, len(self.columns))

    def find(self, role: Role, *names: str) -> int | None:
        """The first column of this role with one of these names, whatever its case."""
        keys = [name.casefold() for name in names]
        found = (j for j, column in enumerate(self.columns) if column.role == role and column.name.casefold() in keys)
        return next(found, None)

    def with_roles(self, *roles: Role) -> Self:
        return self.select([j for j, column in enumerate(self.columns) if column.role in roles])

    def stored(self, column: int) -> tuple[Ints, Floats]:
        """The rows and values of the cells that a column stores. From then on the table holds its cells twice."""
        return _line(self._by_column, column)

    def each_stored(self) -> Iterator[tuple[Ints, Floats]]:
        """`stored` for each column in turn, without keeping anything."""
        return map(partial(_line, transposed(self.cells, len(self.columns))), range(len(self.columns)))

    def dense(self) -> Floats:
        """(rows, columns), with NaN where a value is missing."""
        absent = np.array([0.0 if column.sparse else np.nan for column in self.columns])
        matrix = np.tile(absent, (len(self), 1))
        matrix[owners(self.cells.starts), self.cells.columns] = self.cells.values
        return matrix

    def take(self, rows: Ints) -> Self:
        return type(self)(self.columns, take_rows(self.cells, rows))

    @classmethod
    def stack(cls, parts: list[Self]) -> Self:
        starts, columns, values = zip(*(part.cells for part in parts), strict=True)
        lengths = np.concatenate([np.diff(own) for own in starts])
        return cls(parts[0].columns, Cells(starts_of(lengths), np.concatenate(columns), np.concatenate(values)))

    def select(self, columns: list[int]) -> Self:
        """Keep these columns, given in ascending order."""
        if len(columns) == len(self.columns):
            return self
        renumbered = np.full(len(self.columns), -1, np.int32)
        renumbered[columns] = np.arange(len(columns))
        moved = renumbered[self.cells.columns]
        renamed = type(self)(tuple(self.columns[j] for j in columns), self.cells._replace(columns=moved))
        return renamed.keep_cells(moved >= 0)

    def with_explicit_noes(self) -> Self:
        """Cells as they would be if no flag were sparse: a no is stored, and a missing value is not."""
        flags = np.flatnonzero([column.is_sparse_flag for column in self.columns])
        return type(self)(self.columns, swap_absent(self.cells, flags, 0.0, np.nan)) if len(flags) else self

    def keep_cells(self, kept: Bools) -> Self:
        return type(self)(self.columns, only(self.cells, kept))


def _line(by_column: Cells, column: int) -> tuple[Ints, Floats]:
    span = slice(by_column.starts[column], by_column.starts[column + 1])
    return by_column.columns[span].astype(np.int64), by_column.values[span]


def merge_rules(columns: tuple[Column, ...]) -> Ints:
    """How repeats of one cell combine: real numbers average, codes add up, and the rest take the largest."""
    rules = {"real": MEAN, "code": SUM}
    return np.array([rules.get(column.type, LARGEST) for column in columns], np.int64)
