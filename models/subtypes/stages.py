"""Whether two groups are stages of one course: patients of both are on the way from the first to the second."""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from models.data.cohort import Cohort
from models.data.features import Features
from models.numerics.arrays import Floats, Ints
from models.subtypes.summaries import Series, Summary, drifts, levels
from models.subtypes.views import Summariser

_LEAST_COSINE = 0.7  # between the way that patients move, and the way from one group to the other
_LEAST_ERRORS = 3.0


class Courses(NamedTuple):
    levels: Summary
    drifts: Summary  # from each patient's first value to their last

    @classmethod
    def of(cls, series: Series) -> Self:
        return cls(levels(series), drifts(series))

    def has_stages(self, labels: Ints) -> bool:
        groups = [labels == label for label in np.unique(labels)]
        return any(self._are_stages(*pair) for pair in combinations(map(np.flatnonzero, groups), 2))

    def _are_stages(self, first: Ints, second: Ints) -> bool:
        way = _means(self.levels, second) - _means(self.levels, first)
        drift = (_means(self.drifts, first) + _means(self.drifts, second)) / 2
        distance, moved = np.linalg.norm(way), np.linalg.norm(drift)
        # Patients who move further than the groups lie apart share a clock, as growing children do.
        if not 0 < moved < distance or abs(way @ drift) < _LEAST_COSINE * distance * moved:
            return False
        steps = (self.drifts.values[group] @ way * np.sign(way @ drift) for group in (first, second))
        return all(own.mean() * np.sqrt(len(own)) > _LEAST_ERRORS * own.std() for own in steps)


def stages_among(inputs: Cohort, features: Features, floor: int) -> Callable[[Ints], bool]:
    """A test of these patients' labels. `inputs` are scaled."""
    if not len(inputs.visits):
        return lambda _: False
    return Courses.of(Summariser.fit("change", inputs, features, floor).series(inputs)).has_stages


def _means(summary: Summary, patients: Ints) -> Floats:
    return np.asarray(summary.values[patients].sum(axis=0) / np.count_nonzero(summary.counts[patients], axis=0).clip(1))
