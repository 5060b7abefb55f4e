"""A mixture of Student-t distributions with one shared scale matrix, each patient seen through their own noise."""

from typing import NamedTuple, Self

import numpy as np

from models.encoder import Encoding
from models.numerics.arrays import Floats, Ints
from models.subtypes.deconvolution import Mahalanobis, Observations, deconvolve, mahalanobis
from models.subtypes.scores import Scores

DEGREES_OF_FREEDOM = 16.0
_TEMPERATURE_RANGE = 0.1, 10.0


class Mixture(NamedTuple):
    """The fields' names are those of the stored tensors."""

    axes: Ints  # those of the embedding that are used
    shares: Floats  # (subtypes): the mixing proportions
    centroids: Floats  # (subtypes, axes): the components' means
    spread: Floats  # (axes, axes): the scale matrix
    temperature: Floats  # (1): divides the log likelihood when patients are scored, but not in fitting

    def reordered(self, order: Ints) -> Self:
        return self._replace(shares=self.shares[order], centroids=self.centroids[order])

    def score(self, encoding: Encoding) -> Scores:
        distances, deviances = _deviances(deconvolve(encoding, self.axes), self, self.temperature[0])
        return Scores(np.ascontiguousarray(deviances.T), distances.squared.T)


class Posterior(NamedTuple):
    mahalanobis: Mahalanobis
    responsibilities: Floats  # (subtypes, patients)
    weights: Floats  # the responsibilities times the t distribution's latent precision, which is low for an outlier
    log_likelihoods: Floats  # (patients), up to a constant

    @property
    def labels(self) -> Ints:
        return np.asarray(self.responsibilities.argmax(axis=0))


def e_step(y: Observations, mixture: Mixture) -> Posterior:
    distances, deviances = _deviances(y, mixture, temperature=1)
    least = deviances.min(axis=0)
    odds = np.exp((least - deviances) / 2)
    total = odds.sum(axis=0)
    responsibilities = odds / total
    weights = responsibilities * (DEGREES_OF_FREEDOM + y.dimensions) / (DEGREES_OF_FREEDOM + distances.squared)
    log_likelihoods = np.log(total * mixture.shares.max()) - (least + distances.log_determinants) / 2
    return Posterior(distances, responsibilities, weights, log_likelihoods)


def m_step(mixture: Mixture, posterior: Posterior, min_variance: float) -> Mixture:
    residuals = posterior.mahalanobis.scaled_residuals
    weighted_residuals = residuals * posterior.weights[:, None]
    sums = posterior.mahalanobis.sum_precisions(np.concatenate([posterior.weights, np.ones((1, residuals.shape[2]))]))
    hessians, total_precision = sums[:-1], sums[-1]

    # Each centroid goes to its generalised least squares estimate. One with no members stays where it is.
    gradients = weighted_residuals.sum(axis=2)[..., None]
    centroids = mixture.centroids + np.linalg.solve(hessians + 1e-12 * total_precision, gradients)[..., 0]

    # The new spread X solves X A X = S G S, where A sums the precisions and G the scaled residuals' outer products.
    # Unlike the usual update, this is quick to reach a variance near 0.
    root = matrix_power(total_precision, 0.5)
    target = root @ mixture.spread @ (weighted_residuals @ residuals.mT).sum(axis=0) @ mixture.spread @ root
    spread = np.linalg.solve(root, np.linalg.solve(root, matrix_power(target, 0.5)).T)

    counts = posterior.responsibilities.sum(axis=1) + 1
    shares = counts / counts.sum()
    return mixture._replace(shares=shares, centroids=centroids, spread=matrix_power(spread, 1, min_variance))


def fit_temperature(y: Observations, mixture: Mixture) -> Mixture:
    """The temperature is the variance observed in the directions that tell subtypes apart, over the one expected.

    It is below 1 where an encoder overstates its noise, which a spread cannot take back by going below 0.
    """
    distances, _, weights, _ = e_step(y, mixture)
    directions = mixture.centroids - mixture.shares @ mixture.centroids
    observed = (weights[:, None] * (directions @ distances.scaled_residuals) ** 2).sum()
    expected = weights.shape[1] * np.trace(directions @ distances.mean_precision @ directions.T)
    return mixture._replace(temperature=np.clip([observed / expected if expected > 0 else 1.0], *_TEMPERATURE_RANGE))


def _deviances(y: Observations, mixture: Mixture, temperature: float) -> tuple[Mahalanobis, Floats]:
    distances = mahalanobis(y.values, y.noise, mixture.spread, mixture.centroids)
    of_density = (DEGREES_OF_FREEDOM + y.dimensions) / temperature * np.log1p(distances.squared / DEGREES_OF_FREEDOM)
    of_share = 2 * np.log(mixture.shares.max() / mixture.shares)
    return distances, of_density + of_share[:, None]


def matrix_power(symmetric: Floats, power: float, min_eigenvalue: float = 0) -> Floats:
    eigenvalues, eigenvectors = np.linalg.eigh(symmetric)
    return np.asarray((eigenvectors * np.maximum(eigenvalues, min_eigenvalue) ** power) @ eigenvectors.T)
