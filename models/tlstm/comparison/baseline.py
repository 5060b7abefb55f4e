"""What a recurrent network has to beat: penalised linear models on summaries of each history."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler

from models.data.cohort import Cohort, Timeline
from models.numerics.arrays import Floats, Ints, owners, starts_of
from models.numerics.jit import kernel
from models.tlstm.backends.ops import Sparse
from models.tlstm.feature_encoding import Slots
from models.tlstm.time_basis import latest_steps

_PENALTIES = (10_000.0, 1000.0, 100.0, 10.0, 1.0, 0.1)
_MOST_SLOTS = 500
_MOST_ROWS = 50_000


class Summaries:
    """The record, and the mean, latest value and count of each of the commonest slots and marks of the visits."""

    def __init__(self, inputs: Cohort) -> None:
        self.records, self.visits = Slots.fit(inputs.records), Slots.fit(inputs.visits)
        counts = np.bincount(self.visits.read(inputs.visits).columns, minlength=self.visits.width)
        self.kept = np.argsort(-counts, kind="stable")[:_MOST_SLOTS]

    def __call__(self, inputs: Cohort, at: Timeline | None) -> Any:
        """A sparse row for each patient or, with `at`, for each of its times, which sees only the visits up to then."""
        at = at or Timeline(starts_of(np.ones(len(inputs), np.int64)), np.full(len(inputs), np.inf))
        patients = owners(at.starts)
        firsts, ends = inputs.timeline.starts[patients], latest_steps(inputs.timeline, at)[0] - patients
        visits = _matrix(self.visits.read(inputs.visits))[:, self.kept]
        blocks = [
            sparse.csr_array(_running(visits.indptr, visits.indices, visits.data, len(self.kept), *block))
            for block in zip(*(np.array_split(own, len(own) // 4096 + 1) for own in (firsts, ends)), strict=True)
        ]
        return sparse.hstack([_matrix(self.records.read(inputs.records))[patients], sparse.vstack(blocks)], "csr")


def linear_predictions(known: Any, values: Floats, asked: Any, n_classes: int, rng: np.random.Generator) -> Floats:
    """(asked, classes) probabilities by logistic regression or, with no classes, (asked, 1) by ridge regression.
    The penalty is the one that does best on a quarter of the known rows."""
    rows = np.sort(rng.permutation(len(values))[:_MOST_ROWS])
    values = values[rows]
    known, asked = _on_one_scale(known[rows], asked)
    truth = np.eye(n_classes)[values.astype(int)] if n_classes else values[:, None]

    def fitted(penalty: float, size: int, rows: Any) -> Floats:
        if np.ptp(values[:size]) == 0 or not rows.shape[0]:
            return np.tile(truth[0], (rows.shape[0], 1))
        if not n_classes:
            return np.asarray(Ridge(penalty, solver="lsqr").fit(known[:size], values[:size]).predict(rows)[:, None])
        model = LogisticRegression(C=1 / penalty, solver="newton-cg", tol=1e-3).fit(known[:size], values[:size])
        return np.asarray(model.predict_proba(rows) @ np.eye(n_classes)[model.classes_.astype(int)])

    # A patient's rows are neighbours, so the last quarter holds other patients than the rest.
    size = max(3 * len(values) // 4, 1)
    best = min(_PENALTIES, key=lambda penalty: np.square(fitted(penalty, size, known[size:]) - truth[size:]).sum())
    return fitted(best, len(values), asked)


def kmeans_predictions(known: Any, asked: Any, n_clusters: int, seed: int) -> Ints:
    known, asked = _on_one_scale(known, asked)
    return np.asarray(KMeans(n_clusters, n_init=10, random_state=seed).fit(known).predict(asked))


def _on_one_scale(known: Any, asked: Any) -> tuple[Any, Any]:
    scales = sparse.diags_array(1 / StandardScaler(with_mean=False).fit(known).scale_)
    return known @ scales, asked @ scales


def _matrix(entries: Sparse) -> Any:
    """With 32-bit indices, which scikit-learn's k-means insists on."""
    places = entries.rows.astype(np.int32), entries.columns.astype(np.int32)
    return sparse.csr_array((entries.values.astype(float), places), entries.shape)


@kernel
def _running(starts: Ints, slots: Ints, values: Floats, width: int, firsts: Ints, ends: Ints) -> Floats:
    """Each row summarises the visits from its first to its end, carrying on from the row before where it can."""
    summaries = np.zeros((len(ends), 3, width))
    sums, latest, counts = np.zeros(width), np.zeros(width), np.zeros(width)
    first = done = -1
    for row in range(len(ends)):
        if firsts[row] != first or ends[row] < done:
            first = done = firsts[row]
            sums[:] = latest[:] = counts[:] = 0
        for entry in range(starts[done], starts[ends[row]]):
            sums[slots[entry]] += values[entry]
            latest[slots[entry]] = values[entry]
            counts[slots[entry]] += 1
        done = ends[row]
        for j in range(width):
            summaries[row, 0, j], summaries[row, 1, j] = sums[j] / max(counts[j], 1), latest[j]
            summaries[row, 2, j] = np.log1p(counts[j])
    return summaries.reshape(len(ends), 3 * width)
