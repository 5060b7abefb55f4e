"""How far a stage is in doubt because the course was learnt from a sample."""

from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from models.numerics.arrays import Floats
from models.stages.course import Course
from models.stages.fitting import THOROUGH, fit_course
from models.stages.markers import Histories

_RESAMPLES = 10
_MOST_PATIENTS = 200  # in a resample; the doubt about a larger course is scaled down from theirs
_EFFORT = THOROUGH._replace(iterations=12, admissions=(), copies=(1, 3), drawn_values=3000, n_middles=30)
# Of the variance: a refit starts from the course, and so keeps some of its error. Found by simulation.
_UNDERSTATED = 2.5
_DEVIATIONS = NormalDist().inv_cdf(0.975)


class Doubt(NamedTuple):
    """A stage's variance is `least + stretch * (stage - centre)²`, since the clock's rate is uncertain too."""

    centre: float
    least: float
    stretch: float

    @classmethod
    def fit(
        cls, course: Course, histories: Histories, floor: int, rng: np.random.Generator, tick: Callable[[], None]
    ) -> Self:
        """By the bootstrap: the same patients are placed on courses that were refitted to resamples."""
        size = min(histories.n_patients, _MOST_PATIENTS)
        placed = histories.take(np.sort(rng.permutation(histories.n_patients)[:size]))
        stages = _latest_stages(course, placed)
        offsets = stages - stages.mean()
        rates, leftovers = [], []
        for _ in range(_RESAMPLES):
            resample = histories.take(np.sort(rng.integers(histories.n_patients, size=size)))
            shifts = _latest_stages(fit_course(resample, _EFFORT, floor, rng, tick, course), placed) - stages
            rates.append(shifts @ offsets / (offsets @ offsets or 1))
            leftovers.append(np.var(shifts - rates[-1] * offsets))
        scale = _UNDERSTATED * size / histories.n_patients
        return cls(float(stages.mean()), scale * float(np.mean(leftovers)), scale * float(np.mean(np.square(rates))))

    def widened(self, stages: Floats, intervals: Floats) -> Floats:
        """`intervals` are (patients, 2), and take the course as known."""
        variances = self.least + self.stretch * (stages - self.centre) ** 2
        reaches = np.sqrt((intervals - stages[:, None]) ** 2 + _DEVIATIONS**2 * variances[:, None])
        return np.asarray(stages[:, None] + reaches * [-1, 1])


def _latest_stages(course: Course, histories: Histories) -> Floats:
    return course.posterior(histories).mean(histories.spans / 2)
