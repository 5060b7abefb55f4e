"""Time in the cohort's own terms, so that the unit it was written in does not matter."""

from typing import NamedTuple, Self

import numpy as np

from models.data.cohort import DAYS_IN, Cohort, Timeline
from models.data.knots import common_reach
from models.numerics.arrays import Floats, Ints, owners
from models.numerics.jit import kernel
from models.tlstm.backends.ops import Sparse
from models.tlstm.params import Cell, Decay

_KNOTS = 10
_LATEST = 1e30  # keeps arithmetic on absurd times finite
_CENTURY = 36_525  # days


class TimeScale(NamedTuple):
    knots: Floats  # ascending
    units: Floats  # the median gap between visits, and one day

    @classmethod
    def fit(cls, cohort: Cohort) -> Self:
        """Knots lie halfway between even spacing and equal shares of the visits, with each patient counting once."""
        starts, times = cohort.timeline.starts, cohort.timeline.times.clip(-_LATEST, _LATEST)
        day = 1 / DAYS_IN[cohort.conventions.time_unit]
        gaps = gaps_of(Timeline(starts, times))
        later = times > 0
        if not later.any():
            return cls(np.array([0, day]), np.array([day, day]))
        weights = 1 / np.diff(starts)[owners(starts)][later]
        count = int(np.clip(np.quantile(np.diff(starts), 0.9), 2, _KNOTS))
        knots = np.quantile(times[later], np.linspace(0, 0.99, count), weights=weights, method="inverted_cdf")
        knots[0] = 0
        knots = knots.clip(max=common_reach(Timeline(starts, times)))
        typical = np.median(gaps[gaps > 0]) if gaps.any() else day
        return cls((knots + np.linspace(0, knots[-1], count)) / 2, np.array([typical, day]))

    def basis(self, timeline: Timeline) -> Sparse:
        """φ: (times, patients × knots). A time lies between two knots, and has a weight on each."""
        shape = len(timeline.times), (len(timeline.starts) - 1) * len(self.knots)
        return Sparse(*_hat_functions(timeline.starts, timeline.times, self.knots), shape)

    def in_gaps(self, elapsed: Floats) -> Floats:
        limit = _LATEST * self.units[0]
        return np.asarray(np.minimum(np.maximum(elapsed, -limit), limit) / self.units[0])

    def discounts(self, gaps: Floats, cell: Cell, decay: Decay) -> Floats:
        """(steps, 2): what scales the short-term memory, and what scales the forget gate."""
        discounts = np.ones((len(gaps), 2), np.float32)
        if cell in ("tlstm", "mf1"):
            elapsed = self.in_gaps(gaps)
            divisor = np.log(np.e + elapsed) if decay == "log" else np.maximum(elapsed, 1)
            discounts[:, 0 if cell == "tlstm" else 1] = 1 / divisor
        return discounts

    def cubic(self, gaps: Floats) -> Floats:
        """MF2's q, whose constants are in days."""
        days = np.minimum(gaps / self.units[1], _CENTURY)
        return np.stack([days / 60, (days / 180) ** 2, (days / 360) ** 3], axis=1).astype(np.float32)


@kernel
def gaps_of(timeline: Timeline) -> Floats:
    """The time since the step before, whichever way the steps run, and 0 at each patient's first."""
    starts, times = timeline
    gaps = np.zeros(len(times))
    for patient in range(len(starts) - 1):
        for step in range(starts[patient] + 1, starts[patient + 1]):
            gaps[step] = abs(min(times[step], _LATEST) - min(times[step - 1], _LATEST))
    return gaps


@kernel
def _hat_functions(starts: Ints, times: Floats, knots: Floats) -> tuple[Ints, Ints, Floats]:
    """Every time's entry for its earlier knot, then every time's entry for its later one."""
    n = len(times)
    rows, columns, weights = np.empty(2 * n, np.int64), np.empty(2 * n, np.int64), np.empty(2 * n, np.float32)
    for patient in range(len(starts) - 1):
        for row in range(starts[patient], starts[patient + 1]):
            time = min(max(times[row], knots[0]), knots[-1])
            knot = 0
            while time > knots[knot + 1]:
                knot += 1
            later = (time - knots[knot]) / (knots[knot + 1] - knots[knot])
            rows[row], columns[row], weights[row] = row, patient * len(knots) + knot, 1 - later
            rows[n + row], columns[n + row], weights[n + row] = row, columns[row] + 1, later
    return rows, columns, weights


@kernel
def latest_steps(visits: Timeline, at: Timeline) -> tuple[Ints, Floats]:
    """For each time, the last step up to then, and the time since it. Before any visit that is the record, at once."""
    steps, elapsed = np.empty(len(at.times), np.int64), np.zeros(len(at.times))
    for patient in range(len(at.starts) - 1):
        coming = visits.starts[patient]
        for row in range(at.starts[patient], at.starts[patient + 1]):
            while coming < visits.starts[patient + 1] and visits.times[coming] <= at.times[row]:
                coming += 1
            steps[row] = coming + patient
            if coming > visits.starts[patient] and at.times[row] > visits.times[coming - 1]:
                elapsed[row] = at.times[row] - visits.times[coming - 1]
    return steps, elapsed
