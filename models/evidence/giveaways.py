"""Inputs that nearly give an outcome away, and so were probably recorded after it."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from models.evidence.findings import Giveaway
from models.evidence.variables import Variable
from models.numerics.arrays import Bools, Floats

LEAST_STRENGTH = 0.9  # an AUC, or a rank correlation

_CRITICAL_Z = -ndtri(1e-6)  # thousands of pairs may be tried
_MOST_OUTCOMES = 20


def find_giveaways(inputs: Iterable[Variable], outcomes: list[Variable], floor: int) -> list[Giveaway]:
    """The strongest first. No strength is reported, since that of two flags would tell their small counts."""
    found = []
    for variable in inputs if outcomes else ():
        for outcome in outcomes[:_MOST_OUTCOMES]:
            strength = max(_strengths(variable, outcome, floor), default=0)
            if strength >= LEAST_STRENGTH:
                found.append((strength, Giveaway(input=variable.name, outcome=outcome.name)))
    return [giveaway for _, giveaway in sorted(found, key=lambda pair: -pair[0])]


def _strengths(variable: Variable, outcome: Variable, floor: int) -> Iterator[float]:
    """Of the input's values, and of its being recorded at all, as a cause of death is."""
    told = ~np.isnan(outcome.values)
    values, ends = variable.values[told], outcome.values[told]
    known = ~np.isnan(values)
    if outcome.kind == "number":
        if variable.kind == "number" and known.sum() >= floor:
            yield _correlation(values[known], ends[known])
        return
    for level in np.unique(ends):
        happened = ends == level
        scores = _rates(values[known], happened[known]) if variable.kind == "level" else values[known]
        yield _auc(scores, happened[known], floor)
        yield _auc(known.astype(float), happened, floor)


def _rates(levels: Floats, happened: Bools) -> Floats:
    """For each patient, how often it happened to those with the same level."""
    places = levels.astype(int)
    return np.asarray((np.bincount(places, happened) / np.bincount(places).clip(1))[places])


def _auc(scores: Floats, happened: Bools, floor: int) -> float:
    """In either direction, or 0 if it is weak or chance could explain it."""
    if min(happened.sum(), (~happened).sum()) < floor or not np.ptp(scores):
        return 0
    ranks = rankdata(scores)
    # The two groups' mean ranks differ by n (AUC - 1/2).
    auc = float(0.5 + abs(ranks[happened].mean() - ranks[~happened].mean()) / len(ranks))
    return auc if auc >= LEAST_STRENGTH and _correlation(ranks, happened.astype(float)) else 0


def _correlation(first: Floats, second: Floats) -> float:
    """Spearman's, without its sign, or 0 if chance could explain it."""
    if not (np.ptp(first) and np.ptp(second)):
        return 0
    size = float(abs(np.corrcoef(rankdata(first), rankdata(second))[0, 1]))
    return size if size * np.sqrt(len(first) - 1) >= _CRITICAL_Z else 0
