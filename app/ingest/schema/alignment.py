"""A stored dataset's patients, in the columns that a model was trained on.

The result is that of sending each patient as JSON. But a column's value is read once, however many cells hold it.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain, compress
from typing import NamedTuple, get_args

import numpy as np

from app.errors import InputError
from app.ingest.schema.export import show_row, to_patients
from app.ingest.schema.input_schema import CellLists, PatientBatch, PatientReader, ReadingFlag
from app.ingest.schema.vocabulary import Vocabulary
from app.ingest.values.cells import renumber
from app.ingest.values.spelling import name_key
from app.ingest.values.times import LARGEST_TIME, milliseconds_in
from app.ingest.values.units import UnitConversion
from models.data.cohort import Cohort, Timeline, TimeUnit
from models.data.constants import move_to_record
from models.data.table import Columns, Table
from models.numerics.arrays import Bools, Floats, Ints, owners, starts_of, take_runs
from models.numerics.threads import Result, in_order

# What may be said of a cell. Only an invalid patient is written out as JSON, so that the error is worded alike.
_FLAGS = (*get_args(ReadingFlag), "invalid")
_INVALID = _FLAGS.index("invalid")
_MOST_REMEMBERED = 100_000
_MOST_FLAGS = 4_000_000  # of one piece, since each no may have to be spelt out


class _ParsedValue(NamedTuple):
    columns: list[int]
    values: list[float]
    flags: list[bool]


class _TableAligner:
    def __init__(self, reader: PatientReader, ours: Vocabulary, theirs: Columns, unit: TimeUnit) -> None:
        self._reader, self._ours, self._unit = reader, ours, unit
        self.theirs = theirs
        self._places = np.array([ours.place_of(column) for column in theirs], np.int32)
        self._parse = lru_cache(_MOST_REMEMBERED)(self._parse_value)

    def read(self, table: Table, rows: Ints, n_rows: int) -> tuple[Table, Bools]:
        """`rows` says where each row of `table` goes. Also gives the flags of each."""
        starts, columns, values = table.with_explicit_noes(self._places < 0).cells
        sources, targets = owners(starts), self._places[columns]
        flags = np.zeros((len(table), len(_FLAGS)), bool)
        as_stored = (targets >= 0) & ~np.isinf(values)
        if not as_stored.all():
            others = sources[~as_stored]
            parsed, index = self._parse_distinct(columns[~as_stored], values[~as_stored])
            cells, flag = np.nonzero(np.array([one.flags for one in parsed])[index])
            flags[others[cells], flag] = True
            copies, picks = take_runs(starts_of(np.array([len(one.columns) for one in parsed])), index)
            sources = np.append(sources[as_stored], others[owners(copies)])
            targets = np.append(
                targets[as_stored], np.array([j for one in parsed for j in one.columns], np.int32)[picks]
            )
            values = np.append(values[as_stored], np.array([value for one in parsed for value in one.values])[picks])
        return self._ours.table(rows[sources], targets, values, n_rows, self._places), flags

    def _parse_distinct(self, columns: Ints, values: Floats) -> tuple[list[_ParsedValue], Ints]:
        """The distinct ones of these cells, and which of them each cell has."""
        distinct, places = np.unique(values, return_inverse=True)
        size = np.int64(len(distinct))
        pairs, index = renumber(columns * size + places, len(distinct) * len(self.theirs))
        return list(map(self._parse, (pairs // size).tolist(), distinct[pairs % size].tolist())), index

    def _parse_value(self, column: int, value: float) -> _ParsedValue:
        cells, flags = CellLists(), set[str]()
        try:
            self._reader.read_row(self._ours, cells, *show_row([(self.theirs[column], value)], self._unit), flags, "")
        except ValueError:
            return _ParsedValue([], [], [flag == "invalid" for flag in _FLAGS])
        return _ParsedValue(cells.columns.tolist(), cells.values.tolist(), [flag in flags for flag in _FLAGS])


class Aligner:
    """For the parts of one dataset, which share their columns with `example`."""

    def __init__(self, reader: PatientReader, example: Cohort) -> None:
        self._reader, self._conventions = reader, reader.schema.conventions
        # Where a dataset calls them its site or covariates, they are read all the same.
        self._covariates = {
            name_key(column.name)
            for column in example.records.columns + example.visits.columns
            if column.role in ("site", "covariate") and name_key(column.name) in reader.records.features
        }
        example = self._as_model_reads(example.take(np.arange(0)))
        self._record_units = UnitConversion(example.records.columns, reader.units)
        self._visit_units = UnitConversion(example.visits.columns, reader.units)
        self._facts = [
            j
            for j, column in enumerate(self._visit_units.columns)
            if column.type != "code" and name_key(column.name) in reader.from_visits
        ]
        example = move_to_record(self._in_model_units(example), self._facts)
        records, unit = example.records.columns, example.conventions.time_unit
        # The model read these at each visit, though they never changed.
        self._constants = [
            j for j, column in enumerate(records) if column.type != "code" and name_key(column.name) in reader.constant
        ]
        records = Columns(replace(one, sparse=False) if j in self._constants else one for j, one in enumerate(records))
        visits = Columns((*example.visits.columns, *(records[j] for j in self._constants)))
        self._records = _TableAligner(reader, reader.records, records, unit)
        self._visits = _TableAligner(reader, reader.visits, visits, unit)

    def read(self, part: Cohort, first: int) -> PatientBatch:
        """`first` is the number of patients before this part."""
        self._check_times(part)
        sent = self._in_model_units(self._as_model_reads(part).without_empty_visits())
        part = move_to_record(sent, self._facts)
        times, patients = self._times(part), owners(part.timeline.starts)
        timeline, visit_rows = Timeline.of(patients, times, len(part))
        records, flags = self._records.read(self._without_constants(part), np.arange(len(part)), len(part))
        visits, of_visits = self._visits.read(self._with_constants(part), visit_rows, len(timeline.times))
        of_visits[:, _INVALID] |= np.isnan(times)
        flagged, flag = np.nonzero(of_visits)
        flags[patients[flagged], flag] = True
        cohort = Cohort(part.ids, records, visits, timeline, self._conventions)
        batch = PatientBatch(cohort, list(part.ids), [set(compress(_FLAGS, own)) for own in flags.tolist()], {})
        invalid = np.flatnonzero(flags[:, _INVALID])
        return self._with_errors(batch, sent, invalid, first) if len(invalid) else batch

    def _check_times(self, part: Cohort) -> None:
        theirs, ours = part.conventions.dated, self._conventions.dated
        if theirs != ours and len(part.visits) and self._reader.visits.columns.are_inputs.any():
            kinds = ("numbers", "dates")
            raise InputError(f"The dataset's times are {kinds[theirs]}, but the model's are {kinds[ours]}")

    def _as_model_reads(self, part: Cohort) -> Cohort:
        """In the model's time unit, and with what it is net of."""
        if named := self._covariates:
            part = part.with_columns(lambda one: replace(one, role="input") if name_key(one.name) in named else one)
        return part.in_unit(self._conventions.time_unit, self._reader.frame.zero_column).with_roles("input", "anchor")

    def _in_model_units(self, part: Cohort) -> Cohort:
        records, visits = self._record_units.apply(part.records), self._visit_units.apply(part.visits)
        return replace(part, records=records, visits=visits)

    def _times(self, part: Cohort) -> Floats:
        """NaN where a time would be refused."""
        theirs, ours, times = part.conventions, self._conventions, part.timeline.times
        if theirs.dated:
            times = np.rint(times * milliseconds_in(theirs.time_unit)) / milliseconds_in(ours.time_unit)
        return np.where((theirs.dated == ours.dated) & (np.abs(times) <= LARGEST_TIME), times, np.nan)

    def _with_constants(self, part: Cohort) -> Table:
        if not self._constants:
            return part.visits
        constants = part.records.select(self._constants).with_explicit_noes().take(owners(part.timeline.starts)).cells
        own = part.visits.cells
        rows = np.append(owners(own.starts), owners(constants.starts))
        columns = np.append(own.columns, constants.columns + len(part.visits.columns))
        return Table.packed(
            self._visits.theirs, rows, columns, np.append(own.values, constants.values), len(part.visits)
        )

    def _without_constants(self, part: Cohort) -> Table:
        """Only a patient without visits keeps them."""
        if not self._constants:
            return part.records
        cells = part.records.with_explicit_noes(np.isin(np.arange(len(part.records.columns)), self._constants)).cells
        moved = np.isin(cells.columns, self._constants) & (np.diff(part.timeline.starts) > 0)[owners(cells.starts)]
        return Table(self._records.theirs, cells).keep_cells(~moved)

    def _with_errors(self, batch: PatientBatch, part: Cohort, invalid: Ints, first: int) -> PatientBatch:
        again = self._reader.read_each(zip((first + invalid).tolist(), to_patients(part.take(invalid)), strict=True))
        order = np.arange(len(part))
        order[invalid] = len(part) + np.arange(len(invalid))
        flags = batch.flags + again.flags
        errors = {int(invalid[position]): error for position, error in again.errors.items()}
        cohort = Cohort.stack([batch.cohort, again.cohort]).take(order)
        return PatientBatch(cohort, batch.ids, [flags[position] for position in order.tolist()], errors)


def align(reader: PatientReader, parts: Iterable[Cohort], then: Callable[[PatientBatch], Result]) -> Iterator[Result]:
    """Reads a dataset's parts on every core, and passes each to `then` on the thread that read it."""
    pieces = _in_pieces(parts)
    if first := next(pieces, None):
        aligner = Aligner(reader, first[0])
        yield from in_order(lambda piece: then(aligner.read(*piece)), chain([first], pieces))


def _in_pieces(parts: Iterable[Cohort]) -> Iterator[tuple[Cohort, int]]:
    first = 0
    for part in parts:
        for piece in part.batches(_MOST_FLAGS // max(int(part.records.columns.are_sparse_flags.sum()), 1)):
            yield piece, first
            first += len(piece)
