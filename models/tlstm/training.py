"""Adam on thinned histories. The weights kept are the running average that did best on held-out patients."""

from dataclasses import replace
from math import ceil, isfinite
from typing import Any, NamedTuple

import numpy as np
import torch

from models.data.cohort import Cohort, Timeline
from models.encoder import Progress
from models.errors import ModelError
from models.numerics.arrays import Floats, Ints, owners, take_runs
from models.tlstm.backends.fused import FusedOps
from models.tlstm.backends.plain import PlainOps
from models.tlstm.network import Network
from models.tlstm.objective import Losses, Objective
from models.tlstm.optimizer import Optimizer

_STEPS = 600
_LEAST_EPOCHS = 2
_WARM_UP_STEPS = 10
_CHECKS = 30
_ENOUGH_HELD_OUT, _MOST_HELD_OUT = 100, 1000  # patients
_HELD_OUT_VISITS = 10_000
_THINNED, _CUT_SHORT = 0.5, 0.25  # shares of the patients in a batch
_MOST_VISITS = 1000  # of one patient in one step, on average
_USUAL_VISITS = 80  # where histories are longer on average, a step has fewer patients
_LEAST_RATE = 0.5  # of `learning_rate`, in such a step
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
    visits = np.minimum(np.diff(inputs.timeline.starts), _MOST_VISITS).mean()
    n_held_out = min(int(params.validation_share * len(inputs)), _most_held_out(visits, outcomes is not None))
    held_out, training_set = np.split(rng.permutation(len(inputs)), [n_held_out])
    # A step costs about the same however long the histories are. With fewer patients it is noisier, and so shorter.
    share = _USUAL_VISITS / max(visits, _USUAL_VISITS)
    per_epoch = ceil(len(training_set) / ceil(share * params.batch_size))
    top_rate = params.learning_rate * max(share**0.5, _LEAST_RATE)
    epochs = params.epochs or max(ceil(_STEPS / per_epoch), _LEAST_EPOCHS)
    n_steps = epochs * per_epoch

    curves: dict[str, list[float]] = {"epoch": [], "training": [], "validation": []}
    best, kept = 0, {}
    recent = []
    batches = (batch for _ in range(epochs) for batch in np.array_split(rng.permutation(training_set), per_epoch))
    for step, patients in enumerate(batches, start=1):
        recent.append(trainer.step(patients, top_rate * _schedule(step, n_steps)))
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
            best = latest
            kept = {name: values.cpu().numpy().copy() for name, values in trainer.optimizer.averaged.items()}
        elif latest - best >= params.patience:
            break
    history = {"loss": curves, "kept_epoch": curves["epoch"][best], "held_out": n_held_out, "device": trainer.device}
    return Checkpoint(kept, epochs, history)


def _most_held_out(visits: float, has_targets: bool) -> int:
    """Checks on long histories would cost more than the steps between them. But a target may be rare."""
    if has_targets:
        return _MOST_HELD_OUT
    return int(np.clip(_HELD_OUT_VISITS / max(visits, 1), _ENOUGH_HELD_OUT, _MOST_HELD_OUT))


def _schedule(step: int, n_steps: int) -> float:
    """The rate warms up, holds, and falls to zero over the second half."""
    return min(step / _WARM_UP_STEPS, 1, 2 * (1 - (step - 1) / n_steps))


class _Trainer:
    def __init__(self, network: Network, inputs: Cohort, outcomes: Cohort | None, rng: np.random.Generator) -> None:
        self.params, self.inputs, self.outcomes, self.rng = network.design.params, inputs, outcomes, rng
        self.device = "cuda" if self.params.device == "auto" and torch.cuda.is_available() else "cpu"
        self.optimizer = Optimizer(network.weights, self.device)
        weights, averaged = self.optimizer.weights, self.optimizer.averaged
        kind = FusedOps if self.device == "cpu" else PlainOps
        self.objective, self.validation = (
            Objective(replace(network, weights=own, ops=ops), ops, len(inputs))
            for own, ops in ((weights, kind(self.device, rng)), (averaged, kind(self.device)))
        )

    def step(self, patients: Ints, rate: float) -> float:
        losses = self._losses(self.objective, patients, self.params.autoencoder == "variational", self.rng)
        try:
            self.optimizer.step(losses.total / len(patients), rate)
        except FloatingPointError as error:
            raise ModelError(_DIVERGED) from error
        return losses.monitored.item() / len(patients)

    def evaluate(self, patients: Ints, progress: Progress, done: float) -> float:
        """The same random draws each time, so that two checks differ only by the weights."""
        rng = np.random.default_rng(0)
        total = 0.0
        for some in np.array_split(patients, ceil(len(patients) / 128)):
            total += self._losses(self.validation, some, False, rng).monitored.item()
            progress(done)
        return total / len(patients)

    def _losses(self, objective: Objective, patients: Ints, at_random: bool, rng: np.random.Generator) -> Losses:
        inputs = _thin(self.inputs, patients, at_random, rng)
        try:
            losses = objective(inputs, self.outcomes and self.outcomes.take(patients), rng)
        except torch.linalg.LinAlgError as error:  # type: ignore[attr-defined]
            raise ModelError(_DIVERGED) from error
        if not isfinite(losses.total.item()):
            raise ModelError(_DIVERGED)
        return losses


def _thin(cohort: Cohort, chosen: Ints, at_random: bool, rng: np.random.Generator) -> Cohort:
    """These patients, with a sample of a very long history's visits. `at_random` also gives some fewer visits or an
    earlier end, so that the encoder learns what less care looks like. The first visit always stays."""
    starts, visits = take_runs(cohort.timeline.starts, chosen)
    patients, lengths, n = owners(starts), np.diff(starts), len(chosen)
    thinned, cut_short = (_THINNED, _CUT_SHORT) if at_random else (0, 0)
    rates = np.where(rng.random(n) < thinned, rng.uniform(0.1, 1, n), 1)
    rates *= _MOST_VISITS / np.maximum(lengths, _MOST_VISITS)
    ends = np.where(rng.random(n) < cut_short, rng.random(n), 1) * lengths
    places = np.arange(len(visits)) - starts[patients]
    kept = np.flatnonzero((places == 0) | ((places < ends[patients]) & (rng.random(len(visits)) < rates[patients])))
    return replace(
        cohort,
        ids=[cohort.ids[patient] for patient in chosen.tolist()],
        records=cohort.records.take(chosen),
        visits=cohort.visits.take(visits[kept]),
        timeline=Timeline(np.searchsorted(kept, starts), cohort.timeline.times[visits[kept]]),
    )
