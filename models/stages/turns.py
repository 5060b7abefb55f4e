"""The order in which a course's markers turn, and how sure that order is."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from models.numerics.arrays import Floats, Ints
from models.stages.course import Course
from models.stages.fitting import RESAMPLED, fit_course
from models.stages.markers import Histories

RESAMPLES = 20

Shape = Literal["rises", "falls", "rises, then falls", "falls, then rises"]

_RETURN = 0.4  # of its furthest change, that a marker must come back by to have turned twice


class Turn(NamedTuple):
    """The stages at which a curve has first gone a quarter, a half and three quarters of its furthest way."""

    shape: Shape
    quarter: float
    half: float
    three_quarters: float


def find_turn(knots: Floats, curve: Floats) -> Turn:
    change = curve - curve[0]
    furthest = change[np.abs(change).argmax()]
    # A marker that ends beyond its start on the other side has still turned first towards its peak.
    for end in (change.max(), change.min()):
        if abs(end) >= _RETURN * abs(furthest) > 0 and (change == end).argmax() < np.abs(change).argmax():
            furthest = end
    gone = change / (furthest or 1)
    peak = int(gone.argmax())
    stages = [_first_reaching(knots, gone, share) for share in (0.25, 0.5, 0.75)]
    if gone[peak:].min() < 1 - _RETURN and peak:
        return Turn("rises, then falls" if furthest > 0 else "falls, then rises", *stages)
    return Turn("rises" if furthest > 0 else "falls", *stages)


def places_in_order(course: Course) -> Ints:
    """Of each moving marker, from 1 for the first to be halfway."""
    halves = [find_turn(course.knots, curve).half for curve in course.curves[course.moving]]
    return np.argsort(np.argsort(halves, kind="stable")) + 1


def resampled_places(
    course: Course, histories: Histories, floor: int, rng: np.random.Generator, tick: Callable[[], None]
) -> Ints:
    """(moving markers, 2): the earliest and the latest place in bootstrap refits, without the one at each extreme."""
    samples = (rng.integers(histories.n_patients, size=histories.n_patients) for _ in range(RESAMPLES))
    refits = (fit_course(histories.take(sample), RESAMPLED, floor, rng, tick, course) for sample in samples)
    places, own = np.sort([places_in_order(refit) for refit in refits], axis=0), places_in_order(course)
    return np.column_stack([np.minimum(places[1], own), np.maximum(places[-2], own)])


def _first_reaching(knots: Floats, gone: Floats, share: float) -> float:
    after = max(int((gone >= share).argmax()), 1)
    return float(np.interp(share, gone[after - 1 : after + 1], knots[after - 1 : after + 1]))
