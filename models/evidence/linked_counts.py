"""Hiding small counts in tables that share their patients, where one table's sums are another's margins."""

import numpy as np
from scipy.optimize import linprog

from models.evidence.findings import Count
from models.evidence.suppression import count_range
from models.numerics.arrays import Bools, Ints

_LEAST_DOUBT = 2  # between the least and the most that a hidden count could be


def suppress_linked(groups: Bools, known: Bools, floor: int) -> list[Count]:
    """The size of each of `groups`, where those of `known` are published elsewhere. Both are (groups, patients).

    If one is small, all become ranges, which widen until no sum or difference of them gives a small one away.
    """
    sizes = groups.sum(axis=1)
    small = (sizes > 0) & (sizes < floor)
    width = max(floor - 1, 2) if small.any() else 1
    # Patients who are in the very same groups count as one unknown.
    kinds, n_patients = np.unique(np.vstack([groups, known]), axis=1, return_counts=True)
    while True:
        low = np.where(small, 1, np.maximum(sizes // width * width, np.minimum(sizes, floor)))
        high = np.where(small, floor - 1, np.where(sizes > 0, sizes // width * width + width - 1, 0))
        doubt = min(_LEAST_DOUBT, floor - 2)
        if width > sizes.max() or _leave_doubt(kinds.astype(np.int64), n_patients, low, high, small, doubt):
            return [count_range(*ends) for ends in zip(low.tolist(), high.tolist(), strict=True)]
        width *= 2


def _leave_doubt(kinds: Ints, n_patients: Ints, low: Ints, high: Ints, small: Bools, doubt: int) -> bool:
    """By linear programming: whether other cohorts, with other small counts, would publish the same ranges."""
    groups, known = np.split(kinds, [len(low)])
    limits = {"A_ub": np.vstack([groups, -groups]), "b_ub": np.append(high, -low)}
    least = most = groups @ n_patients
    for group in np.flatnonzero(small):
        for sign in (1, -1):
            if most[group] - least[group] < doubt:
                other = linprog(sign * groups[group], **limits, A_eq=known, b_eq=known @ n_patients).x
                least = np.minimum(least, np.ceil(groups @ other - 1e-6))
                most = np.maximum(most, np.floor(groups @ other + 1e-6))
        if most[group] - least[group] < doubt:
            return False
    return True
