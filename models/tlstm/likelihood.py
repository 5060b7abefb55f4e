"""The loss on a table's observed cells: Gaussian for numbers, binomial for flags, grades and codes, and categorical."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from models.numerics.arrays import Bools, Floats, Ints
from models.numerics.jit import kernel
from models.tlstm.backends.ops import Sparse
from models.tlstm.backends.plain import PlainOps
from models.tlstm.feature_encoding import GRADE, LEVEL, PRESENCE, Slots

_MOST_SLOTS = 512


class Observed(NamedTuple):
    """Some slots of a table, with the Gaussian ones first, then the binomial ones, then the levels of categories."""

    slots: Ints
    values: Floats  # (rows, slots): a standardised number, a share of the trials, or 1 at the level
    weights: Floats  # (rows, slots): 0 where nothing was observed


class Likelihood:
    def __init__(self, slots: Slots, ops: PlainOps) -> None:
        self.slots, self.ops, self.columns = slots, ops, slots.columns
        kinds = slots.kinds[self.columns]
        self.families = np.select([kinds == LEVEL, np.isin(kinds, (GRADE, PRESENCE))], [2, 1], 0)
        self.order = np.argsort(self.families, kind="stable")
        # A step scores a sample of a wide table's slots, favouring the common ones, and weights them up.
        shares = slots.shares[self.columns]
        appeal = np.sqrt(shares + max(shares.sum(), 1) / max(len(shares), 1) / 4)
        chances = np.minimum(_MOST_SLOTS * appeal / appeal.sum(), 1)
        self.chances = np.where((kinds == LEVEL) | (slots.size <= _MOST_SLOTS), 1, chances)

    def observe(self, cells: Sparse, starts: Ints, most_repeats: float, rng: np.random.Generator) -> Observed:
        """`starts` groups rows by patient. A patient's cells in one slot weigh at most `most_repeats` together."""
        slots = self.slots
        chosen = self.order[rng.random(slots.size) < self.chances[self.order]]
        columns = self.columns[chosen]
        places = np.full(slots.width, -1)
        places[chosen] = np.arange(len(chosen))
        marked, marks = np.unique(columns, return_inverse=True)
        places[slots.size + marked] = len(chosen) + np.arange(len(marked))
        values, weights = _spread(*cells[:3], places, len(chosen) + marks, slots.sparse[columns], starts, most_repeats)
        weights /= self.chances[chosen].astype(np.float32)

        binomial = slice(*np.searchsorted(self.families[chosen], [1, 2]))
        scales, centres, trials = (
            of[columns[binomial]].astype(np.float32) for of in (slots.scales, slots.centres, slots.trials)
        )
        values[:, binomial] = np.minimum((values[:, binomial] * scales + centres) / trials, 1)
        weights[:, binomial] *= trials
        return Observed(chosen, values, weights)

    def loss(self, outputs: Tensor, observed: Observed, log_precisions: Tensor | None) -> Tensor:
        """The negative log-likelihood, less constants. Without precisions, every number has unit noise."""
        sizes = np.bincount(self.families[observed.slots], minlength=3).tolist()
        parts = (torch.split(whole, sizes, dim=1) for whole in (outputs, *map(self.ops.array, observed[1:])))
        numbers, binomials, levels = zip(*parts, strict=True)
        total = outputs.new_zeros(())
        if sizes[0]:
            means, values, weights = numbers
            errors = (weights * (means - values) ** 2).sum(0)
            if log_precisions is not None:
                own = log_precisions[self.ops.array(observed.slots[: sizes[0]])]
                errors = errors * own.exp() - own * weights.sum(0)
            total = total + errors.sum() / 2
        if sizes[1]:
            logits, values, weights = binomials
            total = total + functional.binary_cross_entropy_with_logits(logits, values, weights, reduction="sum")
        if sizes[2]:
            logits, values, weights = levels
            widths = np.diff(self.slots.starts)[self.slots.kinds == LEVEL].tolist()
            log_chances = torch.cat([own.log_softmax(1) for own in logits.split(widths, dim=1)], dim=1)
            total = total - (weights * values * log_chances).sum()
        return total


@kernel
def _spread(
    rows: Ints, slots: Ints, entries: Floats, places: Ints, marks: Ints, sparse: Bools, starts: Ints, most: float
) -> tuple[Floats, Floats]:
    """Lay entries out densely at their `places`, and weigh the cells that their columns' marks show to be observed."""
    dense = np.zeros((starts[-1], 2 * len(marks)), np.float32)
    for entry in range(len(entries)):
        if places[slots[entry]] >= 0:
            dense[rows[entry], places[slots[entry]]] = entries[entry]
    values, weights = np.empty((len(dense), len(marks)), np.float32), np.empty((len(dense), len(marks)), np.float32)
    for patient in range(len(starts) - 1):
        repeats = np.zeros(len(marks), np.float32)
        for row in range(starts[patient], starts[patient + 1]):
            for j in range(len(marks)):
                values[row, j], weights[row, j] = dense[row, j], (dense[row, marks[j]] > 0) != sparse[j]
                repeats[j] += weights[row, j]
        for j in range(len(marks)):
            repeats[j] = most / repeats[j] if repeats[j] > most else 1
        for row in range(starts[patient], starts[patient + 1]):
            for j in range(len(marks)):
                weights[row, j] *= repeats[j]
    return values, weights
