"""Choose the rank and the penalty by the loss on cells that the fit did not see."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from models.encoder import Progress
from models.glrm.solver import Factorization
from models.glrm.x_step import Matrix, cell_terms, products
from models.numerics.arrays import Floats

_RANKS = (1, 2, 3, 4, 6, 8, 12, 16)
_PENALTIES = [2.0**power for power in range(13)]
_FIRST_RANK, _FIRST_PENALTY = 8, 16.0
_FOLDS = 6
_ENOUGH_CELLS = 60_000  # a smaller table is judged on several folds
_MOST_CELLS, _MOST_PATIENTS = 3_000_000, 5000
_TOLERANCE, _MOST_SWEEPS = 2e-4, 20
_WORTH_A_RUNG = 0.001  # what a higher rank must add to the explained loss: little, as a spare factor does little harm

Setting = TypeVar("Setting", int, float)


class RankTrial(NamedTuple):
    rank: int
    penalty: float
    held_out_loss: float  # as a share of the loss without factors


class _Fold(NamedTuple):
    training: Factorization
    held_out: Matrix

    def loss(self, u: Floats) -> float:
        """Scales are those before any fit, so that every trial is measured by one rule."""
        return float(cell_terms(self.held_out, self.training.layout.runs, self.training.baseline.scales, u)[0].sum())

    def bounds(self) -> tuple[float, float]:
        """The loss of a perfect fit, and that without factors."""
        perfect = self.training.layout.link(self.held_out.values.astype(float))
        return self.loss(perfect), self.loss(np.tile(self.training.baseline.offsets, (len(perfect), 1)))


def tune(problem: Factorization, progress: Progress) -> tuple[int, float, list[RankTrial]]:
    params, width = problem.params, problem.layout.width
    # Held-out cells cannot speak for a factor that belongs to one column alone, so the narrowest tables keep them all.
    ranks = [params.rank or width] if params.rank or width < 3 else sorted({min(rank, width) for rank in _RANKS})
    # The joint objective needs the finer ladder: it goes from overfitted to empty within a factor of four.
    ladder = _PENALTIES[::2] if params.marginal else _PENALTIES
    penalties = ladder if params.penalty is None and params.penalised else [params.penalty or 0.0]
    if width < 3 or len(ranks) == len(penalties) == 1:
        return ranks[0], penalties[0], []

    folds = _deal(problem)
    perfect, flat = np.sum([fold.bounds() for fold in folds], axis=0)
    losses: dict[tuple[int, float], float] = {}

    def trial(rank: int, penalty: float) -> float:
        if (rank, penalty) not in losses:
            total = 0.0
            for fold in folds:
                x, loadings, _ = fold.training.solve(rank, penalty, lambda _: progress(1 - 0.8 ** len(losses)))
                total += fold.loss(products(x, loadings))
            losses[rank, penalty] = float((total - perfect) / max(flat - perfect, 1e-9))
        return losses[rank, penalty]

    rank = min(ranks, key=lambda rank: abs(rank - _FIRST_RANK))
    penalty = _descend(penalties, _FIRST_PENALTY, lambda penalty: trial(rank, penalty))
    toll = _WORTH_A_RUNG * max(1 - trial(rank, penalty), 0)
    rank = _descend(ranks, rank, lambda rank: trial(rank, penalty) + toll * ranks.index(rank))
    if trial(rank, penalty) > 1:  # worse than no factors: among overfitted models, neighbours say little
        rank = min(ranks[: ranks.index(rank) + 1], key=lambda rank: trial(rank, penalty))
    penalty = _descend(penalties, penalty, lambda penalty: trial(rank, penalty))
    if params.penalty is None and not params.marginal:
        # The joint objective weighs the penalty against singular values, which grow with the root of the patients.
        penalty *= math.sqrt(len(problem.matrix.values) / len(folds[0].held_out.values))
    return rank, penalty, [RankTrial(*setting, loss) for setting, loss in sorted(losses.items())]


def _deal(problem: Factorization) -> list[_Fold]:
    layout, params = problem.layout, problem.params
    sample = problem.matrix.rows(slice(min(max(_MOST_CELLS // layout.width, 1000), _MOST_PATIENTS)))
    dealt = np.random.default_rng([problem.seed, 1]).integers(_FOLDS, size=(len(sample.values), layout.n_features))
    rough = params.model_copy(
        update={"tolerance": max(params.tolerance, _TOLERANCE), "max_sweeps": min(params.max_sweeps, _MOST_SWEEPS)}
    )
    return [
        _Fold(
            Factorization(layout.hide(sample, dealt == k), layout, rough, problem.seed), layout.hide(sample, dealt != k)
        )
        for k in range(min(math.ceil(_ENOUGH_CELLS / sample.values.size), _FOLDS))
    ]


def _descend(ladder: Sequence[Setting], first: Setting, loss: Callable[[Setting], float]) -> Setting:
    """Walk from rung to rung for as long as the loss falls."""
    rung = ladder.index(first) if first in ladder else 0
    for direction in (1, -1):
        while 0 <= rung + direction < len(ladder) and loss(ladder[rung + direction]) < loss(ladder[rung]):
            rung += direction
    return ladder[rung]
