"""The algebra, against independent results."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, multivariate_t

from models.encoder import Encoding
from models.subtypes.deconvolution import deconvolve, mahalanobis
from models.subtypes.em import Sample
from models.subtypes.mixture import DEGREES_OF_FREEDOM, Mixture
from tests.models.subtypes.planted import observe, planted, random_covariances


def test_observations_recover_what_the_posterior_was_made_from():
    rng = np.random.default_rng(0)
    seen, loadings = rng.normal(size=(300, 3)), rng.normal(size=(300, 3, 12))
    information = loadings @ loadings.mT
    covariance = np.linalg.inv(np.eye(3) + information)
    y = deconvolve(Encoding((covariance @ information @ seen[..., None])[..., 0], covariance), np.arange(3))
    np.testing.assert_allclose(y.values.T, seen, atol=0.01)
    np.testing.assert_allclose(y.noise.T, np.linalg.inv(information), atol=0.01)
    np.testing.assert_allclose(y.dimensions, 3, atol=0.01)


@pytest.mark.parametrize(("patients", "size"), [(1, 1), (129, 5), (300, 16)])
def test_mahalanobis_distances_match_plain_linear_algebra(patients, size):
    rng = np.random.default_rng(size)
    values, centroids = rng.normal(size=(patients, size)), rng.normal(size=(3, size))
    spread, *noise = random_covariances(patients + 1, size, rng)
    found = mahalanobis(values.T.copy(), np.array(noise).T.copy(), spread, centroids)
    precisions, offsets = np.linalg.inv(spread + noise), values - centroids[:, None]
    scaled = np.einsum("pab,kpb->kpa", precisions, offsets)
    np.testing.assert_allclose(found.precisions.T, precisions, atol=1e-9)
    np.testing.assert_allclose(found.scaled_residuals.mT, scaled, atol=1e-9)
    np.testing.assert_allclose(found.squared, (scaled * offsets).sum(axis=2))
    np.testing.assert_allclose(found.log_determinants, np.linalg.slogdet(spread + noise)[1])


def test_distances_give_the_posterior_of_scipys_t_mixture():
    rng = np.random.default_rng(1)
    spread, shares, centroids = random_covariances(1, 3, rng)[0], np.array([0.7, 0.3]), rng.normal(size=(2, 3))
    points = rng.normal(size=(50, 3))
    scores = Mixture(np.arange(3), shares, centroids, spread, np.ones(1)).score(Encoding(points))
    joint = (
        np.array([multivariate_t(centroid, spread, DEGREES_OF_FREEDOM).pdf(points) for centroid in centroids]).T
        * shares
    )
    odds = np.exp(-(scores.distances**2) / 2)
    np.testing.assert_allclose(odds / odds.sum(axis=1, keepdims=True), joint / joint.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(scores.confidence, joint.max(axis=1) / joint.sum(axis=1))


def test_evidence_is_the_posterior_over_the_prior():
    """Integrate N(z; centroid, spread) N(z; m, C) / N(z; 0, I) on a grid."""
    covariance, mean = np.array([[0.3, 0.1], [0.1, 0.6]]), np.array([0.5, -0.4])
    spread, centroids = np.array([[0.2, -0.05], [-0.05, 0.5]]), np.array([[1.0, 0.0], [-0.5, 0.7]])
    grid = np.stack(np.meshgrid(*[np.linspace(-6, 6, 201)] * 2), axis=-1)
    evidence = multivariate_normal(mean, covariance).pdf(grid) / multivariate_normal(np.zeros(2)).pdf(grid)
    first, second = ((multivariate_normal(centroid, spread).pdf(grid) * evidence).sum() for centroid in centroids)
    y = deconvolve(Encoding(mean[None], covariance[None]), np.arange(2))
    squares = mahalanobis(y.values, y.noise, spread, centroids).squared[:, 0]
    assert (squares[1] - squares[0]) / 2 == pytest.approx(np.log(first / second), abs=0.005)


def test_em_ends_where_a_general_optimiser_gains_nothing():
    rng = np.random.default_rng(2)
    positions, labels = planted(600, rng, shares=(0.6, 0.4), traits=1)
    encoding = observe(positions + 0.4 * rng.normal(size=(600, 2)), rng.uniform(0.02, 0.5, (600, 2)), rng)
    sample = Sample(encoding, np.arange(2), lambda: None)
    mixture = sample.run_em(sample.initial_mixture(labels, 2), 500, tolerance=1e-12).mixture
    values, noise = sample.y.values.T, sample.y.noise.T

    def loss(packed):
        root = np.array([[packed[4], 0], [packed[5], packed[6]]])
        shapes, offsets = root @ root.T + noise, values - packed[:4].reshape(2, 1, 2)
        squares = np.einsum("kpa,pab,kpb->kp", offsets, np.linalg.inv(shapes), offsets)
        logs = -(DEGREES_OF_FREEDOM + 2) / 2 * np.log1p(squares / DEGREES_OF_FREEDOM) - np.linalg.slogdet(shapes)[1] / 2
        return -logsumexp(logs, axis=0, b=np.array([[packed[7]], [1 - packed[7]]])).mean()

    found = np.r_[mixture.centroids.ravel(), np.linalg.cholesky(mixture.spread)[np.tril_indices(2)], mixture.shares[0]]
    best = minimize(loss, found, bounds=[(None, None)] * 7 + [(0.01, 0.99)])
    assert loss(found) - best.fun < 1e-5
    np.testing.assert_allclose(found, best.x, atol=0.005)
