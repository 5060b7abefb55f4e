"""A Student-t mixture in which each subtype has a spread of its own, each patient seen through their own noise."""

from typing import NamedTuple, Self

import numpy as np

from models.encoder import Encoding
from models.numerics.arrays import Floats, Ints
from models.subtypes.deconvolution import Mahalanobis, Observations, deconvolve, mahalanobis
from models.subtypes.em import Sample
from models.subtypes.mixture import DEGREES_OF_FREEDOM, Mixture
from models.subtypes.scores import Scores

_RIDGE = 1e-3  # as a share of the cohort's variance
_TOLERANCE = 2e-4
_MAX_ITERATIONS = 30


class UnequalMixture(NamedTuple):
    """The fields' names are those of the stored tensors."""

    axes: Ints
    shares: Floats  # (subtypes)
    centroids: Floats  # (subtypes, axes)
    spreads: Floats  # (subtypes, axes, axes)
    temperature: Floats  # (1)

    @classmethod
    def of(cls, shared: Mixture) -> Self:
        spreads = np.tile(shared.spread, (len(shared.shares), 1, 1))
        return cls(shared.axes, shared.shares, shared.centroids, spreads, np.ones(1))

    def reordered(self, order: Ints) -> Self:
        return self._replace(shares=self.shares[order], centroids=self.centroids[order], spreads=self.spreads[order])

    def score(self, encoding: Encoding) -> Scores:
        parts, deviances = _deviances(deconvolve(encoding, self.axes), self)
        # From the patient's densest subtype, so that no distance is negative.
        deviances = (deviances - np.min([part.log_determinants for part in parts], axis=0)) / self.temperature[0]
        deviances += 2 * np.log(self.shares.max() / self.shares)[:, None]
        return Scores(np.ascontiguousarray(deviances.T), np.concatenate([part.squared for part in parts]).T)


class UnequalRun(NamedTuple):
    mixture: UnequalMixture
    log_likelihood: float  # the patients' mean, with the same constant as a shared spread's
    responsibilities: Floats  # (subtypes, patients)
    distances: list[Mahalanobis]  # from each centroid


def fit_unequal(sample: Sample, start: UnequalMixture, max_iterations: int = _MAX_ITERATIONS) -> UnequalRun:
    ridge = (_RIDGE * sample.centred.var() + sample.min_variance) * np.eye(len(start.axes))
    run = _e_step(sample.y, start)
    for _ in range(max_iterations):
        sample.tick()
        previous = run.log_likelihood
        run = _e_step(sample.y, _m_step(sample.y, run, ridge))
        if abs(run.log_likelihood - previous) < _TOLERANCE:
            break
    return run


def _deviances(y: Observations, mixture: UnequalMixture) -> tuple[list[Mahalanobis], Floats]:
    """-2 log of each subtype's density, up to a constant."""
    pairs = zip(mixture.spreads, mixture.centroids, strict=True)
    parts = [mahalanobis(y.values, y.noise, spread, centroid[None]) for spread, centroid in pairs]
    squared = np.concatenate([part.squared for part in parts])
    deviances = (DEGREES_OF_FREEDOM + y.dimensions) * np.log1p(squared / DEGREES_OF_FREEDOM)
    return parts, deviances + [part.log_determinants for part in parts]


def _e_step(y: Observations, mixture: UnequalMixture) -> UnequalRun:
    parts, deviances = _deviances(y, mixture)
    least = deviances.min(axis=0)
    odds = np.exp((least - deviances) / 2) * mixture.shares[:, None]
    total = odds.sum(axis=0)
    return UnequalRun(mixture, float((np.log(total) - least / 2).mean()), odds / total, parts)


def _m_step(y: Observations, run: UnequalRun, ridge: Floats) -> UnequalMixture:
    """Extreme deconvolution (Bovy, Hogg and Roweis, 2011), with the t distribution's weights."""
    mixture, _, responsibilities, parts = run
    size = len(mixture.axes)
    squared = np.concatenate([part.squared for part in parts])
    weights = responsibilities * (DEGREES_OF_FREEDOM + y.dimensions) / (DEGREES_OF_FREEDOM + squared)
    offsets = mixture.spreads @ np.concatenate([part.scaled_residuals for part in parts])  # true position less centroid
    shifts = (offsets @ weights[..., None]) / (weights.sum(axis=1) + 1e-9)[:, None, None]
    offsets -= shifts
    precisions = np.array([part.sum_precisions(own) for part, own in zip(parts, responsibilities, strict=True)])
    counts = responsibilities.sum(axis=1)[:, None, None]
    uncertainty = counts * mixture.spreads - mixture.spreads @ precisions @ mixture.spreads
    scatters = (offsets * weights[:, None]) @ offsets.mT + uncertainty

    # Each spread is drawn towards the common shape at its own volume, as if by one more patient for each axis.
    pooled = scatters.sum(axis=0) / counts.sum() + ridge
    volumes = ((scatters * np.linalg.inv(pooled)).sum(axis=(1, 2), keepdims=True) / size + 1) / (counts + 1)
    common = volumes * (scatters / volumes).sum(axis=0) / counts.sum()
    spreads = (scatters + size * common) / (counts + size) + ridge
    shares = (counts.ravel() + 1) / (counts + 1).sum()
    centroids = mixture.centroids + shifts[..., 0]
    return mixture._replace(shares=shares, centroids=centroids, spreads=(spreads + spreads.mT) / 2)
