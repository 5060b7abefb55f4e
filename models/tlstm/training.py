"""Adam on thinned histories. The weights kept are the running average that did best on held-out patients."""

from dataclasses import replace
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.optim.adamw import adamw

from models.data.cohort import Cohort, Timeline
from models.encoder import Progress
from models.errors import ModelError
from models.numerics.arrays import Floats, Ints, owners
from models.tlstm.backends.fused import FusedOps
from models.tlstm.backends.plain import PlainOps
from models.tlstm.network import Network
from models.tlstm.objective import Losses, Objective

_STEPS = 600
_LEAST_EPOCHS = 2
_WARM_UP_STEPS = 10
_CHECKS = 30
_MOST_HELD_OUT = 1000
_EMA_DECAY = 0.95
_WEIGHT_DECAY = 0.01
_ADAMW: dict[str, Any] = {"beta1": 0.9, "beta2": 0.99, "eps": 1e-8, "fused": True, "amsgrad": False, "maximize": False}
_MAX_GRADIENT_NORM = 10
_THINNED, _CUT_SHORT = 0.5, 0.25  # shares of the patients in a batch
_MOST_VISITS = 1000  # of one patient in one step, on average
_USUAL_VISITS = 80  # where histories are longer on average, a step has fewer patients
_DIVERGED = "the loss is not finite; try a lower `learning_rate`"


class Checkpoint(NamedTuple):
    weights: dict[str, Floats]
    epochs: int  # the most that were allowed
    history: dict[str, Any]


def train(
    network: Network, inputs: Cohort, outcomes: Cohort | None, rng: np.random.Generator, progress: Progress
) -> Checkpoint:
    # Steps are too small to gain from more threads, and their number would change how sums are rounded.
    torch.set_num_threads(1)
    params = network.design.params
    trainer = _Trainer(network, inputs, outcomes, rng)
    n_held_out = min(int(params.validation_share * len(inputs)), _MOST_HELD_OUT)
    held_out, training_set = np.split(rng.permutation(len(inputs)), [n_held_out])
    per_epoch = ceil(len(training_set) / _patients_per_step(params.batch_size, inputs.timeline))
    epochs = params.epochs or max(ceil(_STEPS / per_epoch), _LEAST_EPOCHS)
    n_steps = epochs * per_epoch

    curves: dict[str, list[float]] = {"epoch": [], "training": [], "validation": []}
    best, kept = 0, {}
    recent = []
    batches = (batch for _ in range(epochs) for batch in np.array_split(rng.permutation(training_set), per_epoch))
    for step, patients in enumerate(batches, start=1):
        recent.append(trainer.step(patients, step, n_steps))
        progress(step / n_steps)
        if step * _CHECKS // n_steps == (step - 1) * _CHECKS // n_steps:
            continue
        curves["epoch"].append(step / per_epoch)
        curves["training"].append(float(np.mean(recent)))
        recent = []
        if n_held_out:
            curves["validation"].append(trainer.evaluate(held_out, progress, step / n_steps))
        latest = len(curves["epoch"]) - 1
        if not n_held_out or curves["validation"][latest] <= curves["validation"][best]:
            best, kept = latest, {name: values.cpu().numpy().copy() for name, values in trainer.averaged.items()}
        elif latest - best >= params.patience:
            break
    history = {"loss": curves, "kept_epoch": curves["epoch"][best], "held_out": n_held_out, "device": trainer.device}
    return Checkpoint(kept, epochs, history)


def _patients_per_step(batch_size: int, timeline: Timeline) -> int:
    """So that a step costs about the same, however long the histories are."""
    visits = np.minimum(np.diff(timeline.starts), _MOST_VISITS).mean()
    return ceil(batch_size * _USUAL_VISITS / max(visits, _USUAL_VISITS))


