"""How patients were sampled, and the variance that follows from it."""

from typing import NamedTuple

import numpy as np

from models.numerics.arrays import Floats, Ints


def sum_by(groups: Ints, values: Floats, n_groups: int) -> Floats:
    """(groups, columns) from (rows, columns)."""
    return np.stack([np.bincount(groups, column, n_groups) for column in values.T], axis=1)


class Sampling(NamedTuple):
    weights: Floats  # (patients), with a mean of 1
    clusters: Ints  # (patients)
    strata: Ints  # (clusters): a cluster still counts when none of its patients is analysed
    is_survey: bool

    @staticmethod
    def of(
        n_patients: int, weights: Floats | None = None, strata: Floats | None = None, clusters: Floats | None = None
    ) -> "Sampling":
        """Surveys number their clusters anew in each stratum."""
        in_stratum = np.zeros(n_patients) if strata is None else strata
        in_cluster = np.arange(n_patients) if clusters is None else clusters
        pairs, own = np.unique(np.column_stack([in_stratum, in_cluster]), axis=0, return_inverse=True)
        return Sampling(
            weights=np.ones(n_patients) if weights is None else weights / weights.mean(),
            clusters=own,
            strata=np.unique(pairs[:, 0], return_inverse=True)[1],
            is_survey=any(one is not None for one in (weights, strata, clusters)),
        )

    def take(self, patients: Ints) -> "Sampling":
        return self._replace(weights=self.weights[patients], clusters=self.clusters[patients])

    @property
    def freedom(self) -> int:
        sampled = np.unique(self.clusters)
        return len(sampled) - len(np.unique(self.strata[sampled]))

    def covariance(self, influence: Floats) -> Floats:
        """By Taylor linearisation, from each patient's weighted influence on the estimates."""
        totals = sum_by(self.clusters, influence, len(self.strata))
        sizes = np.bincount(self.strata)[:, None]
        # A stratum's only cluster is compared with the whole sample, whose influences sum to 0.
        means = np.where(sizes > 1, sum_by(self.strata, totals, len(sizes)) / sizes, 0)
        spread = (totals - means[self.strata]) * np.sqrt(sizes / (sizes - 1).clip(1))[self.strata]
        return np.asarray(spread.T @ spread)
