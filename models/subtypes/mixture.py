"""Subtypes as Student-t clouds with one shared spread, each patient seen through their own noise."""

from typing import NamedTuple, Self

import numpy as np

from models.encoder import Encoding
from models.numerics.arrays import Floats, Ints
from models.subtypes.deconvolution import Observations, Residuals, read, residuals
from models.subtypes.measured import Measured

TAILS = 16.0  # degrees of freedom
_TEMPERATURES = 0.1, 10.0


class Judged(NamedTuple):
    residuals: Residuals
    chances: Floats  # (subtypes, patients)
    weights: Floats  # the chances, less for an outlier
    log_likelihoods: Floats  # (patients), up to a constant


class Mixture(NamedTuple):
    axes: Ints  # those of the embedding that are used
    shares: Floats  # (subtypes)
    centroids: Floats  # (subtypes, axes)
    spread: Floats  # (axes, axes)
    temperature: Floats  # (1): divides the evidence when patients are measured, but not in fitting

    def reordered(self, order: Ints) -> Self:
        return self._replace(shares=self.shares[order], centroids=self.centroids[order])

    def measure(self, encoding: Encoding) -> Measured:
        found, costs = self._costs(read(encoding, self.axes), self.temperature[0])
        return Measured(np.ascontiguousarray(costs.T), found.squares.T)

    def judge(self, readings: Observations) -> Judged:
        found, costs = self._costs(readings, 1)
        least = costs.min(axis=0)
        odds = np.exp((least - costs) / 2)
        total = odds.sum(axis=0)
        weights = odds / total * (TAILS + readings.freedom) / (TAILS + found.squares)
        return Judged(found, odds / total, weights, np.log(total * self.shares.max()) - (least + found.log_volumes) / 2)

    def improved(self, readings: Observations, judged: Judged, floor: float) -> Self:
        """One step of expectation and maximisation. No variance of the spread falls below `floor`."""
        (_, pulls, precisions, _), chances, weights, _ = judged
        size, patients = readings.values.shape
        weighted, precision = pulls * weights[:, None], precisions.sum(axis=2)

        # Each centroid goes to its generalised least squares estimate. One with no members stays where it is.
        curvatures = (weights @ precisions.reshape(-1, patients).T).reshape(-1, size, size) + 1e-12 * precision
        centroids = self.centroids + np.linalg.solve(curvatures, weighted.sum(axis=2)[..., None])[..., 0]

        # The new spread X solves X A X = S G S, where A sums the precisions and G the pulls' outer products.
        # Unlike the usual update, this is quick to reach a variance near 0.
        root = matrix_power(precision, 0.5)
        target = root @ self.spread @ (weighted @ pulls.mT).sum(axis=0) @ self.spread @ root
        spread = np.linalg.solve(root, np.linalg.solve(root, matrix_power(target, 0.5)).T)

        counts = chances.sum(axis=1) + 1
        return self._replace(shares=counts / counts.sum(), centroids=centroids, spread=matrix_power(spread, 1, floor))

    def tempered(self, readings: Observations) -> Self:
        """The temperature is the variance seen in the directions that tell subtypes apart, over the one expected.

        It is below 1 where an encoder overstates its noise, which a spread cannot take back by going below 0.
        """
        (_, pulls, precisions, _), _, weights, _ = self.judge(readings)
        directions = self.centroids - self.shares @ self.centroids
        seen = (weights[:, None] * (directions @ pulls) ** 2).sum()
        expected = np.trace(directions @ precisions.sum(axis=2) @ directions.T)
        return self._replace(temperature=np.clip([seen / expected if expected > 0 else 1.0], *_TEMPERATURES))

    def _costs(self, readings: Observations, temperature: float) -> tuple[Residuals, Floats]:
        found = residuals(readings.values, readings.noise, self.spread, self.centroids)
        rarity = 2 * np.log(self.shares.max() / self.shares)
        return found, (TAILS + readings.freedom) / temperature * np.log1p(found.squares / TAILS) + rarity[:, None]


def matrix_power(symmetric: Floats, power: float, floor: float = 0) -> Floats:
    """Eigenvalues are first raised to `floor`."""
    values, vectors = np.linalg.eigh(symmetric)
    return np.asarray((vectors * np.maximum(values, floor) ** power) @ vectors.T)
