"""Whether patients change as a course says. Only changes within a patient count: a difference between two may be
anything."""

import numpy as np
from scipy.special import stdtr

from models.numerics.arrays import Bools, Floats
from models.stages.markers import Histories

_FALSE_ALARMS = 0.01  # for all markers together
_AGREEMENT = 0.01  # for each further marker, once patients are known to progress


def drifting(histories: Histories, floor: int) -> Bools:
    """The markers that rise, or fall, in the average patient."""
    p_values = _p_of_following(histories, histories.times, floor)
    return np.asarray(2 * np.minimum(p_values, 1 - p_values) < _FALSE_ALARMS / max(histories.n_markers, 1))


def following(histories: Histories, expected: Floats, floor: int) -> Bools:
    """The markers whose changes go with those of the `expected` values."""
    return _p_of_following(histories, expected, floor) < _AGREEMENT


def drifts(histories: Histories) -> Floats:
    """Each marker's slope within patients."""
    times = histories.centred(histories.times)
    products, squares = (histories.sums(times * one).sum(axis=0) for one in (histories.values, times))
    return np.asarray(products / np.where(squares > 0, squares, np.inf))


def moves_along(histories: Histories, way: Floats, floor: int) -> bool:
    """Whether the markers, taken together, change in this direction."""
    repeated = histories.counts.max(axis=1, keepdims=True) > 1
    return bool(_p_of_rising(_scores(histories, histories.times) @ way[:, None], repeated, floor)[0] < _AGREEMENT)


def _p_of_following(histories: Histories, expected: Floats, floor: int) -> Floats:
    return _p_of_rising(_scores(histories, expected), histories.counts > 1, floor)


def _scores(histories: Histories, expected: Floats) -> Floats:
    """(patients, markers): how far the values change with the expected ones. Long records are kept from ruling."""
    changes = histories.centred(expected)
    sizes = np.sqrt(histories.sums(changes**2))
    usual = sizes.sum(axis=0) / (histories.counts > 1).sum(axis=0).clip(1)
    return np.asarray(histories.sums(changes * histories.centred(histories.values)) / (sizes + usual + 1e-12))


def _p_of_rising(scores: Floats, known: Bools, floor: int) -> Floats:
    """A one-sided t-test for each column. With one score for each patient, it holds however visits are correlated."""
    n = known.sum(axis=0).clip(2)
    means = scores.sum(axis=0) / n
    errors = np.sqrt((((scores - means) * known) ** 2).sum(axis=0) / (n - 1) / n)
    return np.where(known.sum(axis=0) >= max(floor, 3), stdtr(n - 1, -means / (errors + 1e-9)), 0.5)
