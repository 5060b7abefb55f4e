"""Correcting for uncertain membership: the three-step method of Bolck, Croon and Hagenaars, in Vermunt's form.

Some patients are assigned to the wrong subtype, which makes subtypes look more alike than they are. Each patient
enters once for each subtype, with weights that undo that mixing on average.
"""

import numpy as np
from scipy.special import softmax

from models.numerics.arrays import Floats, Ints
from models.outcomes.sampling import sum_by

_LEAST_SINGULAR_VALUE = 0.1  # below it, undoing the mixing would magnify its own error more than tenfold


def posterior(distances: Floats, softening: float) -> Floats:
    """The fitted mixture's own probabilities. A lookup's are softened by doubt about the fit, which is no
    misassignment between its subtypes: undoing that too would overcorrect."""
    return np.asarray(softmax(-softening * distances**2 / 2, axis=1))


def classification_table(probabilities: Floats, labels: Ints) -> Floats:
    """(true subtype, assigned subtype): the chance of each assignment."""
    joint = sum_by(labels, probabilities, probabilities.shape[1]).T
    return np.asarray(joint / joint.sum(axis=1, keepdims=True))


def bch_weights(table: Floats) -> Floats | None:
    """(assigned subtype, true subtype). None if assignments say too little."""
    if np.linalg.svd(table, compute_uv=False).min() < _LEAST_SINGULAR_VALUE:
        return None
    return np.asarray(np.linalg.inv(table))
