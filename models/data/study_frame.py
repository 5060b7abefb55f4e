"""The frame of a study (its time zero, window, codes and eligibility), and a cohort cut to it."""

from dataclasses import replace
from typing import Annotated, Literal, NamedTuple, Self, get_args

import numpy as np
from pydantic import Field, StringConstraints, model_validator

from models.data.cohort import DAYS_IN, Cohort, Timeline, TimeUnit, first_times
from models.data.csr import Csr
from models.data.table import Role, Table
from models.numerics.arrays import Bools, Floats, Ints, owners
from models.numerics.jit import kernel
from models.params import Params

Text = Annotated[str, StringConstraints(min_length=1, max_length=256, pattern=r"^[^\x00]*$")]
Patterns = Annotated[tuple[Text, ...], Field(max_length=10_000)]
Duration = Annotated[float, Field(ge=-1e15, le=1e15)]


class Frame(Params):
    """Times are in the dataset's unit. Case and dots do not matter in a code, and a `*` at its end matches any rest."""

    zero_column: Text | None = Field(None, description="The record's column that holds time zero.")
    zero_codes: Patterns = Field((), description="Time zero is the first of these. By default it is the first record.")
    start: Duration = Field(0, description="Where the window opens. It is negative for records before time zero.")
    end: Duration | None = Field(None, description="Where the window closes. A record at that very time is inside.")
    merge_within: Duration = Field(
        0, ge=0, description="Records this soon after a visit's first one belong to that visit."
    )
    include_codes: Patterns = Field((), description="Of the codes and of the values at visits, use only these.")
    exclude_codes: Patterns = Field((), description="Codes and columns to leave out.")
    min_code_patients: int = Field(1, ge=1, le=10**9, description="Leave out codes that fewer patients have.")
    min_age: float | None = Field(None, description="In years at time zero, from the column `age` or `birth_date`.")
    max_age: float | None = Field(None, description="A patient of this very age is eligible.")
    required_codes: Patterns = Field((), description="Codes that a patient must have had by the window's end.")
    min_required_codes: int = Field(1, ge=1, le=10**9, description="How often, all together.")
    min_visits: int = Field(0, ge=0, le=10**9, description="Visits that a patient must have in the window.")
    min_values: int = Field(0, ge=0, le=10**9, description="Values and codes that a patient must have in the window.")

    @property
    def has_age_range(self) -> bool:
        return self.min_age is not None or self.max_age is not None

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
UNUSED_VALUES, UNUSED_CODES = "(unused values)", "(unused codes)"  # count the records that are no inputs of a model
BIRTH_DATES = ("birth_date", "birthdate", "birth date", "date_of_birth", "date of birth", "dob")
RECORDED = "recorded"  # at a visit whose codes were written down later: when that was
AGE = "age"  # an input or covariate, or an anchor where a model leaves it out but its frame has an age range

_WHOLE_RECORD = Frame()


Criterion = Literal["time_zero", "min_age", "max_age", "required_codes", "min_visits", "min_values"]
CRITERIA: tuple[Criterion, ...] = get_args(Criterion)


class Framed(NamedTuple):
    inputs: Cohort  # in their own units and times; one who is not eligible keeps a place
    zeros: Floats  # (patients): time zero, or NaN
    origins: Floats  # (patients): where the window opens, or 0
    failed: Bools  # (patients, CRITERIA)
    n_outside: Ints  # (patients): the visits that lie outside the window

    @property
    def eligible(self) -> Bools:
        return np.asarray(~self.failed.any(axis=1))

    def take(self, patients: Ints) -> "Framed":
        times = self.zeros[patients], self.origins[patients]
        return Framed(self.inputs.take(patients), *times, self.failed[patients], self.n_outside[patients])


class _Counts(NamedTuple):
    """What each row held when it was read, whether or not a model keeps it."""

    values: Floats
    codes: Floats

    def total(self, late: Bools | None = None) -> Floats:
        return self.values + (self.codes if late is None else np.where(late, 0, self.codes))


