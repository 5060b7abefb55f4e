"""First guesses at X."""

import numpy as np

from models.glrm.params import Start
from models.numerics.arrays import Floats


def first_guess(start: Start, residuals: Floats, rank: int, seed: int) -> Floats:
    """(patients, rank). The solver's first step fits Y to it."""
    # Imported here because lookups need none of scikit-learn, which takes a second to load.
    from sklearn.cluster import kmeans_plusplus
    from sklearn.metrics import pairwise_distances_argmin
    from sklearn.utils.extmath import randomized_svd

    random = np.random.default_rng(seed)
    x, state = random.standard_normal((len(residuals), rank)), int(random.integers(2**31))
    if start == "svd":
        left, _, _ = randomized_svd(residuals, rank, n_iter=4, flip_sign=False, random_state=state)
        # Turned so that each factor's longer tail is positive, which suits a non-negative X.
        x[:, : left.shape[1]] = left * np.where((left**3).sum(0) < 0, -1, 1) * np.sqrt(len(x))
    elif start == "kmeans++":
        seeds, _ = kmeans_plusplus(residuals, min(rank, len(x)), random_state=state)
        # Indicators add up to the offsets' column of ones. The noise keeps the last factor from being redundant.
        x = 0.01 * x + np.eye(rank)[pairwise_distances_argmin(residuals, seeds)]
    return x
