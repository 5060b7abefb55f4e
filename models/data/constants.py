"""Columns that never change: within a patient, as sex on the rows of visits, or within a whole cohort."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from models.data.cohort import Cohort
from models.data.table import FLAG_TYPES, Column, Columns, Table
from models.numerics.arrays import Floats, Ints, owners, steps_within

# A rare test that happened to give the same result twice is no such fact.
_LEAST_SHARE_OF_PATIENTS, _LEAST_SHARE_OF_VISITS = 0.5, 0.9
# Where more rows lack it, having a value may be what the column says, as with a box that is ticked or left blank.
_LEAST_SHARE_OF_ROWS = 0.95
_FEWEST_PATIENTS = 10


def constant_columns(cohort: Cohort, first_visits_count: bool) -> list[int]:
    """The inputs that change for no patient, and stand on each visit's row or only on the first."""
    starts, columns = cohort.timeline.starts, cohort.visits.columns
    n_visits, in_record = np.diff(starts), {column.name for column in cohort.records.columns}
    constant = []
    for place, rows, holders in _unchanging(cohort):
        repeated = len(rows) >= _LEAST_SHARE_OF_VISITS * n_visits[holders].sum()
        given_once = first_visits_count and np.array_equal(rows, starts[holders])
        if (
            columns[place].role == "input"
            and columns[place].name not in in_record
            and len(holders) >= _LEAST_SHARE_OF_PATIENTS * len(cohort)
            and np.median(n_visits[holders]) > 1
            and (repeated or given_once)
        ):
            constant.append(place)
    return constant if len(constant) < sum(column.role == "input" for column in columns) else []


def repeated_constants(cohort: Cohort) -> list[Column]:
    """The visits' columns that some patient has twice, and that change for none."""
    return [cohort.visits.columns[place] for place, rows, holders in _unchanging(cohort) if len(rows) > len(holders)]


def _unchanging(cohort: Cohort) -> Iterator[tuple[int, Ints, Ints]]:
    """The place of each such column of the visits, with the rows and the patients that have it. Codes do not count."""
    patients = owners(cohort.timeline.starts)
    for place, (rows, values) in enumerate(cohort.visits.each_stored()):
        if cohort.visits.columns[place].type != "code" and not steps_within(patients[rows], values).any():
            yield place, rows, np.unique(patients[rows])


def varies(values: Floats, floor: int, is_category: bool = False) -> bool:
    """Among enough patients, who have one value each or NaN. A category needs that many at two of its levels."""
    counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
    return bool((counts >= floor).sum() > 1 if is_category else len(counts) > 1 and counts.sum() >= floor)


def is_same_for_all(column: Column, values: Floats, n_rows: int, n_patients: int) -> bool:
    """`values` are those that are stored in these rows."""
    if column.type == "code" or n_patients < _FEWEST_PATIENTS:
        return False
    known = values[~np.isnan(values)]
    if column.sparse:
        known = np.append(known, np.zeros(n_rows - len(values)))
    return len(known) >= max(_LEAST_SHARE_OF_ROWS * n_rows, 1) and not np.ptp(known)


def move_to_record(cohort: Cohort, places: Sequence[int]) -> Cohort:
    """These columns of the visits become the record's last ones, with the earliest value of each patient who
    has none there."""
    if not places:
        return cohort
    moved, records = cohort.visits.select(list(places)), cohort.records
    patients = owners(cohort.timeline.starts)
    cells = [(owners(records.cells.starts), records.cells.columns, records.cells.values)]
    for offset, (column, (rows, values)) in enumerate(zip(moved.columns, moved.each_stored(), strict=True)):
        holders, earliest = np.unique(patients[rows], return_index=True)
        if (namesake := records.find(column.role, column.name)) is not None:
            lacking = np.isnan(records.column(namesake)[holders])
            holders, earliest = holders[lacking], earliest[lacking]
        cells.append((holders, np.full(len(holders), len(records.columns) + offset, np.int32), values[earliest]))
    rows, columns, values = map(np.concatenate, zip(*cells, strict=True))
    others = sorted(set(range(len(cohort.visits.columns))) - set(places))
    joined = Table.packed(Columns(records.columns + moved.columns), rows, columns, values, len(cohort))
    return replace(cohort, records=joined, visits=cohort.visits.select(others))


def record_cells(column: Column, patients: Ints, values: Floats, n_patients: int) -> tuple[Column, Ints, Floats]:
    """As a record stores them: a flag is sparse if it has more noes than missing values."""
    if column.type not in FLAG_TYPES:
        return column, patients, values
    flags = np.full(n_patients, np.nan)
    flags[patients] = 0
    flags[patients[values == 1]] = 1
    if (flags == 0).sum() <= np.isnan(flags).sum():
        return column, patients, values
    stored = np.flatnonzero(flags != 0)
    return replace(column, sparse=True), stored, flags[stored]


def as_if_uploaded(records: Table, order: Callable[[Column], Any]) -> Table:
    """With the moved columns stored and placed as those of a file of their own would be."""
    stored = [
        (column, rows, values) if column.sparse else record_cells(column, rows, values, len(records))
        for column, (rows, values) in zip(records.columns, records.each_stored(), strict=True)
    ]
    columns, rows, values = zip(*sorted(stored, key=lambda one: order(one[0])), strict=True)
    places = np.repeat(np.arange(len(columns), dtype=np.int32), list(map(len, rows)))
    return Table.packed(Columns(columns), np.concatenate(rows), places, np.concatenate(values), len(records))
