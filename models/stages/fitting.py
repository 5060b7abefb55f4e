"""Learning a course from histories that begin anywhere on it, by stochastic expectation-maximisation.

Each iteration draws a few stages for every patient from their posterior, and fits the course to those.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from models.numerics.arrays import Bools, Floats
from models.stages.course import Course
from models.stages.curves import Design, Places, first_variances, fit_curves, fit_variances
from models.stages.markers import Histories
from models.stages.progression import drifting, drifts, following

_LEAST_PATIENTS = 20
_KNOTS = 3, 14
_PACE_SPREADS = 0.02, 0.3, 1.0  # the least, the first and the most
_ANYWHERE = 0.01  # the share of patients who may be at any stage
_BULK = 2  # mean absolute deviations from the mean, which just span stages that are spread evenly


class Effort(NamedTuple):
    iterations: int
    admissions: tuple[int, ...]  # the iterations that look at markers without a drift; with none, a start keeps its own
    copies: tuple[int, int]  # the fewest and the most stages drawn for a patient
    drawn_values: int  # aimed at by those copies
    n_middles: int
    pace_scores: Floats  # the grid of a pace's logarithm, in standard deviations


THOROUGH = Effort(40, (5, 12, 20), (2, 10), 40_000, 60, np.linspace(-2.4, 2.4, 7))
RESAMPLED = Effort(6, (), (1, 4), 3000, 30, THOROUGH.pace_scores)
QUICK = Effort(3, (1,), (1, 4), 3000, 24, np.linspace(-1.6, 1.6, 3))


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


def least_patients(floor: int) -> int:
    """That a course takes."""
    return max(_LEAST_PATIENTS, 2 * floor)


def fit_course(
    histories: Histories,
    effort: Effort,
    floor: int,
    rng: np.random.Generator,
    tick: Callable[[], None],
    start: Course | None = None,
) -> Course:
    """If the patients are not seen to progress, no marker of the course moves. Each patient must have a value."""
    moving = start.moving.copy() if start and not effort.admissions else drifting(histories, floor)
    design = Design.of(histories, int(np.clip(effort.drawn_values // len(histories.values), *effort.copies)))
    if start and start.moving.any() and moving.any():
        draws, variances = _draw(start, histories, design.copies, effort, rng), start.variances
    else:
        middles = np.repeat(_first_middles(histories, moving), design.copies)
        draws, variances = _Draws(middles, np.zeros(len(middles)), _PACE_SPREADS[1]), first_variances(design)
    for iteration in range(effort.iterations):
        tick()
        if iteration in effort.admissions and moving.any():
            moving |= _following(histories, design, draws, variances, floor)
        course = _maximise(design, draws, moving.copy(), variances, effort, floor)
        variances = course.variances
        draws = _retimed(design, _draw(course, histories, design.copies, effort, rng), course)
    return course


def _first_middles(histories: Histories, moving: Bools) -> Floats:
    """The time that the average patient's drift would take to reach each patient's levels."""
    levels, known = histories.means(histories.values), histories.counts > 0
    levels = (levels - levels.sum(axis=0) / known.sum(axis=0).clip(1)) * known
    slopes = drifts(histories) * moving
    weights = slopes / ((levels**2).sum(axis=0) / known.sum(axis=0).clip(1) + 0.01)
    reach = known @ (weights * slopes)
    return np.asarray(levels @ weights / np.maximum(reach, weights @ slopes / 2 or 1))


def _following(histories: Histories, design: Design, draws: _Draws, variances: Floats, floor: int) -> Bools:
    """A marker that rises and then falls has no drift, and shows its course only on the others' clock."""
    knots = _knots(design, draws, floor)
    places = Places.of(draws.stages(design), knots)
    expected = places.on(fit_curves(design, places, len(knots), variances), design.markers)
    is_first_copy = design.patients % design.copies == 0
    return following(histories, expected[is_first_copy], floor)


