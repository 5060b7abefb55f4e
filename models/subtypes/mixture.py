"""Subtypes as Student-t clouds with one shared spread, each patient seen through their own noise."""

from typing import NamedTuple, Self

import numpy as np

from models.arrays import Floats, Ints
from models.encoder import Encoding
from models.subtypes.measured import Measured
from models.subtypes.readings import Readings, Residuals, read, residuals

TAILS = 8.0  # degrees of freedom


class Judged(NamedTuple):
    residuals: Residuals
    chances: Floats  # (subtypes, patients)
    log_likelihoods: Floats  # (patients), up to a constant


class Mixture(NamedTuple):
    axes: Ints  # those of the embedding that are used
    shares: Floats  # (subtypes)
    centroids: Floats  # (subtypes, axes)
    spread: Floats  # (axes, axes)

    def reordered(self, order: Ints) -> Self:
        return self._replace(shares=self.shares[order], centroids=self.centroids[order])

    def measure(self, encoding: Encoding) -> Measured:
        found, costs = self._costs(read(encoding, self.axes))
        return Measured(np.ascontiguousarray(costs.T), found.squares.T)

    def judge(self, readings: Readings) -> Judged:
        found, costs = self._costs(readings)
        least = costs.min(axis=0)
        chances = np.exp((least - costs) / 2)
        total = chances.sum(axis=0)
        return Judged(found, chances / total, np.log(total * self.shares.max()) - (least + found.log_volumes) / 2)

    def improved(self, readings: Readings, judged: Judged, floor: float) -> Self:
        """One step of expectation and maximisation. No variance of the spread falls below `floor`."""
        (squares, pulls, precisions, _), chances = judged.residuals, judged.chances
        size, patients = readings.values.shape
        weights = chances * (TAILS + readings.freedom) / (TAILS + np.abs(squares))  # outliers count for less
        precisions = precisions.reshape(size * size, patients)
        weighted = pulls * weights[:, None]

        # Each centroid goes to its generalised least squares estimate.
        curvatures = (weights @ precisions.T).reshape(-1, size, size)
        curvatures += 1e-9 * precisions[:, 0].reshape(size, size)  # a subtype with no members stays where it is
        moves = np.linalg.solve(curvatures, weighted.sum(axis=2)[..., None])

        # The new spread X solves X A X = S G S. Unlike the usual update, this is quick to reach a variance near 0.
        scatter = (weighted @ pulls.mT).sum(axis=0)
        root = matrix_power(precisions.sum(axis=1).reshape(size, size), 0.5)
        inverse = np.linalg.inv(root)
        spread = inverse @ matrix_power(root @ self.spread @ scatter @ self.spread @ root, 0.5) @ inverse
        counts = chances.sum(axis=1) + 1
        return self._replace(
            shares=counts / counts.sum(),
            centroids=self.centroids + moves[..., 0],
            spread=matrix_power(spread, 1, floor),
        )

    def _costs(self, readings: Readings) -> tuple[Residuals, Floats]:
        found = residuals(readings.values, readings.noise, self.spread, self.centroids)
        rarity = 2 * np.log(self.shares.max() / self.shares)
        return found, (TAILS + readings.freedom) * np.log1p(np.abs(found.squares) / TAILS) + rarity[:, None]


def matrix_power(symmetric: Floats, power: float, floor: float = 0) -> Floats:
    values, vectors = np.linalg.eigh(symmetric)
    return np.asarray((vectors * np.maximum(values, floor) ** power) @ vectors.T)
