"""The frame of a study (its time zero, window, codes and eligibility), and a cohort cut to it."""

from dataclasses import replace
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, StringConstraints, model_validator

from models.data.cohort import DAYS_IN, Cohort, Timeline, TimeUnit, first_times
from models.data.csr import Csr
from models.data.table import Table
from models.numerics.arrays import Bools, Floats, Ints, owners
from models.numerics.jit import kernel
from models.params import Params

Text = Annotated[str, StringConstraints(min_length=1, max_length=256, pattern=r"^[^\x00]*$")]
Patterns = Annotated[tuple[Text, ...], Field(max_length=10_000)]
Time = Annotated[float, Field(ge=-1e15, le=1e15)]


class Frame(Params):
    """Times are in the dataset's unit. Case and dots do not matter in a code, and a `*` at its end matches any rest."""

    zero_column: Text | None = Field(None, description="The record's column that holds time zero.")
    zero_codes: Patterns = Field((), description="Time zero is the first of these. By default it is the first record.")
    start: Time = Field(0, description="Where the window opens. It is negative for records before time zero.")
    end: Time | None = Field(None, description="Where the window closes. A record at that very time is inside.")
    merge_within: Time = Field(0, ge=0, description="Records this soon after a visit's first one belong to that visit.")
    include_codes: Patterns = Field((), description="Of the codes and of the values at visits, use only these.")
    exclude_codes: Patterns = Field((), description="Codes and columns to leave out.")
    min_code_patients: int = Field(1, ge=1, le=10**9, description="Leave out codes that fewer patients have.")
    min_age: float | None = Field(None, description="In years at time zero, from the column `age` or `birth_date`.")
    max_age: float | None = Field(None, description="A patient of this very age is eligible.")
    required_codes: Patterns = Field((), description="Codes that a patient must have had by the window's end.")
    min_required_codes: int = Field(1, ge=1, le=10**9, description="How often, all together.")
    min_visits: int = Field(0, ge=0, le=10**9, description="Visits that a patient must have in the window.")
    min_values: int = Field(0, ge=0, le=10**9, description="Values and codes that a patient must have in the window.")

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.zero_column and self.zero_codes:
            raise ValueError("give `zero_column` or `zero_codes`, not both")
        if self.end is not None and self.end < self.start:
            raise ValueError("`end` lies before `start`")
        if self.start < 0 and not (self.zero_column or self.zero_codes):
            raise ValueError("nothing lies before the first record; a negative `start` needs another time zero")
        if self.min_age is not None and self.max_age is not None and self.max_age < self.min_age:
            raise ValueError("`max_age` is below `min_age`")
        if self.min_required_codes > 1 and not self.required_codes:
            raise ValueError("`min_required_codes` needs `required_codes`")
        return self


# The names of anchors.
ZERO_CODE, REQUIRED_CODE = "(time zero)", "(required)"  # stand beside each code that the frame names
BIRTH_DATES = ("birth_date", "birthdate", "birth date", "date_of_birth", "date of birth", "dob")
RECORDED = "recorded"  # at a visit whose codes were written down later: when that was

AGE = "age"

_WHOLE_RECORD = Frame()


class Framed(NamedTuple):
    inputs: Cohort  # in their own units and times; one who is not eligible keeps a place
    zeros: Floats  # (patients): time zero, or NaN
    origins: Floats  # (patients): where the window opens, or 0
    eligible: Bools


def apply_frame(cohort: Cohort, frame: Frame) -> Framed:
    inputs = cohort.inputs().without_empty_visits()
    zeros = _zeros(cohort, inputs, frame)
    eligible = ~np.isnan(zeros) if frame.zero_column or frame.zero_codes else np.ones(len(cohort), bool)
    if cohort.conventions.dated and cohort.records.find("anchor", *BIRTH_DATES) is not None:
        years = years_between(_record_values(cohort, *BIRTH_DATES), zeros, cohort.conventions.time_unit)
        inputs = replace(inputs, records=_with_ages(inputs.records, years))
    origins = np.where(np.isnan(zeros), 0, zeros + frame.start)
    if frame == _WHOLE_RECORD:
        return Framed(inputs, zeros, origins, eligible)
    ends = zeros + (np.inf if frame.end is None else frame.end)
    known = _without_late_codes(cohort, ends[owners(cohort.timeline.starts)])
    inputs = _windowed(replace(known.inputs(), records=inputs.records), zeros + frame.start, ends, frame.merge_within)
    if frame.required_codes:
        eligible &= _count_required(known, ends) >= frame.min_required_codes
    if frame.min_age is not None or frame.max_age is not None:
        ages = _ages(inputs)
        eligible &= (ages >= (frame.min_age or -np.inf)) & (
            ages <= (np.inf if frame.max_age is None else frame.max_age)
        )
    eligible &= (np.diff(inputs.timeline.starts) >= frame.min_visits) & (count_values(inputs) >= frame.min_values)
    return Framed(inputs, zeros, origins, eligible)


def only_eligible(cohort: Cohort, frame: Frame) -> Cohort:
    eligible = apply_frame(cohort, frame).eligible
    return cohort if eligible.all() else cohort.take(np.flatnonzero(eligible))


def years_between(births: Floats, dates: Floats, unit: TimeUnit) -> Floats:
    """By the calendar, so that an age is whole on each birthday. Both count from 1970."""
    days = np.floor(np.stack([births, dates]) * DAYS_IN[unit] + 1e-7)
    day = np.nan_to_num(days).astype(np.int64).astype("datetime64[D]")
    month = day.astype("datetime64[M]")
    in_long_months = 31 * month.astype(np.int64) + (day - month).astype(np.int64)
    return np.where(np.isnan(days).any(axis=0), np.nan, (in_long_months[1] - in_long_months[0]) / (12 * 31))


