"""Known models that the solver must reproduce."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.decomposition import NMF, PCA, FactorAnalysis

from models.data.table import Column
from tests.models.glrm.samples import as_given, fit, low_rank_values, rebuilt

EXACT = {"tolerance": 1e-12, "max_sweeps": 1000}


@pytest.mark.parametrize("start", ["svd", "kmeans++", "random"])
def test_quadratic_loss_without_penalty_is_pca(start):
    values = low_rank_values() + np.arange(12)
    model = fit(as_given(values), rank=3, penalty=0, scale_losses=False, start=start, **EXACT)
    pca = PCA(3).fit(values)
    y = model.loadings.y
    np.testing.assert_allclose(y / np.linalg.norm(y, axis=1, keepdims=True), pca.components_, atol=1e-5)
    expected = pca.inverse_transform(pca.transform(values))
    np.testing.assert_allclose(rebuilt(model, as_given(values)), expected, atol=1e-5)
    assert model.encode(as_given(values)).covariance is None


def test_scaled_losses_give_pca_of_standardised_columns():
    values = low_rank_values() * np.arange(1, 13)
    standard = (values - values.mean(0)) / values.std(0)
    pca = PCA(2).fit(standard)
    found = rebuilt(fit(as_given(values), rank=2, penalty=0, **EXACT), as_given(values))
    expected = pca.inverse_transform(pca.transform(standard))
    np.testing.assert_allclose((found - values.mean(0)) / values.std(0), expected, atol=1e-4)


def test_quadratic_penalties_shrink_the_singular_values():
    values = low_rank_values()
    model = fit(as_given(values), rank=3, penalty=9, objective="joint", scale_losses=False, offsets=False, **EXACT)
    left, sizes, right = np.linalg.svd(values, full_matrices=False)
    np.testing.assert_allclose(rebuilt(model, as_given(values)), left[:, :3] * (sizes[:3] - 9) @ right[:3], atol=1e-4)


@pytest.mark.parametrize("offsets", [False, True])
def test_one_hot_rows_reach_the_objective_of_k_means(offsets):
    values, _ = make_blobs(400, 6, centers=4, cluster_std=2.5, random_state=0)
    regularizers = {"x_regularizer": "one_hot", "y_regularizer": "none"}
    model = fit(as_given(values), rank=4, scale_losses=False, offsets=offsets, **regularizers, **EXACT)
    inertia = KMeans(4, n_init=10, random_state=0).fit(values).inertia_
    assert ((rebuilt(model, as_given(values)) - values) ** 2).sum() == pytest.approx(inertia, rel=1e-6)
    assert 2 * model.history["objective"][-1] == pytest.approx(inertia, rel=1e-6)


def test_non_negative_factors_reach_the_objective_of_nmf():
    random = np.random.default_rng(0)
    values = random.exponential(size=(200, 3)) @ random.exponential(size=(3, 10)) + random.random((200, 10))
    regularizers = {"x_regularizer": "non_negative", "y_regularizer": "non_negative"}
    model = fit(as_given(values), rank=3, scale_losses=False, offsets=False, tolerance=1e-8, **regularizers)
    error = NMF(3, tol=1e-5, max_iter=50_000, random_state=0).fit(values).reconstruction_err_
    assert np.linalg.norm(rebuilt(model, as_given(values)) - values) == pytest.approx(error, rel=2e-3)


def test_marginal_objective_with_free_noise_is_factor_analysis():
    values = low_rank_values(noise=np.linspace(0.6, 1.5, 12))
    model = fit(as_given(values), rank=3, y_regularizer="none", least_noise=0.01, **EXACT)
    analysis = FactorAnalysis(3, tol=1e-9, svd_method="lapack", max_iter=5000).fit(values)
    y, _, scales = model.loadings
    np.testing.assert_allclose(1 / scales, analysis.noise_variance_, atol=1e-3)
    np.testing.assert_allclose(y.T @ y, analysis.components_.T @ analysis.components_, atol=1e-3)


def test_a_row_is_the_mode_of_its_posterior_with_the_inverse_curvature():
    values = (low_rank_values(noise=1.5) > 0).astype(float)
    values[::3, :4] = np.nan
    inputs = as_given(values, [Column(f"flag{j}", "boolean") for j in range(12)])
    model = fit(inputs, rank=3, penalty=1)
    (y, offsets, scales), encoding = model.loadings, model.encode(inputs)

    def objective(x, seen, row):
        u = (x @ y + offsets)[seen]
        return scales[seen] @ (np.logaddexp(0, u) - row[seen] * u) + x @ x / 2

    for row, x, covariance in zip(values[:6], *encoding, strict=False):
        seen, chances = ~np.isnan(row), expit(x @ y + offsets)
        np.testing.assert_allclose(x, minimize(objective, np.zeros(3), (seen, row), tol=1e-10).x, atol=1e-5)
        precision = np.eye(3) + (y * scales * seen * chances * (1 - chances)) @ y.T
        np.testing.assert_allclose(covariance, np.linalg.inv(precision), atol=1e-4)


def test_quantile_loss_lies_above_that_share_of_the_values():
    values = low_rank_values(columns=40, rank=1, noise=1)
    loss = {"name": "quantile", "quantile": 0.8, "smoothing": 0.01}
    model = fit(as_given(values), rank=1, penalty=1, objective="joint", type_losses={"real": loss})
    assert (rebuilt(model, as_given(values)) > values).mean() == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("loss", ["huber", "l1"])
def test_robust_losses_see_through_outliers(loss):
    clean = low_rank_values(columns=30, rank=2, noise=0.1)
    inputs = as_given(clean + 15 * (np.random.default_rng(1).random(clean.shape) < 0.05))

    def error(name):
        model = fit(inputs, rank=2, penalty=1, objective="joint", type_losses={"real": name})
        return np.abs(rebuilt(model, inputs) - clean).mean()

    assert error(loss) < error("quadratic") / 3
