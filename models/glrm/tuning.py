"""Choose the rank and the penalty by the loss on cells that the fit did not see."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from models.arrays import Floats
from models.encoder import Progress
from models.glrm.rows import cell_terms, products
from models.glrm.solver import Problem

RANKS = (2, 3, 4, 6, 8, 12, 16)
PENALTIES = (0.25, 1.0, 4.0, 16.0, 64.0, 256.0)
_FIRST_RANK, _FIRST_PENALTY = 6, 4.0
_HIDDEN = 0.15
_MOST_CELLS, _MOST_PATIENTS = 3_000_000, 5000
_TOLERANCE = 2e-4

Setting = TypeVar("Setting", int, float)


class Trial(NamedTuple):
    rank: int
    penalty: float
    held_out_loss: float  # as a share of the loss without factors


def tune(problem: Problem, progress: Progress) -> tuple[int, float, list[Trial]]:
    params, layout = problem.params, problem.layout
    ranks = [params.rank] if params.rank else sorted({min(rank, max(layout.width - 1, 1)) for rank in RANKS})
    penalties = list(PENALTIES) if params.penalty is None and params.penalised else [params.penalty or 0.0]
    if len(ranks) == len(penalties) == 1:
        return ranks[0], penalties[0], []

    sample = problem.matrix.rows(slice(min(max(_MOST_CELLS // layout.width, 1000), _MOST_PATIENTS)))
    hidden = np.random.default_rng([problem.seed, 1]).random((len(sample.values), layout.n_features)) < _HIDDEN
    held_out = layout.hide(sample, ~hidden)
    rough = params.model_copy(update={"tolerance": max(params.tolerance, _TOLERANCE)})
    training = Problem(layout.hide(sample, hidden), layout, rough, problem.seed)
    losses: dict[tuple[int, float], float] = {}

    def loss_at(u: Floats) -> float:
        return float(cell_terms(held_out, layout.runs, training.baseline.scales, u)[:, 0].sum())

    def trial(rank: int, penalty: float) -> float:
        if (rank, penalty) not in losses:
            fit = training.solve(rank, penalty, lambda done: progress(1 - 0.8 ** (len(losses) + done)))
            losses[rank, penalty] = loss_at(products(fit.x, fit.loadings))
        return losses[rank, penalty]

    rank = min(ranks, key=lambda rank: abs(rank - _FIRST_RANK))
    penalty = _descend(penalties, _FIRST_PENALTY, lambda penalty: trial(rank, penalty))
    rank = _descend(ranks, rank, lambda rank: trial(rank, penalty))
    penalty = _descend(penalties, penalty, lambda penalty: trial(rank, penalty))
    return rank, penalty, [Trial(*setting, loss) for setting, loss in sorted(losses.items())]


def _descend(ladder: Sequence[Setting], first: Setting, loss: Callable[[Setting], float]) -> Setting:
    """Walk from rung to rung for as long as the loss falls."""
    rung = ladder.index(first) if first in ladder else 0
    for direction in (1, -1):
        while 0 <= rung + direction < len(ladder) and loss(ladder[rung + direction]) < loss(ladder[rung]):
            rung += direction
    return ladder[rung]