def apply_frame(cohort: Cohort, frame: Frame) -> Framed:
    """Time zero and eligibility rest on all that was read, so they do not depend on which columns a model keeps."""
    at_visits = _count_records(cohort.visits)
    zeros = _time_zeros(cohort, frame, at_visits)
    origins = np.where(np.isnan(zeros), 0, zeros + frame.start)
    aged = _with_ages(cohort, zeros)
    failed = np.zeros((len(cohort), len(CRITERIA)), bool)
    if frame == _WHOLE_RECORD:
        return Framed(aged.inputs().without_empty_visits(), zeros, origins, failed, np.zeros(len(cohort), np.int64))

    patients, times = owners(cohort.timeline.starts), cohort.timeline.times
    ends = zeros + (np.inf if frame.end is None else frame.end)
    # A diagnosis that is dated inside the window, but was only made after it, would leak the future.
    late = _recorded_after(cohort, ends[patients])
    n_records = at_visits.total(late)
    in_window = (times >= zeros[patients] + frame.start) & (times <= ends[patients])
    inside = in_window & (n_records > 0)
    n_outside = np.bincount(patients[~in_window & (at_visits.total() > 0)], minlength=len(cohort))
    known = _without_codes(aged, late)
    window = _merge_visits(known.with_visits(inside), frame.merge_within)
    inputs = window.inputs().without_empty_visits()

    met: dict[Criterion, Bools] = {"min_visits": np.diff(window.timeline.starts) >= frame.min_visits}
    if frame.required_codes:
        met["required_codes"] = _count_required(known, ends) >= frame.min_required_codes
    if frame.min_age is not None:
        met["min_age"] = _ages(window) >= (frame.min_age or -np.inf)
    if frame.max_age is not None:
        met["max_age"] = _ages(window) <= frame.max_age
    if frame.min_values:
        n_values = _count_records(cohort.records).total() + np.bincount(patients, n_records * inside, len(cohort))
        # A stored model without these anchors was trained on patients who had enough of its own inputs.
        counts_unused = cohort.records.find("anchor", UNUSED_VALUES) is not None
        met["min_values"] = (n_values if counts_unused else count_values(inputs)) >= frame.min_values
    for criterion, passed in met.items():
        failed[:, CRITERIA.index(criterion)] = ~passed
    if frame.zero_column or frame.zero_codes:  # without a time zero, nothing else can be judged
        failed[np.isnan(zeros)] = [criterion == "time_zero" for criterion in CRITERIA]
        n_outside[np.isnan(zeros)] = 0
    return Framed(inputs, zeros, origins, failed, n_outside)


def count_values(inputs: Cohort) -> Floats:
    """The cells that each patient has. A code counts once at a visit."""
    records = inputs.records.columns
    as_values = np.zeros(len(records), bool)
    in_record, _ = _count_cells(
        inputs.records.cells, records.are_inputs, as_values, records.are_sparse_flags, -1, -1, -1
    )
    return np.asarray(in_record + np.diff(inputs.visits.cells.starts[inputs.timeline.starts]))


def years_between(births: Floats, dates: Floats, unit: TimeUnit) -> Floats:
    """By the calendar, so that an age is whole on each birthday. Both count from 1970."""
    days = np.floor(np.stack([births, dates]) * DAYS_IN[unit] + 1e-7)
    day = np.nan_to_num(days).astype(np.int64).astype("datetime64[D]")
    month = day.astype("datetime64[M]")
    in_long_months = 31 * month.astype(np.int64) + (day - month).astype(np.int64)
    return np.where(np.isnan(days).any(axis=0), np.nan, (in_long_months[1] - in_long_months[0]) / (12 * 31))


def _count_records(table: Table) -> _Counts:
    columns = table.columns
    age, values, codes = (columns.places.get(("anchor", name), -1) for name in (AGE, UNUSED_VALUES, UNUSED_CODES))
    kinds = columns.are_inputs, columns.are_codes, columns.are_sparse_flags
    return _Counts(*_count_cells(table.cells, *kinds, age, values, codes))


def _time_zeros(cohort: Cohort, frame: Frame, at_visits: _Counts) -> Floats:
    if frame.zero_column:
        return _record_values(cohort, frame.zero_column)
    # A code that was recorded after the window that it would open cannot open it.
    late = None if frame.end is None else _recorded_after(cohort, cohort.timeline.times + frame.end)
    if frame.zero_codes:
        at_visits = _Counts(np.zeros(len(cohort.visits)), _anchor_counts(cohort.visits, ZERO_CODE))
    return first_times(cohort.timeline, at_visits.total(late) > 0)


def _recorded_after(cohort: Cohort, deadlines: Floats) -> Bools:
    """For each visit, whether its codes were only written down after its deadline."""
    column = cohort.visits.find("anchor", RECORDED)
    return np.zeros(len(deadlines), bool) if column is None else cohort.visits.column(column) > deadlines


