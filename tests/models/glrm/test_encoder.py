import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numba import config
from pydantic import ValidationError
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from models.data.table import Column
from models.data.targets import Target
from models.errors import ModelError
from models.glrm.encoder import Glrm
from models.glrm.params import GlrmParams
from models.saved import Saved
from tests.models.glrm.samples import MIXED, as_given, fit, low_rank_values, mixed_values, rebuilt, scaled

MEETS = {
    "none": np.isfinite,
    "l1": lambda rows: (rows == 0).any(),
    "non_negative": lambda rows: rows >= 0,
    "k_sparse": lambda rows: (rows != 0).sum(1) <= 2,
    "one_hot": lambda rows: np.sort(rows) == [0, 0, 0, 1],
    "simplex": lambda rows: (rows >= 0).all(1) & np.isclose(rows.sum(1), 1),
}


@pytest.fixture(scope="module")
def inputs():
    values = mixed_values(1100)
    values[:, :11][np.random.default_rng(1).random((1100, 11)) < 0.2] = np.nan
    return scaled(as_given(values, MIXED))[0]


@pytest.mark.parametrize("params", [{}, {"x_regularizer": "simplex"}, {"type_losses": {"real": "l1"}}])
def test_a_patient_is_the_same_alone_in_a_batch_and_after_loading(inputs, params):
    model = fit(inputs, rank=3, penalty=2, **params)
    saved = model.save()
    loaded = Glrm.load(Saved(json.loads(json.dumps(saved.config, allow_nan=False)), saved.arrays))
    assert loaded.params == model.params
    together, filled = model.encode(inputs), rebuilt(model, inputs)
    for patients in ([0], [1099], [1030, 7, 500]):
        some = inputs.take(np.array(patients))
        for part, whole in zip(loaded.encode(some), together, strict=True):
            np.testing.assert_array_equal(part, None if whole is None else whole[patients])
        np.testing.assert_array_equal(rebuilt(loaded, some), filled[patients])


def test_a_seed_repeats_whatever_the_threads(inputs, monkeypatch):
    monkeypatch.setattr(config, "NUMBA_NUM_THREADS", 1)
    alone = fit(inputs, rank=3, penalty=2, start="random")
    monkeypatch.setattr(config, "NUMBA_NUM_THREADS", 3)
    with ThreadPoolExecutor(3) as pool:
        *same, other = pool.map(lambda seed: fit(inputs, seed, rank=3, penalty=2, start="random"), [0, 0, 1])
    for model in same:
        np.testing.assert_array_equal(model.loadings.y, alone.loadings.y)
    assert not np.array_equal(other.loadings.y, alone.loadings.y)


def test_different_starts_end_in_one_canonical_form(inputs):
    first, second = (fit(inputs, rank=2, penalty=2, start=start, tolerance=1e-9) for start in ("svd", "random"))
    np.testing.assert_allclose(first.loadings.y, second.loadings.y, atol=0.01)
    x, covariance = first.encode(inputs)
    np.testing.assert_allclose(x.T @ x / len(x) + covariance.mean(0), np.eye(2), atol=0.05)


@pytest.mark.parametrize("factor", ["x", "y"])
@pytest.mark.parametrize("name", MEETS)
def test_each_regularizer_holds_while_the_objective_falls(inputs, factor, name):
    regularizer = {"name": name, "k": 2} if name == "k_sparse" else name
    model = fit(inputs, rank=4, penalty=2, objective="joint", max_sweeps=12, **{f"{factor}_regularizer": regularizer})
    assert np.all(MEETS[name](model.encode(inputs).embedding if factor == "x" else model.loadings.y.T))
    objective = model.history["objective"]
    assert (np.diff(objective) < 1e-5).all()
    assert objective[-1] < objective[0]


@pytest.mark.parametrize(
    "losses", [{}, {"site": "hinge", "stage": "categorical", " SMOKER": "hinge", "stays": "huber", "lab0": "l1"}]
)
def test_imputed_values_have_their_columns_type_and_beat_a_constant(losses):
    values = mixed_values(900)
    hidden = np.random.default_rng(1).random(values.shape) < 0.2
    hidden[:, 11] = False
    inputs, features = scaled(as_given(np.where(hidden, np.nan, values), MIXED))
    filled = rebuilt(fit(inputs, rank=2, penalty=1, losses=losses), inputs)
    assert filled.shape == (900, 11)
    for j, column in enumerate(MIXED[:11]):
        guess, truth = features.records.restore(j, filled[hidden[:, j], j]), values[hidden[:, j], j]
        if column.type == "periodic":
            assert ((guess >= 0) & (guess < 24)).all()
            errors = [abs((truth - other + 12) % 24 - 12).mean() for other in (guess, 0)]
        elif column.type in ("real", "count"):
            assert column.type == "real" or (guess == np.abs(np.rint(guess))).all()
            errors = [abs(truth - other).mean() for other in (guess, np.median(truth))]
        else:
            assert set(guess) <= set(values[:, j])
            errors = [(truth != other).mean() for other in (guess, np.bincount(truth.astype(int)).argmax())]
        assert errors[0] < 0.8 * errors[1], column.name


