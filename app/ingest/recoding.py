"""Rewriting a dataset a block of patients at a time: counting what its columns hold, and moving cells to others."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from models.data.cohort import Cohort
from models.data.csr import swap_absent, transposed
from models.data.table import Columns, Table
from models.numerics.arrays import Bools, Floats, Ints, owners, starts_of

TableName = Literal["record", "visits"]
TABLES: tuple[TableName, ...] = ("record", "visits")

# Gives NaN for a value that is to go.
Conversion = Callable[[Floats], Floats]


def table_of(cohort: Cohort, name: TableName) -> Table:
    return cohort.records if name == "record" else cohort.visits


class Tally:
    """What tables of the same columns hold between them."""

    def __init__(self, columns: Columns, tables: Iterable[Table] = ()) -> None:
        self.columns, self.n_rows = columns, 0
        self.stored, self._unknown = np.zeros((2, len(columns)), np.int64)
        self._has_levels = np.array([column.type == "categorical" for column in columns], bool)
        self._level_starts = starts_of(np.array([len(column.levels) for column in columns], np.int64))
        self._used_levels = np.zeros(self._level_starts[-1], bool)
        for table in tables:
            self.add(table)

    def add(self, table: Table) -> None:
        _, columns, values = table.cells
        self.n_rows += len(table)
        self.stored += np.bincount(columns, minlength=len(self.columns))
        self._unknown += np.bincount(columns[np.isnan(values)], minlength=len(self.columns))
        is_level = self._has_levels[columns]
        self._used_levels[self._level_starts[columns[is_level]] + values[is_level].astype(np.int64)] = True

    def used_levels(self, column: int) -> Bools:
        """Of a categorical column."""
        return self._used_levels[self._level_starts[column] : self._level_starts[column + 1]]

    def missing_shares(self) -> list[float]:
        missing = np.where([column.sparse for column in self.columns], self._unknown, self.n_rows - self.stored)
        return list((missing / max(self.n_rows, 1)).tolist())


def by_level(new_values: Iterable[float]) -> Conversion:
    """For a column whose values count from 0, as those of levels and flags do."""
    table = np.fromiter(new_values, float)
    return lambda values: table[values.astype(np.int64)]


class Recoding(NamedTuple):
    """From one table's columns to others. A column may stop being sparse, but cannot become so."""

    columns: Columns
    places: Ints  # for each old column, its new one or -1
    conversions: dict[int, Conversion]  # by old column

    def apply(self, table: Table) -> Table:
        if not self.conversions and table.columns == self.columns:
            return Table(self.columns, table.cells)
        sparse_flags = np.append(self.columns.are_sparse_flags, False)
        by_column = transposed(table.with_explicit_noes(~sparse_flags[self.places]).cells, len(self.places))
        for column, conversion in self.conversions.items():
            span = slice(by_column.starts[column], by_column.starts[column + 1])
            by_column.values[span] = conversion(by_column.values[span])
        places = self.places.astype(np.int32)[owners(by_column.starts)]
        kept = (places >= 0) & (sparse_flags[places] | ~np.isnan(by_column.values))
        moved = Table.packed(self.columns, by_column.columns[kept], places[kept], by_column.values[kept], len(table))
        # A flag that this table lacks is unknown, and not a no.
        lacking = np.setdiff1d(np.flatnonzero(sparse_flags), self.places)
        return Table(self.columns, swap_absent(moved.cells, lacking, np.nan, 0.0)) if len(lacking) else moved


def recode(cohort: Cohort, recodings: dict[TableName, Recoding]) -> Cohort:
    records, visits = (recodings[name].apply(table_of(cohort, name)) for name in TABLES)
    return replace(cohort, records=records, visits=visits)
