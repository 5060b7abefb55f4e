"""Another dataset's patients, in the columns that a model was trained on.

The result is that of sending each patient as JSON. But a column's value is read once, however many cells hold it.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import compress
from typing import NamedTuple, get_args

import numpy as np

from app.errors import InputError
from app.ingest.formats.texts import renumber
from app.ingest.schema.export import show_row, to_patients
from app.ingest.schema.input_schema import CellLists, PatientBatch, PatientReader, ReadingFlag
from app.ingest.schema.vocabulary import Vocabulary
from app.ingest.values.spelling import name_key
from app.ingest.values.times import LARGEST_TIME, milliseconds_in
from app.ingest.values.units import UnitColumns, in_units
from models.data.cohort import Cohort, Timeline, TimeUnit
from models.data.table import Column, Table
from models.numerics.arrays import Bools, Floats, Ints, owners, starts_of, take_runs

# What may be said of a cell. A patient with an unusual one is read as JSON, which also words any error.
_REMARKS = (*get_args(ReadingFlag), "unusual")
_UNUSUAL = _REMARKS.index("unusual")
_MOST_REMEMBERED = 100_000
_MOST_FLAGS = 4_000_000  # of one piece, since each no may have to be spelt out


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

    def read(self, part: Cohort, first: int) -> PatientBatch:
        """`first` is the number of patients before this part."""
        part = self._in_model_units(part).with_roles("input", "anchor").without_empty_visits()
        times, patients, unit = self._times(part), owners(part.timeline.starts), part.conventions.time_unit
        timeline, visit_rows = Timeline.of(patients, times, len(part))
        records, remarks = self._table(self._reader.records, part.records, unit, np.arange(len(part)), len(part))
        visits, of_visits = self._table(self._reader.visits, part.visits, unit, visit_rows, len(timeline.times))
        holds_constants = any(name_key(column.name) in self._reader.constant for column in part.records.columns)
        of_visits[:, _UNUSUAL] |= np.isnan(times) | holds_constants
        remarked, remark = np.nonzero(of_visits)
        remarks[patients[remarked], remark] = True
        flags = [set(compress(_REMARKS, own)) for own in remarks.tolist()]
        read = PatientBatch(
            Cohort(part.ids, records, visits, timeline, self._reading.conventions), list(part.ids), flags, {}
        )
        unusual = np.flatnonzero(remarks[:, _UNUSUAL])
        return self._with_unusual(read, part, unusual, first) if len(unusual) else read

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

    def _table(self, known: Vocabulary, table: Table, unit: TimeUnit, rows: Ints, n_rows: int) -> tuple[Table, Bools]:
        """`rows` says where each row of `table` goes. Also gives the remarks on each."""
        as_stored = np.array([known.place_of(column) for column in table.columns], np.int32)
        starts, columns, values = table.with_explicit_noes(as_stored < 0).cells
        sources, targets, remarks = owners(starts), as_stored[columns], np.zeros((len(table), len(_REMARKS)), bool)
        kept = (targets >= 0) & ~np.isinf(values)
        if not kept.all():
            meanings, meant = self._meanings(known, table, unit, columns[~kept], values[~kept])
            remarked, remark = np.nonzero(np.array([one.remarks for one in meanings])[meant])
            remarks[sources[~kept][remarked], remark] = True
            copies, picks = take_runs(starts_of(np.array([len(one.columns) for one in meanings])), meant)
            sources = np.append(sources[kept], sources[~kept][owners(copies)])
            targets = np.append(targets[kept], np.array([j for one in meanings for j in one.columns], np.int32)[picks])
            values = np.append(values[kept], np.array([value for one in meanings for value in one.values])[picks])
        return known.table(rows[sources], targets, values, n_rows, as_stored), remarks

    def _meanings(
        self, known: Vocabulary, table: Table, unit: TimeUnit, columns: Ints, values: Floats
    ) -> tuple[list[_Meaning], Ints]:
        """Of the distinct ones of these cells, and which of them each cell has."""
        distinct, places = np.unique(values, return_inverse=True)
        size = np.int64(len(distinct))
        pairs, meant = renumber(columns * size + places, len(distinct) * len(table.columns))
        cells = zip((pairs // size).tolist(), distinct[pairs % size].tolist(), strict=True)
        return [self._meaning(known, table.columns[j], value, unit) for j, value in cells], meant

    def _find_meaning(self, known: Vocabulary, column: Column, value: float, unit: TimeUnit) -> _Meaning:
        cells, said = CellLists(), set[str]()
        try:
            self._reader.read_row(known, cells, *show_row([(column, value)], unit), said, "")
        except ValueError:
            return _Meaning([], [], [remark == "unusual" for remark in _REMARKS])
        return _Meaning(cells.columns, cells.values, [remark in said for remark in _REMARKS])

    def _with_unusual(self, read: PatientBatch, part: Cohort, unusual: Ints, first: int) -> PatientBatch:
        again = self._reader.read_each(zip((first + unusual).tolist(), to_patients(part.take(unusual)), strict=True))
        order = np.arange(len(part))
        order[unusual] = len(part) + np.arange(len(unusual))
        flags = read.flags + again.flags
        errors = {int(unusual[position]): error for position, error in again.errors.items()}
        cohort = Cohort.stack([read.cohort, again.cohort]).take(order)
        return PatientBatch(cohort, read.ids, [flags[position] for position in order.tolist()], errors)


def in_pieces(parts: Iterable[Cohort]) -> Iterator[tuple[Cohort, int]]:
    """What `Aligner.read` takes."""
    first = 0
    for part in parts:
        for piece in part.batches(_MOST_FLAGS // max(int(part.records.heads.are_sparse_flags.sum()), 1)):
            yield piece, first
            first += len(piece)