@pytest.mark.parametrize("objective", ["marginal", "joint"])
@pytest.mark.parametrize("rank", [2, 6])
def test_held_out_cells_choose_the_planted_rank(rank, objective):
    model = fit(scaled(as_given(low_rank_values(500, 60, rank, noise=1.5)))[0], objective=objective)
    assert model.params.rank == rank
    assert GlrmParams.model_validate(model.params.model_dump()) == model.params


def test_subtypes_show_through_irrelevant_columns():
    random = np.random.default_rng(0)
    labels, values = random.integers(3, size=300), random.normal(size=(300, 400))
    values[:, :20] += 0.8 * random.normal(size=(3, 20))[labels]
    inputs = scaled(as_given(values))[0]
    found = KMeans(3, n_init=5, random_state=0).fit_predict(fit(inputs).encode(inputs).embedding)
    assert adjusted_rand_score(labels, found) > 0.9


def test_a_patient_without_data_gets_the_prior():
    model = fit(as_given(low_rank_values()), rank=2, penalty=1)
    x, covariance = model.encode(as_given(np.full((1, 12), np.nan)))
    np.testing.assert_array_equal(x, [[0, 0]])
    np.testing.assert_allclose(covariance[0], np.eye(2), atol=1e-8)


@pytest.mark.parametrize(
    "params", [{}, {"penalty": 0}, {"rank": 20}, {"x_regularizer": "one_hot"}, {"y_regularizer": "l1", "rank": 3}]
)
@pytest.mark.parametrize("patients", [1, 2, 40])
def test_odd_cohorts_and_extreme_patients_stay_finite(params, patients):
    values = mixed_values(patients)
    values[:, 0], values[1:, 1], values[:, 2], values[:, 4], values[:, 8] = 7, np.nan, np.nan, 1, 2
    values[0, 9] = 1e300
    inputs, features = scaled(as_given(values, MIXED))
    model = fit(inputs, max_sweeps=15, **params)
    new = np.tile(mixed_values(1, seed=1), (3, 1))
    new[0, [0, 1, 2, 3, 7, 9, 10, 11]], new[1, :11] = 1e308, np.nan
    for cohort in (inputs, features.transform(as_given(new, MIXED)).inputs):
        assert all(np.isfinite(part).all() for part in model.encode(cohort) if part is not None)
        assert np.isfinite(rebuilt(model, cohort)).all()


def test_a_large_table_is_fitted_on_a_sample():
    inputs = as_given(low_rank_values(1000))
    sampled, whole = (fit(inputs, rank=3, penalty=1, max_cells=cells) for cells in (3600, 12_000))
    assert (sampled.history["patients_fitted"], whole.history["patients_fitted"]) == (300, 1000)
    assert np.abs(rebuilt(sampled, inputs) - rebuilt(whole, inputs)).mean() < 0.1


def test_progress_rises_to_one_and_can_cancel():
    inputs, reported = as_given(low_rank_values(100)), []
    Glrm.fit(inputs, (), GlrmParams(), 0, reported.append)
    assert reported == sorted(reported)
    assert reported[0] >= 0
    assert reported[-1] == 1

    def cancel(_):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        Glrm.fit(inputs, (), GlrmParams(), 0, cancel)


def test_what_cannot_be_fitted_is_refused_with_its_reason(inputs):
    with pytest.raises(ModelError, match="'weight', which is not an input column"):
        fit(inputs, losses={"weight": "huber"})
    with pytest.raises(ModelError, match="poisson loss does not suit 'lab0'"):
        fit(inputs, losses={"LAB0": "poisson"})
    with pytest.raises(ModelError, match="nothing to fit"):
        fit(as_given(np.full((5, 2), np.nan)))
    with pytest.raises(ModelError, match="too much memory"):
        fit(as_given(np.ones((2, 13_000))), rank=64, penalty=1)
    with pytest.raises(ModelError, match="tlstm"):
        Glrm.fit(inputs, [Target(Column("died", "boolean"), np.zeros(1100))], GlrmParams(), 0, lambda _: None)


@pytest.mark.parametrize(
    "params",
    [
        {"ranks": 3},
        {"rank": 0},
        {"penalty": float("inf")},
        {"losses": {"a": "cubic"}},
        {"losses": {"a": {"name": "quadratic", "threshold": 1}}},
        {"losses": {"a": "l1", "A": "huber"}},
        {"type_losses": {"real": "poisson"}},
        {"x_regularizer": "k_sparse"},
        {"x_regularizer": "student"},
        {"x_regularizer": {"name": "simplex", "weight": 1}},
        {"x_regularizer": "l1", "objective": "marginal"},
        {"x_regularizer": "one_hot", "y_regularizer": "none", "penalty": 1},
    ],
)
def test_unknown_and_contradictory_parameters_are_refused(params):
    with pytest.raises(ValidationError):
        GlrmParams(**params)


def test_a_second_process_compiles_nothing_and_agrees():
    script = """
from numba.core import event
from tests.models.glrm.samples import *
with event.install_recorder("numba:compile") as recorder:
    inputs = as_given(low_rank_values())
    print(fit(inputs, rank=3, penalty=1).encode(inputs).embedding.sum().hex(), len(recorder.buffer))
"""
    here = as_given(low_rank_values())
    total = fit(here, rank=3, penalty=1).encode(here).embedding.sum()
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
    answer = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert answer.stdout.split() == [total.hex(), "0"]
