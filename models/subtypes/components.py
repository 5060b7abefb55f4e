"""Probabilistic principal components of a summary, which give each patient a posterior as an encoder does."""

from typing import NamedTuple, Self

import numpy as np

from models.encoder import Encoding
from models.numerics.arrays import Floats
from models.subtypes.summaries import Summary

_LEAST_NOISE = 0.002  # of a feature's variance
_LEAST_VARIANCE = 0.01  # of a component, in features


class Components(NamedTuple):
    """A feature is its mean, plus its loadings times a standard normal position, plus noise."""

    means: Floats  # (features)
    loadings: Floats  # (features, components)
    noise: Floats  # (features): the variance that no number of observations takes away
    sampling_noise: Floats  # (features): the variance that is divided by their number

    @classmethod
    def fit(cls, summary: Summary, most: int, floor: int, one_scale: bool) -> Self | None:
        """Features that fewer than `floor` patients have are left out. None if patients differ in no other."""
        known = summary.counts > 0
        known &= known.sum(axis=0) >= floor
        patients = np.maximum(known.sum(axis=0), 1)
        means = (summary.values * known).sum(axis=0) / patients
        centred = (summary.values - means) * known
        variances = (centred**2).sum(axis=0) / patients
        used = variances > 1e-12
        if not used.any():
            return None
        scales = np.sqrt(np.where(used, variances[used].mean() if one_scale else variances, 1))
        standard = centred / scales * used
        normalised = standard / np.sqrt(patients)
        eigenvalues, axes = np.linalg.eigh(normalised.T @ normalised)
        eigenvalues, axes = eigenvalues[::-1], axes[:, ::-1]
        size = min(int(np.count_nonzero(eigenvalues > _LEAST_VARIANCE)), most)
        noise = max(eigenvalues[size:].sum() / max(used.sum() - size, 1), _LEAST_NOISE)
        loadings = axes[:, :size] * np.sqrt(np.maximum(eigenvalues[:size] - noise, 1e-3 * noise))
        loadings *= np.sign(loadings[np.abs(loadings).argmax(axis=0), np.arange(size)])
        sampling_noise = _sampling_noise(standard, summary.counts * known)
        return cls(means, loadings * (scales * used)[:, None], noise * scales**2, sampling_noise * scales**2)

    def encode(self, summary: Summary) -> Encoding:
        """Each patient has products of their own, so that the batch cannot change how they are rounded."""
        weights = summary.counts / (summary.counts * self.noise + self.sampling_noise + 1e-100)
        weighted = weights[:, None] * self.loadings.T  # (patients, components, features)
        covariance = np.linalg.inv(weighted @ self.loadings + np.eye(self.loadings.shape[1]))
        evidence = weighted @ (summary.values - self.means)[..., None]  # (patients, components, 1)
        return Encoding((covariance @ evidence)[..., 0], covariance)


def _sampling_noise(standard: Floats, counts: Floats) -> Floats:
    """The slope of a feature's squares on one over its count: how much more the seldom seen patients scatter."""
    known = counts > 0
    inverse = known / np.maximum(counts, 1)
    inverse = (inverse - inverse.sum(axis=0) / np.maximum(known.sum(axis=0), 1)) * known
    return np.asarray(np.maximum((inverse * standard**2).sum(axis=0) / ((inverse**2).sum(axis=0) + 1), 0))
