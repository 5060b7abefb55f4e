"""What each patient's own records say, with the encoder's prior taken out. Patients lie along the last axis."""

from typing import NamedTuple

import numpy as np

from models.encoder import Encoding
from models.numerics.arrays import Floats, Ints
from models.numerics.jit import kernel

# Every direction is granted this much information, so that one with none has a large noise and not an infinite one.
_LEAST_INFORMATION = 1e-3
_LARGEST_VALUE = 1e50
_LANES = 128  # patients who go through each step of the algebra together, which lets the processor vectorise it


class Observations(NamedTuple):
    """Each reading is the patient's true position plus Gaussian noise."""

    values: Floats  # (axes, patients)
    noise: Floats  # (axes, axes, patients)
    freedom: Floats  # (patients): how many directions the records say anything about


class Residuals(NamedTuple):
    """Of readings y from centroids μ, under the precision W = (spread + noise)⁻¹."""

    squares: Floats  # (subtypes, patients): (y - μ)' W (y - μ)
    pulls: Floats  # (subtypes, axes, patients): W (y - μ)
    precisions: Floats  # (axes, axes, patients): W
    log_volumes: Floats  # (patients): -log det W


def some_of(encoding: Encoding, patients: Ints) -> Encoding:
    return Encoding(
        encoding.embedding[patients], None if encoding.covariance is None else encoding.covariance[patients]
    )


def bounded(embedding: Floats) -> Floats:
    """No square of these overflows."""
    return np.minimum(np.maximum(embedding, -_LARGEST_VALUE, dtype=float), _LARGEST_VALUE)


def read(encoding: Encoding, axes: Ints) -> Observations:
    """A posterior N(m, C) over its prior N(0, I) is the likelihood of y = (I - C)⁻¹ m with the noise (I - C)⁻¹ - I."""
    means = np.ascontiguousarray(bounded(encoding.embedding[:, axes]).T)
    size, patients = means.shape
    if encoding.covariance is None:
        return Observations(means, np.zeros((size, size, patients)), np.full(patients, float(size)))
    ceiling = 1 + _LEAST_INFORMATION
    lost = np.negative(encoding.covariance.transpose(1, 2, 0)[axes[:, None], axes], order="C", dtype=float)
    _, values, noise, _ = residuals(means, lost, ceiling * np.eye(size), np.zeros((1, size)))
    trace = noise.diagonal().copy().sum(axis=1)
    noise *= ceiling
    noise -= np.eye(size)[..., None]
    return Observations(values[0], noise, np.maximum(size - _LEAST_INFORMATION * trace, 0))


@kernel
def residuals(values: Floats, noise: Floats, spread: Floats, centroids: Floats) -> Residuals:
    size, patients = values.shape
    squares, pulls = np.zeros((len(centroids), patients)), np.zeros((len(centroids), size, patients))
    precisions, log_volumes = np.empty((size, size, patients)), np.zeros(patients)
    for first in range(0, patients, _LANES):
        lanes = min(_LANES, patients - first)
        span = slice(first, first + lanes)
        matrices = np.empty((size, size, lanes))
        for a in range(size):
            for b in range(size):
                own = noise[a, b, span]
                for p in range(lanes):
                    matrices[a, b, p] = spread[a, b] + own[p]
        _invert(matrices, log_volumes[span])
        for a in range(size):
            for b in range(size):
                kept = precisions[a, b, span]
                for p in range(lanes):
                    kept[p] = matrices[a, b, p]
        for k in range(len(centroids)):
            square = squares[k, span]
            for a in range(size):
                pull = pulls[k, a, span]
                for b in range(size):
                    value, centre = values[b, span], centroids[k, b]
                    for p in range(lanes):
                        pull[p] += matrices[a, b, p] * (value[p] - centre)
                value, centre = values[a, span], centroids[k, a]
                for p in range(lanes):
                    square[p] += pull[p] * (value[p] - centre)
    return Residuals(np.abs(squares), pulls, precisions, log_volumes)


@kernel
def _invert(matrices: Floats, log_determinants: Floats) -> None:
    """Gauss-Jordan in place. Positive definite matrices need no pivoting."""
    size, _, lanes = matrices.shape
    row, factor = np.empty((size, lanes)), np.empty(lanes)
    for pivot in range(size):
        for p in range(lanes):
            log_determinants[p] += np.log(abs(matrices[pivot, pivot, p]))
            factor[p], matrices[pivot, pivot, p] = 1 / matrices[pivot, pivot, p], 1
        for b in range(size):
            for p in range(lanes):
                row[b, p] = matrices[pivot, b, p] * factor[p]
                matrices[pivot, b, p] = row[b, p]
        for a in range(size):
            if a == pivot:
                continue
            for p in range(lanes):
                factor[p], matrices[a, pivot, p] = matrices[a, pivot, p], 0
            for b in range(size):
                for p in range(lanes):
                    matrices[a, b, p] -= factor[p] * row[b, p]
