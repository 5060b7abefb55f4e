"""Whether groups that no gap parts are at least grades of something real, such as severity, and not cuts of noise."""

from collections.abc import Iterable

import numpy as np
from scipy.stats import rankdata
from sklearn.utils.extmath import randomized_svd

from models.evidence.variables import Variable
from models.numerics.arrays import Floats, Ints

_SHUFFLES = 3
_OVER_NOISE = 1.5  # times the strongest pattern among independent columns
_LEAST_COLUMNS = 2  # worth of variance: one measure that was recorded twice is no pattern
_LEAST_EXPLAINED = 0.25


def is_continuum(columns: Iterable[Variable], labels: Ints, seed: int) -> bool:
    """Several columns must vary together, far more than when each is shuffled, and the groups must differ in that."""
    ranks = [rankdata(one.values, nan_policy="omit") for one in columns if one.kind != "level"]
    varying = [own for own in ranks if len(np.unique(own[~np.isnan(own)])) > 1]
    if len(varying) <= _LEAST_COLUMNS:
        return False
    matrix = np.column_stack([np.nan_to_num(own - np.nanmean(own)) for own in varying])
    matrix /= np.linalg.norm(matrix, axis=0)
    rng = np.random.default_rng(seed)
    in_noise = max(_strongest_pattern(rng.permuted(matrix, axis=0), seed)[0] for _ in range(_SHUFFLES))
    strength, scores = _strongest_pattern(matrix, seed)
    explained = (np.bincount(labels, scores) ** 2 / np.bincount(labels).clip(1)).sum()
    return bool(strength > max(_OVER_NOISE * in_noise, _LEAST_COLUMNS) and explained >= _LEAST_EXPLAINED)


def _strongest_pattern(matrix: Floats, seed: int) -> tuple[float, Floats]:
    """The first principal component's variance, in columns, and the patients' scores on it, of length 1."""
    scores, sizes, _ = randomized_svd(matrix, 1, random_state=seed)
    return float(sizes[0] ** 2), scores[:, 0]