class _Trainer:
    def __init__(self, network: Network, inputs: Cohort, outcomes: Cohort | None, rng: np.random.Generator) -> None:
        self.params, self.inputs, self.outcomes, self.rng = network.design.params, inputs, outcomes, rng
        self.device = "cuda" if self.params.device == "auto" and torch.cuda.is_available() else "cpu"
        self.averaged = {
            name: torch.tensor(values, dtype=torch.float32, device=self.device)
            for name, values in network.weights.items()
        }
        self.weights = {name: values.clone().requires_grad_() for name, values in self.averaged.items()}
        kind = FusedOps if self.device == "cpu" else PlainOps
        self.objective, self.validation = (
            Objective(replace(network, weights=weights, ops=ops), ops, len(inputs))
            for weights, ops in ((self.weights, kind(self.device, rng)), (self.averaged, kind(self.device)))
        )
        # Each weight's two moments and its number of steps.
        self.moments = {
            name: (torch.zeros_like(values), torch.zeros_like(values), values.new_zeros(()))
            for name, values in self.averaged.items()
        }

    def step(self, patients: Ints, step: int, n_steps: int) -> float:
        """One step. The rate warms up, holds, and falls to zero over the second half."""
        losses = self._losses(self.objective, patients, self.params.autoencoder == "variational", self.rng)
        torch.autograd.backward(losses.total / len(patients))
        if not torch.nn.utils.clip_grad_norm_(self.weights.values(), _MAX_GRADIENT_NORM, foreach=True).isfinite():
            raise ModelError(_DIVERGED)
        self._adamw_step(self.params.learning_rate * min(step / _WARM_UP_STEPS, 1, 2 * (1 - (step - 1) / n_steps)))
        for name, values in self.weights.items():
            self.averaged[name].lerp_(values.detach(), max(1 - _EMA_DECAY, 3 / (step + 2)))
        return losses.monitored.item() / len(patients)

    @torch.no_grad()
    def _adamw_step(self, rate: float) -> None:
        """AdamW as a function. Its class would load PyTorch's compiler, which takes longer than a small fit."""
        for undecayed, decay in ((True, 0.0), (False, _WEIGHT_DECAY)):
            group = [
                (values, values.grad, *self.moments[name])
                for name, values in self.weights.items()
                if values.grad is not None and name.endswith(("bias", "precision")) == undecayed
            ]
            weights, gradients, means, squares, steps = map(list, zip(*group, strict=True))
            adamw(weights, gradients, means, squares, [], steps, lr=rate, weight_decay=decay, **_ADAMW)
        for values in self.weights.values():
            values.grad = None

    def evaluate(self, patients: Ints, progress: Progress, done: float) -> float:
        """The same random draws each time, so that two checks differ only by the weights."""
        rng = np.random.default_rng(0)
        total = 0.0
        for some in np.array_split(patients, ceil(len(patients) / 128)):
            total += self._losses(self.validation, some, False, rng).monitored.item()
            progress(done)
        return total / len(patients)

    def _losses(self, objective: Objective, patients: Ints, at_random: bool, rng: np.random.Generator) -> Losses:
        inputs = _thin(self.inputs.take(patients), at_random, rng)
        try:
            losses = objective(inputs, self.outcomes and self.outcomes.take(patients), rng)
        except torch.linalg.LinAlgError as error:  # type: ignore[attr-defined]
            raise ModelError(_DIVERGED) from error
        if not losses.total.isfinite():
            raise ModelError(_DIVERGED)
        return losses


def _thin(cohort: Cohort, at_random: bool, rng: np.random.Generator) -> Cohort:
    """Sample a very long history's visits. `at_random` also gives some patients fewer visits or an earlier end, so
    that the encoder learns what less care looks like. The first visit always stays."""
    starts, times = cohort.timeline
    patients, lengths, n = owners(starts), np.diff(starts), len(cohort)
    thinned, cut_short = (_THINNED, _CUT_SHORT) if at_random else (0, 0)
    rates = np.where(rng.random(n) < thinned, rng.uniform(0.1, 1, n), 1)
    rates *= _MOST_VISITS / np.maximum(lengths, _MOST_VISITS)
    ends = np.where(rng.random(n) < cut_short, rng.random(n), 1) * lengths
    places = np.arange(len(times)) - starts[patients]
    kept = np.flatnonzero((places == 0) | ((places < ends[patients]) & (rng.random(len(times)) < rates[patients])))
    timeline = Timeline(np.searchsorted(kept, starts), times[kept])
    return replace(cohort, visits=cohort.visits.take(kept), timeline=timeline)
