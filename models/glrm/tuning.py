"""Choose the rank and the penalty by the loss on cells that the fit did not see."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from models.encoder import Progress
from models.glrm.growth import SampleFit
from models.glrm.initialization import null_totals
from models.glrm.solver import Factorization, Fit

_RANKS = (1, 2, 3, 4, 6, 8, 12, 16)
_PENALTIES = [2.0**power for power in range(13)]
_FIRST_RANK, _FIRST_PENALTY = 8, 16.0
_FOLDS = 6
_ENOUGH_CELLS = 60_000  # a smaller table is judged on several folds
_MAX_CELLS, _MAX_PATIENTS = 3_000_000, 5000
_TOLERANCE, _MAX_SWEEPS = 2e-4, 20
_MIN_GAIN = 0.001  # what a higher rank must add to the explained loss: little, as a spare factor does little harm

Hyperparameter = TypeVar("Hyperparameter", int, float)


class RankTrial(NamedTuple):
    rank: int
    penalty: float
    held_out_loss: float  # as a share of the loss without factors


class Tuned(NamedTuple):
    rank: int
    penalty: float
    trials: list[RankTrial]
    winner: SampleFit | None


class _Fold(NamedTuple):
    training: Factorization
    held_out: Factorization

    def loss(self, fit: Fit) -> float:
        """Scales are those before any fit, so that every trial is measured by one rule."""
        loadings = fit.loadings._replace(scales=self.training.null_model.scales)
        return float(self.held_out.column_losses(fit.x, loadings).sum())

    def bounds(self) -> tuple[float, float]:
        """The loss of the saturated model, and that of the null model."""
        null = self.training.null_model
        totals = null_totals(self.held_out.matrix, self.held_out.layout, null.offsets)
        return float(null.scales @ totals.saturated_losses), float(null.scales @ totals.losses)


def tune(problem: Factorization, progress: Progress) -> Tuned:
    params, width = problem.params, problem.layout.width
    # Held-out cells cannot speak for a factor that belongs to one column alone, so the narrowest tables keep them all.
    ranks = [params.rank or width] if params.rank or width < 3 else sorted({min(rank, width) for rank in _RANKS})
    # The joint objective needs the finer grid: it goes from overfitted to empty within a factor of four.
    grid = _PENALTIES[::2] if params.marginal else _PENALTIES
    penalties = grid if params.penalty is None and params.penalised else [params.penalty or 0.0]
    if width < 3 or len(ranks) == len(penalties) == 1:
        return Tuned(ranks[0], penalties[0], [], None)

    folds = _make_folds(problem)
    saturated, null = np.sum([fold.bounds() for fold in folds], axis=0)
    losses: dict[tuple[int, float], float] = {}
    first_fits: dict[tuple[int, float], Fit] = {}

    def trial(rank: int, penalty: float) -> float:
        if (rank, penalty) not in losses:
            # Each starts afresh: one that went on from another would have had more sweeps, and win for that.
            fits = [fold.training.solve(rank, penalty, lambda _: progress(1 - 0.8 ** len(losses))) for fold in folds]
            total = sum(fold.loss(fit) for fold, fit in zip(folds, fits, strict=True))
            first_fits[rank, penalty] = fits[0]
            losses[rank, penalty] = float((total - saturated) / max(null - saturated, 1e-9))
        return losses[rank, penalty]

    rank = min(ranks, key=lambda rank: abs(rank - _FIRST_RANK))
    penalty = _local_minimum(penalties, _FIRST_PENALTY, lambda penalty: trial(rank, penalty))
    step_cost = _MIN_GAIN * max(1 - trial(rank, penalty), 0)
    rank = _local_minimum(ranks, rank, lambda rank: trial(rank, penalty) + step_cost * ranks.index(rank))
    if trial(rank, penalty) > 1:  # worse than no factors: among overfitted models, neighbours say little
        rank = min(ranks[: ranks.index(rank) + 1], key=lambda rank: trial(rank, penalty))
    penalty = _local_minimum(penalties, penalty, lambda penalty: trial(rank, penalty))
    winner = SampleFit(first_fits[rank, penalty], folds[0].training.null_model)
    if params.penalty is None and not params.marginal:
        # The joint objective weighs the penalty against singular values, which grow with the root of the patients.
        penalty *= math.sqrt(len(problem.matrix.values) / len(winner.fit.x))
    return Tuned(rank, penalty, [RankTrial(*setting, loss) for setting, loss in sorted(losses.items())], winner)


def _make_folds(problem: Factorization) -> list[_Fold]:
    layout, params = problem.layout, problem.params
    sample = problem.matrix.rows(slice(min(max(_MAX_CELLS // layout.width, 1000), _MAX_PATIENTS)))
    fold_of = np.random.default_rng([problem.seed, 1]).integers(_FOLDS, size=(len(sample.values), layout.n_features))
    rough = params.model_copy(
        update={"tolerance": max(params.tolerance, _TOLERANCE), "max_sweeps": min(params.max_sweeps, _MAX_SWEEPS)}
    )
    folds = []
    for k in range(min(math.ceil(_ENOUGH_CELLS / sample.values.size), _FOLDS)):
        training = Factorization(layout.hide(sample, fold_of == k), layout, rough, problem.seed)
        folds.append(_Fold(training, replace(training, matrix=layout.hide(sample, fold_of != k))))
    return folds


def _local_minimum(
    grid: Sequence[Hyperparameter], first: Hyperparameter, loss: Callable[[Hyperparameter], float]
) -> Hyperparameter:
    """Walk along the grid for as long as the loss falls."""
    index = grid.index(first) if first in grid else 0
    for direction in (1, -1):
        while 0 <= index + direction < len(grid) and loss(grid[index + direction]) < loss(grid[index]):
            index += direction
    return grid[index]
