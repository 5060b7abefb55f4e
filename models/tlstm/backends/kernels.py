"""The CPU loops that serve both training and lookup. Each row's result depends on its own patient alone.

Patients take their steps together, in groups of similar length, so that each step is one matrix product.
"""

from typing import Any, NamedTuple

import numpy as np

from models.numerics.arrays import Floats, Ints
from models.numerics.inverse import invert
from models.numerics.jit import scalar, summing_kernel, vector_kernel
from models.numerics.matmul import add_product, aligned, aligned_copy
from models.numerics.simd import WIDTH, at_least, at_most, load, store

_GROUP = 32
_INPUT, _FORGET, _CANDIDATE, _OUTPUT, _SHORT = range(5)


class Trace(NamedTuple):
    """What a layer computed at each step."""

    hidden: Floats  # (steps, units)
    memory: Floats  # (steps, units)
    gates: Floats  # (steps, 5, units): input, forget, candidate, output, and the short-term memory


@vector_kernel
def forward(
    drive: Floats,
    recurrent: Floats,
    split: Floats,
    split_bias: Floats,
    start: Floats,
    discounts: Floats,
    starts: Ints,
    order: Ints,
    keep_gates: bool,
) -> Trace:
    """One layer, as `plain.recur` defines it. `order` is that of `longest_first`."""
    steps, units, dtype = len(drive), len(split), drive.dtype
    hidden, memory = aligned(steps, units, dtype), aligned(steps, units, dtype)
    gates = aligned(steps if keep_gates else 0, 5 * units, dtype).reshape(-1, 5, units)
    group = min(_GROUP, len(order))
    h, c = aligned(group, units, dtype), aligned(group, units, dtype)
    from_h, from_c = aligned(group, 4 * units, dtype), aligned(group, units, dtype)
    drives, by_gate = drive.reshape(-1, 4, units), from_h.reshape(-1, 4, units)
    recurrent, split = aligned_copy(recurrent), aligned_copy(split)
    for first in range(0, len(order), _GROUP):
        patients = order[first : first + _GROUP]
        for p, patient in enumerate(patients):
            for j in range(units):
                h[p, j], c[p, j] = start[patient, j], start[patient, units + j]
        for t in range(starts[patients[0] + 1] - starts[patients[0]]):
            running = _running(starts, patients, t)
            from_h[:running], from_c[:running] = 0, 0
            add_product(from_h, h[:running], recurrent)
            add_product(from_c, c[:running], split)
            for p in range(running):
                step = starts[patients[p]] + t
                faded, forget_scale = 1 - discounts[step, 0], discounts[step, 1]
                for j in range(0, units, WIDTH):
                    i = _sigmoid(load(drives, (step, _INPUT, j)) + load(by_gate, (p, _INPUT, j)))
                    f = _sigmoid(load(drives, (step, _FORGET, j)) + load(by_gate, (p, _FORGET, j)))
                    g = _tanh(load(drives, (step, _CANDIDATE, j)) + load(by_gate, (p, _CANDIDATE, j)))
                    o = _sigmoid(load(drives, (step, _OUTPUT, j)) + load(by_gate, (p, _OUTPUT, j)))
                    short = _tanh(load(split_bias, (j,)) + load(from_c, (p, j)))
                    new_c = forget_scale * f * (load(c, (p, j)) - faded * short) + i * g
                    new_h = o * _tanh(new_c)
                    store(h, (p, j), new_h)
                    store(c, (p, j), new_c)
                    store(hidden, (step, j), new_h)
                    store(memory, (step, j), new_c)
                    if keep_gates:
                        store(gates, (step, _INPUT, j), i)
                        store(gates, (step, _FORGET, j), f)
                        store(gates, (step, _CANDIDATE, j), g)
                        store(gates, (step, _OUTPUT, j), o)
                        store(gates, (step, _SHORT, j), short)
    return Trace(hidden, memory, gates)


