"""What each patient's own records say, with the encoder's prior divided out. Patients lie along the last axis."""

from typing import NamedTuple

import numpy as np

from models.encoder import Encoding
from models.numerics.arrays import Floats, Ints
from models.numerics.inverse import invert
from models.numerics.jit import vector_kernel

# Every direction is granted this much information, so that one with none has a large noise and not an infinite one.
_MIN_INFORMATION = 1e-3
_MAX_VALUE = 1e50
_BLOCK = 128  # patients who go through each step of the algebra together, which lets the processor vectorise it


class Observations(NamedTuple):
    """Each is the patient's true position plus Gaussian noise."""

    values: Floats  # (axes, patients)
    noise: Floats  # (axes, axes, patients): the noise's covariance
    dimensions: Floats  # (patients): how many directions the records say anything about


class Mahalanobis(NamedTuple):
    """Of observations y from centroids μ, under the precision W = (spread + noise)⁻¹."""

    squared: Floats  # (subtypes, patients): (y - μ)' W (y - μ)
    scaled_residuals: Floats  # (subtypes, axes, patients): W (y - μ)
    precisions: Floats  # (axes, axes, patients): W
    log_determinants: Floats  # (patients): of spread + noise


def clipped(embedding: Floats) -> Floats:
    """No square of these overflows."""
    return np.minimum(np.maximum(embedding, -_MAX_VALUE, dtype=float), _MAX_VALUE)


def deconvolve(encoding: Encoding, axes: Ints) -> Observations:
    """A posterior N(m, C) over its prior N(0, I) is the likelihood of y = (I - C)⁻¹ m with the noise (I - C)⁻¹ - I."""
    means = np.ascontiguousarray(clipped(encoding.embedding[:, axes]).T)
    size, patients = means.shape
    if encoding.covariance is None:
        return Observations(means, np.zeros((size, size, patients)), np.full(patients, float(size)))
    prior_variance = 1 + _MIN_INFORMATION
    minus_c = np.negative(encoding.covariance.transpose(1, 2, 0)[axes[:, None], axes], order="C", dtype=float)
    # From the origin, and with the precision (I - C)⁻¹, the scaled residual of m is y.
    _, values, inverse, _ = mahalanobis(means, minus_c, prior_variance * np.eye(size), np.zeros((1, size)))
    dimensions = np.maximum(size - _MIN_INFORMATION * inverse.diagonal().copy().sum(axis=1), 0)
    return Observations(values[0], prior_variance * inverse - np.eye(size)[..., None], dimensions)


@vector_kernel
def mahalanobis(values: Floats, noise: Floats, spread: Floats, centroids: Floats) -> Mahalanobis:
    size, patients = values.shape
    squared, scaled_residuals = np.zeros((len(centroids), patients)), np.zeros((len(centroids), size, patients))
    precisions, log_determinants = np.empty((size, size, patients)), np.empty(patients)
    for first in range(0, patients, _BLOCK):
        count = min(_BLOCK, patients - first)
        block = slice(first, first + count)
        matrices = np.empty((size, size, count))
        for a, b in np.ndindex(size, size):
            own_noise = noise[a, b, block]
            for p in range(count):
                matrices[a, b, p] = spread[a, b] + own_noise[p]
        for p, log_determinant in enumerate(invert(matrices)):
            log_determinants[first + p] = log_determinant
        for a, b in np.ndindex(size, size):
            precision = precisions[a, b, block]
            for p in range(count):
                precision[p] = matrices[a, b, p]
        for k, a in np.ndindex(len(centroids), size):
            square, scaled = squared[k, block], scaled_residuals[k, a, block]
            for b in range(size):
                y, mean = values[b, block], centroids[k, b]
                for p in range(count):
                    scaled[p] += matrices[a, b, p] * (y[p] - mean)
            y, mean = values[a, block], centroids[k, a]
            for p in range(count):
                square[p] += scaled[p] * (y[p] - mean)
    return Mahalanobis(np.abs(squared), scaled_residuals, precisions, log_determinants)
