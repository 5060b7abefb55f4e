"""One course of an illness, and where on it a patient's records put them.

    value = curve(middle + pace * time) + level + slope * time + noise

`middle` is the stage in the middle of the patient's record, and `pace` how fast they move. Both are tried on a grid.
The `level` and `slope` are the patient's own for each marker, normal, and integrated out.
"""

from typing import NamedTuple

import numpy as np

from models.data.features import Scales
from models.numerics.arrays import Bools, Floats, Ints
from models.numerics.jit import kernel
from models.saved import Saved
from models.stages.markers import Histories, Markers
from models.subtypes.measures import Measures

NOISE, LEVEL, SLOPE = range(3)

_TAIL = 0.025


class Course(NamedTuple):
    knots: Floats  # evenly spaced stages
    curves: Floats  # (markers, knots): straight between the knots, and level beyond them
    variances: Floats  # (3, markers): by NOISE, LEVEL and SLOPE
    moving: Bools  # (markers): any other has a level curve
    middles: Floats  # evenly spaced stages
    paces: Floats  # 1 is the usual patient's
    shares: Floats  # (middles, paces): of the patients

    def shifted(self, by: float) -> "Course":
        return self._replace(knots=self.knots + by, middles=self.middles + by)

    def posterior(self, histories: Histories) -> "Posterior":
        likelihoods = _log_likelihoods(histories.starts, histories.times, histories.values, histories.n_patients, self)
        joint = (likelihoods + np.log(self.shares)).reshape(-1, self.shares.size)
        largest = joint.max(axis=1, keepdims=True)
        weights = np.exp(joint - largest)
        totals = weights.sum(axis=1, keepdims=True)
        middles, paces = np.repeat(self.middles, len(self.paces)), np.tile(self.paces, len(self.middles))
        return Posterior(weights / totals, middles, paces, (largest + np.log(totals))[:, 0])


class Posterior(NamedTuple):
    """Over the grid's nodes. Every sum runs along one patient's row, so a batch cannot change a result."""

    weights: Floats  # (patients, nodes)
    middles: Floats  # (nodes)
    paces: Floats  # (nodes)
    log_likelihoods: Floats  # (patients)

    def mean(self, times: Floats) -> Floats:
        """Of each patient's stage at a time from the middle of their record."""
        return np.asarray((self.weights * self._stages(times)).sum(axis=1))

    def interval(self, times: Floats) -> Floats:
        """(patients, 2), with 95% between. A node stands for the stages around it."""
        stages = self._stages(times)
        order = np.argsort(stages, axis=1, kind="stable")
        reached = np.take_along_axis(self.weights, order, axis=1).cumsum(axis=1)
        ends = np.column_stack([(reached < share).sum(axis=1) for share in (_TAIL, 1 - _TAIL)])
        half_step = np.diff(self.middles).max() / 2
        nodes = np.take_along_axis(order, ends, axis=1)
        return np.asarray(np.take_along_axis(stages, nodes, axis=1) + half_step * np.array([-1, 1]))

    def _stages(self, times: Floats) -> Floats:
        return self.middles + self.paces * times[:, None]


def save_courses(markers: Markers, courses: tuple[Course, ...]) -> Saved:
    parts = {f"course_{number}": Saved({}, course._asdict()) for number, course in enumerate(courses)}
    return Saved.join(markers=Saved({"n_courses": len(courses)}, markers.measures._asdict()), **parts)


def load_courses(saved: Saved, scales: Scales) -> tuple[Markers, tuple[Course, ...]]:
    config, measures = saved.part("markers")
    stored = (saved.part(f"course_{number}").arrays for number in range(config["n_courses"]))
    # Copies, because a read-only array would have the kernel compiled anew.
    courses = tuple(Course(**{name: np.array(array) for name, array in arrays.items()}) for arrays in stored)
    return Markers(scales, Measures(**measures)), courses


@kernel
def _log_likelihoods(starts: Ints, times: Floats, values: Floats, n_patients: int, course: Course) -> Floats:
    """(patients, middles, paces). About a series' mean time, its level and its slope are independent."""
    n_markers, n_knots = course.curves.shape
    per_step = 1 / (course.knots[1] - course.knots[0])
    result = np.zeros((n_patients, len(course.middles), len(course.paces)))
    for series in range(n_patients * n_markers):
        patient, marker, first, end = series // n_markers, series % n_markers, starts[series], starts[series + 1]
        if first == end:
            continue
        centre = leverage = 0.0
        for cell in range(first, end):
            centre += times[cell] / (end - first)
        for cell in range(first, end):
            leverage += (times[cell] - centre) ** 2
        noise, curve = course.variances[NOISE, marker], course.curves[marker]
        level, slope = course.variances[LEVEL, marker] / noise, course.variances[SLOPE, marker] / noise
        of_level, of_slope = 1 + (end - first) * level, 1 + leverage * slope
        constant = (end - first) * np.log(2 * np.pi * noise) + np.log(of_level * of_slope)
        for i in range(len(course.middles)):
            for j in range(len(course.paces)):
                squares = total = trend = 0.0
                for cell in range(first, end):
                    place = (course.middles[i] + course.paces[j] * times[cell] - course.knots[0]) * per_step
                    place = min(max(place, 0.0), n_knots - 1.0)
                    knot = min(int(place), n_knots - 2)
                    residual = values[cell] - curve[knot] - (place - knot) * (curve[knot + 1] - curve[knot])
                    squares += residual * residual
                    total += residual
                    trend += residual * (times[cell] - centre)
                unexplained = squares - total**2 * level / of_level - trend**2 * slope / of_slope
                result[patient, i, j] -= (constant + unexplained / noise) / 2
    return result