@vector_kernel
def backward(
    trace: Trace,
    d_hidden: Floats,
    d_memory: Floats,
    recurrent: Floats,
    split: Floats,
    start: Floats,
    discounts: Floats,
    starts: Ints,
    order: Ints,
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """The gradients at the first five arguments of `forward`. An empty `d_memory` stands for zeros."""
    hidden, memory, gates = trace
    units, dtype, group = len(split), start.dtype, min(_GROUP, len(order))
    d_drives, d_start = aligned(len(hidden), 4 * units, dtype), aligned(len(start), 2 * units, dtype)
    d_recurrent, d_split = aligned(units, 4 * units, dtype), aligned(units, units, dtype)
    d_split_bias = np.empty(units, dtype)
    d_recurrent[:], d_split[:], d_split_bias[:] = 0, 0, 0
    recurrent_t, split_t = aligned_copy(recurrent.T), aligned_copy(split.T)
    h, dh = aligned(group, units, dtype), aligned(group, units, dtype)
    c, dc = aligned(group, units, dtype), aligned(group, units, dtype)
    d_gates, d_short = aligned(group, 4 * units, dtype), aligned(group, units, dtype)
    initial, by_gate = start.reshape(-1, 2, units), d_gates.reshape(-1, 4, units)
    drives_by_gate = d_drives.reshape(-1, 4, units)
    for first in range(0, len(order), _GROUP):
        patients = order[first : first + _GROUP]
        dh[:], dc[:] = 0, 0
        for t in range(starts[patients[0] + 1] - starts[patients[0]] - 1, -1, -1):
            running = _running(starts, patients, t)
            for p in range(running):
                step = starts[patients[p]] + t
                faded, forget_scale = 1 - discounts[step, 0], discounts[step, 1]
                for j in range(0, units, WIDTH):
                    old_h = load(hidden, (step - 1, j)) if t else load(initial, (patients[p], 0, j))
                    old_c = load(memory, (step - 1, j)) if t else load(initial, (patients[p], 1, j))
                    i, f = load(gates, (step, _INPUT, j)), load(gates, (step, _FORGET, j))
                    g, o = load(gates, (step, _CANDIDATE, j)), load(gates, (step, _OUTPUT, j))
                    short, squashed = load(gates, (step, _SHORT, j)), _tanh(load(memory, (step, j)))
                    at_h = load(dh, (p, j)) + load(d_hidden, (step, j))
                    at_c = load(dc, (p, j)) + at_h * o * (1 - squashed * squashed)
                    if len(d_memory):
                        at_c = at_c + load(d_memory, (step, j))
                    at_kept = at_c * forget_scale * f
                    at_short = -faded * at_kept * (1 - short * short)
                    at_gates = (
                        at_c * g * i * (1 - i),
                        at_kept * (old_c - faded * short) * (1 - f),
                        at_c * i * (1 - g * g),
                        at_h * squashed * o * (1 - o),
                    )
                    for gate in range(4):
                        store(by_gate, (p, gate, j), at_gates[gate])
                        store(drives_by_gate, (step, gate, j), at_gates[gate])
                    store(d_short, (p, j), at_short)
                    store(d_split_bias, (j,), load(d_split_bias, (j,)) + at_short)
                    store(dc, (p, j), at_kept)
                    store(h, (p, j), old_h)
                    store(c, (p, j), old_c)
            dh[:running] = 0
            add_product(dh, d_gates[:running], recurrent_t)
            add_product(dc, d_short[:running], split_t)
            add_product(d_recurrent, h.T, d_gates[:running])
            add_product(d_split, c.T, d_short[:running])
        for p, patient in enumerate(patients):
            for j in range(units):
                d_start[patient, j], d_start[patient, units + j] = dh[p, j], dc[p, j]
    return d_drives, d_recurrent, d_split, d_split_bias, d_start


@summing_kernel
def affine_at(states: Floats, matrix: Floats, bias: Floats, rows: Ints, slots: Ints) -> Floats:
    """As `PlainOps.affine_at` defines it."""
    outputs = np.empty(len(rows), matrix.dtype)
    for entry in range(len(rows)):
        row, slot = rows[entry], slots[entry]
        total = bias[slot]
        for j in range(states.shape[1]):
            total += states[row, j] * matrix[slot, j]
        outputs[entry] = total
    return outputs


@vector_kernel
def inverses(matrices: Floats) -> Floats:
    """As `Ops.inverse` defines it."""
    inverted, column = matrices.copy(), np.empty(matrices.shape[1])
    for matrix in range(len(inverted)):
        invert(inverted[matrix], column)
    return inverted


def longest_first(starts: Ints) -> Ints:
    return (starts[:-1] - starts[1:]).argsort(kind="stable")


@vector_kernel
def _running(starts: Ints, patients: Ints, t: int) -> int:
    """How many of these patients, who come longest first, have a step at the place `t`."""
    count = len(patients)
    while starts[patients[count - 1] + 1] - starts[patients[count - 1]] <= t:
        count -= 1
    return count


@scalar
def _sigmoid(x: Any) -> Any:
    return 0.5 + 0.5 * _tanh(0.5 * x)


@scalar
def _tanh(x: Any) -> Any:
    """Lambert's continued fraction p/q for tanh(x/2), then the doubling formula. It needs no library call."""
    y = at_least(at_most(0.5 * x, 4.5), -4.5)
    square = y * y
    p = y * (135135 + square * (17325 + square * (378 + square)))
    q = 135135 + square * (62370 + square * (3150 + square * 28))
    return (p + p) * q / (p * p + q * q)
