"""Centroids of k-means or Ward groups, with one plain Euclidean distance for every patient."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple, Self

import numpy as np

from models.encoder import Encoding
from models.numerics.arrays import Floats, Ints
from models.subtypes.deconvolution import clipped
from models.subtypes.scores import Scores


class Spheres(NamedTuple):
    centroids: Floats  # (subtypes, dimensions)
    variance: Floats  # (1): about the centroids, in each dimension

    @classmethod
    def from_labels(cls, points: Floats, labels: Ints, n_groups: int) -> Self:
        centroids = group_means(points, labels, n_groups)
        min_variance = 1e-9 * points.var(axis=0).mean() + 1e-100
        return cls(centroids, np.array([np.mean((points - centroids[labels]) ** 2) + min_variance]))

    def reordered(self, order: Ints) -> Self:
        return self._replace(centroids=self.centroids[order])

    def score(self, encoding: Encoding) -> Scores:
        points = np.ascontiguousarray(clipped(encoding.embedding))
        squared = np.stack([((points - centroid) ** 2).sum(axis=1) for centroid in self.centroids], axis=1)
        squared /= self.variance
        return Scores(squared, squared)

    def refit(self, encoding: Encoding) -> Self:
        return self.from_labels(clipped(encoding.embedding), self.score(encoding).labels, len(self.centroids))


def group_means(points: Floats, labels: Ints, n_groups: int) -> Floats:
    """A group with no members gets the mean of all."""
    groups = (points[labels == group] for group in range(n_groups))
    return np.array([(members if len(members) else points).mean(axis=0) for members in groups])


def ward(points: Floats, n_groups: int, tick: Callable[[], None]) -> Ints:
    """Exact, in linear memory and quadratic time. The linkage is one long call, so it runs beside `tick`."""
    from fastcluster import linkage_vector
    from scipy.cluster.hierarchy import fcluster

    if n_groups == 1:
        return np.zeros(len(points), np.int64)
    pool = ThreadPoolExecutor(1)
    linkage = pool.submit(linkage_vector, points, "ward")
    pool.shutdown(wait=False)
    while wait([linkage], timeout=0.5).not_done:
        tick()
    merges = linkage.result()
    merges[:, 2] = np.arange(len(merges))  # merges of equal height could not be cut apart
    return np.asarray(fcluster(merges, n_groups, "maxclust") - 1)
