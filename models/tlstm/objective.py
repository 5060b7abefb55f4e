"""What training minimises, on one batch of patients."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from models.data.cohort import Cohort, Timeline
from models.numerics.arrays import Ints
from models.tlstm.backends.ops import Sparse
from models.tlstm.backends.plain import PlainOps
from models.tlstm.likelihood import Likelihood
from models.tlstm.network import EncoderOutput, Network
from models.tlstm.variational import LOG_PACE, LOG_PRECISION_LIMIT, MOST_REPEATS

# Beside a supervised loss, the weight of the autoencoder's loss for each of a patient's cells.
_SIDE_WEIGHT = 0.1


class Losses(NamedTuple):
    """Each is a sum over the patients."""

    total: Tensor
    watched: Tensor  # the part that the job is for: early stopping and the loss curves follow it


class Objective:
    def __init__(self, network: Network, ops: PlainOps, n_patients: int) -> None:
        self.n_patients = n_patients
        self.network, self.ops, self.design = network, ops, network.design
        self.likelihoods = {table: Likelihood(slots, ops) for table, slots in self.design.slots.items()}
        visits, records = (self.design.slots[table].shares.sum() for table in ("visits", "records"))
        self.side_weight = _SIDE_WEIGHT / max(len(self.design.clock.knots) * visits + records, 1)

    def __call__(self, inputs: Cohort, outcomes: Cohort | None, rng: np.random.Generator) -> Losses:
        network, slots = self.network, self.design.slots
        steps = self.design.steps(inputs)
        reading = network.encode(steps)
        code, divergence = self._sample(reading, rng)
        # A guided decoder still learns to rebuild the inputs, for imputation, but has no say in the embedding.
        source = code.detach() if self.design.guided else code
        rebuilt = self._decoded("records", source, steps.records, None, rng)
        rebuilt = rebuilt + self._decoded("visits", source, steps.visits, steps.timeline, rng)
        penalty = network.roughness() * (len(inputs) / self.n_patients)
        if outcomes is None:
            return Losses(rebuilt + divergence + penalty, rebuilt + divergence)

        predicted = produced = code.new_zeros(())
        for table, cells, at in (("outcomes", outcomes.records, None), ("courses", outcomes.visits, outcomes.timeline)):
            if not slots[table].size:
                continue
            entries, likelihood = slots[table].read(cells), self.likelihoods[table]
            outputs = network.predict_outcomes(reading) if at is None else network.predict_courses(reading, steps, at)
            observed = likelihood.observe(entries, _starts(entries, at), np.inf, rng)
            predicted = predicted + likelihood.loss(outputs[:, self.ops.array(observed.slots)], observed, None)
            if self.design.guided:
                produced = produced + self._decoded(table, code, entries, at, rng)
        if self.design.guided:
            return Losses(
                produced + divergence + penalty + predicted + self.side_weight * rebuilt, produced + divergence
            )
        return Losses(predicted + self.side_weight * (rebuilt + divergence + penalty), predicted)

    def _sample(self, reading: EncoderOutput, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """A draw from each posterior, and their Kullback-Leibler divergence from the standard normal prior."""
        if reading.covariance is None:
            return reading.code, reading.code.new_zeros(())
        root = torch.linalg.cholesky(reading.covariance)
        draw = reading.code + (root @ self.ops.array(rng.standard_normal((*reading.code.shape, 1))))[..., 0]
        squares = root.square().sum() + reading.code.square().sum() - reading.code.numel()
        return draw, squares / 2 - root.diagonal(dim1=1, dim2=2).log().sum()

    def _decoded(
        self, table: str, code: Tensor, cells: Sparse, at: Timeline | None, rng: np.random.Generator
    ) -> Tensor:
        if not self.design.slots[table].size:
            return code.new_zeros(())
        likelihood, variational = self.likelihoods[table], self.design.params.autoencoder == "variational"
        observed = likelihood.observe(cells, _starts(cells, at), float(MOST_REPEATS) if variational else np.inf, rng)
        outputs = self.network.decode(table, code, at, self.ops.array(observed.slots))
        log_precisions = (LOG_PACE * self.network.weights[f"{table}.precision"]).clamp(max=LOG_PRECISION_LIMIT)
        return likelihood.loss(outputs, observed, log_precisions if variational else None)


def _starts(cells: Sparse, at: Timeline | None) -> Ints:
    return np.arange(cells.shape[0] + 1) if at is None else at.starts