def _zeros(cohort: Cohort, inputs: Cohort, frame: Frame) -> Floats:
    if frame.zero_column:
        return _record_values(cohort, frame.zero_column)
    if frame.end is not None:  # a code that was recorded after the window that it would open cannot open it
        cohort = _without_late_codes(cohort, cohort.timeline.times + frame.end)
        inputs = cohort.inputs().without_empty_visits()
    return _first_marked(cohort) if frame.zero_codes else first_times(inputs.timeline)


def _record_values(cohort: Cohort, *names: str) -> Floats:
    column = cohort.records.find("anchor", *names)
    return np.full(len(cohort), np.nan) if column is None else cohort.records.select([column]).dense()[:, 0]


def _visit_cells(cohort: Cohort, column: int | None) -> tuple[Ints, Floats, Floats]:
    """The patient, time and value of each cell of a column, in the order of patients and times."""
    rows, values = (np.empty(0, np.int64), np.empty(0)) if column is None else cohort.visits.stored(column)
    return owners(cohort.timeline.starts)[rows], cohort.timeline.times[rows], values


def _first_of_each(n_patients: int, patients: Ints, values: Floats) -> Floats:
    firsts, (present, positions) = np.full(n_patients, np.nan), np.unique(patients, return_index=True)
    firsts[present] = values[positions]
    return firsts


def _first_marked(cohort: Cohort) -> Floats:
    patients, times, _ = _visit_cells(cohort, cohort.visits.find("anchor", ZERO_CODE))
    return _first_of_each(len(cohort), patients, times)


def _count_required(cohort: Cohort, ends: Floats) -> Floats:
    patients, times, counts = _visit_cells(cohort, cohort.visits.find("anchor", REQUIRED_CODE))
    timed = np.bincount(patients, counts * (times <= ends[patients]), len(cohort))
    return np.asarray(timed + np.nan_to_num(_record_values(cohort, REQUIRED_CODE)))


def _with_ages(records: Table, years: Floats) -> Table:
    """An age that was given stays."""
    column = records.find("input", AGE)
    if column is None or records.columns[column].type != "real":
        return records
    lacking = np.flatnonzero(np.isnan(records.select([column]).dense()[:, 0]) & ~np.isnan(years))
    rows, columns = np.append(owners(records.cells.starts), lacking), np.full(len(lacking), column, np.int32)
    columns, values = np.append(records.cells.columns, columns), np.append(records.cells.values, years[lacking])
    return Table.packed(records.columns, rows, columns, values, len(records))


def _ages(inputs: Cohort) -> Floats:
    """In completed years, from the record or else from the first visit that has one."""
    if (column := inputs.records.find("input", AGE)) is not None:
        return np.floor(inputs.records.select([column]).dense()[:, 0])
    patients, _, ages = _visit_cells(inputs, inputs.visits.find("input", AGE))
    return np.floor(_first_of_each(len(inputs), patients, ages))


def _without_late_codes(cohort: Cohort, deadlines: Floats) -> Cohort:
    """A diagnosis that is dated inside the window, but was only made after it, would leak the future."""
    recorded = cohort.visits.find("anchor", RECORDED)
    if recorded is None:
        return cohort
    late = cohort.visits.select([recorded]).dense()[:, 0] > deadlines
    codes, cells = cohort.visits.heads.are_codes, cohort.visits.cells
    return replace(cohort, visits=cohort.visits.keep_cells(~(late[owners(cells.starts)] & codes[cells.columns])))


def _windowed(inputs: Cohort, starts: Floats, ends: Floats, merge_within: float) -> Cohort:
    patients, times, visits = owners(inputs.timeline.starts), inputs.timeline.times, inputs.visits
    inside = (times >= starts[patients]) & (times <= ends[patients])
    inputs = replace(inputs, visits=visits.keep_cells(inside[owners(visits.cells.starts)])).without_empty_visits()
    if not merge_within:
        return inputs
    patients, (columns, cells) = owners(inputs.timeline.starts), (inputs.visits.columns, inputs.visits.cells)
    timeline, rows = Timeline.of(patients, _merged_times(inputs.timeline, merge_within), len(inputs))
    merged = Table.packed(columns, rows[owners(cells.starts)], cells.columns, cells.values, len(timeline.times))
    return replace(inputs, visits=merged, timeline=timeline)


def count_values(inputs: Cohort) -> Floats:
    in_record = _count_known(inputs.records.cells, inputs.records.heads.are_sparse_flags)
    return np.asarray(in_record + np.diff(inputs.visits.cells.starts[inputs.timeline.starts]))


@kernel
def _count_known(cells: Csr, sparse_flags: Bools) -> Floats:
    """Each sparse flag counts as known, stored or not, until a NaN says otherwise."""
    counts = np.full(len(cells.starts) - 1, float(sparse_flags.sum()))
    for row in range(len(counts)):
        for cell in range(cells.starts[row], cells.starts[row + 1]):
            counts[row] += -1.0 * np.isnan(cells.values[cell]) if sparse_flags[cells.columns[cell]] else 1.0
    return counts


@kernel
def _merged_times(timeline: Timeline, within: float) -> Floats:
    times = timeline.times.copy()
    for patient in range(len(timeline.starts) - 1):
        for visit in range(timeline.starts[patient] + 1, timeline.starts[patient + 1]):
            if times[visit] - times[visit - 1] <= within:
                times[visit] = times[visit - 1]
    return times