def _without_codes(cohort: Cohort, visits: Bools) -> Cohort:
    if not visits.any():
        return cohort
    cells = cohort.visits.cells
    dropped = visits[owners(cells.starts)] & cohort.visits.columns.are_codes[cells.columns]
    return replace(cohort, visits=cohort.visits.keep_cells(~dropped))


def _merge_visits(cohort: Cohort, within: float) -> Cohort:
    if not within:
        return cohort
    times = _merged_times(cohort.timeline, within)
    timeline, rows = Timeline.of(owners(cohort.timeline.starts), times, len(cohort))
    starts, columns, values = cohort.visits.cells
    merged = Table.packed(cohort.visits.columns, rows[owners(starts)], columns, values, len(timeline.times))
    return replace(cohort, visits=merged, timeline=timeline)


def _record_values(cohort: Cohort, *names: str) -> Floats:
    column = cohort.records.find("anchor", *names)
    return np.full(len(cohort), np.nan) if column is None else cohort.records.column(column)


def _anchor_counts(table: Table, name: str) -> Floats:
    column = table.find("anchor", name)
    return np.zeros(len(table)) if column is None else table.column(column)


def _count_required(cohort: Cohort, ends: Floats) -> Floats:
    patients = owners(cohort.timeline.starts)
    timed = _anchor_counts(cohort.visits, REQUIRED_CODE) * (cohort.timeline.times <= ends[patients])
    return np.asarray(np.bincount(patients, timed, len(cohort)) + _anchor_counts(cohort.records, REQUIRED_CODE))


def age_column(table: Table) -> int | None:
    roles: tuple[Role, ...] = ("input", "covariate", "anchor")
    return next((column for role in roles if (column := table.find(role, AGE)) is not None), None)


def _with_ages(cohort: Cohort, zeros: Floats) -> Cohort:
    """A birth date fills in the age at time zero. An age that was given stays."""
    records = cohort.records
    if not cohort.conventions.dated or records.find("anchor", *BIRTH_DATES) is None:
        return cohort
    column = age_column(records)
    if column is None or records.columns[column].type != "real":
        return cohort
    years = years_between(_record_values(cohort, *BIRTH_DATES), zeros, cohort.conventions.time_unit)
    lacking = np.flatnonzero(np.isnan(records.column(column)) & ~np.isnan(years))
    rows = np.append(owners(records.cells.starts), lacking)
    columns = np.append(records.cells.columns, np.full(len(lacking), column, np.int32))
    values = np.append(records.cells.values, years[lacking])
    return replace(cohort, records=Table.packed(records.columns, rows, columns, values, len(records)))


def _ages(window: Cohort) -> Floats:
    """In completed years, from the record or else from the first visit that has one."""
    if (column := age_column(window.records)) is not None:
        return np.floor(window.records.column(column))
    ages = np.full(len(window), np.nan)
    if (column := age_column(window.visits)) is not None:
        rows, values = window.visits.stored(column)
        patients, firsts = np.unique(owners(window.timeline.starts)[rows], return_index=True)
        ages[patients] = values[firsts]
    return np.asarray(np.floor(ages))


@kernel
def _count_cells(
    cells: Csr, inputs: Bools, codes: Bools, sparse_flags: Bools, age: int, unused_values: int, unused_codes: int
) -> tuple[Floats, Floats]:
    """Each row's values and codes. A sparse flag counts, stored or not, until a NaN says otherwise."""
    n_rows = len(cells.starts) - 1
    n_values, n_codes = np.full(n_rows, float((inputs & sparse_flags).sum())), np.zeros(n_rows)
    for row in range(n_rows):
        for cell in range(cells.starts[row], cells.starts[row + 1]):
            column, value = cells.columns[cell], cells.values[cell]
            if column == unused_values:
                n_values[row] += value
            elif column == unused_codes or (inputs[column] and codes[column]):
                n_codes[row] += value
            elif not inputs[column]:
                n_values[row] += column == age
            elif not sparse_flags[column]:
                n_values[row] += 1
            elif np.isnan(value):
                n_values[row] -= 1
    return n_values, n_codes


@kernel
def _merged_times(timeline: Timeline, within: float) -> Floats:
    times = timeline.times.copy()
    for patient in range(len(timeline.starts) - 1):
        for visit in range(timeline.starts[patient] + 1, timeline.starts[patient + 1]):
            if times[visit] - times[visit - 1] <= within:
                times[visit] = times[visit - 1]
    return times
