"""Going on from the best trial, which only a large matrix does."""

import numpy as np
import pytest
from scipy.special import expit

from models.data.table import Column
from models.glrm.encoder import Glrm
from models.glrm.params import GlrmParams
from tests.models.glrm.samples import as_given, fit, low_rank_values

PATIENTS, FLAGS, IN_TRIALS = 3000, 30, 300


@pytest.fixture(autouse=True)
def as_if_large(monkeypatch):
    monkeypatch.setattr("models.glrm.solver._LEAST_HASTENED_CELLS", 0)
    monkeypatch.setattr("models.glrm.tuning._MAX_PATIENTS", IN_TRIALS)
    monkeypatch.setattr("models.glrm.tuning._ENOUGH_CELLS", 1)


@pytest.fixture(scope="module")
def values():
    """The last flag belongs to patients of one kind, none of whom is in the trials."""
    log_odds = low_rank_values(PATIENTS, FLAGS, noise=0) - 1
    values = (np.random.default_rng(1).random(log_odds.shape) < expit(log_odds)).astype(float)
    late = np.random.default_rng(0).permutation(PATIENTS)[IN_TRIALS:]
    values[:, -1] = 0
    values[late, -1] = log_odds[late, 0] > np.quantile(log_odds[:, 0], 0.97)
    return values


@pytest.fixture(scope="module")
def inputs(values):
    return as_given(values, [Column(f"flag{j:02}", "boolean") for j in range(FLAGS)])


def chances(model, inputs):
    return expit(model.encode(inputs).embedding @ model.loadings.y + model.loadings.offsets)


def test_a_fit_that_grew_from_its_trial_agrees_with_one_from_a_fresh_start(inputs, values):
    reported = []
    grown = Glrm.fit(inputs, (), GlrmParams(), 0, reported.append)
    fresh = fit(inputs, rank=grown.params.rank, penalty=grown.params.penalty)
    assert reported == sorted(reported)
    assert reported[-1] == 1
    assert grown.history["patients_fitted"] == PATIENTS
    assert len(grown.history["objective"]) < len(fresh.history["objective"])
    found, expected = chances(grown, inputs), chances(fresh, inputs)
    assert np.abs(found - expected).mean() < 0.01
    holders = values[:, -1] == 1
    assert found[holders, -1].mean() == pytest.approx(expected[holders, -1].mean(), rel=0.25)


def test_without_a_tolerance_it_reaches_the_same_objective(inputs):
    grown = fit(inputs, rank=3, tolerance=0, max_sweeps=30)
    fresh = fit(inputs, rank=3, penalty=grown.params.penalty, tolerance=0, max_sweeps=30)
    assert grown.history["objective"][-1] == pytest.approx(fresh.history["objective"][-1], rel=1e-3)
