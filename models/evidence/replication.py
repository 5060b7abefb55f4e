"""Whether subtypes that are derived anew in a second cohort are those that a model assigns there."""

from collections.abc import Iterable
from heapq import nlargest
from itertools import pairwise

import numpy as np
from sklearn.metrics import adjusted_rand_score

from models.evidence.agreement import match_labels, subtype_kappa
from models.evidence.findings import Replication, ReplicationVerdict
from models.evidence.robustness import LEAST_KAPPA
from models.evidence.variables import Variable
from models.numerics.arrays import Bools, Floats, Ints

_BINS, _MOST_MARKERS = 5, 10
_LEAST_EXPLAINED = 0.1  # of the variation in membership, for a variable to mark the subtypes
_LEAST_DEPENDENCE = 2.5  # in standard errors
_CUTS, _MOST_TIED = 20, 0.25
# The patients between two groups, over those at the lower peak. Normal groups 5 standard deviations apart give 0.16.
_CLEAR_GAP, _SOME_GAP = 0.2, 0.5


def compare_derivations(
    assigned: Ints, derived: Ints, n_subtypes: int, variables: Iterable[Variable], floor: int
) -> Replication:
    """Patients must come in random order. One whom the new model gives no subtype has -1, and agrees with nobody."""
    matched = match_labels(assigned, derived)
    sizes = np.bincount(assigned, minlength=n_subtypes).tolist()
    kappas = [round(subtype_kappa(assigned, matched, subtype), 2) for subtype in range(n_subtypes)]
    variables = list(variables)
    independent = has_independent_markers(variables, assigned)
    single = single_input(variables, assigned, floor) if independent else None
    return Replication(
        verdict="failed" if independent and not single else _decide(kappas),
        agreement=round(float(np.mean(assigned == matched)), 2),
        adjusted_rand_index=round(float(adjusted_rand_score(assigned, derived)), 2),
        kappas=[None if 0 < size < floor else kappa for kappa, size in zip(kappas, sizes, strict=True)],
        independent_markers=independent and not single,
        single_input=single,
    )


def _decide(kappas: list[float]) -> ReplicationVerdict:
    come_back = [kappa >= LEAST_KAPPA for kappa in kappas]
    return "replicated" if all(come_back) else "partial" if any(come_back) else "failed"


def has_independent_markers(variables: Iterable[Variable], labels: Ints) -> bool:
    """Whether the variables that mark the subtypes have nothing to do with each other.

    Shuffled columns keep their shapes, so any two cohorts of them are cut alike at a lumpy column. Real subtypes make
    their markers agree about a patient. Each half of the patients says what a marker predicts, and the other tests it.
    """
    binned = [_binned(one) for one in variables if len(np.unique(one.values[~np.isnan(one.values)])) > 1]
    members = np.eye(labels.max() + 1)[labels]
    members -= members.mean(axis=0)
    if len(binned) < 2 or not members.any():
        return False
    first_half = np.arange(len(labels)) % 2 == 0
    explained, dependence = np.mean(
        [_test_markers(binned, members, half) for half in (first_half, ~first_half)], axis=0
    )
    return bool(explained >= _LEAST_EXPLAINED and dependence < _LEAST_DEPENDENCE)


def single_input(variables: list[Variable], labels: Ints, floor: int) -> str | None:
    """The measure in which a clear gap parts each subtype from the next, if no other measure has any gap.

    With several, this may be shuffled data that once had subtypes. With one, its modes are all there is to replicate.
    """
    measures = [one for one in variables if one.kind == "number"]
    for measure in measures:
        if _valley(measure.values, labels, floor) <= _CLEAR_GAP:
            others = (one.values for one in measures if one is not measure)
            return None if any(_has_some_gap(values, floor) for values in others) else measure.name
    return None


def _has_some_gap(values: Floats, floor: int) -> bool:
    known = values[~np.isnan(values)]
    cuts = np.quantile(known, np.arange(1, _CUTS) / _CUTS) if len(known) else ()
    return any(_valley(known, (known > cut).astype(np.int64), floor) <= _SOME_GAP for cut in cuts)


def _valley(values: Floats, labels: Ints, floor: int) -> float:
    """The shallowest between two neighbouring groups' medians, at the most that chance allows. Or infinite.

    A value that many share is a grade or a code for unknown, and has gaps beside it in any cohort.
    """
    known = ~np.isnan(values)
    groups = [values[known & (labels == label)] for label in np.unique(labels)]
    if len(groups) < 2 or any(len(own) < floor or _most_tied(own) > _MOST_TIED for own in groups):
        return np.inf
    depths = []
    for low, high in pairwise(sorted(np.median(own) for own in groups)):
        reach = (high - low) / 6
        first, between, second = (np.sum(np.abs(values - at) <= reach) for at in (low, (low + high) / 2, high))
        depths.append((between**0.5 + 1) ** 2 / max(min(first, second), 1))  # two standard errors more
    return float(max(depths))


def _most_tied(values: Floats) -> float:
    return float(np.unique(values, return_counts=True)[1].max() / len(values))


def _binned(variable: Variable) -> Ints:
    """From 1, with 0 for an unknown value."""
    values, known = variable.values, ~np.isnan(variable.values)
    if variable.kind == "number":
        cuts = np.quantile(values[known], np.arange(1, _BINS) / _BINS)
        values = (np.searchsorted(cuts, values, "left") + np.searchsorted(cuts, values, "right")).astype(float)
    return np.where(known, values + 1, 0).astype(np.int64)


def _test_markers(binned: list[Ints], members: Floats, learning: Bools) -> tuple[float, float]:
    """The share of membership that the best marker explains, and the markers' covariance in standard errors."""
    predictions = (_predict(bins, members, learning) for bins in binned)
    markers = np.array(nlargest(_MOST_MARKERS, predictions, key=lambda own: float((own[learning] ** 2).sum())))
    markers, members = markers[:, ~learning], members[~learning]  # (markers, patients, subtypes)
    explained = 1 - ((members - markers[0]) ** 2).sum() / (members**2).sum()
    markers -= markers.mean(axis=1, keepdims=True)
    products = (markers.sum(axis=0) ** 2 - (markers**2).sum(axis=0)).sum(axis=1)
    return float(explained), float(products.mean() * len(products) ** 0.5 / max(products.std(), 1e-9))


def _predict(bins: Ints, members: Floats, learning: Bools) -> Floats:
    """Each patient's membership, as the mean in their bin. An unknown value predicts nothing."""
    size = bins.max() + 1
    sums = np.stack([np.bincount(bins[learning], own, size) for own in members[learning].T], axis=1)
    means = sums / (np.bincount(bins[learning], minlength=size)[:, None] + 1)
    means[0] = 0
    return np.asarray(means[bins])
