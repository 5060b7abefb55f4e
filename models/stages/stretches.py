"""Which subtypes are stretches of one course: one lies where the patients of another are heading."""

from itertools import combinations

import numpy as np

from models.floor import COUNT_FLOOR
from models.numerics.arrays import Floats, Ints
from models.stages.markers import Histories
from models.stages.progression import drifts, moves_along

_LEAST_COSINE = 0.7  # between the way that patients move, and the way from one subtype to the other
_FLOORS_FOR_A_COURSE = 5


def join_stretches(histories: Histories, subtypes: Ints, n_subtypes: int, floor: int) -> Ints:
    """For each subtype, a number that it has in common with those on its course.

    One that is too small for a sound course of its own takes that of a larger one, if its patients move alike.
    """
    each = [histories.take(np.flatnonzero(subtypes == subtype)) for subtype in range(n_subtypes)]
    leaders = np.arange(n_subtypes)
    for first, second in combinations(range(n_subtypes), 2):
        if _leads_to(each[first], each[second], floor) or _leads_to(each[second], each[first], floor):
            lower, higher = sorted(leaders[[first, second]])
            leaders[leaders == higher] = lower
    for small, own in enumerate(each):
        if np.count_nonzero(leaders[subtypes] == leaders[small]) < _FLOORS_FOR_A_COURSE * max(floor, COUNT_FLOOR):
            larger = [other for other in range(n_subtypes) if each[other].n_patients > own.n_patients]
            alike = [other for other in larger if _moves_like(own, each[other], floor)]
            if alike:
                leaders[small] = leaders[max(alike, key=lambda other: _cosine(drifts(own), drifts(each[other])))]
    return leaders


def lead_time(own: Histories, cohort: Histories) -> float:
    """How far these patients are ahead of the cohort: the time that its drift would take to reach their levels.

    It counts only as far as they differ in the direction of that drift. Nothing else can line two courses up.
    """
    way, drift = np.nan_to_num(_levels(own) - _levels(cohort)), drifts(cohort)
    return float(_cosine(way, drift) ** 2 * (way @ drift) / (drift @ drift or 1))


def _moves_like(own: Histories, other: Histories, floor: int) -> bool:
    way = drifts(other)
    return _cosine(drifts(own), way) > _LEAST_COSINE and moves_along(own, way, floor)


def _cosine(first: Floats, second: Floats) -> float:
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or 1))


def _leads_to(earlier: Histories, later: Histories, floor: int) -> bool:
    """The earlier patients may be at rest, as an illness often begins so."""
    way = np.nan_to_num(_levels(later) - _levels(earlier))
    return _cosine(way, drifts(earlier) + drifts(later)) > _LEAST_COSINE and moves_along(later, way, floor)


def _levels(histories: Histories) -> Floats:
    holders = np.count_nonzero(histories.counts, axis=0)
    return np.asarray(histories.means(histories.values).sum(axis=0) / np.where(holders, holders, np.nan))
