"""Which subtypes are stretches of one course: one lies where the patients of another are heading."""

from itertools import combinations

import numpy as np

from models.numerics.arrays import Floats, Ints
from models.stages.markers import Histories
from models.stages.progression import drifts, moves_along

_LEAST_COSINE = 0.7  # between the way that patients move, and the way from one subtype to the other


def join_stretches(histories: Histories, subtypes: Ints, n_subtypes: int, floor: int) -> Ints:
    """For each subtype, the lowest one that is on the same course."""
    each = [histories.take(np.flatnonzero(subtypes == subtype)) for subtype in range(n_subtypes)]
    leaders = np.arange(n_subtypes)
    for first, second in combinations(range(n_subtypes), 2):
        if _leads_to(each[first], each[second], floor) or _leads_to(each[second], each[first], floor):
            lower, higher = sorted(leaders[[first, second]])
            leaders[leaders == higher] = lower
    return leaders


def _leads_to(earlier: Histories, later: Histories, floor: int) -> bool:
    """The earlier patients may be at rest, as an illness often begins so."""
    way = np.nan_to_num(_levels(later) - _levels(earlier))
    drift = drifts(earlier) + drifts(later)
    is_along = way @ drift > _LEAST_COSINE * np.linalg.norm(way) * np.linalg.norm(drift)
    return bool(is_along) and moves_along(later, way, floor)


def _levels(histories: Histories) -> Floats:
    holders = np.count_nonzero(histories.counts, axis=0)
    return np.asarray(histories.means(histories.values).sum(axis=0) / np.where(holders, holders, np.nan))
