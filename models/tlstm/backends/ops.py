"""The few operations that the network is written in, so that one definition trains in PyTorch and serves in NumPy."""

from typing import Any, NamedTuple

import numpy as np

from models.numerics import matmul
from models.numerics.arrays import Floats, Ints
from models.tlstm.backends import kernels

# A NumPy array when serving, and a tensor when training.
Array = Any


class Sparse(NamedTuple):
    """A matrix of data, as a list of entries."""

    rows: Ints
    columns: Ints
    values: Floats  # float32
    shape: tuple[int, int]

    def transposed(self) -> "Sparse":
        return Sparse(self.columns, self.rows, self.values, self.shape[::-1])


class Layer(NamedTuple):
    recurrent: Array  # (units, 4 units): U for the input, forget, candidate and output gates
    split: Array  # (units, units): W_d
    split_bias: Array  # (units): b_d


class Ops:
    """Serving needs no PyTorch. A patient's numbers are the same in any batch."""

    xp: Any = np

    def array(self, data: Any) -> Array:
        return data

    def double(self, values: Array) -> Array:
        return values.astype(np.float64)

    def dropout(self, values: Array, share: float) -> Array:
        return values

    def sigmoid(self, values: Array) -> Array:
        return 0.5 + 0.5 * np.tanh(0.5 * values)

    def inverse(self, matrices: Array) -> Array:
        """Of each of some positive definite matrices, and exactly symmetric."""
        inverses = self.xp.linalg.inv(matrices)
        return (inverses + inverses.mT) / 2

    def halves(self, rows: Array) -> tuple[Array, ...]:
        """Along the last axis."""
        middle = rows.shape[-1] // 2
        return rows[..., :middle], rows[..., middle:]

    def product(self, matrix: Sparse, dense: Array) -> Array:
        return matmul.sparse_product(matrix.rows, matrix.columns, matrix.values, matrix.shape[0], dense)

    def affine(self, rows: Array, matrix: Array, bias: Array) -> Array:
        contiguous = np.ascontiguousarray
        return matmul.affine(contiguous(rows, matrix.dtype), contiguous(matrix), contiguous(bias))

    def recur(self, drive: Array, layer: Layer, start: Array, discounts: Floats, starts: Ints) -> tuple[Array, Array]:
        """The hidden state and the memory after each step. See `plain.recur`."""
        return kernels.forward(drive, *layer, start, discounts, starts, kernels.longest_first(starts), False)[:2]
