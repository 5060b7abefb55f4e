import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from models.subtypes.kmeans import _move_to_means, kmeans


@pytest.mark.parametrize(
    ("patients", "axes", "n_groups", "starts"), [(30, 1, 1, 1), (90, 2, 3, 1), (700, 6, 5, 4), (1300, 20, 12, 3)]
)
def test_the_partition_is_that_of_scikit_learn(patients, axes, n_groups, starts):
    for seed in range(5):
        points = 1000 + np.random.default_rng(seed).gamma(2, size=(patients, axes))
        theirs = KMeans(n_groups, n_init=starts, random_state=np.random.default_rng(seed).integers(2**32)).fit(points)
        assert adjusted_rand_score(kmeans(points, n_groups, np.random.default_rng(seed), starts), theirs.labels_) == 1


def test_too_few_distinct_points_get_a_group_each():
    labels = kmeans(np.tile([[0.0, 1.0], [-0.0, 1.0], [2.0, 3.0]], (9, 1)), 4, np.random.default_rng(0))
    assert adjusted_rand_score(labels, [0, 0, 1] * 9) == 1


def test_a_centroid_without_members_moves_to_the_farthest_patient():
    centroids = np.array([[0.0], [50.0]])
    shift = _move_to_means(np.array([[0.0, 5.0, 1.0]]), np.zeros(3, np.int64), np.array([0.0, 25.0, 1.0]), centroids)
    assert (centroids.tolist(), shift) == ([[2], [5]], 2**2 + 45**2)
