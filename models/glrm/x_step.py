"""The row solver: each patient's factors, given Y. Fitting, encoding and imputing all go through it."""

from typing import NamedTuple, Self

import numpy as np

from models.glrm.losses import Runs, evaluate
from models.glrm.proximal import step
from models.glrm.regularizers import Penalty, cost, prox
from models.numerics.arrays import Floats, Ints
from models.numerics.jit import summing_kernel, vector_kernel
from models.numerics.matmul import affine, aligned_copy, matmul
from models.numerics.simd import WIDTH, load, store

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


class Parabolas(NamedTuple):
    """Y, laid out so that matrix products turn the cells' slopes and curvatures into each patient's."""

    slopes: Floats  # (columns, rank)
    curvatures: Floats  # (columns, pairs of factors): the lower triangle of y yᵀ

    @classmethod
    def of(cls, loadings: Loadings) -> Self:
        y, (a, b) = loadings.y, np.tril_indices(len(loadings.y))
        return cls(aligned_copy(y.T.copy()), aligned_copy((y[a] * y[b]).T.copy()))


class Solved(NamedTuple):
    terms: Floats  # (3, patients, columns): the weighted loss, slope and curvature of each cell
    covariance: Floats  # (patients, rank, rank), under a quadratic penalty
    costs: Floats  # (patients): the regularizer's value
    log_determinants: Floats  # (patients): of the inverse covariance


@vector_kernel
def solve_rows(
    matrix: Matrix, runs: Runs, loadings: Loadings, parabolas: Parabolas, penalty: Penalty, x: Floats, steps: int
) -> Solved:
    """Improve `x` in place. No row's arithmetic depends on another's."""
    (patients, rank), columns = x.shape, len(loadings.offsets)
    terms, covariance = np.empty((3, patients, columns)), np.empty((patients, rank, rank))
    objectives, costs, log_determinants = np.empty(patients), np.empty(patients), np.empty(patients)
    u, spare, moved = np.empty(columns), np.empty((rank, rank)), np.empty(rank)
    for i in range(patients):
        prox(penalty, x[i], 0.0)
        objectives[i] = _row_loss(matrix, runs, loadings, i, x[i], u, terms) + cost(penalty, x[i])
    unsettled, n_unsettled = np.arange(patients), patients
    for _ in range(steps):
        slopes = _matmul_rows(terms[1], unsettled[:n_unsettled], parabolas.slopes)
        curvatures = _matmul_rows(terms[2], unsettled[:n_unsettled], parabolas.curvatures)
        n_unsettled = 0
        for place in range(len(slopes)):
            i, gain = unsettled[place], 0.0
            for retry in range(_RETRIES):
                # Only the undamped curvature gives the covariance.
                inverse = spare if retry else covariance[i]
                _unfold(curvatures[place], inverse)
                log_determinant = step(penalty, x[i], slopes[place], inverse, 4.0**retry, moved)
                log_determinants[i] = log_determinants[i] if retry else log_determinant
                gain = objectives[i] - _row_loss(matrix, runs, loadings, i, moved, u, terms) - cost(penalty, moved)
                if gain > -_SETTLED:
                    objectives[i] -= gain
                    _copy(moved, x[i])
                    break
            else:
                _row_loss(matrix, runs, loadings, i, x[i], u, terms)
            costs[i], unsettled[n_unsettled] = cost(penalty, x[i]), i
            n_unsettled += gain > _SETTLED
        if not n_unsettled:
            break
    return Solved(terms, covariance, costs, log_determinants)


def products(x: Floats, loadings: Loadings) -> Floats:
    """XY plus the offsets."""
    return affine(x, loadings.y, loadings.offsets)


@vector_kernel
def cell_terms(matrix: Matrix, runs: Runs, scales: Floats, u: Floats) -> Floats:
    """(3, patients, columns): the weighted loss, slope and curvature of each cell."""
    terms = np.empty((3, len(u), len(scales)))
    for i in range(len(u)):
        evaluate(runs, u[i], matrix.values[i], matrix.weights[i], scales, (terms[0, i], terms[1, i], terms[2, i]))
    return terms


@vector_kernel
def _row_loss(matrix: Matrix, runs: Runs, loadings: Loadings, i: int, x: Floats, u: Floats, terms: Floats) -> float:
    """Of the patient `i` at `x`. It overwrites `u`, and that patient's `terms`."""
    for j in range(0, len(u), WIDTH):
        total = load(loadings.offsets, (j,))
        for a in range(len(x)):
            total = total + x[a] * load(loadings.y, (a, j))
        store(u, (j,), total)
    evaluate(runs, u, matrix.values[i], matrix.weights[i], loadings.scales, (terms[0, i], terms[1, i], terms[2, i]))
    return _total(terms[0, i])


@vector_kernel
def _matmul_rows(left: Floats, rows: Ints, right: Floats) -> Floats:
    """`left[rows] @ right`, for ascending rows."""
    chosen = left if len(rows) == len(left) else np.empty((len(rows), left.shape[1]))
    if len(rows) < len(left):
        for place, row in enumerate(rows):
            _copy(left[row], chosen[place])
    return matmul(chosen, right)


@vector_kernel
def _unfold(triangle: Floats, square: Floats) -> None:
    for a in range(len(square)):
        for b in range(a + 1):
            square[a, b] = square[b, a] = triangle[a * (a + 1) // 2 + b]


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
