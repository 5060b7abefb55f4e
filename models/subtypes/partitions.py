"""Hard groupings of points."""

import fastcluster
import numpy as np
from scipy.cluster.hierarchy import fcluster
from sklearn.cluster import KMeans

from models.arrays import Floats, Ints


def kmeans(points: Floats, n_groups: int, rng: np.random.Generator) -> Ints:
    return np.asarray(KMeans(n_groups, n_init=10, random_state=rng.integers(2**32)).fit(points).labels_)


def ward(points: Floats, n_groups: int, rng: np.random.Generator) -> Ints:
    return np.asarray(fcluster(fastcluster.linkage_vector(points, "ward"), n_groups, "maxclust") - 1)
