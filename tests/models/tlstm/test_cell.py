import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from models.numerics.arrays import starts_of
from models.tlstm.backends.fused import FusedOps
from models.tlstm.backends.ops import Layer, Ops, Sparse
from models.tlstm.backends.plain import PlainOps
from models.tlstm.time_basis import TimeScale

BOTH = pytest.mark.parametrize("ops", [PlainOps(), FusedOps()], ids=["plain", "fused"])
DAYS = TimeScale(np.array([0.0, 1.0]), np.array([1.0, 1.0]))


def problem(lengths, units, dtype=torch.float32, seed=0):
    rng, steps = np.random.default_rng(seed), sum(lengths)
    shapes = [(steps, 4 * units), (units, 4 * units), (units, units), (units,), (len(lengths), 2 * units)]
    scales = [2, units**-0.5, units**-0.5, 1, 1]
    tensors = [
        torch.tensor(rng.normal(0, scale, shape), dtype=dtype, requires_grad=True)
        for shape, scale in zip(shapes, scales, strict=True)
    ]
    return tensors, rng.random((steps, 2), np.float32), starts_of(np.array(lengths))


def run(ops, tensors, discounts, starts):
    drive, *layer, start = tensors
    return torch.cat(ops.recur(drive, Layer(*layer), start, discounts, starts), dim=1)


@BOTH
@pytest.mark.parametrize(
    ("cell", "decay", "short_discount", "forget_discount"),
    [
        ("tlstm", "log", 1 / math.log(math.e + 5), 1),
        ("tlstm", "inverse", 1 / 5, 1),
        ("mf1", "log", 1, 1 / math.log(math.e + 5)),
        ("lstm", "log", 1, 1),
    ],
)
def test_one_step_follows_the_equations(ops, cell, decay, short_discount, forget_discount):
    def sigmoid(x):
        return 1 / (1 + math.exp(-x))

    h, c = 0.3, -0.8
    short = math.tanh(0.7 * c + 0.1)
    adjusted = c - short + short_discount * short
    memory = forget_discount * sigmoid(-0.4 + 1.5 * h) * adjusted + sigmoid(0.2 + 0.5 * h) * math.tanh(0.9 - h)
    hidden = sigmoid(0.6 + 2 * h) * math.tanh(memory)

    values = [[0.2, -0.4, 0.9, 0.6]], [[0.5, 1.5, -1, 2]], [[0.7]], [0.1], [[h, c]]
    discounts = DAYS.discounts(np.array([5.0]), cell, decay)
    states = run(ops, map(torch.tensor, values), discounts, np.array([0, 1]))
    assert states[0].tolist() == pytest.approx([hidden, memory], abs=1e-6)


def test_decays_stay_between_zero_and_one():
    for decay in ("log", "inverse"):
        discounts = DAYS.discounts(np.array([0, 0.01, 1, 100, np.inf]), "tlstm", decay)[:, 0]
        assert discounts[0] == 1
        assert (np.diff(discounts) <= 0).all()
        assert 0 <= discounts[-1] < 0.02


def test_mf2_counts_in_days():
    hours = DAYS._replace(units=np.array([5.0, 24.0]))
    assert hours.cubic(np.array([360 * 24.0]))[0].tolist() == [6, 4, 1]


@BOTH
def test_without_decay_it_is_pytorchs_lstm(ops):
    rng = np.random.default_rng(1)
    (_, *layer, start), _, starts = problem([7, 7], 5)
    visits, matrix = (torch.tensor(rng.normal(size=shape), dtype=torch.float32) for shape in [(2, 7, 3), (3, 20)])
    lstm = torch.nn.LSTM(3, 5, bias=False, batch_first=True)
    lstm.load_state_dict({"weight_ih_l0": matrix.T, "weight_hh_l0": layer[0].T})
    expected, _ = lstm(visits, (start[None, :, :5], start[None, :, 5:]))
    states = run(ops, [visits.flatten(0, 1) @ matrix, *layer, start], np.ones((14, 2), np.float32), starts)
    torch.testing.assert_close(states[:, :5], expected.flatten(0, 1), atol=2e-6, rtol=0)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.integers(0, 9), min_size=1, max_size=5).filter(sum), st.sampled_from([1, 3, 6, 32, 45]))
def test_the_kernel_agrees_with_the_plain_cell(lengths, units):
    tensors, discounts, starts = problem(lengths, units)
    plain, fused = (run(ops, tensors, discounts, starts) for ops in (PlainOps(), FusedOps()))
    torch.testing.assert_close(fused, plain, atol=1e-5, rtol=1e-5)
    direction = torch.tensor(np.random.default_rng(0).normal(size=plain.shape), dtype=torch.float32)
    slopes = [torch.autograd.grad(states, tensors, direction) for states in (fused, plain)]
    torch.testing.assert_close(*slopes, atol=1e-4, rtol=1e-4)


@BOTH
def test_gradients_match_finite_differences(ops):
    tensors, discounts, starts = problem([3, 0, 1, 4], 5, torch.float64)
    assert torch.autograd.gradcheck(lambda *moved: run(ops, moved, discounts, starts), tensors, fast_mode=True)


@BOTH
def test_a_sparse_product_and_its_gradient_are_the_dense_ones(ops):
    rng = np.random.default_rng(0)
    matrix = (rng.normal(size=(6, 4)) * (rng.random((6, 4)) < 0.5)).astype(np.float32)
    rows, columns = (places.copy() for places in np.nonzero(matrix))
    dense = torch.tensor(rng.normal(size=(4, 3)), dtype=torch.float32, requires_grad=True)
    product = ops.product(Sparse(rows, columns, matrix[rows, columns], (6, 4)), dense)
    expected = torch.tensor(matrix) @ dense
    torch.testing.assert_close(product, expected)
    torch.testing.assert_close(*(torch.autograd.grad(own.square().sum(), dense) for own in (product, expected)))


def test_the_serving_affine_map_is_numpys():
    rows, matrix, bias = (np.random.default_rng(0).random(shape, np.float32) for shape in [(3, 7), (7, 5), 5])
    np.testing.assert_allclose(Ops().affine(rows, matrix, bias), rows @ matrix + bias, rtol=1e-6)