def _knots(design: Design, draws: _Draws, floor: int) -> Floats:
    histories, least = design.histories, min(floor * design.copies, len(draws.middles))
    reach = draws.paces() * histories.spans / 2
    first, last = -_end(reach - draws.middles, least), _end(draws.middles + reach, least)
    n_knots = int(np.clip(histories.n_patients // design.copies // floor, *_KNOTS))
    return np.linspace(first, max(last, first + (reach.max() or 1) / 10), n_knots)


def _end(stages: Floats, least: int) -> float:
    """Of a course: the stage that `least` of these reach, or further if those are a large part of all.

    A course that ended among the bulk of its patients would squeeze them together, and so shrink its clock.
    """
    bulk = stages.mean() + _BULK * np.abs(stages - stages.mean()).mean()
    return float(max(np.sort(stages)[-least], bulk))


def _maximise(design: Design, draws: _Draws, moving: Bools, variances: Floats, effort: Effort, floor: int) -> Course:
    histories, stages, knots = design.histories, draws.stages(design), _knots(design, draws, floor)
    places, least = Places.of(stages, knots), floor * design.copies
    known = histories.counts > 0
    is_common = known.sum(axis=0) >= least
    means = np.where(is_common, histories.means(histories.values).sum(axis=0) / known.sum(axis=0).clip(1), 0)
    free, curves = fit_curves(design, places, len(knots), variances), np.repeat(means[:, None], len(knots), axis=1)
    near = places.spread(design.series, 1, (known.size, len(knots))).reshape(*known.shape, -1) > 0
    for marker, supported in enumerate(near.sum(axis=0) >= least):
        if moving[marker] and supported.any():  # a knot that too few patients lie near takes its neighbours' values
            curves[marker] = np.interp(knots, knots[supported], free[marker, supported])
    fitted = fit_variances(design, histories.values - places.on(curves, design.markers), variances)
    middles, density = _density(draws.middles, knots, histories.n_patients // design.copies, effort.n_middles)
    shares = np.outer(density, np.exp(-(effort.pace_scores**2) / 2))
    paces = np.exp(draws.pace_spread * effort.pace_scores)
    return Course(knots, curves, np.where(is_common, fitted, variances), moving, middles, paces, shares / shares.sum())


def _density(middles: Floats, knots: Floats, n_patients: int, size: int) -> tuple[Floats, Floats]:
    """A kernel estimate that keeps the variance, which would else grow with each iteration."""
    smoothing = min(n_patients**-0.2, 0.5)
    margin = (knots[-1] - knots[0]) * smoothing / 2
    grid = np.linspace(knots[0] - margin, knots[-1] + margin, size)
    centres = middles.mean() + (middles - middles.mean()) * np.sqrt(1 - smoothing**2)
    width = max(smoothing * middles.std(), (grid[1] - grid[0]) / 2)
    density = np.exp(-(((grid[:, None] - centres.clip(knots[0], knots[-1])) / width) ** 2) / 2).sum(axis=1)
    return grid, (1 - _ANYWHERE) * density / density.sum() + _ANYWHERE / size


def _draw(course: Course, histories: Histories, copies: int, effort: Effort, rng: np.random.Generator) -> _Draws:
    """One from each equal part of a patient's posterior."""
    reached = course.posterior(histories).weights.cumsum(axis=1)
    shares = (np.arange(copies) + rng.random((histories.n_patients, copies))) / copies
    nodes = (reached[:, None, :-1] < shares[:, :, None]).sum(axis=2).ravel()
    middles, paces = np.divmod(nodes, len(course.paces))
    spread = float(np.log(course.paces[-1]) / effort.pace_scores[-1])
    return _Draws(course.middles[middles], effort.pace_scores[paces], spread)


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
        curvature = design.products(gradient, gradient, course.variances).sum() + design.copies
        changes.append(np.clip(design.products(gradient, residuals, course.variances).sum() / curvature, -0.3, 0.3))
    spread = np.clip(draws.pace_spread + changes[1], _PACE_SPREADS[0], _PACE_SPREADS[2])
    return _Draws(draws.middles * np.exp(-changes[0]), draws.pace_scores, float(spread))
