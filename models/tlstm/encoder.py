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
from models.numerics.threads import in_order
from models.saved import Saved
from models.tlstm.backends.ops import Ops
from models.tlstm.design import Design, outcomes_of
from models.tlstm.imputation import decoded, fill_visits, fit_persistence
from models.tlstm.network import Network
from models.tlstm.paper import PaperAutoencoder
from models.tlstm.params import TlstmParams
from models.tlstm.variational import VariationalAutoencoder

_FEWEST_IN_CHUNK, _MOST_IN_CHUNK = 4, 128  # patients encoded at once
_CHUNK_VISITS = 4000  # about as many as stay in the processor's cache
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
        rng = np.random.default_rng(seed)
        outcomes = outcomes_of(inputs, targets)
        design = Design.fit(inputs, outcomes, targets, params)
        count = params.networks or (_PREDICTORS if targets and params.target_use == "predict" else 1)
        runs = []
        for run in range(count):
            untrained = _network(design, {})
            untrained.initialise(rng.spawn(1)[0])
            runs.append(train(untrained, inputs, outcomes if targets else None, rng, part_of(progress, run, count)))

        weights, epochs, history = runs[0]
        first = _network(design, weights)
        size = params.hidden_sizes[-1]
        sample = inputs.take(rng.permutation(len(inputs))[:_SAMPLE])
        if isinstance(first, VariationalAutoencoder):
            weights, size = first.on_principal_axes(*_encode(first, sample))
        used = params.model_copy(update={"epochs": epochs, "embedding_size": size, "networks": count})
        design = replace(design, params=used)
        networks = [_network(design, own) for own in (weights, *(run.weights for run in runs[1:]))]
        return cls(networks, fit_persistence(networks[0], sample), history)

    @classmethod
    def untrained(cls, inputs: Cohort, targets: Sequence[Target]) -> Self:
        design = Design.fit(inputs, outcomes_of(inputs, targets), targets, TlstmParams())
        network = _network(design, {})
        network.initialise(np.random.default_rng(0))
        network.weights = {name: values.astype(np.float32) for name, values in network.weights.items()}
        return cls([network], fit_persistence(network, inputs), {})

    def encode(self, inputs: Cohort) -> Encoding:
        return _encode(self._network, inputs)

    def impute(self, inputs: Cohort, at: Timeline) -> Filled:
        records, visits = [], []
        for part, times in _chunks(inputs, at):
            z = self._network.encode(self._design.steps(part)).z
            records.append(decoded(self._network, "records", z, None))
            visits.append(fill_visits(self._network, self._persistence, part, z, times))
        return Filled(np.concatenate(records), np.concatenate(visits))

    def predict(self, inputs: Cohort, at: Timeline | None = None) -> list[Floats]:
        """Target sequences are predicted at the visits, or at the times of `at`, from the visits up to each."""
        tables = ["courses" if timed else "outcomes" for _, timed in self.targets]
        outputs: dict[str, list[Floats]] = {table: [] for table in tables}
        for part, times in _chunks(inputs, at):
            steps = self._design.steps(part)
            runs = [(network, network.encode(steps)) for network in self._networks]
            for table, parts in outputs.items():
                asked = times if table == "courses" else None
                parts.append(np.mean([network.predict(encoded, steps, asked) for network, encoded in runs], axis=0))
        joined = {table: np.concatenate(parts) for table, parts in outputs.items()}
        slots = self._design.slots
        return [slots[table].expected(tables[:place].count(table), joined[table]) for place, table in enumerate(tables)]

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


def _encode(network: Network, inputs: Cohort) -> Encoding:
    chunks = (part for part, _ in _chunks(inputs))
    parts = list(in_order(lambda part: network.encode(network.design.steps(part))[:2], chunks))
    z = np.concatenate([z for z, _ in parts])
    if isinstance(network, PaperAutoencoder):  # its embedding is the hidden state, without the memory
        return Encoding(z[:, : network.design.params.hidden_sizes[-1]].astype(np.float64))
    return Encoding(z, np.concatenate([covariance for _, covariance in parts]))


def _chunks(inputs: Cohort, at: Timeline | None = None) -> Iterator[tuple[Cohort, Timeline]]:
    """A few patients at a time, which bounds memory, with their part of `at` (by default, of their visits)."""
    starts, times = at or inputs.timeline
    size = min(max(_CHUNK_VISITS * len(inputs) // max(len(inputs.visits), 1), _FEWEST_IN_CHUNK), _MOST_IN_CHUNK)
    for first in range(0, max(len(inputs), 1), size):
        own = starts[first : first + size + 1]
        part = inputs if len(inputs) <= size else inputs.take(first + np.arange(len(own) - 1))
        yield part, Timeline(own - own[0], times[own[0] : own[-1]])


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
