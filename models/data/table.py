"""Typed columns over compressed rows of cells."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal, NamedTuple, Self

import numpy as np

from models.data.csr import LARGEST, MEAN, SUM, Csr, dense_column, only, pack, swap_absent, take_rows, transposed
from models.numerics.arrays import Bools, Floats, Growing, Ints, owners, starts_of

ColumnType = Literal["real", "boolean", "epistemic", "ordinal", "categorical", "count", "periodic", "code", "date"]
# An anchor places a patient in time, as a birth date does. Lookups read it, but it is no input.
# A covariate is kept for adjusting. A model that is net of it reads it, but its encoder never sees it.
Role = Literal["input", "anchor", "outcome", "site", "covariate", "ignored"]

FLAG_TYPES = ("boolean", "epistemic")
CATEGORY_TYPES = (*FLAG_TYPES, "categorical")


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


class Columns(tuple[Column, ...]):
    """They remember what is asked of them. A model keeps its own, so that a lookup need not go through all codes."""

    @cached_property
    def merge_rules(self) -> Ints:
        """How repeats of one cell combine: real numbers average, codes add up, and the rest take the largest."""
        rules = {"real": MEAN, "code": SUM}
        return np.array([rules.get(column.type, LARGEST) for column in self], np.int64)

    @cached_property
    def are_inputs(self) -> Bools:
        return np.array([column.role == "input" for column in self], bool)

    @cached_property
    def are_codes(self) -> Bools:
        return np.array([column.type == "code" for column in self], bool)

    @cached_property
    def are_sparse_flags(self) -> Bools:
        return np.array([column.sparse and column.type != "code" for column in self], bool)

    @cached_property
    def places(self) -> dict[tuple[Role, str], int]:
        """The first column of each role and name, whatever its case."""
        return {(column.role, column.name.casefold()): j for j, column in reversed(list(enumerate(self)))}

    @cached_property
    def _by_roles(self) -> dict[tuple[Role, ...], "Selection"]:
        return {}

    def with_roles(self, roles: tuple[Role, ...]) -> "Selection":
        if roles not in self._by_roles:
            self._by_roles[roles] = self.select([j for j, column in enumerate(self) if column.role in roles])
        return self._by_roles[roles]

    def select(self, kept: list[int]) -> "Selection":
        renumbered = np.full(len(self), -1, np.int32)
        renumbered[kept] = np.arange(len(kept))
        return Selection(Columns(self[j] for j in kept), renumbered)


class Selection(NamedTuple):
    columns: Columns
    renumbered: Ints  # each earlier column's new place, or -1


@dataclass(frozen=True)
class Table:
    columns: Columns
    cells: Csr

    @classmethod
    def packed(cls, columns: Columns, rows: Ints, places: Ints, values: Floats, n_rows: int) -> Self:
        """From cells in any order, with repeats."""
        return cls(columns, pack(rows, places, values, n_rows, columns.merge_rules))

    def __len__(self) -> int:
        return len(self.cells.starts) - 1

    @cached_property
    def _by_column(self) -> Csr:
        return transposed(self.cells, len(self.columns))

    def find(self, role: Role, *names: str) -> int | None:
        """The first column of this role with one of these names, whatever its case."""
        found = (self.columns.places.get((role, name.casefold())) for name in names)
        return min((j for j in found if j is not None), default=None)

    def with_roles(self, *roles: Role) -> Self:
        return self._only(self.columns.with_roles(roles))

    def stored(self, column: int) -> tuple[Ints, Floats]:
        """The rows and values of the cells that a column stores. From then on the table holds its cells twice."""
        return _line(self._by_column, column)

    def each_stored(self) -> Iterator[tuple[Ints, Floats]]:
        """`stored` for each column in turn, without keeping anything."""
        return map(partial(_line, transposed(self.cells, len(self.columns))), range(len(self.columns)))

    def column(self, column: int) -> Floats:
        """(rows), with NaN where a value is missing."""
        return dense_column(self.cells, column, 0.0 if self.columns[column].sparse else np.nan)

    def dense(self) -> Floats:
        """(rows, columns), with NaN where a value is missing."""
        absent = np.array([0.0 if column.sparse else np.nan for column in self.columns])
        matrix = np.tile(absent, (len(self), 1))
        matrix[owners(self.cells.starts), self.cells.columns] = self.cells.values
        return matrix

    def take(self, rows: Ints) -> Self:
        return type(self)(self.columns, take_rows(self.cells, rows))

    def select(self, columns: list[int]) -> Self:
        """Keep these columns, given in ascending order."""
        return self._only(self.columns.select(columns))

    def _only(self, selection: Selection) -> Self:
        if len(selection.columns) == len(self.columns):
            return self
        moved = selection.renumbered[self.cells.columns]
        cells = Csr(self.cells.starts, moved, self.cells.values)
        return type(self)(selection.columns, cells if moved.min(initial=0) >= 0 else only(cells, moved >= 0))

    def with_explicit_noes(self, among: Bools | bool = True) -> Self:
        """Cells as they would be if these flags were not sparse: a no is stored, and a missing value is not."""
        flags = np.flatnonzero(self.columns.are_sparse_flags & among)
        return type(self)(self.columns, swap_absent(self.cells, flags, 0.0, np.nan)) if len(flags) else self

    def keep_cells(self, kept: Bools) -> Self:
        return type(self)(self.columns, only(self.cells, kept))


class Stack:
    """Tables of the same columns, one below the other."""

    def __init__(self) -> None:
        self._lengths, self._columns, self._values = Growing(np.int64), Growing(np.int32), Growing(float)

    def add(self, table: Table) -> None:
        self._lengths.extend(np.diff(table.cells.starts))
        self._columns.extend(table.cells.columns)
        self._values.extend(table.cells.values)

    def table(self, columns: Columns) -> Table:
        return Table(columns, Csr(starts_of(self._lengths.whole()), self._columns.whole(), self._values.whole()))


def _line(by_column: Csr, column: int) -> tuple[Ints, Floats]:
    span = slice(by_column.starts[column], by_column.starts[column + 1])
    return by_column.columns[span].astype(np.int64), by_column.values[span]
