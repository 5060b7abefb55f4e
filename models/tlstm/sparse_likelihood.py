"""The likelihood of long histories in a wide table, at the cost of their stored cells and not of visits × slots."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from models.data.cohort import Timeline
from models.numerics.arrays import Floats, Ints, owners, starts_of, take_runs
from models.numerics.jit import kernel
from models.tlstm.backends.ops import Sparse
from models.tlstm.backends.plain import PlainOps
from models.tlstm.feature_encoding import GRADE, LEVEL, PRESENCE, Slots

_MOST_CODE_CELLS = 2**17  # scored in one step
_LEAST_VISITS = 4  # of a patient, at which all codes are scored


class SparseLikelihood:
    """The same loss as `Likelihood`, for a table whose only sparse columns are codes. A code costs softplus(u) - y u,
    so only the first term needs the visits without it. That term changes slowly, and a few visits estimate it."""

    def __init__(self, slots: Slots, ops: PlainOps) -> None:
        self.slots, self.ops, self.columns = slots, ops, slots.columns
        self.codes = np.flatnonzero(slots.kinds[self.columns] == PRESENCE)

    def loss(
        self,
        states: Tensor,
        decoder: tuple[Tensor, Tensor],
        cells: Sparse,
        at: Timeline,
        most_repeats: float,
        log_precisions: Tensor | None,
        rng: np.random.Generator,
    ) -> Tensor:
        """`states` is (visits, channels), and `decoder` has the (slots, channels) matrix and its bias."""
        ops, layout = self.ops, self.slots
        stored = cells.columns < layout.size  # the others are marks
        rows, slots, values = cells.rows[stored], cells.columns[stored], cells.values[stored]
        columns = self.columns[slots]
        kinds = layout.kinds[columns]
        patients, lengths = owners(at.starts)[rows], np.diff(at.starts)
        repeats = _count_repeats(patients, np.where(kinds == LEVEL, layout.starts[columns], slots), layout.size)
        repeats = np.where(kinds == PRESENCE, lengths[patients], repeats)
        weights = np.minimum(most_repeats / repeats, 1).astype(np.float32)

        # A category's cell needs the outputs of all its levels. They follow those of the stored cells.
        categories = np.flatnonzero(kinds == LEVEL)
        level_starts, levels = take_runs(layout.starts, columns[categories])
        level_cells = owners(level_starts)
        matrix, bias = decoder
        outputs = ops.affine_at(
            states, matrix, bias, np.append(rows, rows[categories][level_cells]), np.append(slots, levels)
        )
        own, of_levels = torch.split(outputs, [len(rows), len(levels)])

        def among(chosen: Ints) -> tuple[Tensor, Tensor]:
            return own.index_select(0, ops.array(chosen)), ops.array(weights[chosen])

        numbers = np.flatnonzero(~np.isin(kinds, (GRADE, PRESENCE, LEVEL)))
        means, weight = among(numbers)
        errors = (means - ops.array(values[numbers])) ** 2
        if log_precisions is not None:
            log_precision = log_precisions.index_select(0, ops.array(slots[numbers]))
            errors = errors * log_precision.exp() - log_precision
        total: Tensor = (weight * errors).sum() / 2

        grades = np.flatnonzero(kinds == GRADE)
        logits, weight = among(grades)
        scales, centres, trials = (of[columns[grades]] for of in (layout.scales, layout.centres, layout.trials))
        ranks = np.minimum(values[grades] * scales + centres, trials)
        top, successes = (ops.array(of.astype(np.float32)) for of in (trials, ranks))
        total = total + (weight * (top * functional.softplus(logits) - successes * logits)).sum()

        logits, weight = among(categories)
        total = total + (weight * (_log_sum_exp(of_levels, ops.array(level_cells), len(categories)) - logits)).sum()

        logits, weight = among(np.flatnonzero((kinds == PRESENCE) & (values > 0)))
        return total - (weight * logits).sum() + self._absent_codes(states, decoder, at, most_repeats, rng)

    def _absent_codes(
        self,
        states: Tensor,
        decoder: tuple[Tensor, Tensor],
        at: Timeline,
        most_repeats: float,
        rng: np.random.Generator,
    ) -> Tensor:
        """Σ softplus(u) over all visits and codes, estimated without bias from evenly spaced visits of each patient."""
        if not len(self.codes):
            return states.new_zeros(())
        lengths = np.diff(at.starts)
        counts = np.minimum(lengths, max(_MOST_CODE_CELLS // (len(self.codes) * len(lengths)), _LEAST_VISITS))
        starts = starts_of(counts)
        patients = owners(starts)
        places = np.arange(len(patients)) - starts[patients]
        offsets = rng.integers(np.maximum(lengths, 1))[patients]
        rows = at.starts[patients] + (places * lengths[patients] + offsets) // counts[patients]
        weights = (np.minimum(lengths, most_repeats)[patients] / counts[patients]).astype(np.float32)
        matrix, bias = (part.index_select(0, self.ops.array(self.codes)) for part in decoder)
        logits = self.ops.affine(states.index_select(0, self.ops.array(rows)), matrix.T, bias)
        return torch.sum(functional.softplus(logits).sum(1) * self.ops.array(weights))


def _log_sum_exp(values: Tensor, groups: Tensor, n_groups: int) -> Tensor:
    largest = values.new_zeros(n_groups).scatter_reduce(0, groups, values.detach(), "amax", include_self=False)
    return torch.zeros_like(largest).index_add(0, groups, (values - largest[groups]).exp()).log() + largest


@kernel
def _count_repeats(patients: Ints, keys: Ints, n_keys: int) -> Floats:
    """For each entry, how many of its patient's have its key. A patient's entries lie together."""
    repeats, counts = np.empty(len(keys)), np.zeros(n_keys)
    end = 0
    while end < len(keys):
        first = end
        while end < len(keys) and patients[end] == patients[first]:
            counts[keys[end]] += 1
            end += 1
        for entry in range(first, end):
            repeats[entry] = counts[keys[entry]]
        for entry in range(first, end):
            counts[keys[entry]] = 0
    return repeats
