"""Hiding small counts in tables that share their patients, where one table's sums are another's margins."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import linprog

from models.evidence.findings import Count
from models.evidence.suppression import count_range
from models.numerics.arrays import Bools, Ints

_LEAST_DOUBT = 2  # between the least and the most that a hidden count could be


def suppress_linked(groups: Bools, known: Bools, floor: int) -> list[Count]:
    """The size of each of `groups`, where those of `known` are published elsewhere. Both are (groups, patients).

    If one is small, all become ranges, which shift or widen until no sum or difference of them gives a small one away.
    """
    sizes = groups.sum(axis=1)
    small = (sizes > 0) & (sizes < floor)
    if not small.any():
        return [count_range(size, size) for size in sizes.tolist()]
    # Patients who are in the very same groups count as one unknown.
    kinds, n_patients = np.unique(np.vstack([groups, known]), axis=1, return_counts=True)
    for width, shift in _grids(max(floor - 1, 2), sizes.max()):
        starts = (sizes + shift) // width * width - shift
        low = np.where(sizes < floor, np.sign(sizes), np.maximum(starts, floor))
        high = np.where(sizes < floor, np.sign(sizes) * (floor - 1), starts + width - 1)
        if _leave_doubt(kinds.astype(np.int64), n_patients, low, high, small, min(_LEAST_DOUBT, floor - 2)):
            break
    return [count_range(*ends) for ends in zip(low.tolist(), high.tolist(), strict=True)]


def _grids(width: int, largest: int) -> Iterator[tuple[int, int]]:
    """Widths of ranges, each also shifted by half, since it is a count at a range's end that pins others down."""
    while width <= largest:
        yield width, 0
        yield width, width // 2
        width *= 2
    yield width, 0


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
