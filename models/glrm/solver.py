"""Fit X and Y in turn, each by one safeguarded step a sweep."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from models.encoder import Progress
from models.errors import ModelError
from models.glrm import y_step
from models.glrm.balance import balanced_basis
from models.glrm.design_matrix import Matrix, MatrixLayout
from models.glrm.initialization import NullModel, fit_null_model, initial_x, pearson_residuals
from models.glrm.losses import LOSS
from models.glrm.params import GlrmParams, Start
from models.glrm.regularizers import Kind, Penalty
from models.glrm.x_step import Loadings, YProducts, cell_terms, linear_predictor, solve_rows
from models.glrm.y_step import ColumnSums
from models.numerics.arrays import Floats
from models.numerics.threads import in_blocks

_MAX_HESSIAN_CELLS = 50_000_000
_LEAST_HASTENED_CELLS = 100_000
_MOST_MOMENTUM = 0.8
_SAME_WHEN_ROTATED = ((Kind.NONE, Kind.NONE), (Kind.QUADRATIC, Kind.QUADRATIC), (Kind.QUADRATIC, Kind.STUDENT))


class Fit(NamedTuple):
    x: Floats
    loadings: Loadings
    objectives: list[float]  # after each sweep


class _Calm(NamedTuple):
    """A fit ends once this many sweeps in a row have moved the objective by no more than this."""

    sweeps: int
    movement: float


def x_penalty(params: GlrmParams, penalty: float) -> Penalty:
    return params.x_regularizer.at(1.0 if params.marginal else penalty)


def start_of(params: GlrmParams) -> Start:
    return params.start or ("kmeans++" if params.x_regularizer.name in ("one_hot", "simplex") else "svd")


@dataclass(frozen=True)
class Factorization:
    """A matrix to be factored, at any rank and penalty."""

    matrix: Matrix
    layout: MatrixLayout
    params: GlrmParams
    seed: int

    @cached_property
    def null_model(self) -> NullModel:
        return fit_null_model(self.matrix, self.layout, self.params)

    @property
    def hastened(self) -> bool:
        """Whether sweeps cost enough to be saved by momentum, and by going on from a sample's fit."""
        return self.params.marginal and self.matrix.values.size >= _LEAST_HASTENED_CELLS

    @property
    def least_gain(self) -> float:
        """The tolerance, in the objective's units."""
        return self.params.tolerance * float(self.null_model.scales @ self.null_model.excess_losses)

    def solve(self, rank: int, penalty: float, progress: Progress) -> Fit:
        if self.layout.width * rank**2 > _MAX_HESSIAN_CELLS:
            raise ModelError(
                f"{self.layout.width} columns at rank {rank} need too much memory; use a lower rank, "
                "fewer codes or fewer time bins"
            )
        progress(0)
        params, null = self.params, self.null_model
        progress(0)
        on_y = params.on_y.at(penalty)
        x = initial_x(start_of(params), pearson_residuals(self.matrix, self.layout, null), rank, self.seed)
        progress(0)
        offsets = null.offsets if params.offsets else np.zeros(self.layout.width)
        loadings = Loadings(y_step.nearest_to_zero(on_y, rank, self.layout.width), offsets, null.scales)
        damping = np.ones(self.layout.width)
        # From zero, Student's prior would hold every column down before the data had spoken for any.
        at_first = Penalty(int(Kind.QUADRATIC), min(on_y.weight, 1.0), 0) if on_y.kind == Kind.STUDENT else on_y
        packed = self._sum_blocks(x, loadings, lambda x, terms: ColumnSums.pack(x, terms, None))
        loadings = self._y_step(x, loadings, ColumnSums.unpack(packed, rank), at_first, damping)
        return self._sweep(x, loadings, damping, penalty, _Calm(2, 2 * self.least_gain), progress)

    def resume(self, fit: Fit, penalty: float, least_gain: float, progress: Progress) -> Fit:
        """Go on from a fit of the first rows. It starts near its end, so one calm sweep is enough."""
        x = np.zeros((len(self.matrix.values), fit.x.shape[1]))
        x[: len(fit.x)] = fit.x
        return self._sweep(x, fit.loadings, np.ones(self.layout.width), penalty, _Calm(1, least_gain), progress)

    def column_losses(self, x: Floats, loadings: Loadings) -> Floats:
        return self._sum_blocks(x, loadings, lambda _, terms: terms[LOSS].sum(0))

    def _sweep(
        self, x: Floats, loadings: Loadings, damping: Floats, penalty: float, calm: _Calm, progress: Progress
    ) -> Fit:
        params = self.params
        on_x, on_y = x_penalty(params, penalty), params.on_y.at(penalty)
        rotates = params.marginal or (on_x.kind, on_y.kind) in _SAME_WHEN_ROTATED
        objectives: list[float] = []
        previous = loadings
        for sweep in range(params.max_sweeps):
            momentum = _momentum(objectives) if self.hastened else 0
            previous, loadings = loadings, _extrapolate(previous, loadings, momentum)
            done = max(sweep / params.max_sweeps, 1 - 0.9**sweep)
            sums, covariance, x_objective = self._x_step(x, loadings, on_x, partial(progress, done))
            objectives.append(x_objective + self._y_objective(sums, loadings, on_y))
            if not np.isfinite(objectives[-1]):
                raise ModelError("the loss is not finite; try a larger penalty or another loss")
            scales = self._update_scales(sums, loadings)
            loadings = self._y_step(x, loadings, sums, on_y, damping)._replace(scales=scales)
            if rotates:
                ratios = y_step.ridge_weights(on_y, loadings.y) / (on_x.weight or 1)
                basis = balanced_basis(x, loadings, covariance, ratios, params.offsets)
                x, loadings, previous = basis.x(x), basis.loadings(loadings), basis.loadings(previous)
            # With momentum, a sweep goes as far as 1 / (1 - momentum) plain ones.
            if sweep >= calm.sweeps and np.ptp(objectives[-calm.sweeps - 1 :]) * (1 - momentum) <= calm.movement:
                break
        progress(1.0)
        if rotates:
            return Fit(x, loadings, objectives)
        largest_first = np.argsort(-np.square(x).sum(0) * np.square(loadings.y).sum(1), kind="stable")
        return Fit(x.take(largest_first, axis=1), loadings._replace(y=loadings.y[largest_first]), objectives)

    def _x_step(
        self, x: Floats, loadings: Loadings, penalty: Penalty, tick: Callable[[], None]
    ) -> tuple[ColumnSums, Floats | None, float]:
        """Moves `x` in place. Returns what the step for Y needs, X's mean covariance, and X's part of the objective."""
        y_products = YProducts.of(loadings)

        def work(rows: slice) -> tuple[Any, ...]:
            fit = solve_rows(self.matrix.rows(rows), self.layout.runs, loadings, y_products, penalty, x[rows], 1)
            packed = ColumnSums.pack(x[rows], fit.terms, fit.covariance if self.params.marginal else None)
            return packed, fit.covariance.sum(0), fit.penalties.sum(), fit.log_determinants.sum()

        totals: list[Any] = [0.0] * 4
        for parts in in_blocks(work, *self.matrix.values.shape):
            totals = [total + part for total, part in zip(totals, parts, strict=True)]
            tick()
        packed, covariance, penalties, log_determinants = totals
        sums = ColumnSums.unpack(packed, x.shape[1])
        if self.params.marginal:
            return sums, covariance / len(x), float(penalties + log_determinants / 2)
        return sums, None, float(penalties)

    def _y_step(self, x: Floats, loadings: Loadings, sums: ColumnSums, penalty: Penalty, damping: Floats) -> Loadings:
        """A column whose step would do harm stays where it is, and its `damping` rises for the next sweep."""
        proposal = y_step.propose(sums, loadings, penalty, damping, self.params.offsets)
        losses = self.column_losses(x, proposal)
        before = sums.losses + sums.variance_loss(loadings.y) + y_step.penalties(penalty, loadings.y)
        after = losses + sums.variance_loss(proposal.y) + y_step.penalties(penalty, proposal.y)
        accepted = after <= before + 1e-9 * (1 + np.abs(before))
        damping[:] = np.clip(damping * np.where(accepted, 0.5, 4), 1, 1e12)
        return Loadings(*(np.where(accepted, new, old) for new, old in zip(proposal, loadings, strict=True)))

    def _sum_blocks(self, x: Floats, loadings: Loadings, statistic: Callable[[Floats, Floats], Floats]) -> Floats:
        """`statistic` takes a block's rows of X and its cells' terms."""

        def work(rows: slice) -> Floats:
            u = linear_predictor(x[rows], loadings)
            return statistic(x[rows], cell_terms(self.matrix.rows(rows), self.layout.runs, loadings.scales, u))

        return np.asarray(sum(in_blocks(work, *self.matrix.values.shape)))

    def _update_scales(self, sums: ColumnSums, loadings: Loadings) -> Floats:
        """A scale grows as the column's expected loss falls. For the quadratic loss it is one over the noise."""
        null = self.null_model
        unexplained = (sums.losses + sums.variance_loss(loadings.y)) / loadings.scales - null.saturated_losses
        gain = null.excess_losses / unexplained.clip(1e-12)
        return np.asarray(np.clip(null.scales * gain, null.scales, null.max_scales))

    def _y_objective(self, sums: ColumnSums, loadings: Loadings, penalty: Penalty) -> float:
        """Losses count from a perfect fit. A learned scale pays for its likelihood's normalising constant."""
        null = self.null_model
        losses = sums.losses - loadings.scales * null.saturated_losses
        normalising = null.scales * null.excess_losses * np.log(null.scales / loadings.scales)
        return float((losses + normalising + y_step.penalties(penalty, loadings.y)).sum())


def _momentum(objectives: list[float]) -> float:
    """Nesterov's. It grows with each sweep that lowers the objective, and starts again after one that does not."""
    rises = np.flatnonzero(np.diff(objectives, prepend=-np.inf) > 0)
    falls = len(objectives) - 1 - int(rises[-1]) if objectives else 0
    return min(falls / (falls + 2), _MOST_MOMENTUM)


def _extrapolate(previous: Loadings, loadings: Loadings, momentum: float) -> Loadings:
    y, offsets = loadings.y - previous.y, loadings.offsets - previous.offsets
    return Loadings(loadings.y + momentum * y, loadings.offsets + momentum * offsets, loadings.scales)
