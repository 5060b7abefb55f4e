"""Dull explanations of the subtypes: how patients were recorded, or a column such as sex that they only repeat."""

from collections.abc import Iterable
from itertools import combinations

import numpy as np
from scipy.special import ndtri
from scipy.stats import chi2, rankdata
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

from models.encoder import Progress
from models.evidence.findings import Artefact, ArtefactCheck
from models.evidence.table_one import summarise
from models.evidence.variables import CohortVariables, Variable
from models.numerics.arrays import Floats, Ints, owners

LEAST_AUC = 0.8

_ALPHA = 0.001  # the probability of naming one kind for labels that are random
_FOLDS = 5
_MOST_COLUMNS = 200

_NOTABLE_EFFECT, _DECISIVE_EFFECT = 0.2, 0.8
_EFFECT_ALPHA = 1e-5
_MOST_RESTATED = 4


def check_artefacts(variables: CohortVariables, sites: Floats, labels: Ints, progress: Progress) -> list[ArtefactCheck]:
    """Patients must come in random order."""
    described: dict[Artefact, list[Floats]] = {
        "utilisation": _utilisation(variables),
        "missingness": _missingness(variables),
        "timing": _timing(variables),
        "site": [(sites == site).astype(float) for site in _commonest(sites)],
    }
    checks: list[ArtefactCheck] = []
    for kind, columns in described.items():
        progress(len(checks) / len(described))
        checks.append(_check(kind, [column for column in columns if np.ptp(column) > 0], labels))
    return checks


def check_icd_version(icd10_shares: Floats, labels: Ints) -> ArtefactCheck:
    """Among the patients who have ICD codes, since having any may be a real difference."""
    coded = ~np.isnan(icd10_shares)
    shares = icd10_shares[coded]
    return _check("icd_version", [shares] if np.ptp(shares) > 0 else [], labels[coded])


def _check(kind: Artefact, columns: list[Floats], labels: Ints) -> ArtefactCheck:
    """Pair by pair, since an artefact may split just one true subtype in two."""
    large = np.flatnonzero(np.bincount(labels) >= _FOLDS)
    if not columns or len(large) < 2:
        return ArtefactCheck(kind=kind)
    kept = np.isin(labels, large)
    matrix, labels = _normal_scores(np.stack(columns, axis=1)[kept]), labels[kept]
    classifier = LogisticRegression(class_weight="balanced", max_iter=500)
    probabilities = cross_val_predict(classifier, matrix, labels, cv=_FOLDS, method="predict_proba").clip(1e-300)
    pairs = list(combinations(range(len(large)), 2))
    results = []
    for i, j in pairs:
        in_pair = np.isin(labels, large[[i, j]])
        is_first = labels[in_pair] == large[i]
        log_odds = np.log(probabilities[in_pair, i] / probabilities[in_pair, j])
        auc = round(roc_auc_score(is_first, log_odds), 12)  # so that equal areas tie
        m, n = is_first.sum(), (~is_first).sum()
        critical_auc = 0.5 - ndtri(_ALPHA / len(pairs)) * np.sqrt((m + n + 1) / (12 * m * n))
        results.append((bool(auc >= max(LEAST_AUC, critical_auc)), auc, (int(large[i]), int(large[j]))))
    found, auc, between = max(results)
    return ArtefactCheck(kind=kind, found=found, auc=round(auc, 3), between=between)


def _normal_scores(matrix: Floats) -> Floats:
    return np.asarray(ndtri((rankdata(matrix, axis=0) - 0.5) / len(matrix)))


def _commonest(values: Floats) -> Floats:
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    return distinct[np.argsort(-counts, kind="stable")[:_MOST_COLUMNS]]


def _utilisation(variables: CohortVariables) -> list[Floats]:
    """The number of visits, the time that they span, and the number of codes in the record."""
    starts, times = variables.cohort.timeline
    records = variables.cohort.records
    visits = np.diff(starts)
    spans = np.zeros(len(records))
    spans[visits > 0] = times[starts[1:][visits > 0] - 1] - times[starts[:-1][visits > 0]]
    codes = np.array([column.type == "code" for column in records.columns], bool)[records.cells.columns]
    return [visits.astype(float), spans, np.bincount(owners(records.cells.starts), codes, len(records)).astype(float)]


def _missingness(variables: CohortVariables) -> list[Floats]:
    """For each column, whether it is missing, or at what share of a patient's visits. And the sum of them all."""
    cohort = variables.cohort
    columns = []
    visits = np.diff(cohort.timeline.starts).clip(1)
    for location in variables.locations:
        if location.column.type == "code":
            continue
        if location.timed:
            rows = cohort.visits.stored(location.position)[0]
            missing = 1 - np.bincount(variables.patients[rows], minlength=len(cohort)) / visits
        else:
            missing = np.isnan(variables.last(location)).astype(float)
        if missing.any():
            # A value that is given once, such as sex, is missing at a share of visits that only tells their number.
            columns.append(missing if not location.timed or variables.changes(location) else np.floor(missing))
    most_varied = sorted(columns, key=lambda column: -column.var())[:_MOST_COLUMNS]
    return [sum(columns, np.zeros(len(cohort))), *most_varied]


def _timing(variables: CohortVariables) -> list[Floats]:
    """When time zero was, and the share of a patient's later visits in each of five parts of the time after it."""
    later = np.diff(variables.patients, prepend=-1) == 0
    times, patients = variables.times[later], variables.patients[later]
    size = len(variables.cohort)
    first = np.zeros(size)
    first[variables.patients[~later]] = variables.times[~later]
    columns = [np.nan_to_num(variables.zeros), first.round(6)]
    if len(times):
        fifths = np.searchsorted(np.quantile(times, [0.2, 0.4, 0.6, 0.8]), times)
        counts = np.bincount(patients * 5 + fifths, minlength=5 * size).reshape(size, 5)
        columns += list(((counts + 0.2) / (counts.sum(axis=1, keepdims=True) + 1)).T)
    return columns


def restated_columns(variables: Iterable[Variable], labels: Ints) -> list[str]:
    """The unrelated yes-or-no or categorical columns that make the subtypes, if nothing else differs between them."""
    markers: dict[str, tuple[Variable, float]] = {}
    for variable in variables:
        if variable.name not in markers and (effect := _notable_effect(variable, labels)):
            markers[variable.name] = variable, effect
            if variable.kind == "number" or len(markers) > _MOST_RESTATED:
                return []
    pairs = combinations((variable for variable, _ in markers.values()), 2)
    related = any(_notable_effect(one, np.nan_to_num(other.values, nan=-1).astype(int)) for one, other in pairs)
    return [] if related or all(effect < _DECISIVE_EFFECT for _, effect in markers.values()) else list(markers)


def _notable_effect(variable: Variable, labels: Ints) -> float:
    """Or 0, if it is small or not significant."""
    groups, labels = np.unique(labels, return_inverse=True)
    effect = summarise(variable, labels, floor=1, test=False).effect or 0
    known = np.sum(~np.isnan(variable.values))
    return effect if effect >= _NOTABLE_EFFECT and chi2.sf(known * effect**2, len(groups) - 1) < _EFFECT_ALPHA else 0
