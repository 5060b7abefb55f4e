"""What training minimises, on one batch of patients."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from models.data.cohort import Cohort, Timeline
from models.numerics.arrays import Bools, Floats, Ints
from models.numerics.jit import kernel
from models.tlstm.backends.ops import Sparse
from models.tlstm.backends.plain import PlainOps
from models.tlstm.feature_encoding import GRADE, LEVEL, PRESENCE, Slots
from models.tlstm.network import EncoderOutput, Network
from models.tlstm.sparse_likelihood import SparseLikelihood
from models.tlstm.variational import MOST_REPEATS

# Beside a supervised loss, the weight of the autoencoder's loss for each of a patient's cells.
_AUX_WEIGHT = 0.1
_MOST_SLOTS = 512  # scored in one step
_MOST_DENSE_CELLS = 2**14  # of a patient, on average; beyond that, only stored cells are scored


class Losses(NamedTuple):
    """Each is a sum over the patients."""

    total: Tensor
    monitored: Tensor  # the part that the job is for: early stopping and the loss curves follow it


class Objective:
    def __init__(self, network: Network, ops: PlainOps, n_patients: int) -> None:
        self.n_patients = n_patients
        self.network, self.ops, self.design = network, ops, network.design
        self.likelihoods = {table: Likelihood(slots, ops) for table, slots in self.design.slots.items()}
        visits, records = (self.design.slots[table].shares.sum() for table in ("visits", "records"))
        self.aux_weight = _AUX_WEIGHT / max(len(self.design.time_scale.knots) * visits + records, 1)

    def __call__(self, inputs: Cohort, outcomes: Cohort | None, rng: np.random.Generator) -> Losses:
        network = replace(self.network)  # a fresh one, since it caches products of the weights
        steps = self.design.steps(inputs)
        encoded = network.encode(steps)
        z, kl = self._sample(encoded, rng)
        # A guided decoder still learns to rebuild the inputs, for imputation, but has no say in the embedding.
        source = z.detach() if self.design.guided else z
        reconstruction = self._decoder_loss("records", source, steps.records, None, rng)
        reconstruction = reconstruction + self._decoder_loss("visits", source, steps.visits, steps.timeline, rng)
        penalty = network.roughness() * (len(inputs) / self.n_patients)
        if outcomes is None:
            return Losses(reconstruction + kl + penalty, reconstruction + kl)

        prediction = guidance = z.new_zeros(())
        for table, cells, at in (("outcomes", outcomes.records, None), ("courses", outcomes.visits, outcomes.timeline)):
            if not self.design.slots[table].size:
                continue
            entries = self.design.slots[table].read(cells)
            outputs = network.predict(encoded, steps, at)
            likelihood = self.likelihoods[table]
            observed = likelihood.observe(entries, at, np.inf, rng)
            prediction = prediction + likelihood.loss(outputs[:, self.ops.array(observed.slots)], observed, None)
            if self.design.guided:
                guidance = guidance + self._decoder_loss(table, z, entries, at, rng)
        if self.design.guided:
            return Losses(guidance + kl + penalty + prediction + self.aux_weight * reconstruction, guidance + kl)
        return Losses(prediction + self.aux_weight * (reconstruction + kl + penalty), prediction)

    def _sample(self, encoded: EncoderOutput, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """A draw from each posterior, and their Kullback-Leibler divergence from the standard normal prior."""
        mean = encoded.z
        if encoded.covariance is None:
            return mean, mean.new_zeros(())
        cholesky = torch.linalg.cholesky(encoded.covariance)
        draw = mean + (cholesky * self.ops.array(rng.standard_normal(mean.shape)[:, None])).sum(2)
        squares = encoded.covariance.diagonal(dim1=1, dim2=2).sum() + mean.square().sum() - mean.numel()
        return draw, squares / 2 - cholesky.diagonal(dim1=1, dim2=2).log().sum()

    def _decoder_loss(
        self, table: str, z: Tensor, cells: Sparse, at: Timeline | None, rng: np.random.Generator
    ) -> Tensor:
        if not self.design.slots[table].size:
            return z.new_zeros(())
        variational = self.design.params.autoencoder == "variational"
        network, likelihood = self.network, self.likelihoods[table]
        most_repeats = float(MOST_REPEATS) if variational else np.inf
        log_precisions = network.log_precision(table) if variational else None
        if at is not None and likelihood.is_wasteful(at):
            states, decoder = network.decoder_state(table, z, at), network.decoder(table)
            return likelihood.sparse.loss(states, decoder, cells, at, most_repeats, log_precisions, rng)
        observed = likelihood.observe(cells, at, most_repeats, rng)
        return likelihood.loss(network.decode(table, z, at, self.ops.array(observed.slots)), observed, log_precisions)


class Observed(NamedTuple):
    """Some slots of a table, with the Gaussian ones first, then the binomial ones, then the levels of categories."""

    slots: Ints
    values: Floats  # (rows, slots): a standardised number, a share of the trials, or 1 at the level
    weights: Floats  # (rows, slots): 0 where nothing was observed


class Likelihood:
    """Of observed cells: Gaussian for numbers, binomial for flags, grades and codes, and categorical."""

    def __init__(self, slots: Slots, ops: PlainOps) -> None:
        self.slots, self.ops, self.columns = slots, ops, slots.columns
        kinds = slots.kinds[self.columns]
        self.families = np.select([kinds == LEVEL, np.isin(kinds, (GRADE, PRESENCE))], [2, 1], 0)
        self.order = np.argsort(self.families, kind="stable")
        # A step scores a sample of a wide table's slots, favouring the common ones, and weights them up.
        shares = slots.shares[self.columns]
        importance = np.sqrt(shares + max(shares.sum(), 1) / max(len(shares), 1) / 4)
        inclusion = np.minimum(_MOST_SLOTS * importance / importance.sum(), 1)
        self.inclusion = np.where((kinds == LEVEL) | (slots.size <= _MOST_SLOTS), 1, inclusion)
        self.sparse = SparseLikelihood(slots, ops)

    def is_wasteful(self, at: Timeline) -> bool:
        """Whether these visits are better left to `sparse`, and not laid out densely."""
        is_large = len(at.times) * self.inclusion.sum() > _MOST_DENSE_CELLS * (len(at.starts) - 1)
        return bool(is_large and np.array_equal(self.slots.sparse, self.slots.kinds == PRESENCE))

    def observe(self, cells: Sparse, at: Timeline | None, most_repeats: float, rng: np.random.Generator) -> Observed:
        """Without times, a row is a patient. A patient's cells in one slot weigh at most `most_repeats` together."""
        slots = self.slots
        starts = np.arange(cells.shape[0] + 1) if at is None else at.starts
        chosen = self.order[rng.random(slots.size) < self.inclusion[self.order]]
        columns = self.columns[chosen]
        places = np.full(slots.width, -1)
        places[chosen] = np.arange(len(chosen))
        marked, marks = np.unique(columns, return_inverse=True)
        places[slots.size + marked] = len(chosen) + np.arange(len(marked))
        values, weights = _densify(*cells[:3], places, len(chosen) + marks, slots.sparse[columns], starts, most_repeats)
        weights /= self.inclusion[chosen].astype(np.float32)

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
            errors = (weights * functional.mse_loss(means, values, reduction="none")).sum(0)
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
            log_probabilities = torch.cat([own.log_softmax(1) for own in logits.split(widths, dim=1)], dim=1)
            total = total - (weights * values * log_probabilities).sum()
        return total


@kernel
def _densify(
    rows: Ints, slots: Ints, entries: Floats, places: Ints, marks: Ints, sparse: Bools, starts: Ints, most: float
) -> tuple[Floats, Floats]:
    """Lay entries out densely at their `places`, and weigh the cells that their columns' marks show to be observed."""
    dense = np.zeros((starts[-1], 2 * len(marks)), np.float32)
    for entry in range(len(entries)):
        if places[slots[entry]] >= 0:
            dense[rows[entry], places[slots[entry]]] = entries[entry]
    weights = np.empty((len(dense), len(marks)), np.float32)
    for patient in range(len(starts) - 1):
        repeats = np.zeros(len(marks), np.float32)
        for row in range(starts[patient], starts[patient + 1]):
            for j in range(len(marks)):
                weights[row, j] = 1 if (dense[row, marks[j]] > 0) != sparse[j] else 0
                repeats[j] += weights[row, j]
        for j in range(len(marks)):
            repeats[j] = most / repeats[j] if repeats[j] > most else 1
        for row in range(starts[patient], starts[patient + 1]):
            for j in range(len(marks)):
                weights[row, j] *= repeats[j]
    return dense[:, : len(marks)].copy(), weights
