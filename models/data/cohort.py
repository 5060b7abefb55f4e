"""The one shape that every reader yields and every model takes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from models.data.table import Column, Columns, Role, Stack, Table
from models.numerics.arrays import Bools, Floats, Growing, Ints, starts_of, take_runs
from models.numerics.jit import kernel

TimeUnit = Literal["minutes", "hours", "days", "weeks", "months", "years"]

DAYS_IN: dict[TimeUnit, float] = {
    "minutes": 1 / 1440,
    "hours": 1 / 24,
    "days": 1,
    "weeks": 7,
    "months": 365.25 / 12,
    "years": 365.25,
}


@dataclass(frozen=True)
class Conventions:
    """How a cohort's source was written. New patients are read by the same conventions."""

    time_unit: TimeUnit = "days"
    # Times were given as dates, and count from 1970 in `time_unit`.
    dated: bool = False
    # Columns whose cells are codes, each with the prefix that its codes get.
    code_columns: dict[str, str] = field(default_factory=dict)
    # An allergy has a code of its own. In a dataset that 0.2.0 read, it has the plain code of its substance.
    allergies_apart: bool = False


class Timeline(NamedTuple):
    starts: Ints  # (patients + 1): patient i has the times from starts[i] to starts[i + 1]
    times: Floats  # ascending and distinct for each patient

    @staticmethod
    def of(patients: Ints, times: Floats, n_patients: int) -> tuple["Timeline", Ints]:
        """From pairs in any order, with repeats. Also says which of the timeline's times each pair has."""
        order = np.arange(len(times)) if _is_ordered(patients, times) else np.lexsort((times, patients))
        return _distinct_times(patients, times, order, n_patients)


@kernel
def first_times(timeline: Timeline, among: Bools) -> Floats:
    """Of each patient's first visit among these, or NaN."""
    firsts = np.full(len(timeline.starts) - 1, np.nan)
    for patient in range(len(firsts)):
        for visit in range(timeline.starts[patient], timeline.starts[patient + 1]):
            if among[visit]:
                firsts[patient] = timeline.times[visit]
                break
    return firsts


@kernel
def _is_ordered(patients: Ints, times: Floats) -> bool:
    pair = 1
    while pair < len(times) and (patients[pair - 1], times[pair - 1]) <= (patients[pair], times[pair]):
        pair += 1
    return pair >= len(times)


@kernel
def _distinct_times(patients: Ints, times: Floats, order: Ints, n_patients: int) -> tuple[Timeline, Ints]:
    starts, distinct = np.zeros(n_patients + 1, np.int64), np.empty(len(order))
    positions, size, last = np.empty(len(order), np.int64), 0, -1
    for pair in order:
        if last < 0 or patients[pair] != patients[last] or times[pair] != times[last]:
            distinct[size] = times[pair]
            starts[patients[pair] + 1] += 1
            size += 1
        positions[pair], last = size - 1, pair
    for patient in range(n_patients):
        starts[patient + 1] += starts[patient]
    return Timeline(starts, distinct[:size]), positions


@dataclass(frozen=True)
class Cohort:
    ids: list[str]
    records: Table  # a row for each patient: a table's row, or a sequence's static facts
    visits: Table  # a row for each time in `timeline`
    timeline: Timeline
    conventions: Conventions = field(default_factory=Conventions)

    def __len__(self) -> int:
        return len(self.ids)

    def cell_starts(self) -> Ints:
        """(patients + 1): how many cells the patients before each one have."""
        return np.asarray(self.records.cells.starts + self.visits.cells.starts[self.timeline.starts])

    def take(self, patients: Ints) -> Self:
        starts, visits = take_runs(self.timeline.starts, patients)
        return replace(
            self,
            ids=[self.ids[patient] for patient in patients.tolist()],
            records=self.records.take(patients),
            visits=self.visits.take(visits),
            timeline=Timeline(starts, self.timeline.times[visits]),
        )

    @classmethod
    def stack(cls, parts: Iterable[Self]) -> Self:
        """The patients of several cohorts that have the same columns. It keeps none of the parts."""
        ids, records, visits, lengths, times = [], Stack(), Stack(), Growing(np.int64), Growing(float)
        for part in parts:
            ids += part.ids
            records.add(part.records)
            visits.add(part.visits)
            lengths.extend(np.diff(part.timeline.starts))
            times.extend(part.timeline.times)
        tables = records.table(part.records.columns), visits.table(part.visits.columns)
        return cls(ids, *tables, Timeline(starts_of(lengths.whole()), times.whole()), part.conventions)

    def batches(self, size: int) -> Iterator[Self]:
        for first in range(0, len(self), size):
            yield self if len(self) <= size else self.take(np.arange(first, min(first + size, len(self))))

    def in_unit(self, unit: TimeUnit, time_column: str | None = None) -> Self:
        """Dates are the same in any unit, so only numeric times change: the visits', and those of a record's column."""
        if self.conventions.dated or unit == self.conventions.time_unit:
            return self
        factor, cells = DAYS_IN[self.conventions.time_unit] / DAYS_IN[unit], self.records.cells
        is_time = cells.columns == self.records.find("input", time_column or "")
        return replace(
            self,
            records=replace(self.records, cells=cells._replace(values=cells.values * np.where(is_time, factor, 1))),
            timeline=Timeline(self.timeline.starts, self.timeline.times * factor),
            conventions=replace(self.conventions, time_unit=unit),
        )

    def with_roles(self, *roles: Role) -> Self:
        return replace(self, records=self.records.with_roles(*roles), visits=self.visits.with_roles(*roles))

    def with_columns(self, change: Callable[[Column], Column]) -> Self:
        records, visits = (Table(Columns(map(change, one.columns)), one.cells) for one in (self.records, self.visits))
        return replace(self, records=records, visits=visits)

    def inputs(self) -> Self:
        """With the covariates that a model is net of."""
        return self.with_roles("input", "covariate")

    def without_empty_visits(self) -> Self:
        """A visit that holds no input would still tell its time, which may be that of an outcome."""
        cell_starts = self.visits.cells.starts
        return self.with_visits(cell_starts[1:] > cell_starts[:-1])

    def with_visits(self, chosen: Bools) -> Self:
        if chosen.all():
            return self
        kept = np.flatnonzero(chosen)
        timeline = Timeline(np.searchsorted(kept, self.timeline.starts), self.timeline.times[kept])
        return replace(self, visits=self.visits.take(kept), timeline=timeline)
