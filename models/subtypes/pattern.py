"""The strongest pattern that runs through a cohort's columns, beside the strongest among independent ones."""

from typing import NamedTuple

import numpy as np

from models.numerics.arrays import Floats

_SHUFFLES = 3
_OVER_NOISE = 1.5


class Pattern(NamedTuple):
    strength: float  # the first principal component's variance, in columns
    scores: Floats  # the patients', of length 1


def find_pattern(columns: Floats, seed: int) -> Pattern | None:
    """Of the ranks of (patients, columns), with NaN where missing. None if shuffled columns come near it."""
    from scipy.stats import rankdata  # slow to import, and lookups do not need it

    ranks = rankdata(columns, axis=0, nan_policy="omit")
    known = ~np.isnan(ranks)
    centred = np.where(known, ranks - (known.sum(axis=0) + 1) / 2, 0)
    lengths = np.linalg.norm(centred, axis=0)
    matrix = centred[:, lengths > 0] / lengths[lengths > 0]
    if matrix.shape[1] < 2:
        return None
    rng = np.random.default_rng(seed)
    in_noise = max(_first_component(rng.permuted(matrix, axis=0), seed).strength for _ in range(_SHUFFLES))
    pattern = _first_component(matrix, seed)
    return pattern if pattern.strength > _OVER_NOISE * in_noise else None


def _first_component(matrix: Floats, seed: int) -> Pattern:
    from sklearn.utils.extmath import randomized_svd

    scores, sizes, _ = randomized_svd(matrix, 1, random_state=seed)
    return Pattern(float(sizes[0] ** 2), scores[:, 0])
