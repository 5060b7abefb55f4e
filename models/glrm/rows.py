"""The row solver: each patient's factors, given Y. Fitting, encoding and imputing all go through it."""

from typing import NamedTuple

import numpy as np

from models.arrays import Floats
from models.compiled import summing_kernel, vector_kernel
from models.glrm.losses import Runs, evaluate
from models.glrm.regularizers import Penalty, cost, prox
from models.glrm.steps import step

TO_CONVERGENCE = 100
_RETRIES = 12
_SETTLED = 1e-9  # a step that gains less than this is the last


class Matrix(NamedTuple):
    values: Floats  # (patients, columns), float32
    weights: Floats  # (patients, columns), float32; 0 where a value is missing

    def rows(self, rows: slice) -> "Matrix":
        return Matrix(self.values[rows], self.weights[rows])


class Loadings(NamedTuple):
    y: Floats  # (rank, columns)
    offsets: Floats  # (columns)
    scales: Floats  # (columns): the weight of each column's loss


class Solved(NamedTuple):
    terms: Floats  # (patients, 3, columns): the weighted loss, slope and curvature of each cell
    covariance: Floats  # (patients, rank, rank), under a quadratic penalty
    costs: Floats  # (patients): the regularizer's value
    log_determinants: Floats  # (patients): of the inverse covariance


@vector_kernel
def solve_rows(matrix: Matrix, runs: Runs, loadings: Loadings, penalty: Penalty, x: Floats, steps: int) -> Solved:
    """Improve `x` in place. No row's arithmetic depends on another's."""
    (patients, rank), columns = x.shape, len(loadings.offsets)
    terms, covariance = np.empty((patients, 3, columns)), np.empty((patients, rank, rank))
    costs, log_determinants = np.empty(patients), np.empty(patients)
    u, slope, curvature, moved = np.empty(columns), np.empty(rank), np.empty((rank, rank)), np.empty(rank)
    for i in range(patients):
        row, values, weights = x[i], matrix.values[i], matrix.weights[i]
        prox(penalty, row, 0.0)
        objective = _row_loss(runs, loadings, row, values, weights, u, terms[i]) + cost(penalty, row)
        for _ in range(steps):
            _parabola(loadings.y, terms[i, 1], terms[i, 2], u, slope, curvature)
            gain = 0.0
            for retry in range(_RETRIES):
                # Only the undamped curvature gives the covariance.
                inverse = np.empty((rank, rank)) if retry else covariance[i]
                _copy(curvature.ravel(), inverse.ravel())
                log_determinant = step(penalty, row, slope, inverse, 4.0**retry, moved)
                log_determinants[i] = log_determinants[i] if retry else log_determinant
                gain = objective - _row_loss(runs, loadings, moved, values, weights, u, terms[i]) - cost(penalty, moved)
                if gain > -_SETTLED:
                    objective -= gain
                    _copy(moved, row)
                    break
            else:
                _row_loss(runs, loadings, row, values, weights, u, terms[i])
            if not gain > _SETTLED:
                break
        costs[i] = cost(penalty, row)
    return Solved(terms, covariance, costs, log_determinants)


@vector_kernel
def products(x: Floats, loadings: Loadings) -> Floats:
    """XY plus the offsets. BLAS would round a row differently in batches of different sizes."""
    u = np.empty((len(x), len(loadings.offsets)))
    for i in range(len(x)):
        _product(x[i], loadings, u[i])
    return u


@vector_kernel
def cell_terms(matrix: Matrix, runs: Runs, scales: Floats, u: Floats) -> Floats:
    """(patients, 3, columns): the weighted loss, slope and curvature of each cell."""
    terms = np.empty((len(u), 3, len(scales)))
    for i in range(len(u)):
        evaluate(runs, u[i], matrix.values[i], matrix.weights[i], scales, terms[i])
    return terms


@vector_kernel
def _row_loss(
    runs: Runs, loadings: Loadings, x: Floats, values: Floats, weights: Floats, u: Floats, terms: Floats
) -> float:
    _product(x, loadings, u)
    evaluate(runs, u, values, weights, loadings.scales, terms)
    return _total(terms[0])


@vector_kernel
def _product(x: Floats, loadings: Loadings, u: Floats) -> None:
    _copy(loadings.offsets, u)
    for a in range(len(x)):
        factor, y = x[a], loadings.y[a]
        for j in range(len(u)):
            u[j] += factor * y[j]


@summing_kernel
def _parabola(y: Floats, slopes: Floats, curvatures: Floats, bent: Floats, slope: Floats, curvature: Floats) -> None:
    """Y slopes and Y diag(curvatures) Yᵀ. Four sums run together, so that memory is read less often."""
    for a in range(len(y)):
        total = 0.0
        for j in range(len(bent)):
            total += slopes[j] * y[a, j]
        slope[a] = total
        for j in range(len(bent)):
            bent[j] = curvatures[j] * y[a, j]
        for b0 in range(0, a + 1, 4):
            b1, b2, b3 = min(b0 + 1, a), min(b0 + 2, a), min(b0 + 3, a)
            sum0 = sum1 = sum2 = sum3 = 0.0
            for j in range(len(bent)):
                sum0 += bent[j] * y[b0, j]
                sum1 += bent[j] * y[b1, j]
                sum2 += bent[j] * y[b2, j]
                sum3 += bent[j] * y[b3, j]
            curvature[a, b0], curvature[a, b1], curvature[a, b2], curvature[a, b3] = sum0, sum1, sum2, sum3
        for b in range(a):
            curvature[b, a] = curvature[a, b]


@summing_kernel
def _total(terms: Floats) -> float:
    total = 0.0
    for j in range(len(terms)):
        total += terms[j]
    return total


@vector_kernel
def _copy(source: Floats, target: Floats) -> None:
    """Assigning to a slice takes seconds longer to compile, and is slower to run."""
    for j in range(len(source)):
        target[j] = source[j]
