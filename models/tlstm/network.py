"""What both autoencoders share: the recurrent layers, and the heads that predict targets."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from models.data.cohort import Timeline
from models.numerics.arrays import Floats, Ints, owners
from models.tlstm.backends.ops import Array, Layer, Ops
from models.tlstm.design import Design, Steps
from models.tlstm.time_basis import latest_steps

_HEAD_UNITS = 64
_HEAD_DROPOUT = 0.5
_LOG_PRECISION_SCALE = 3  # they are stored divided by this, as they must travel further than other weights
_MAX_LOG_PRECISION = 6


class EncoderOutput(NamedTuple):
    z: Array  # (patients, dimensions): what the decoder is given
    covariance: Array | None  # (patients, dimensions, dimensions)
    summary: tuple[Array, ...]  # each (patients, ...): what a patient's own targets are predicted from
    states: tuple[Array, ...]  # each (steps, ...), from the steps so far: the same for target sequences


@dataclass
class Network(ABC):
    design: Design
    weights: dict[str, Array]
    ops: Ops

    @abstractmethod
    def initialise(self, rng: np.random.Generator) -> None:
        """Fill `weights` with NumPy arrays."""

    @abstractmethod
    def encode(self, steps: Steps) -> EncoderOutput: ...

    @abstractmethod
    def decoder_state(self, table: str, z: Array, at: Timeline | None) -> Array:
        """The decoder's state for one of the design's tables: a row for each time or, without times, each patient."""

    def roughness(self) -> Array:
        """The penalty on the decoder's weights, for the whole cohort."""
        return 0

    def decode(self, table: str, z: Array, at: Timeline | None, slots: Any = slice(None)) -> Array:
        """outputs(t) = C s(t) + b: (rows, slots)."""
        matrix, bias = (part[slots] for part in self.decoder(table))
        return self.ops.affine(self.decoder_state(table, z, at), matrix.T, bias)

    def decoder(self, table: str) -> tuple[Array, Array]:
        """C and b."""
        return self.weights[f"{table}.output"], self.weights[f"{table}.output.bias"]

    def log_precision(self, name: str) -> Array:
        return (_LOG_PRECISION_SCALE * self.weights[f"{name}.precision"]).clip(max=_MAX_LOG_PRECISION)

    def predict(self, encoded: EncoderOutput, steps: Steps, at: Timeline | None) -> Array:
        """Without times, each patient's own targets. A time sees the last step up to then, the record, and the gap."""
        if at is None:
            return self._head("outcomes", encoded.summary)
        latest, elapsed = latest_steps(steps.timeline, at)
        first = self.ops.array(steps.starts[owners(at.starts)])
        log_gaps = np.log1p(self.design.time_scale.in_gaps(elapsed)).astype(np.float32)[:, None]
        seen = [states[rows] for states in encoded.states for rows in (self.ops.array(latest), first)]
        return self._head("courses", (*seen, self.ops.array(log_gaps)))

    def _head(self, table: str, parts: tuple[Array, ...]) -> Array:
        """One ReLU layer, with a skip connection."""
        flat = [part.reshape(len(part), int(np.prod(part.shape[1:]))) for part in parts]
        features = self.ops.xp.concatenate(flat, axis=1)  # (rows, features)
        features = self.ops.dropout(features, _HEAD_DROPOUT) / features.shape[1] ** 0.5
        hidden = self._affine(f"head.{table}.inner", features).clip(min=0)
        return self._affine(f"head.{table}.outer", hidden) + self._affine(f"head.{table}.direct", features)

    def _run_encoder(self, steps: Steps) -> tuple[Array, Array]:
        drive = self.ops.product(steps.inputs, self.weights["encoder.input"])  # (steps, 4 units): W x + b
        return self._run_layers("encoder", drive, None, steps.gaps, steps.starts)

    def _run_layers(
        self, name: str, drive: Array, start: Array | None, gaps: Floats, starts: Ints
    ) -> tuple[Array, Array]:
        """The last layer's hidden states and memories, each (steps, units). `start` is the first layer's."""
        ops, params, time_scale = self.ops, self.design.params, self.design.time_scale
        discounts = time_scale.discounts(gaps, params.cell, params.decay)  # (steps, 2): g(Δ)
        for index in range(len(params.hidden_sizes)):
            layer = Layer(*(self.weights[f"{name}.{index}.{part}"] for part in Layer._fields))
            units = len(layer.split)
            if params.cell == "mf2":
                cubic = self._affine(f"{name}.{index}.gap", ops.array(time_scale.cubic(gaps)))
                forget = drive[:, units : 2 * units] + cubic
                drive = ops.xp.concatenate([drive[:, :units], forget, drive[:, 2 * units :]], axis=1)
            if start is None or index > 0:
                start = ops.array(np.zeros((len(starts) - 1, 2 * units), np.float32))
            hidden, memory = ops.recur(drive, layer, start, discounts, starts)
            if index + 1 < len(params.hidden_sizes):
                drive = self._affine(f"{name}.{index + 1}.input", hidden)
        return hidden, memory

    def _affine(self, name: str, rows: Array) -> Array:
        return self.ops.affine(rows, self.weights[name], self.weights[f"{name}.bias"])

    def _add_affine(self, name: str, rng: np.random.Generator, inputs: int, outputs: int, gain: float = 1) -> None:
        self.weights[name] = rng.normal(0, gain / inputs**0.5, (inputs, outputs))
        self.weights[f"{name}.bias"] = np.zeros(outputs)

    def _add_layers(
        self, name: str, rng: np.random.Generator, inputs: int, fan_in: float, sizes: tuple[int, ...]
    ) -> None:
        """The last of the first layer's inputs is a constant. Forget gates start mostly open."""
        for index, units in enumerate(sizes):
            bias = np.repeat([0.0, 1.0, 0.0, 0.0], units)
            if index == 0:
                matrix = rng.normal(0, 0.5 / fan_in**0.5, (inputs - 1, 4 * units))
                self.weights[f"{name}.input"] = np.vstack([matrix, bias])
            else:
                self._add_affine(f"{name}.{index}.input", rng, sizes[index - 1], 4 * units)
                self.weights[f"{name}.{index}.input.bias"] = bias
            for part, shape in zip(Layer._fields, ((units, 4 * units), (units, units), (units,)), strict=True):
                self.weights[f"{name}.{index}.{part}"] = rng.normal(0, 0.5 / units**0.5, shape)
            if self.design.params.cell == "mf2":
                self._add_affine(f"{name}.{index}.gap", rng, 3, units, gain=0)

    def _add_encoder(self, rng: np.random.Generator, summary_size: int, state_size: int) -> None:
        design, visits, records = self.design, self.design.slots["visits"], self.design.slots["records"]
        fan_in = max(visits.shares.sum(), records.shares.sum(), 1)
        self._add_layers("encoder", rng, visits.width + records.width + 1, fan_in, design.params.hidden_sizes)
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
