"""The knots of a column's scale. None is the value of fewer patients than the floor, or shows how far out they lie."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from models.data.cohort import Timeline
from models.floor import COUNT_FLOOR
from models.numerics.arrays import Floats, Ints

_LARGEST = 1e300  # no sum overflows
_MOST_BEND = 3  # how much further than a straight line a skewed tail may be taken to reach


class Line(NamedTuple):
    given: Floats
    scaled: Floats


class Observed(NamedTuple):
    """A column's values in ascending order."""

    values: Floats
    patients: Ints
    n_patients: int
    floor: int

    @classmethod
    def of(cls, values: Floats, patients: Ints, floor: int) -> Self:
        """`patients` ascend."""
        known = np.flatnonzero(~np.isnan(values))
        order = known[np.argsort(values[known])]
        return cls(values[order].clip(-_LARGEST, _LARGEST), patients[order], count_patients(patients[known]), floor)

    def quantiles(self, shares: Floats) -> Floats:
        return np.array([_mean(self.values[window]) for window in self._windows(shares)])

    def grades(self) -> Floats:
        """Those that the floor's patients have. Where that leaves no scale, whole numbers at the quartiles."""
        distinct, firsts = np.unique(self.values, return_index=True)
        common = distinct[[len(np.unique(own)) >= self.floor for own in np.split(self.patients, firsts[1:])]]
        if len(common) >= min(len(distinct), 2):
            return common
        return np.union1d(common, np.rint(self.quantiles(np.array([0.25, 0.5, 0.75]))))

    def normal_scores(self, shares: Floats) -> Line:
        """Values go to the normal quantiles of their middle ranks, so that skew and outliers do not steer a model."""
        near = [self.values[window] for window in self._windows(shares)]
        line = _rising(np.sort([_mean(own) for own in near]), np.sort([_mean(self._scores(own)) for own in near]))
        knots = line.given
        if len(knots) == 1:
            return line
        furthest = float(ndtri(0.5 / len(self.values)))
        below = [self._tail(line, 0, furthest)] if self.values[0] < knots[0] else []
        above = [self._tail(line, -1, -furthest)] if self.values[-1] > knots[-1] else []
        return _rising(*np.array([*below, *zip(*line, strict=True), *above]).T)

    def _scores(self, values: Floats) -> Floats:
        middle_ranks = (
            np.searchsorted(self.values, values, "left") + np.searchsorted(self.values, values, "right")
        ) / 2
        return np.asarray(ndtri(middle_ranks / len(self.values)))

    def _windows(self, shares: Floats) -> Iterator[Ints]:
        """For each quantile, the nearest places that hold the floor's patients. Those beyond the core are pulled in."""
        size, floor = len(self.values), min(self.floor, self.n_patients)
        core = self._core(floor)
        for place in np.rint(shares * (size - 1)).astype(int).tolist():
            width = floor
            while True:
                start = min(max(place - width // 2, 0), size - width)
                window = np.arange(start, start + width).clip(*core)
                if len(set(self.patients[window].tolist())) >= floor:
                    break
                width = min(width + 1 + width // 4, size)
            yield window

    def _core(self, floor: int) -> tuple[int, int]:
        """The first and last place that no outlier has: one would show through a mean. Half the patients stay."""
        outer = min(floor - 1, self.n_patients // 4, (self.n_patients - floor) // 2)
        return _first_place(self.patients, outer), len(self.values) - 1 - _first_place(self.patients[::-1], outer)

    def _tail(self, line: Line, end: int, score: float) -> tuple[float, float]:
        """The knot that the line would reach at this score, if it went on from an end as over its last unit."""
        knot, at = line.given[end], line.scaled[end]
        inner_at = np.clip(at + (1 if end == 0 else -1), line.scaled[0], line.scaled[-1])
        inner, reach = np.interp(inner_at, line.scaled, line.given), (score - at) / (at - inner_at)
        with np.errstate(over="ignore"):
            step = reach * (knot - inner)
            if self.values[0] > 0:  # such measurements spread by ratio
                step = np.clip(knot * (knot / inner) ** reach - knot, -_MOST_BEND * abs(step), _MOST_BEND * abs(step))
        return float(np.clip(knot + step, self.lowest_possible, _LARGEST)), score

    @property
    def lowest_possible(self) -> float:
        """What was never negative, as most measurements, cannot be."""
        return 0 if self.values[0] >= 0 else -_LARGEST


def common_reach(timeline: Timeline) -> float:
    """How long the longest followed patients were followed. A scale of time ends there at the latest."""
    lasts = timeline.times[timeline.starts[1:][np.diff(timeline.starts) > 0] - 1]
    lasts = lasts[lasts > 0]
    return float(Observed.of(lasts, np.arange(len(lasts)), COUNT_FLOOR).quantiles(np.ones(1))[0])


def count_patients(patients: Ints) -> int:
    """They ascend."""
    return int(np.count_nonzero(np.diff(patients, prepend=-1)))


def _mean(ascending: Floats) -> float:
    """Taken around the lowest, so that equal values come out exactly."""
    return float(ascending[0] + (ascending - ascending[0]).sum() / len(ascending))


def _rising(given: Floats, scaled: Floats) -> Line:
    """Without the knots at which either stays level."""
    kept = np.append(True, (np.diff(given) > 0) & (np.diff(scaled) > 0))
    return Line(given[kept], scaled[kept])


def _first_place(patients: Ints, passed: int) -> int:
    """Of the first value after those that bring in `passed` different patients."""
    size = passed + 1
    while len(firsts := np.unique(patients[:size], return_index=True)[1]) <= passed:
        size *= 4
    return int(np.sort(firsts)[passed])
