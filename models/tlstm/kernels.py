"""The CPU loops that serve both training and lookup. Each row's result depends on its own patient alone."""

from typing import NamedTuple, cast

import numpy as np
from numba import njit

from models.arrays import Floats, Function, Ints

# Typed constants, since a Python float would turn every float32 loop into a float64 one.
_ONE, _HALF, _TANH_LIMIT = np.float32(1), np.float32(0.5), np.float32(4.5)
_P0, _P1, _P2 = np.float32(135135), np.float32(17325), np.float32(378)
_Q1, _Q2, _Q3 = np.float32(62370), np.float32(3150), np.float32(28)


def _vectorised(function: Function) -> Function:
    """Like `models.arrays.kernel`, without the check for division by zero that keeps a loop scalar."""
    return cast(Function, njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})(function))


class Trace(NamedTuple):
    """What a layer computed at each step."""

    hidden: Floats  # (steps, units)
    memory: Floats  # (steps, units)
    gates: Floats  # (steps, 4 units): input, forget, candidate, output
    short: Floats  # (steps, units)


@_vectorised
def sparse_product(rows: Ints, columns: Ints, values: Floats, n_rows: int, dense: Floats) -> Floats:
    product = np.zeros((n_rows, dense.shape[1]), dense.dtype)
    for entry in range(len(values)):
        row, column, value = np.uint64(rows[entry]), np.uint64(columns[entry]), values[entry]
        for j in range(dense.shape[1]):
            product[row, j] += value * dense[column, j]
    return product


@_vectorised
def affine(rows: Floats, matrix: Floats, bias: Floats) -> Floats:
    """`rows @ matrix + bias`. BLAS would round a row differently as the number of rows changes."""
    product = np.empty((len(rows), len(bias)), rows.dtype)
    for row in range(len(rows)):
        _copy(product[row], bias)
        _add_product(product[row], rows[row], matrix)
    return product


@_vectorised
def forward(
    drive: Floats, recurrent: Floats, split: Floats, split_bias: Floats, start: Floats, discounts: Floats, starts: Ints
) -> Trace:
    """One layer, as `plain.recur` defines it."""
    steps, units = len(drive), len(split)
    hidden, memory = np.empty((steps, units), drive.dtype), np.empty((steps, units), drive.dtype)
    all_gates, all_short = np.empty_like(drive), np.empty_like(hidden)
    for patient in range(len(starts) - 1):
        h, c = start[patient, :units], start[patient, units:]
        for step in range(starts[patient], starts[patient + 1]):
            gates, short, new_h, new_c = all_gates[step], all_short[step], hidden[step], memory[step]
            faded, forget_scale = _ONE - discounts[step, 0], discounts[step, 1]
            _copy(gates, drive[step])
            _add_product(gates, h, recurrent)
            _copy(short, split_bias)
            _add_product(short, c, split)
            i, f, g, o = gates[:units], gates[units : 2 * units], gates[2 * units : 3 * units], gates[3 * units :]
            _sigmoid_in_place(gates[: 2 * units])
            _sigmoid_in_place(o)
            _tanh_in_place(g)
            _tanh_in_place(short)
            for j in range(units):
                new_c[j] = forget_scale * f[j] * (c[j] - faded * short[j]) + i[j] * g[j]
            for j in range(units):
                new_h[j] = o[j] * _tanh(new_c[j])
            h, c = new_h, new_c
    return Trace(hidden, memory, all_gates, all_short)


@_vectorised
def backward(
    trace: Trace,
    memory_before: Floats,
    d_hidden: Floats,
    d_memory: Floats,
    recurrent_t: Floats,
    split_t: Floats,
    discounts: Floats,
    starts: Ints,
) -> tuple[Floats, Floats, Floats]:
    """The slopes at the gates and at the short-term memory, both before their activations, and at the start."""
    units = len(split_t)
    d_gates, d_short = np.empty_like(trace.gates), np.empty_like(trace.short)
    d_start = np.zeros((len(starts) - 1, 2 * units), d_gates.dtype)
    for patient in range(len(starts) - 1):
        dh, dc = d_start[patient, :units], d_start[patient, units:]
        for step in range(starts[patient + 1] - 1, starts[patient] - 1, -1):
            gates, short, c, d, ds = (
                trace.gates[step],
                trace.short[step],
                memory_before[step],
                d_gates[step],
                d_short[step],
            )
            i, f, g, o = gates[:units], gates[units : 2 * units], gates[2 * units : 3 * units], gates[3 * units :]
            di, df, dg, do = d[:units], d[units : 2 * units], d[2 * units : 3 * units], d[3 * units :]
            faded, forget_scale = _ONE - discounts[step, 0], discounts[step, 1]
            for j in range(units):
                squashed, slope = _tanh(trace.memory[step, j]), dh[j] + d_hidden[step, j]
                do[j] = slope * squashed * o[j] * (_ONE - o[j])
                dc[j] += d_memory[step, j] + slope * o[j] * (_ONE - squashed * squashed)
            for j in range(units):
                di[j] = dc[j] * g[j] * i[j] * (_ONE - i[j])
                dg[j] = dc[j] * i[j] * (_ONE - g[j] * g[j])
            for j in range(units):
                dc[j] *= forget_scale * f[j]
                df[j] = dc[j] * (c[j] - faded * short[j]) * (_ONE - f[j])
                ds[j] = -faded * dc[j] * (_ONE - short[j] * short[j])
            dh[:] = 0
            _add_product(dh, d, recurrent_t)
            _add_product(dc, ds, split_t)
    return d_gates, d_short, d_start


@_vectorised
def _add_product(total: Floats, vector: Floats, matrix: Floats) -> None:
    """`total += vector @ matrix`, four rows at a time so that `total` is stored a quarter as often."""
    whole = len(vector) // 4 * 4
    for k in range(0, whole, 4):
        a, b, c, d = vector[k], vector[k + 1], vector[k + 2], vector[k + 3]
        for j in range(len(total)):
            total[j] += a * matrix[k, j] + b * matrix[k + 1, j] + c * matrix[k + 2, j] + d * matrix[k + 3, j]
    for k in range(whole, len(vector)):
        for j in range(len(total)):
            total[j] += vector[k] * matrix[k, j]


@_vectorised
def _copy(to: Floats, values: Floats) -> None:
    """Several times faster than assigning to a slice."""
    for j in range(len(to)):
        to[j] = values[j]


@_vectorised
def _sigmoid_in_place(values: Floats) -> None:
    for j in range(len(values)):
        values[j] = _HALF + _HALF * _tanh(_HALF * values[j])


@_vectorised
def _tanh_in_place(values: Floats) -> None:
    for j in range(len(values)):
        values[j] = _tanh(values[j])


@_vectorised
def _tanh(x: np.float32) -> np.float32:
    """Lambert's continued fraction p/q for tanh(x/2), then the doubling formula. Unlike libm's, it vectorises."""
    y = _HALF * x
    y = _TANH_LIMIT if y > _TANH_LIMIT else y
    y = -_TANH_LIMIT if y < -_TANH_LIMIT else y
    square = y * y
    p = y * (_P0 + square * (_P1 + square * (_P2 + square)))
    q = _P0 + square * (_Q1 + square * (_Q2 + square * _Q3))
    return (p + p) * q / (p * p + q * q)
