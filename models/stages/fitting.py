"""Learning a course from histories that begin anywhere on it, by stochastic expectation-maximisation.

Each iteration draws a few stages for every patient from their posterior, and fits the course to those.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from models.numerics.arrays import Bools, Floats
from models.stages.course import PACE_SCORES, Course
from models.stages.curves import Design, Places, first_variances, fit_curves, fit_variances
from models.stages.markers import Histories
from models.stages.progression import drifting, drifts, following

LEAST_PATIENTS = 20

_ITERATIONS, _ADMISSIONS = 40, (5, 12, 20)
_MOST_PATIENTS, _MOST_VALUES, _ENOUGH_PATIENTS = 2000, 100_000, 200
_DRAWS, _DRAWN_VALUES = (2, 10), 40_000
_KNOTS, _MIDDLES = (3, 14), 60
_PACE_SPREADS = 0.02, 0.3, 1.0  # the least, the first and the most
_ANYWHERE = 0.01  # the share of patients who may be at any stage


class _Draws(NamedTuple):
    """For each copy of a patient."""

    middles: Floats
    pace_scores: Floats
    pace_spread: float

    def paces(self) -> Floats:
        return np.asarray(np.exp(self.pace_spread * self.pace_scores))

    def stages(self, design: Design) -> Floats:
        """Of each value."""
        return self.middles[design.patients] + self.paces()[design.patients] * design.histories.times


def fit_course(histories: Histories, floor: int, rng: np.random.Generator, tick: Callable[[], None]) -> Course | None:
    """None unless enough patients are seen to progress."""
    histories = _sample(histories, rng)
    moving = drifting(histories, floor)
    if histories.n_patients < max(LEAST_PATIENTS, 2 * floor) or not moving.any():
        return None
    design = Design.of(histories, int(np.clip(_DRAWN_VALUES // len(histories.values), *_DRAWS)))
    middles = np.repeat(_first_middles(histories, moving), design.copies)
    draws, variances = _Draws(middles, np.zeros(len(middles)), _PACE_SPREADS[1]), first_variances(design)
    for iteration in range(_ITERATIONS):
        tick()
        course, curves = _maximise(design, draws, moving, variances, floor)
        variances = course.variances
        if iteration in _ADMISSIONS:  # one that rises and then falls has no drift, and shows only on the clock
            expected = Places.of(draws.stages(design), course.knots).on(curves, design.markers)
            moving = moving | following(histories, _mean_of_copies(design, histories, expected), floor)
        draws = _retimed(design, _draw(course, histories, design.copies, rng), course)
    return course


def _sample(histories: Histories, rng: np.random.Generator) -> Histories:
    sizes = histories.counts.sum(axis=1)
    order = rng.permutation(np.flatnonzero(sizes))[:_MOST_PATIENTS]
    enough = max(np.count_nonzero(sizes[order].cumsum() <= _MOST_VALUES), _ENOUGH_PATIENTS)
    return histories.take(np.sort(order[:enough]))


def _first_middles(histories: Histories, moving: Bools) -> Floats:
    """The time that the average patient's drift would take to reach each patient's levels."""
    levels, known = histories.means(histories.values), histories.counts > 0
    levels = (levels - levels.sum(axis=0) / known.sum(axis=0).clip(1)) * known
    slopes = drifts(histories) * moving
    weights = slopes / ((levels**2).sum(axis=0) / known.sum(axis=0).clip(1) + 0.01)
    reach = known @ (weights * slopes)
    return np.asarray(levels @ weights / np.maximum(reach, weights @ slopes / 2))


def _maximise(design: Design, draws: _Draws, moving: Bools, variances: Floats, floor: int) -> tuple[Course, Floats]:
    """Also gives the curves that all markers would have if they moved."""
    histories, stages = design.histories, draws.stages(design)
    reach = draws.paces() * histories.spans / 2
    first, last = _common_range(draws.middles - reach, draws.middles + reach, floor * design.copies)
    n_knots = int(np.clip(histories.n_patients // design.copies // floor, *_KNOTS))
    knots = np.linspace(first, max(last, first + 1e-3 * reach.max()), n_knots)
    places = Places.of(stages, knots)
    free = fit_curves(design, places, n_knots, variances)

    known = histories.counts > 0
    means = histories.means(histories.values).sum(axis=0) / known.sum(axis=0).clip(1)
    is_common = known.sum(axis=0) >= floor * design.copies
    curves = np.where(moving[:, None], free, np.where(is_common, means, 0)[:, None])
    for marker in np.flatnonzero(moving):  # one that few have at an end of the course stays level there
        holders = known[:, marker]
        own = histories.means(stages)[holders, marker], reach[holders]
        ends = _common_range(own[0] - own[1], own[0] + own[1], floor * design.copies)
        curves[marker] = np.interp(knots.clip(min(ends), max(ends)), knots, curves[marker])
    fitted = fit_variances(design, histories.values - places.on(curves, design.markers), variances)
    middles, shares = _density(draws.middles, knots, histories.n_patients // design.copies)
    paces = np.exp(draws.pace_spread * PACE_SCORES)
    return Course(knots, curves, np.where(is_common, fitted, variances), moving, middles, shares, paces), free


def _common_range(firsts: Floats, lasts: Floats, least: int) -> tuple[float, float]:
    """The stages that at least so many have been seen before, and so many after."""
    least = min(least, len(firsts))
    return float(np.sort(firsts)[least - 1]), float(np.sort(lasts)[-least])


def _density(middles: Floats, knots: Floats, n_patients: int) -> tuple[Floats, Floats]:
    """A kernel estimate that keeps the variance, which would else grow with each iteration."""
    smoothing = min(n_patients**-0.2, 0.5)
    margin = (knots[-1] - knots[0]) * smoothing / 2
    grid = np.linspace(knots[0] - margin, knots[-1] + margin, _MIDDLES)
    centres = middles.mean() + (middles - middles.mean()) * np.sqrt(1 - smoothing**2)
    width = max(smoothing * middles.std(), (grid[1] - grid[0]) / 2)
    density = np.exp(-(((grid[:, None] - centres.clip(knots[0], knots[-1])) / width) ** 2) / 2).sum(axis=1)
    return grid, (1 - _ANYWHERE) * density / density.sum() + _ANYWHERE / _MIDDLES


def _draw(course: Course, histories: Histories, copies: int, rng: np.random.Generator) -> _Draws:
    """One from each equal part of a patient's posterior."""
    reached = course.posterior(histories).weights.cumsum(axis=1)
    shares = (np.arange(copies) + rng.random((histories.n_patients, copies))) / copies
    nodes = (reached[:, None, :-1] < shares[:, :, None]).sum(axis=2).ravel()
    middles, paces = np.divmod(nodes, len(PACE_SCORES))
    return _Draws(course.middles[middles], PACE_SCORES[paces], float(np.log(course.paces[-1]) / PACE_SCORES[-1]))


