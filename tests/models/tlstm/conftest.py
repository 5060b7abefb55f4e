import numpy as np
import pytest

from models.data.features import Features
from models.data.table import Column
from models.numerics.arrays import owners
from tests.support.cohorts import cohort_of, table_of


@pytest.fixture(scope="session")
def mixed():
    """Every column type in both tables, all driven by one severity. Patient 0 has no visits, and patient 1 nothing."""
    rng = np.random.default_rng(0)
    severity = rng.normal(size=150)
    lengths = np.append([0, 0], rng.integers(1, 12, 148))
    times = [np.cumsum(rng.exponential(30, length)) for length in lengths]

    def table(level, prefix):
        def noisy():
            return level + 0.3 * rng.normal(size=len(level))

        columns = {
            Column(f"{prefix}real", "real"): noisy(),
            Column(f"{prefix}other", "real"): -noisy(),
            Column(f"{prefix}flag", "boolean"): noisy() > 0,
            Column(f"{prefix}noted", "epistemic", sparse=True): noisy() > 1,
            Column(f"{prefix}grade", "ordinal"): np.digitize(noisy(), [-1, 0, 1]),
            Column(f"{prefix}kind", "categorical", levels=("a", "b", "c")): np.digitize(noisy(), [-0.5, 0.5]),
            Column(f"{prefix}count", "count"): rng.poisson(np.exp(1.5 + 0.8 * level)),
            Column(f"{prefix}hour", "periodic", period=24): 2 * noisy() % 24,
            Column(f"{prefix}constant", "real"): np.ones(len(level)),
            Column(f"{prefix}only", "categorical", levels=("a",)): np.zeros(len(level)),
            Column(f"{prefix}code", "code", sparse=True): rng.poisson(np.exp(level - 1)),
        }
        matrix = np.column_stack(list(columns.values())).astype(float)
        matrix[:, :-1][rng.random(matrix[:, :-1].shape) < 0.2] = np.nan
        return matrix, list(columns)

    records, columns = table(severity, "first_")
    records[1] = [0 if column.sparse else np.nan for column in columns]
    visits = table_of(*table(severity[owners(np.append(0, np.cumsum(lengths)))], ""))
    cohort = cohort_of(table_of(records, columns), visits, times)
    return Features.fit(cohort, "normal_scores").transform(cohort).inputs, severity
