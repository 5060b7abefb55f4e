"""The time-aware LSTM as an `Encoder`. Only fitting imports PyTorch."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from models.data.cohort import Cohort, Timeline
from models.data.targets import Target
from models.encoder import Encoder, Encoding, Filled, Progress, part_of
from models.errors import ModelError
from models.numerics.arrays import Floats
from models.saved import Saved
from models.tlstm.backends.ops import Ops
from models.tlstm.design import Design, outcomes_of
from models.tlstm.imputation import decoded, fill_visits, fit_persistence
from models.tlstm.network import Network
from models.tlstm.paper import PaperAutoencoder
from models.tlstm.params import TlstmParams
from models.tlstm.variational import VariationalAutoencoder

_CHUNK = 128  # patients encoded at once
_PREDICTORS = 3  # networks, by default
_SAMPLE = 2000  # patients who decide the embedding's axes
_CELLS = {
    "tlstm": "time-aware LSTM cells",
    "mf1": "LSTM cells whose forget gate decays with the gap between visits (MF1)",
    "mf2": "LSTM cells whose forget gate reads a cubic in the gap between visits (MF2)",
    "lstm": "plain LSTM cells",
}


class Tlstm(Encoder):
    label = "T-LSTM"
    summary = "A time-aware LSTM autoencoder. It follows the course of visits, and the gaps between them."
    params_type = TlstmParams
    predicts_targets = True
    params: TlstmParams

    def __init__(self, networks: Sequence[Network], persistence: Floats, history: dict[str, Any]) -> None:
        self._networks, self._persistence, self.history = networks, persistence, history
        self._network = networks[0]  # the others only join in predictions
        self._design = self._network.design
        self.params, self.targets = self._design.params, self._design.targets
        kind = "a variational" if self.params.autoencoder == "variational" else "a sequence-to-sequence"
        self.description = f"{kind} autoencoder with {_CELLS[self.params.cell]} (after Baytas et al., 2017)"
        if self.targets:
            use = "guided by" if self._design.guided else "trained to predict"
            self.description += f", {use} the targets {', '.join(column.name for column, _ in self.targets)}"

    @classmethod
    def fit(cls, inputs: Cohort, targets: Sequence[Target], params: TlstmParams, seed: int, progress: Progress) -> Self:
        from models.tlstm.training import train

        _refuse_hopeless(inputs, targets, params)
        rng, outcomes = np.random.default_rng(seed), outcomes_of(inputs, targets)
        design = Design.fit(inputs, outcomes, targets, params)
        count = params.networks or (_PREDICTORS if targets and params.target_use == "predict" else 1)
        runs = []
        for run in range(count):
            untrained = _network(design, {})
            untrained.initialise(rng.spawn(1)[0])
            runs.append(train(untrained, inputs, outcomes if targets else None, rng, part_of(progress, run, count)))

        weights, epochs, history = runs[0]
        first, size = _network(design, weights), params.hidden_sizes[-1]
        sample = inputs.take(rng.permutation(len(inputs))[:_SAMPLE])
        if isinstance(first, VariationalAutoencoder):
            weights, size = first.on_principal_axes(*_posteriors(first, sample))
        used = params.model_copy(update={"epochs": epochs, "embedding_size": size, "networks": count})
        design = replace(design, params=used)
        networks = [_network(design, own) for own in (weights, *(run.weights for run in runs[1:]))]
        return cls(networks, fit_persistence(networks[0], sample), history)

    @classmethod
    def untrained(cls, inputs: Cohort, targets: Sequence[Target]) -> Self:
        design = Design.fit(inputs, outcomes_of(inputs, targets), targets, TlstmParams())
        (drawn := _network(design, {})).initialise(np.random.default_rng(0))
        network = _network(design, {name: values.astype(np.float32) for name, values in drawn.weights.items()})
        return cls([network], fit_persistence(network, inputs), {})

    def encode(self, inputs: Cohort) -> Encoding:
        if self.params.autoencoder == "variational":
            return Encoding(*_posteriors(self._network, inputs))
        codes = [self._network.read(part).code for part, _ in _chunks(inputs, None)]
        return Encoding(np.concatenate(codes)[:, : self.params.hidden_sizes[-1]].astype(np.float64))

    def impute(self, inputs: Cohort, at: Timeline) -> Filled:
        records, visits = [], []
        for part, times in _chunks(inputs, at):
            code = self._network.read(part).code
            records.append(decoded(self._network, "records", code, None))
            visits.append(fill_visits(self._network, self._persistence, part, code, times))
        return Filled(np.concatenate(records), np.concatenate(visits))

    def predict(self, inputs: Cohort, at: Timeline | None = None) -> list[Floats]:
        """Target sequences are predicted at the visits, or at the times of `at`, from the visits up to each."""
        kinds, slots = [timed for _, timed in self.targets], self._design.slots
        outputs: dict[bool, list[Floats]] = {timed: [] for timed in kinds}
        for part, times in _chunks(inputs, at):
            steps = self._design.steps(part)
            readings = [(network, network.encode(steps)) for network in self._networks]
            for timed, own in outputs.items():
                each = [
                    network.predict_courses(reading, steps, times) if timed else network.predict_outcomes(reading)
                    for network, reading in readings
                ]
                own.append(sum(each[1:], each[0]) / len(each))
        joined = {timed: np.concatenate(own) for timed, own in outputs.items()}
        return [
            slots["courses" if timed else "outcomes"].expected(kinds[:position].count(timed), joined[timed])
            for position, timed in enumerate(kinds)
        ]

    def save(self) -> Saved:
        networks = {f"network{run}": Saved({}, network.weights) for run, network in enumerate(self._networks)}
        fitted = Saved(self.history, {"persistence": self._persistence})
        return Saved.join(design=self._design.save(), fitted=fitted, **networks)

    @classmethod
    def load(cls, saved: Saved) -> Self:
        design = Design.load(saved.part("design"))
        weights = [saved.part(f"network{run}").arrays for run in range(design.params.networks or 1)]
        history, arrays = saved.part("fitted")
        return cls([_network(design, own) for own in weights], arrays["persistence"], history)


def _network(design: Design, weights: dict[str, Floats]) -> Network:
    kind = PaperAutoencoder if design.params.autoencoder == "paper" else VariationalAutoencoder
    return kind(design, weights, Ops())


def _posteriors(network: Network, inputs: Cohort) -> tuple[Floats, Floats]:
    means, covariances = zip(*(network.read(part)[:2] for part, _ in _chunks(inputs, None)), strict=True)
    return np.concatenate(means), np.concatenate(covariances)


def _chunks(inputs: Cohort, at: Timeline | None) -> Iterator[tuple[Cohort, Timeline]]:
    """A few patients at a time, which bounds memory, with their part of `at` (by default, of their visits)."""
    starts, times = at or inputs.timeline
    if len(inputs) <= _CHUNK:
        yield inputs, Timeline(starts, times)
        return
    for first in range(0, len(inputs), _CHUNK):
        own = starts[first : first + _CHUNK + 1]
        yield inputs.take(first + np.arange(len(own) - 1)), Timeline(own - own[0], times[own[0] : own[-1]])


def _refuse_hopeless(inputs: Cohort, targets: Sequence[Target], params: TlstmParams) -> None:
    if len(inputs) < 2 or not len(inputs.records.cells.values) + len(inputs.visits.cells.values):
        raise ModelError("there is nothing to fit: it takes at least two patients and one observed input")
    if params.target_use == "guide" and not targets:
        raise ModelError("`target_use` is `guide`, but the job names no `targets`")
    if (params.networks or 1) > 1 and not targets:
        raise ModelError("several `networks` only improve predictions, but the job names no `targets`")
    for target in targets:
        if len(np.unique(target.values[~np.isnan(target.values)])) < 2:
            raise ModelError(f"the target '{target.column.name}' needs at least two different known values")
