"""Which number each subtype gets."""

import numpy as np

from models.numerics.arrays import Ints


def by_size(labels: Ints, n_subtypes: int) -> Ints:
    """The subtypes from the largest to the smallest."""
    return np.argsort(-np.bincount(labels, minlength=n_subtypes), kind="stable")


def after_earlier(labels: Ints, n_subtypes: int, earlier: Ints) -> tuple[Ints, tuple[int | None, ...]]:
    """The subtypes in the order that keeps the most patients' numbers, and the earlier number that each continues.

    Numbers have no gaps, so a subtype whose earlier number is too high takes a free one, as new subtypes do.
    """
    known = earlier >= 0
    shared = np.zeros((n_subtypes, earlier.max(initial=-1) + 1), np.int64)
    np.add.at(shared, (labels[known], earlier[known]), 1)
    from scipy.optimize import linear_sum_assignment  # slow to import, and lookups do not need it

    pairs = zip(*linear_sum_assignment(shared, maximize=True), strict=True)
    continued = {int(new): int(old) for new, old in pairs if shared[new, old] > 0}
    kept = {old: new for new, old in continued.items() if old < n_subtypes}
    others = (new for new in by_size(labels, n_subtypes).tolist() if new not in kept.values())
    order = [kept[number] if number in kept else next(others) for number in range(n_subtypes)]
    return np.array(order), tuple(continued.get(new) for new in order)
