"""How well another grouping of the same patients agrees with the subtypes."""

import math

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, cohen_kappa_score

from models.evidence.robustness import LEAST_KAPPA, Agreement
from models.evidence.suppression import suppress_flags
from models.numerics.arrays import Ints


def match_labels(subtypes: Ints, others: Ints) -> Ints:
    """The other groups under the subtypes' numbers that agree best, by the Hungarian method. -1 stays -1."""
    size = max(subtypes.max(), others.max()) + 1
    shared = np.zeros((size, size), np.int64)
    np.add.at(shared, (others[others >= 0], subtypes[others >= 0]), 1)
    return np.append(linear_sum_assignment(shared, maximize=True)[1], -1)[others]


def subtype_kappa(subtypes: Ints, matched: Ints, subtype: int) -> float:
    """Cohen's, for that subtype against all the others."""
    members = subtypes == subtype
    return float(cohen_kappa_score(members, matched == subtype)) if 0 < members.sum() < len(members) else 0.0


def compare_groupings(what: Agreement, subtypes: Ints, others: Ints, described: list[int], floor: int) -> Agreement:
    """Fills in `what`. Patients come in random order, and one whom the other grouping lacks has a negative number."""
    population = np.flatnonzero(np.isin(subtypes, described))
    compared = population[others[population] >= 0]
    # A few more are left out, so that no two totals differ by a small count.
    n_left_out = floor * math.ceil((len(population) - len(compared)) / floor)
    compared = compared[: max(len(population) - n_left_out, 0)]
    subtypes, others = subtypes[compared], others[compared]
    if len(compared) < 2 * floor or len(np.unique(subtypes)) < 2:
        return what.without_figures("Too few patients are in both groupings")
    matched = match_labels(subtypes, others)
    differing = suppress_flags(matched != subtypes, floor)
    lost = [subtype for subtype in described if subtype_kappa(subtypes, matched, subtype) < LEAST_KAPPA]
    found = what.model_copy(update={"n_patients": len(compared), "differing": differing, "lost": lost})
    if differing.exact is not None:
        found.adjusted_rand_index = round(float(adjusted_rand_score(subtypes, others)), 2)
        found.kappa = round(float(cohen_kappa_score(subtypes, matched)), 2)
    return found
