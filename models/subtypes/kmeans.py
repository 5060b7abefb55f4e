"""Lloyd's k-means from greedy k-means++ seeds.

It gives scikit-learn's partitions. A search asks for thousands of small ones, on which that library spends more in
preparing than in computing. Patients lie along the last axis, so that the loops are vectorised over them.
"""

import numpy as np

from models.numerics.arrays import Floats, Ints
from models.numerics.jit import summing_kernel

_MAX_ITERATIONS = 300
_TOLERANCE = 1e-4  # of the centroids' squared shift, as a share of an axis's variance
_BLOCK = 512  # patients whose values stay in the processor's cache


def kmeans(points: Floats, n_groups: int, rng: np.random.Generator, starts: int = 1) -> Ints:
    """The tightest of `starts` runs. It has fewer groups if there are fewer distinct points."""
    n_groups = count_distinct(points, n_groups)
    values = np.ascontiguousarray((points - points.mean(axis=0)).T, dtype=float)
    tolerance = _TOLERANCE * float(np.mean(values**2))
    draws = np.random.RandomState(rng.integers(2**32))
    candidates = 2 + int(np.log(n_groups))

    def run() -> tuple[Ints, float]:
        first = int(draws.random_sample() * len(points))
        return _lloyd(values, _seeds(values, first, draws.random_sample((n_groups - 1, candidates))), tolerance)

    return min((run() for _ in range(starts)), key=lambda found: found[1])[0]


def count_distinct(points: Floats, enough: int) -> int:
    """The number of distinct points, or `enough` if there are more."""
    seen = set()
    for point in points:
        seen.add((point + 0.0).tobytes())  # adding 0 turns -0 into 0
        if len(seen) == enough:
            break
    return len(seen)


@summing_kernel
def _seeds(values: Floats, first: int, draws: Floats) -> Ints:
    """Each row of `draws` picks candidates by their squared distance, and the one that lessens the total most stays."""
    seeds = np.full(len(draws) + 1, first)
    least = _distances_from(values, first)
    for row in range(len(draws)):
        cumulative, best = np.cumsum(least), least
        for column in range(draws.shape[1]):
            candidate = min(np.searchsorted(cumulative, draws[row, column] * cumulative[-1]), len(least) - 1)
            with_candidate = np.minimum(least, _distances_from(values, candidate))
            if column == 0 or with_candidate.sum() < best.sum():
                seeds[row + 1], best = candidate, with_candidate
        least = best
    return seeds


@summing_kernel
def _distances_from(values: Floats, patient: int) -> Floats:
    return _squared_distances(values, values[:, patient].copy(), 0, values.shape[1])


@summing_kernel
def _squared_distances(values: Floats, centroid: Floats, start: int, end: int) -> Floats:
    squared = np.zeros(end - start)
    for axis in range(len(values)):
        row, centre = values[axis, start:end], centroid[axis]
        for patient in range(len(row)):
            squared[patient] += (row[patient] - centre) ** 2
    return squared


@summing_kernel
def _lloyd(values: Floats, seeds: Ints, tolerance: float) -> tuple[Ints, float]:
    """The labels, and the sum of squares within the groups."""
    centroids = np.empty((len(seeds), len(values)))
    for group in range(len(seeds)):
        for axis in range(len(values)):
            centroids[group, axis] = values[axis, seeds[group]]
    labels, squared = _nearest(values, centroids)
    for _ in range(_MAX_ITERATIONS):
        shift = _move_to_means(values, labels, squared, centroids)
        labels, squared = _nearest(values, centroids)
        if shift <= tolerance:
            break
    return labels, float(squared.sum())


@summing_kernel
def _nearest(values: Floats, centroids: Floats) -> tuple[Ints, Floats]:
    patients = values.shape[1]
    labels, least = np.zeros(patients, np.int64), np.full(patients, np.inf)
    for start in range(0, patients, _BLOCK):
        end = min(start + _BLOCK, patients)
        own_labels, own_least = labels[start:end], least[start:end]
        for group in range(len(centroids)):
            squared = _squared_distances(values, centroids[group], start, end)
            for patient in range(len(squared)):
                own_labels[patient] = group if squared[patient] < own_least[patient] else own_labels[patient]
                own_least[patient] = min(squared[patient], own_least[patient])
    return labels, least


@summing_kernel
def _move_to_means(values: Floats, labels: Ints, squared: Floats, centroids: Floats) -> float:
    """Returns the squared shift. A centroid with no members goes to the patient who is farthest from theirs."""
    sums, counts = np.zeros(centroids.shape), np.zeros(len(centroids))
    for patient in range(len(labels)):
        counts[labels[patient]] += 1
        for axis in range(len(values)):
            sums[labels[patient], axis] += values[axis, patient]
    shift = 0.0
    for group in range(len(centroids)):
        farthest = 0 if counts[group] else squared.argmax()
        for axis in range(len(values)):
            mean = sums[group, axis] / counts[group] if counts[group] else values[axis, farthest]
            shift += (mean - centroids[group, axis]) ** 2
            centroids[group, axis] = mean
    return shift
