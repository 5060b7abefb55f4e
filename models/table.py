"""Typed columns over compressed rows of cells."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from models.arrays import Bools, Floats, Ints, owners, starts_of, take_runs
from models.compiled import kernel

ColumnType = Literal["real", "boolean", "epistemic", "ordinal", "categorical", "count", "periodic", "code", "date"]
# An anchor places a patient in time, as a birth date does. Lookups read it, but it is no input.
Role = Literal["input", "anchor", "outcome", "site", "ignored"]

FLAG_TYPES = ("boolean", "epistemic")

_MEAN, _SUM, _LARGEST = range(3)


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


class Cells(NamedTuple):
    """Compressed sparse rows. Columns ascend within a row."""

    starts: Ints  # (rows + 1), int64
    columns: Ints  # (cells), int32
    values: Floats  # (cells), float64


@dataclass(frozen=True)
class Table:
    columns: tuple[Column, ...]
    cells: Cells

    def __len__(self) -> int:
        return len(self.cells.starts) - 1

    @cached_property
    def _by_column(self) -> tuple[Ints, Ints, Floats]:
        order, starts = _counting_sort(self.cells.columns, np.arange(len(self.cells.columns)), len(self.columns))
        return starts, owners(self.cells.starts)[order], self.cells.values[order]

    def find(self, role: Role, *names: str) -> int | None:
        """The first column of this role with one of these names, whatever its case."""
        keys = [name.casefold() for name in names]
        found = (j for j, column in enumerate(self.columns) if column.role == role and column.name.casefold() in keys)
        return next(found, None)

    def with_roles(self, *roles: Role) -> Self:
        return self.select([j for j, column in enumerate(self.columns) if column.role in roles])

    def stored(self, column: int) -> tuple[Ints, Floats]:
        """The rows and values of the cells that a column stores."""
        starts, rows, values = self._by_column
        span = slice(starts[column], starts[column + 1])
        return rows[span], values[span]

    def dense(self) -> Floats:
        """(rows, columns), with NaN where a value is missing."""
        absent = np.array([0.0 if column.sparse else np.nan for column in self.columns])
        matrix = np.tile(absent, (len(self), 1))
        matrix[owners(self.cells.starts), self.cells.columns] = self.cells.values
        return matrix

    def take(self, rows: Ints) -> Self:
        starts, positions = take_runs(self.cells.starts, rows)
        return type(self)(self.columns, Cells(starts, self.cells.columns[positions], self.cells.values[positions]))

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

    def keep_cells(self, kept: Bools) -> Self:
        starts = starts_of(kept.astype(np.int64))[self.cells.starts]
        return type(self)(self.columns, Cells(starts, self.cells.columns[kept], self.cells.values[kept]))


def merge_rules(columns: tuple[Column, ...]) -> Ints:
    """How repeats of one cell combine: real numbers average, codes add up, and the rest take the largest."""
    rules = {"real": _MEAN, "code": _SUM}
    return np.array([rules.get(column.type, _LARGEST) for column in columns], np.int64)


@kernel
def pack(rows: Ints, columns: Ints, values: Floats, n_rows: int, rules: Ints) -> Cells:
    """Compress cells given in any order (int64 rows, int32 columns), merging repeats by `merge_rules`."""
    order, _ = _counting_sort(columns, np.arange(len(rows)), len(rules))
    order, given_starts = _counting_sort(rows, order, n_rows)
    starts = np.zeros(n_rows + 1, np.int64)
    packed_columns, packed_values = np.empty(len(rows), np.int32), np.empty(len(rows))
    size = 0
    for row in range(n_rows):
        first = given_starts[row]
        while first < given_starts[row + 1]:
            column, end = columns[order[first]], first + 1
            while end < given_starts[row + 1] and columns[order[end]] == column:
                end += 1
            packed_columns[size] = column
            if end == first + 1:
                packed_values[size] = values[order[first]]
            else:
                packed_values[size] = _merge(values[order[first:end]], rules[column])
            size, first = size + 1, end
        starts[row + 1] = size
    return Cells(starts, packed_columns[:size], packed_values[:size])


@kernel
def _merge(repeats: Floats, rule: int) -> float:
    repeats.sort()  # a floating-point sum depends on its order
    if rule == _LARGEST or (rule == _MEAN and repeats[0] == repeats[-1]):
        return float(repeats[-1])
    total = 0.0
    for value in repeats:
        total += value / len(repeats) if rule == _MEAN else value
    return total


@kernel
def _counting_sort(keys: Ints, order: Ints, n_keys: int) -> tuple[Ints, Ints]:
    """Sort `order` stably by its keys, and say where each key's run starts."""
    starts = np.zeros(n_keys + 2, np.int64)
    for position in order:
        starts[keys[position] + 2] += 1
    for key in range(n_keys):
        starts[key + 2] += starts[key + 1]
    ordered = np.empty(len(order), np.int64)
    for position in order:
        ordered[starts[keys[position] + 1]] = position
        starts[keys[position] + 1] += 1
    return ordered, starts[:-1]
