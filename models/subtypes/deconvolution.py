"""What each patient's own records say, with the encoder's prior divided out. Patients lie along the last axis."""

from functools import cache
from typing import NamedTuple

import numpy as np

from models.encoder import Encoding
from models.numerics.arrays import Floats, Ints
from models.numerics.inverse import invert_each
from models.numerics.jit import vector_kernel
from models.numerics.matmul import aligned
from models.numerics.simd import WIDTH, load, store

# Every direction is granted this much information, so that one with none has a large noise and not an infinite one.
_MIN_INFORMATION = 1e-3
_MAX_VALUE = 1e50


class Observations(NamedTuple):
    """Each is the patient's true position plus Gaussian noise."""

    values: Floats  # (axes, patients)
    noise: Floats  # (axes, axes, patients): the noise's covariance
    dimensions: Floats  # (patients): how many directions the records say anything about


class Mahalanobis(NamedTuple):
    """Of observations y from centroids μ, under the precision W = (spread + noise)⁻¹."""

    squared: Floats  # (subtypes, patients): (y - μ)' W (y - μ)
    scaled_residuals: Floats  # (subtypes, axes, patients): W (y - μ)
    triangles: Floats  # (pairs of axes, patients): the lower half of W, since moving it costs as much as finding it
    log_determinants: Floats  # (patients): of spread + noise

    @property
    def precisions(self) -> Floats:
        """(axes, axes, patients)"""
        return self.triangles[_places_in_triangle(self.scaled_residuals.shape[1])]

    def sum_precisions(self, weights: Floats) -> Floats:
        """From (..., patients) to (..., axes, axes)."""
        return (weights @ self.triangles.T).take(_places_in_triangle(self.scaled_residuals.shape[1]), axis=-1)

    @property
    def mean_precision(self) -> Floats:
        patients = len(self.log_determinants)
        return self.sum_precisions(np.full(patients, 1 / patients))


@cache
def _places_in_triangle(size: int) -> Ints:
    """Where each entry of a symmetric matrix stands, when its lower half is kept row by row."""
    rows, columns = np.tril_indices(size)
    places = np.empty((size, size), np.int64)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return places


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
    from_origin = mahalanobis(means, minus_c, prior_variance * np.eye(size), np.zeros((1, size)))
    values, inverse = from_origin.scaled_residuals[0], from_origin.precisions
    dimensions = np.maximum(size - _MIN_INFORMATION * inverse.diagonal().copy().sum(axis=1), 0)
    return Observations(values, prior_variance * inverse - np.eye(size)[..., None], dimensions)


@vector_kernel
def mahalanobis(values: Floats, noise: Floats, spread: Floats, centroids: Floats) -> Mahalanobis:
    """Each lane is a patient."""
    size, patients = values.shape
    squared, scaled_residuals = np.empty((len(centroids), patients)), np.empty((len(centroids), size, patients))
    triangles, log_determinants = np.empty((size * (size + 1) // 2, patients)), np.zeros(patients)
    matrices = aligned(size * size, WIDTH, spread.dtype).reshape(size, size, WIDTH)
    residuals = aligned(size, WIDTH, spread.dtype)
    zeros = load(np.zeros(WIDTH), (0,))
    for p in range(0, patients, WIDTH):
        for a in range(size):
            for b in range(a + 1):
                store(matrices, (a, b, 0), spread[a, b] + load(noise, (a, b, p)))
        invert_each(matrices, residuals, log_determinants[p : p + WIDTH])
        for a in range(size):
            for b in range(a + 1):
                store(triangles, (a * (a + 1) // 2 + b, p), load(matrices, (a, b, 0)))
        for k in range(len(centroids)):
            for a in range(size):
                store(residuals, (a, 0), load(values, (a, p)) - centroids[k, a])
            square = zeros
            for a in range(size):
                scaled = zeros
                for b in range(size):
                    scaled = scaled + load(matrices, (a, b, 0)) * load(residuals, (b, 0))
                store(scaled_residuals, (k, a, p), scaled)
                square = square + scaled * load(residuals, (a, 0))
            store(squared, (k, p), square)
    return Mahalanobis(np.abs(squared), scaled_residuals, triangles, log_determinants)
