"""The one shape that every reader yields and every model takes."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from models.arrays import Floats, Ints, take_runs
from models.table import Table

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


class Timeline(NamedTuple):
    starts: Ints  # (patients + 1): patient i has the times from starts[i] to starts[i + 1]
    times: Floats  # ascending and distinct for each patient


@dataclass(frozen=True)
class Cohort:
    ids: list[str]
    records: Table  # a row for each patient: a table's row, or a sequence's static facts
    visits: Table  # a row for each time in `timeline`
    timeline: Timeline
    conventions: Conventions = field(default_factory=Conventions)

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, patients: Ints) -> Self:
        starts, visits = take_runs(self.timeline.starts, patients)
        return replace(
            self,
            ids=[self.ids[patient] for patient in patients.tolist()],
            records=self.records.take(patients),
            visits=self.visits.take(visits),
            timeline=Timeline(starts, self.timeline.times[visits]),
        )

    def inputs(self) -> Self:
        """The same patients without outcome, site and ignored columns."""

        def only_inputs(table: Table) -> Table:
            return table.select([j for j, column in enumerate(table.columns) if column.role == "input"])

        return replace(self, records=only_inputs(self.records), visits=only_inputs(self.visits))

    def without_empty_visits(self) -> Self:
        """A visit that holds no input would still tell its time, which may be that of an outcome."""
        cell_starts = self.visits.cells.starts
        filled = cell_starts[1:] > cell_starts[:-1]
        if filled.all():
            return self
        kept = np.flatnonzero(filled)
        timeline = Timeline(np.searchsorted(kept, self.timeline.starts), self.timeline.times[kept])
        return replace(self, visits=self.visits.take(kept), timeline=timeline)
