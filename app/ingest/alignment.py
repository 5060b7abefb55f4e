"""Another dataset's patients, in the columns that a model was trained on.

The result is that of sending each patient as JSON. But a column's value is read once, however many cells hold it.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple, get_args

import numpy as np

from app.errors import InputError
from app.ingest.export import show_row, to_patients
from app.ingest.lookup import Cells, PatientReader, Read, ReadingFlag
from app.ingest.spelling import name_key
from app.ingest.texts import renumber
from app.ingest.times import LARGEST_TIME, milliseconds_in
from app.ingest.units import UnitColumns, in_units
from app.ingest.vocabulary import Vocabulary
from models.arrays import Bools, Floats, Ints, owners, starts_of, take_runs
from models.cohort import Cohort, Timeline, TimeUnit
from models.table import Column, Table

# What may be said of a cell. A patient with an unusual one is read as JSON, which also words any error.
_REMARKS = (*get_args(ReadingFlag), "unusual")
_MOST_REMEMBERED = 100_000


class _Meaning(NamedTuple):
    columns: list[int]
    values: list[float]
    remarks: list[bool]


class Aligner:
    """For the parts of one dataset, which share their columns."""

    def __init__(self, reader: PatientReader) -> None:
        self._reader, self._reading = reader, reader.reading
        self._units = UnitColumns(self._reading.records + self._reading.visits)
        self._meaning = lru_cache(_MOST_REMEMBERED)(self._find_meaning)

    def read(self, part: Cohort, first: int) -> Read:
        """`first` is the number of patients before this part."""
        part = self._in_model_units(part).with_roles("input", "anchor").without_empty_visits()
        times, patients, everyone = self._times(part), owners(part.timeline.starts), np.arange(len(part))
        timeline, visit_rows = Timeline.of(patients, times, len(part))
        remarks = np.zeros((len(part), len(_REMARKS)), bool)
        remarks[patients[np.isnan(times)], -1] = True
        if len(times):
            constants = [name_key(column.name) in self._reader.constant for column in part.records.columns]
            remarks[patients, -1] |= any(constants)
        records = self._table(self._reader.records, part, part.records, everyone, everyone, len(part), remarks)
        visits = self._table(self._reader.visits, part, part.visits, patients, visit_rows, len(timeline.times), remarks)
        cohort = Cohort(part.ids, records, visits, timeline, self._reading.conventions)
        flags = [{flag for flag, said in zip(_REMARKS, own, strict=True) if said} for own in remarks.tolist()]
        read = Read(cohort, list(part.ids), flags, {})
        return self._with_unusual(read, part, np.flatnonzero(remarks[:, -1]), first) if remarks[:, -1].any() else read

    def _in_model_units(self, cohort: Cohort) -> Cohort:
        theirs, ours = cohort.conventions, self._reading.conventions
        has_visits = any(column.role == "input" for column in self._reading.visits)
        if len(cohort.visits) and has_visits and theirs.dated != ours.dated:
            kinds = ("numbers", "dates")
            raise InputError(f"The dataset's times are {kinds[theirs.dated]}, but the model's are {kinds[ours.dated]}")
        return in_units(cohort.in_unit(ours.time_unit, self._reader.frame.zero_column), self._units)

    def _times(self, part: Cohort) -> Floats:
        """NaN where a time would be refused."""
        theirs, ours, times = part.conventions, self._reading.conventions, part.timeline.times
        if theirs.dated:
            times = np.rint(times * milliseconds_in(theirs.time_unit)) / milliseconds_in(ours.time_unit)
        return np.where((theirs.dated == ours.dated) & (np.abs(times) <= LARGEST_TIME), times, np.nan)

    def _table(
        self, known: Vocabulary, part: Cohort, table: Table, patients: Ints, rows: Ints, n_rows: int, remarks: Bools
    ) -> Table:
        """`patients` and `rows` say whose each row of `table` is, and where it goes. This adds to `remarks`."""
        as_stored = np.array([known.place_of(column) for column in table.columns], np.int32)
        starts, columns, values = table.with_explicit_noes(as_stored < 0).cells
        sources, targets = owners(starts), as_stored[columns]
        others = np.flatnonzero((targets < 0) | np.isinf(values))
        if not len(others):
            return known.table(rows[sources], targets, values, n_rows, as_stored)
        distinct, places = np.unique(values[others], return_inverse=True)
        size, unit = len(distinct), part.conventions.time_unit
        pairs, pair_of_cell = renumber(columns[others] * np.int64(size) + places, size * len(table.columns))
        meanings = [
            self._meaning(known, table.columns[j], value, unit)
            for j, value in zip((pairs // size).tolist(), distinct[pairs % size].tolist(), strict=True)
        ]
        remarked, remark = np.nonzero(np.array([one.remarks for one in meanings])[pair_of_cell])
        remarks[patients[sources[others[remarked]]], remark] = True
        starts, picks = take_runs(starts_of(np.array([len(one.columns) for one in meanings])), pair_of_cell)
        kept = np.ones(len(values), bool)
        kept[others] = False
        return known.table(
            rows[np.append(sources[kept], sources[others][owners(starts)])],
            np.append(targets[kept], np.array([j for one in meanings for j in one.columns], np.int32)[picks]),
            np.append(values[kept], np.array([value for one in meanings for value in one.values])[picks]),
            n_rows,
            as_stored,
        )

    def _find_meaning(self, known: Vocabulary, column: Column, value: float, unit: TimeUnit) -> _Meaning:
        cells, said = Cells(), set[str]()
        try:
            self._reader.read_row(known, cells, *show_row([(column, value)], unit), said, "")
        except ValueError:
            return _Meaning([], [], [remark == "unusual" for remark in _REMARKS])
        return _Meaning(cells.columns, cells.values, [remark in said for remark in _REMARKS])

    def _with_unusual(self, read: Read, part: Cohort, unusual: Ints, first: int) -> Read:
        again = self._reader.read_each(zip((first + unusual).tolist(), to_patients(part.take(unusual)), strict=True))
        order = np.arange(len(part))
        order[unusual] = len(part) + np.arange(len(unusual))
        flags = read.flags + again.flags
        errors = {int(unusual[position]): error for position, error in again.errors.items()}
        cohort = Cohort.stack([read.cohort, again.cohort]).take(order)
        return Read(cohort, read.ids, [flags[position] for position in order.tolist()], errors)


def with_offsets(parts: Iterable[Cohort]) -> Iterator[tuple[Cohort, int]]:
    first = 0
    for part in parts:
        yield part, first
        first += len(part)
