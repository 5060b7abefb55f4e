"""What an analyst would try first: summaries or an interpolated grid, PCA and k-means."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

from models.data.cohort import Cohort
from models.data.table import Table
from models.numerics.arrays import Floats, Ints, owners

_GRID_POINTS = 8
_COMPONENTS = 10
_MOST_COLUMNS = 600


def numeric(table: Table) -> Floats:
    """Categories become one-hot columns. Of very many codes, the commonest are kept."""
    counts = np.bincount(table.cells.columns, minlength=len(table.columns))
    codes = [j for j in np.argsort(-counts).tolist() if table.columns[j].type == "code"]
    table = table.select(sorted(set(range(len(table.columns))) - set(codes[_MOST_COLUMNS:])))
    parts = [np.empty((len(table), 0))]
    for column, values in zip(table.columns, table.dense().T, strict=True):
        one_hot = np.where(np.isnan(values)[:, None], np.nan, values[:, None] == np.arange(len(column.levels)))
        parts.append(one_hot if column.type == "categorical" else values[:, None])
    return np.hstack(parts)


def summaries(cohort: Cohort) -> Floats:
    """Each feature's mean, last value and change."""
    visits = numeric(cohort.visits)
    patients, result = owners(cohort.timeline.starts), np.full((len(cohort), 3, visits.shape[1]), np.nan)
    for j, values in enumerate(visits.T):
        known = ~np.isnan(values)
        present, first, count = np.unique(patients[known], return_index=True, return_counts=True)
        seen = values[known]
        last = seen[first + count - 1]
        result[present, :, j] = np.column_stack([np.add.reduceat(seen, first) / count, last, last - seen[first]])
    return np.hstack([numeric(cohort.records), result.reshape(len(cohort), -1)])


def grid(cohort: Cohort) -> Floats:
    """Each feature, interpolated at even times since the first visit."""
    visits = numeric(cohort.visits)
    starts, times = cohort.timeline
    elapsed = times - times[starts[owners(starts)]]
    points = np.linspace(0, np.quantile(elapsed, 0.95), _GRID_POINTS)
    result = np.full((len(cohort), visits.shape[1], _GRID_POINTS), np.nan)
    for patient in range(len(cohort)):
        own = slice(starts[patient], starts[patient + 1])
        for j, values in enumerate(visits[own].T):
            if (known := ~np.isnan(values)).any():
                result[patient, j] = np.interp(points, elapsed[own][known], values[known])
    return np.hstack([numeric(cohort.records), result.reshape(len(cohort), -1)])


def standardised(matrix: Floats) -> Floats:
    """Clipped, and with the mean for what is missing."""
    matrix = matrix[:, ~np.isnan(matrix).all(axis=0)]
    clipped = np.clip(matrix, *np.nanquantile(matrix, [0.005, 0.995], axis=0))
    return np.asarray(np.nan_to_num((clipped - np.nanmean(clipped, 0)) / np.maximum(np.nanstd(clipped, 0), 1e-9)))


def components(standard: Floats, seed: int) -> Floats:
    return np.asarray(PCA(min(_COMPONENTS, *standard.shape), random_state=seed).fit_transform(standard))


def pca_kmeans(matrix: Floats, n_subtypes: int, seed: int) -> Ints:
    reduced = components(standardised(matrix), seed)
    return np.asarray(KMeans(n_subtypes, n_init=10, random_state=seed).fit_predict(reduced))
