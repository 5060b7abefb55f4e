"""Whether how patients were recorded, and not what was found, tells the subtypes apart."""

from itertools import combinations

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from models.encoder import Progress
from models.evidence.findings import Artefact, Check
from models.evidence.variables import CohortVariables
from models.numerics.arrays import Floats, Ints, owners

LEAST_AUC = 0.8

_CHANCE = 0.001  # of naming one kind for labels that are random
_FOLDS = 5
_MOST_COLUMNS = 200


def check_artefacts(histories: CohortVariables, sites: Floats, labels: Ints, progress: Progress) -> list[Check]:
    """Patients must come in random order."""
    described: dict[Artefact, list[Floats]] = {
        "utilisation": _utilisation(histories),
        "missingness": _missingness(histories),
        "timing": _timing(histories),
        "site": [(sites == site).astype(float) for site in _commonest(sites)],
    }
    checks: list[Check] = []
    for kind, columns in described.items():
        progress(len(checks) / len(described))
        checks.append(_check(kind, [column for column in columns if np.ptp(column) > 0], labels))
    return checks


def _check(kind: Artefact, columns: list[Floats], labels: Ints) -> Check:
    """Pair by pair, since an artefact may split just one true subtype in two."""
    large = np.flatnonzero(np.bincount(labels) >= _FOLDS)
    if not columns or len(large) < 2:
        return Check(kind=kind)
    kept = np.isin(labels, large)
    matrix, labels = _normal_scores(np.stack(columns, axis=1)[kept]), labels[kept]
    classifier, folds = LogisticRegression(class_weight="balanced", max_iter=500), StratifiedKFold(_FOLDS)
    chances = cross_val_predict(classifier, matrix, labels, cv=folds, method="predict_proba").clip(1e-300)
    pairs, results = list(combinations(range(len(large)), 2)), []
    for i, j in pairs:
        own, other = (np.log(chances[labels == large[k], i] / chances[labels == large[k], j]) for k in (i, j))
        ranks, m, n = rankdata(np.append(own, other)), len(own), len(other)
        auc = (ranks[:m].mean() - (m + 1) / 2) / n
        by_chance = 0.5 - ndtri(_CHANCE / len(pairs)) * np.sqrt((m + n + 1) / (12 * m * n))
        results.append((bool(auc >= max(LEAST_AUC, by_chance)), float(auc), (int(large[i]), int(large[j]))))
    found, auc, between = max(results)
    return Check(kind=kind, found=found, auc=round(auc, 3), between=between)


def _normal_scores(matrix: Floats) -> Floats:
    return np.asarray(ndtri((rankdata(matrix, axis=0) - 0.5) / len(matrix)))


def _commonest(values: Floats) -> Floats:
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    return distinct[np.argsort(-counts, kind="stable")[:_MOST_COLUMNS]]


def _utilisation(histories: CohortVariables) -> list[Floats]:
    """The number of visits, the time that they span, and the number of codes in the record."""
    (starts, times), records = histories.cohort.timeline, histories.cohort.records
    visits, spans = np.diff(starts), np.zeros(len(records))
    spans[visits > 0] = times[starts[1:][visits > 0] - 1] - times[starts[:-1][visits > 0]]
    codes = np.array([column.type == "code" for column in records.columns], bool)[records.cells.columns]
    return [visits.astype(float), spans, np.bincount(owners(records.cells.starts), codes, len(records)).astype(float)]


def _missingness(histories: CohortVariables) -> list[Floats]:
    """For each column, whether it is missing, or at what share of a patient's visits. And the sum of them all."""
    cohort, columns = histories.cohort, []
    visits = np.diff(cohort.timeline.starts).clip(1)
    for source in histories.sources:
        if source.column.type == "code":
            continue
        if source.timed:
            rows = cohort.visits.stored(source.position)[0]
            missing = 1 - np.bincount(histories.patients[rows], minlength=len(cohort)) / visits
        else:
            missing = np.isnan(histories.last(source)).astype(float)
        if missing.any():
            # A value that is given once, such as sex, is missing at a share of visits that only tells their number.
            columns.append(missing if not source.timed or histories.changes(source) else np.floor(missing))
    most_varied = sorted(columns, key=lambda column: -column.var())[:_MOST_COLUMNS]
    return [sum(columns, np.zeros(len(cohort))), *most_varied]


def _timing(histories: CohortVariables) -> list[Floats]:
    """When time zero was, and the share of a patient's later visits in each of five parts of the time after it."""
    later = np.diff(histories.patients, prepend=-1) == 0
    times, patients, size = histories.times[later], histories.patients[later], len(histories.cohort)
    first = np.zeros(size)
    first[histories.patients[~later]] = histories.times[~later]
    columns = [np.nan_to_num(histories.zeros), first.round(6)]
    if len(times):
        fifths = np.searchsorted(np.quantile(times, [0.2, 0.4, 0.6, 0.8]), times)
        counts = np.bincount(patients * 5 + fifths, minlength=5 * size).reshape(size, 5)
        columns += list(((counts + 0.2) / (counts.sum(axis=1, keepdims=True) + 1)).T)
    return columns
