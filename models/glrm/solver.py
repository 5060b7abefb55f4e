"""Fit X and Y in turn, each by one safeguarded step a sweep."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from models.encoder import Progress
from models.errors import ModelError
from models.glrm import y_step
from models.glrm.baseline import Baseline, fit_baseline, residuals
from models.glrm.blocks import in_blocks
from models.glrm.canonical import largest_first, rebalance
from models.glrm.design_matrix import Layout
from models.glrm.initialization import first_guess
from models.glrm.params import GlrmParams, Start
from models.glrm.regularizers import Kind, Penalty
from models.glrm.x_step import Loadings, Matrix, Parabolas, cell_terms, products, solve_rows
from models.glrm.y_step import Sums
from models.numerics.arrays import Floats

_MOST_CURVATURES = 50_000_000
_SAME_WHEN_ROTATED = ((Kind.NONE, Kind.NONE), (Kind.QUADRATIC, Kind.QUADRATIC), (Kind.QUADRATIC, Kind.STUDENT))


class Fit(NamedTuple):
    x: Floats
    loadings: Loadings
    objectives: list[float]  # after each sweep


def x_penalty(params: GlrmParams, penalty: float) -> Penalty:
    return params.x_regularizer.at(1.0 if params.marginal else penalty)


def start_of(params: GlrmParams) -> Start:
    return params.start or ("kmeans++" if params.x_regularizer.name in ("one_hot", "simplex") else "svd")


@dataclass(frozen=True)
class Factorization:
    """A matrix to be factored, at any rank and penalty."""

    matrix: Matrix
    layout: Layout
    params: GlrmParams
    seed: int

    @cached_property
    def baseline(self) -> Baseline:
        return fit_baseline(self.matrix, self.layout, self.params)

    def solve(self, rank: int, penalty: float, progress: Progress) -> Fit:
        if self.layout.width * rank**2 > _MOST_CURVATURES:
            raise ModelError(
                f"{self.layout.width} columns at rank {rank} need too much memory; use a lower rank, "
                "fewer codes or fewer time bins"
            )
        progress(0)
        params, baseline = self.params, self.baseline
        progress(0)
        on_x, on_y = x_penalty(params, penalty), params.on_y.at(penalty)
        rotates = params.marginal or (on_x.kind, on_y.kind) in _SAME_WHEN_ROTATED

        x = first_guess(start_of(params), residuals(self.matrix, self.layout, baseline), rank, self.seed)
        progress(0)
        y = y_step.nearest_to_zero(on_y, rank, self.layout.width)
        loadings = Loadings(y, baseline.offsets * params.offsets, baseline.scales)
        damping = np.ones(self.layout.width)
        # From zero, Student's prior would hold every column down before the data had spoken for any.
        at_first = Penalty(int(Kind.QUADRATIC), min(on_y.weight, 1.0), 0) if on_y.kind == Kind.STUDENT else on_y
        loadings = self._step_columns(x, loadings, self._sums_at(x, loadings), at_first, damping)

        objectives: list[float] = []
        negligible, done = params.tolerance * float(baseline.scales @ baseline.excess), 0.0
        for sweep in range(params.max_sweeps):
            sums, uncertainty, row_costs = self._step_rows(x, loadings, on_x, partial(progress, done))
            objectives.append(row_costs + self._column_objective(sums, loadings, on_y))
            if not np.isfinite(objectives[-1]):
                raise ModelError("the loss is not finite; try a larger penalty or another loss")
            scales = self._learn_scales(sums, loadings)
            loadings = self._step_columns(x, loadings, sums, on_y, damping)._replace(scales=scales)
            if rotates:
                ratios = y_step.stiffnesses(on_y, loadings.y) / (on_x.weight or 1)
                x, loadings = rebalance(x, loadings, uncertainty, ratios, params.offsets)
            if sweep > 1 and np.ptp(objectives[-3:]) <= 2 * negligible:
                break
            done = max((sweep + 1) / params.max_sweeps, 1 - 0.9 ** (sweep + 1))
        progress(1.0)
        return Fit(*((x, loadings) if rotates else largest_first(x, loadings)), objectives)

    def _step_rows(
        self, x: Floats, loadings: Loadings, penalty: Penalty, tick: Callable[[], None]
    ) -> tuple[Sums, Floats | None, float]:
        """Moves `x` in place. Returns what the columns' step needs, X's mean covariance, and X's own cost."""
        marginal, parabolas = self.params.marginal, Parabolas.of(loadings)

        def work(rows: slice) -> tuple[Floats, Floats, float]:
            solved = solve_rows(self.matrix.rows(rows), self.layout.runs, loadings, parabolas, penalty, x[rows], 1)
            packed = Sums.packed(x[rows], solved.terms, solved.covariance if marginal else None)
            return packed, solved.covariance.sum(0), solved.costs.sum() + marginal * solved.log_determinants.sum() / 2

        totals: list = [0.0, 0.0, 0.0]  # type: ignore[type-arg]
        for parts in in_blocks(work, *self.matrix.values.shape):
            totals = [total + part for total, part in zip(totals, parts, strict=True)]
            tick()
        return Sums.unpack(totals[0], x.shape[1]), totals[1] / len(x) if marginal else None, float(totals[2])

    def _step_columns(self, x: Floats, loadings: Loadings, sums: Sums, penalty: Penalty, damping: Floats) -> Loadings:
        """A column whose step would do harm stays where it is, and its `damping` rises for the next sweep."""
        moved = y_step.propose(sums, loadings, penalty, damping, self.params.offsets)
        before = sums.losses + sums.blurring(loadings.y) + y_step.costs(penalty, loadings.y)
        after = self._losses_at(x, moved) + sums.blurring(moved.y) + y_step.costs(penalty, moved.y)
        better = after <= before + 1e-9 * (1 + np.abs(before))
        damping[:] = np.clip(damping * np.where(better, 0.5, 4), 1, 1e12)
        return Loadings(*(np.where(better, new, old) for new, old in zip(moved, loadings, strict=True)))

    def _terms(self, x: Floats, loadings: Loadings, rows: slice) -> Floats:
        return cell_terms(self.matrix.rows(rows), self.layout.runs, loadings.scales, products(x[rows], loadings))

    def _losses_at(self, x: Floats, loadings: Loadings) -> Floats:
        parts = in_blocks(lambda rows: self._terms(x, loadings, rows)[0].sum(0), *self.matrix.values.shape)
        return np.asarray(sum(parts))

    def _sums_at(self, x: Floats, loadings: Loadings) -> Sums:
        def work(rows: slice) -> Floats:
            return Sums.packed(x[rows], self._terms(x, loadings, rows), None)

        return Sums.unpack(np.asarray(sum(in_blocks(work, *self.matrix.values.shape))), x.shape[1])

    def _learn_scales(self, sums: Sums, loadings: Loadings) -> Floats:
        """A scale grows as the column's expected loss falls. For the quadratic loss it is one over the noise."""
        baseline = self.baseline
        left = (sums.losses + sums.blurring(loadings.y)) / loadings.scales - baseline.floors
        gain = baseline.excess / left.clip(1e-12)
        return np.asarray(np.clip(baseline.scales * gain, baseline.scales, baseline.heaviest))

    def _column_objective(self, sums: Sums, loadings: Loadings, penalty: Penalty) -> float:
        """Losses count from a perfect fit. A learned scale pays for its likelihood's normalising constant."""
        baseline = self.baseline
        normalising = baseline.scales * baseline.excess * np.log(baseline.scales / loadings.scales)
        each = sums.losses - loadings.scales * baseline.floors + normalising + y_step.costs(penalty, loadings.y)
        return float(each.sum())
