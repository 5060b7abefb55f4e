"""Adam on batches of thinned histories, keeping the running average of the weights that does best on held-out patients."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from models.arrays import Floats, Ints, owners
from models.cohort import Cohort, Timeline
from models.encoder import Progress
from models.errors import ModelError
from models.tlstm.fused import FusedOps
from models.tlstm.network import Network
from models.tlstm.objective import Objective
from models.tlstm.plain import PlainOps

_STEPS = 600
_LEAST_EPOCHS = 2
_CHECKS = 30
_MOST_HELD_OUT = 1000
_AVERAGING = 0.95
_WEIGHT_DECAY = 0.01
_THINNED, _CUT_SHORT = 0.5, 0.25
_DIVERGED = "the loss is not finite; try a lower `learning_rate`"


class Trained(NamedTuple):
    weights: dict[str, Floats]
    epochs: int  # the most that were allowed
    history: dict[str, Any]


def train(
    network: Network, inputs: Cohort, outcomes: Cohort | None, rng: np.random.Generator, progress: Progress
) -> Trained:
    # Steps are too small to gain from more threads, and their number would change how sums are rounded.
    torch.set_num_threads(1)
    params = network.design.params
    device = "cuda" if params.device == "auto" and torch.cuda.is_available() else "cpu"
    weights = {
        name: torch.tensor(values, dtype=torch.float32, device=device, requires_grad=True)
        for name, values in network.weights.items()
    }
    averaged = {name: values.detach().clone() for name, values in weights.items()}
    kind = FusedOps if device == "cpu" else PlainOps
    learning, checking = (
        Objective(type(network)(network.design, own, ops), ops, len(inputs))
        for own, ops in ((weights, kind(device, rng)), (averaged, kind(device)))
    )
    optimiser = torch.optim.AdamW(_groups(weights), params.learning_rate, betas=(0.9, 0.99), fused=True)

    held_out, learners = np.split(
        rng.permutation(len(inputs)), [min(int(params.validation_share * len(inputs)), _MOST_HELD_OUT)]
    )
    per_epoch = -(-len(learners) // params.batch_size)
    epochs = params.epochs or max(-(-_STEPS // per_epoch), _LEAST_EPOCHS)
    n_steps = epochs * per_epoch
    curves: dict[str, list[float]] = {"epoch": [], "training": [], "validation": []}
    best, best_check, kept, recent = np.inf, 0, averaged, []
    for step, patients in enumerate(_batches(learners, per_epoch, epochs, rng), start=1):
        for group in optimiser.param_groups:
            group["lr"] = params.learning_rate * min(step / 10, 1, 2 * (1 - (step - 1) / n_steps))
        batch = inputs.take(patients)
        batch = _thin(batch, rng) if params.autoencoder == "variational" else batch
        recent.append(_learn(learning, optimiser, batch, outcomes and outcomes.take(patients), rng))
        for name, values in weights.items():
            averaged[name].lerp_(values.detach(), max(1 - _AVERAGING, 3 / (step + 2)))
        progress(step / n_steps)
        if step * _CHECKS // n_steps == (step - 1) * _CHECKS // n_steps:
            continue

        curves["epoch"].append(step / per_epoch)
        curves["training"].append(float(np.mean(recent)))
        recent = []
        if len(held_out):
            curves["validation"].append(
                _check(checking, inputs, outcomes, held_out, lambda done=step / n_steps: progress(done))
            )
        if not len(held_out) or curves["validation"][-1] <= best:
            best, best_check = min(curves["validation"], default=np.inf), len(curves["epoch"])
            kept = {name: values.clone() for name, values in averaged.items()}
        elif len(curves["epoch"]) - best_check >= params.patience:
            break
    history = {
        "loss": curves,
        "kept_epoch": curves["epoch"][best_check - 1],
        "held_out": len(held_out),
        "device": device,
    }
    return Trained({name: values.cpu().numpy() for name, values in kept.items()}, epochs, history)


def _groups(weights: dict[str, Tensor]) -> list[dict[str, Any]]:
    """Biases and precisions do not decay."""
    free = [name for name in weights if name.endswith(("bias", "precision"))]
    return [
        {"params": [weights[name] for name in free], "weight_decay": 0},
        {"params": [weights[name] for name in weights if name not in free], "weight_decay": _WEIGHT_DECAY},
    ]


def _batches(patients: Ints, per_epoch: int, epochs: int, rng: np.random.Generator) -> Iterator[Ints]:
    for _ in range(epochs):
        yield from np.array_split(rng.permutation(patients), per_epoch)


def _thin(cohort: Cohort, rng: np.random.Generator) -> Cohort:
    """Show some patients with fewer visits or an earlier end, so that the encoder learns what less care looks like."""
    starts, times = cohort.timeline
    patients, n = owners(starts), len(cohort)
    rates = np.where(rng.random(n) < _THINNED, rng.uniform(0.1, 1, n), 1)
    ends = np.where(rng.random(n) < _CUT_SHORT, rng.random(n), 1) * np.diff(starts)
    places = np.arange(len(times)) - starts[patients]
    kept = np.flatnonzero((places == 0) | ((places < ends[patients]) & (rng.random(len(times)) < rates[patients])))
    return replace(
        cohort, visits=cohort.visits.take(kept), timeline=Timeline(np.searchsorted(kept, starts), times[kept])
    )


def _learn(
    objective: Objective,
    optimiser: torch.optim.Optimizer,
    inputs: Cohort,
    outcomes: Cohort | None,
    rng: np.random.Generator,
) -> float:
    try:
        losses = objective(inputs, outcomes, rng)
    except torch.linalg.LinAlgError as error:
        raise ModelError(_DIVERGED) from error
    optimiser.zero_grad()
    torch.autograd.backward(losses.total / len(inputs))
    if not torch.nn.utils.clip_grad_norm_(objective.network.weights.values(), 10, foreach=True).isfinite():
        raise ModelError(_DIVERGED)
    optimiser.step()
    return losses.watched.item() / len(inputs)


def _check(objective: Objective, inputs: Cohort, outcomes: Cohort | None, held_out: Ints, tick: Any) -> float:
    """The same random draws each time, so that two checks differ only by the weights."""
    rng, total = np.random.default_rng(0), 0.0
    with torch.no_grad():
        for patients in np.array_split(held_out, -(-len(held_out) // 128)):
            total += objective(inputs.take(patients), outcomes and outcomes.take(patients), rng).watched.item()
            tick()
    if not np.isfinite(total):
        raise ModelError(_DIVERGED)
    return total / len(held_out)