def _retimed(design: Design, draws: _Draws, course: Course) -> _Draws:
    """A Gauss-Newton step in the mean and spread of the log pace. A mean other than 0 goes into the clock.

    Only changes within patients tell how long the course takes, and plain iterations would be slow to heed them.
    """
    stages, step = draws.stages(design), (course.knots[1] - course.knots[0]) / 4
    before, at, after = (
        Places.of(stages + shift, course.knots).on(course.curves, design.markers) for shift in (-step, 0, step)
    )
    by_mean = (after - before) / (2 * step) * (stages - draws.middles[design.patients])
    residuals, changes = design.histories.values - at, []
    for gradient in (by_mean, by_mean * draws.pace_scores[design.patients]):
        curvature = design.product(gradient, gradient, course.variances) + design.copies
        changes.append(np.clip(design.product(gradient, residuals, course.variances) / curvature, -0.3, 0.3))
    spread = np.clip(draws.pace_spread + changes[1], _PACE_SPREADS[0], _PACE_SPREADS[2])
    return _Draws(draws.middles * np.exp(-changes[0]), draws.pace_scores, float(spread))


def _mean_of_copies(design: Design, histories: Histories, terms: Floats) -> Floats:
    """From a term for each value of the copies, to one for each value of the patients."""
    originals = histories._replace(values=np.arange(len(histories.values), dtype=float))
    places = originals.take(np.repeat(np.arange(histories.n_patients), design.copies)).values.astype(np.int64)
    return np.bincount(places, terms) / design.copies
