"""Outcomes that a supervised job learns to predict."""

from typing import NamedTuple

import numpy as np

from models.data.cohort import Cohort, Timeline
from models.data.table import Column
from models.errors import ModelError
from models.numerics.arrays import Floats, Ints, owners, starts_of, take_runs


class Target(NamedTuple):
    """In the column's own units. A patient has one value (NaN if unknown), or one at each time of `timeline`."""

    column: Column
    values: Floats
    timeline: Timeline | None = None

    def take(self, patients: Ints) -> "Target":
        if self.timeline is None:
            return Target(self.column, self.values[patients])
        starts, kept = take_runs(self.timeline.starts, patients)
        return Target(self.column, self.values[kept], Timeline(starts, self.timeline.times[kept]))


def find_target(cohort: Cohort, name: str, origins: Floats) -> Target:
    """The outcome column of this exact name. Its times count from each patient's origin, as the inputs' do."""
    for table in (cohort.records, cohort.visits):
        for j, column in enumerate(table.columns):
            if column.name != name or column.role != "outcome":
                continue
            values = table.column(j)
            if table is cohort.records:
                return Target(column, values)
            known = ~np.isnan(values)
            patients = owners(cohort.timeline.starts)[known]
            starts = starts_of(np.bincount(patients, minlength=len(cohort)))
            return Target(column, values[known], Timeline(starts, cohort.timeline.times[known] - origins[patients]))
    raise ModelError(f"'{name}' is not an outcome column of the dataset; list it under `outcomes` at upload")
