"""Momentum, which only a large matrix gets."""

import numpy as np
import pytest

from models.data.table import Column
from models.glrm.balance import balanced_basis
from models.glrm.x_step import Loadings, linear_predictor
from tests.models.glrm.samples import as_given, fit, low_rank_values


@pytest.mark.parametrize("seed", range(3))
def test_momentum_reaches_as_low_an_objective_in_fewer_sweeps(seed, monkeypatch):
    flags = low_rank_values(columns=60, rank=8, noise=4, seed=seed) > 4
    inputs = as_given(flags.astype(float), [Column(f"flag{j}", "boolean") for j in range(60)])
    plain = fit(inputs, rank=6, penalty=1).history["objective"]
    monkeypatch.setattr("models.glrm.solver._LEAST_HASTENED_CELLS", 0)
    hastened = fit(inputs, rank=6, penalty=1).history["objective"]
    assert len(hastened) < len(plain)
    assert hastened[-1] <= plain[-1] + 0.01 * (plain[0] - plain[-1])


def test_a_balanced_basis_leaves_the_product_as_it_is():
    random = np.random.default_rng(0)
    x = random.normal(1, [1, 2, 3], (50, 3))
    loadings, others = (Loadings(random.normal(size=(3, 7)), random.normal(size=7), np.ones(7)) for _ in range(2))
    basis = balanced_basis(x, loadings, np.eye(3) / 4, np.ones(7), centre=True)
    for one in (loadings, others):
        np.testing.assert_allclose(linear_predictor(basis.x(x), basis.loadings(one)), x @ one.y + one.offsets)
