"""What both autoencoders share: the recurrent layers, and the heads that predict targets."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from models.data.cohort import Cohort, Timeline
from models.numerics.arrays import Floats, Ints, owners
from models.numerics.jit import kernel
from models.tlstm.backends.ops import Array, Layer, Ops
from models.tlstm.design import Design, Steps

_HEAD_UNITS = 64
_HEAD_DROPOUT = 0.5


class EncoderOutput(NamedTuple):
    """What the encoder made of some patients."""

    code: Array  # (patients, dimensions): what the decoder is given
    covariance: Array | None  # (patients, dimensions, dimensions)
    summary: tuple[Array, ...]  # each (patients, ...): what a patient's own targets are predicted from
    states: tuple[Array, ...]  # each (steps, ...), from the steps so far: the same for target sequences


class Network(ABC):
    def __init__(self, design: Design, weights: dict[str, Array], ops: Ops) -> None:
        self.design, self.weights, self.ops = design, weights, ops

    @abstractmethod
    def initialise(self, rng: np.random.Generator) -> None:
        """Fill `weights` with NumPy arrays."""

    @abstractmethod
    def encode(self, steps: Steps) -> EncoderOutput: ...

    @abstractmethod
    def unfold(self, table: str, code: Array, at: Timeline | None) -> Array:
        """The decoder's state for one of the design's tables: a row for each time or, without times, each patient."""

    def read(self, inputs: Cohort) -> EncoderOutput:
        return self.encode(self.design.steps(inputs))

    def roughness(self) -> Array:
        """The penalty on the decoder's weights, for the whole cohort."""
        return 0

    def decode(self, table: str, code: Array, at: Timeline | None, slots: Any = slice(None)) -> Array:
        matrix, bias = self.weights[f"{table}.output"][slots], self.weights[f"{table}.output.bias"][slots]
        return self.ops.affine(self.unfold(table, code, at), matrix.T, bias)

    def predict_outcomes(self, reading: EncoderOutput) -> Array:
        return self._head("outcomes", reading.summary)

    def predict_courses(self, reading: EncoderOutput, steps: Steps, at: Timeline) -> Array:
        """Each time sees the record's step, the last step up to then, and how long ago that was."""
        latest, elapsed = latest_steps(steps.timeline, at)
        first = self.ops.array(steps.starts[owners(at.starts)])
        waited = np.log1p(self.design.clock.in_gaps(elapsed)).astype(np.float32)[:, None]
        seen = [states[rows] for states in reading.states for rows in (self.ops.array(latest), first)]
        return self._head("courses", (*seen, self.ops.array(waited)))

    def _head(self, table: str, parts: tuple[Array, ...]) -> Array:
        xp = self.ops.xp
        features = xp.concatenate([part.reshape(len(part), int(np.prod(part.shape[1:]))) for part in parts], axis=1)
        features = self.ops.dropout(features, _HEAD_DROPOUT) / features.shape[1] ** 0.5
        units = self._affine(f"head.{table}.inner", features).clip(min=0)
        return self._affine(f"head.{table}.outer", units) + self._affine(f"head.{table}.direct", features)

    def _affine(self, name: str, rows: Array) -> Array:
        return self.ops.affine(rows, self.weights[name], self.weights[f"{name}.bias"])

    def _run(
        self, name: str, depth: int, drive: Array, start: Array | None, gaps: Floats, starts: Ints
    ) -> tuple[Array, Array]:
        """A stack of layers over sequences: the last layer's hidden states and memories. `start` is the first's."""
        ops, params, clock = self.ops, self.design.params, self.design.clock
        discounts = clock.discounts(gaps, params.cell, params.decay)
        for level in range(depth):
            layer = Layer(*(self.weights[f"{name}.{level}.{part}"] for part in Layer._fields))
            units = len(layer.split)
            if params.cell == "mf2":
                forget = drive[:, units : 2 * units] + self._affine(f"{name}.{level}.gap", ops.array(clock.cubic(gaps)))
                drive = ops.xp.concatenate([drive[:, :units], forget, drive[:, 2 * units :]], axis=1)
            if start is None or level > 0:
                start = ops.array(np.zeros((len(starts) - 1, 2 * units), np.float32))
            hidden, memory = ops.recur(drive, layer, start, discounts, starts)
            if level + 1 < depth:
                drive = self._affine(f"{name}.{level + 1}.input", hidden)
        return hidden, memory

    def _run_encoder(self, steps: Steps) -> tuple[Array, Array]:
        drive = self.ops.product(steps.inputs, self.weights["encoder.input"])
        return self._run("encoder", len(self.design.params.hidden_sizes), drive, None, steps.gaps, steps.starts)

    def _add_affine(self, name: str, rng: np.random.Generator, inputs: int, outputs: int, gain: float = 1) -> None:
        self.weights[name] = rng.normal(0, gain / inputs**0.5, (inputs, outputs))
        self.weights[f"{name}.bias"] = np.zeros(outputs)

    def _add_layers(
        self, name: str, rng: np.random.Generator, inputs: int, fan_in: float, sizes: tuple[int, ...]
    ) -> None:
        """The last of the first layer's inputs is a constant. Forget gates start mostly open."""
        for level, units in enumerate(sizes):
            bias = np.repeat([0.0, 1.0, 0.0, 0.0], units)
            if level == 0:
                self.weights[f"{name}.input"] = np.vstack(
                    [rng.normal(0, 0.5 / fan_in**0.5, (inputs - 1, 4 * units)), bias]
                )
            else:
                self._add_affine(f"{name}.{level}.input", rng, sizes[level - 1], 4 * units)
                self.weights[f"{name}.{level}.input.bias"] = bias
            for part, shape in zip(Layer._fields, ((units, 4 * units), (units, units), (units,)), strict=True):
                self.weights[f"{name}.{level}.{part}"] = rng.normal(0, 0.5 / units**0.5, shape)
            if self.design.params.cell == "mf2":
                self._add_affine(f"{name}.{level}.gap", rng, 3, units, gain=0)

    def _add_encoder(self, rng: np.random.Generator, summary_size: int, state_size: int) -> None:
        design = self.design
        cells = max(design.slots["visits"].shares.sum(), design.slots["records"].shares.sum(), 1)
        self._add_layers("encoder", rng, design.input_width, cells, design.params.hidden_sizes)
        for table, inputs in (("outcomes", summary_size), ("courses", 2 * state_size + 1)):
            if outputs := design.slots[table].size:
                self._add_affine(f"head.{table}.inner", rng, inputs, _HEAD_UNITS, gain=0.5 * inputs**0.5)
                self._add_affine(f"head.{table}.outer", rng, _HEAD_UNITS, outputs, gain=0.1)
                self._add_affine(f"head.{table}.direct", rng, inputs, outputs, gain=0)
                self.weights[f"head.{table}.direct.bias"] = design.slots[table].base_logits()

    def _add_output(self, table: str, matrix: Floats) -> None:
        self.weights[f"{table}.output"] = matrix
        self.weights[f"{table}.output.bias"] = self.design.slots[table].base_logits()
        self.weights[f"{table}.precision"] = np.zeros(len(matrix))

    def _decoded_tables(self) -> list[str]:
        names = ["records", "visits", *(["outcomes", "courses"] if self.design.guided else [])]
        return [name for name in names if self.design.slots[name].size]


@kernel
def latest_steps(visits: Timeline, at: Timeline) -> tuple[Ints, Floats]:
    """For each time, the last step up to then, and the time since it. Before any visit that is the record, at once."""
    steps, elapsed = np.empty(len(at.times), np.int64), np.zeros(len(at.times))
    for patient in range(len(at.starts) - 1):
        coming = visits.starts[patient]
        for row in range(at.starts[patient], at.starts[patient + 1]):
            while coming < visits.starts[patient + 1] and visits.times[coming] <= at.times[row]:
                coming += 1
            steps[row] = coming + patient
            if coming > visits.starts[patient] and at.times[row] > visits.times[coming - 1]:
                elapsed[row] = at.times[row] - visits.times[coming - 1]
    return steps, elapsed
