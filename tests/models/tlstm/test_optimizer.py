"""The optimizer, against the formulas of AdamW."""

import numpy as np
import pytest

from models.tlstm.optimizer import Optimizer


def test_steps_are_those_of_adamw_on_a_clipped_gradient_and_spare_a_bias_its_decay():
    random = np.random.default_rng(0)
    initial = {"layer": random.normal(size=(2, 3)), "layer.bias": random.normal(size=3)}
    optimizer = Optimizer(initial, "cpu")
    weights, decays = np.append(*initial.values()), np.repeat([0.01, 0], [6, 3])
    means, squares, averaged = 0, 0, weights
    for step, steepness in enumerate([1, 100, 0.1, 30], start=1):
        optimizer.step(steepness * sum(values.square().sum() for values in optimizer.weights.values()), rate=0.1)
        gradient = 2 * steepness * weights
        gradient *= min(10 / np.linalg.norm(gradient), 1)
        means, squares = 0.9 * means + 0.1 * gradient, 0.99 * squares + 0.01 * gradient**2
        weights = weights - 0.1 * (decays * weights + means / (1 - 0.9**step) / np.sqrt(squares / (1 - 0.99**step)))
        averaged = averaged + 3 / (step + 2) * (weights - averaged)
    for found, expected in ((optimizer.weights, weights), (optimizer.averaged, averaged)):
        np.testing.assert_allclose(np.append(*(values.detach() for values in found.values())), expected, atol=1e-5)
    with pytest.raises(FloatingPointError):
        optimizer.step(np.inf * optimizer.weights["layer"].sum(), rate=0.1)
