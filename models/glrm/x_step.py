"""The row solver: each patient's factors, given Y. Fitting, encoding and imputing all go through it."""

from functools import cache
from typing import NamedTuple, Self

import numpy as np

from models.glrm.design_matrix import Matrix
from models.glrm.losses import CURVATURE, GRADIENT, LOSS, Runs, evaluate
from models.glrm.proximal import proximal_newton
from models.glrm.regularizers import Penalty, penalty_value, prox
from models.numerics.arrays import Floats, Ints
from models.numerics.jit import in_place_kernel, summing_kernel, vector_kernel
from models.numerics.matmul import affine, aligned_copy, matmul
from models.numerics.simd import WIDTH, load, store

TO_CONVERGENCE = 100
_RETRIES = 12
_TOLERANCE = 1e-9  # a step that gains less than this is the last


@cache
def triangle(size: int) -> tuple[Ints, Ints]:
    """The rows and the columns of a symmetric matrix's lower entries."""
    return np.tril_indices(size)


class Loadings(NamedTuple):
    y: Floats  # (rank, columns)
    offsets: Floats  # (columns)
    scales: Floats  # (columns): the weight of each column's loss


class YProducts(NamedTuple):
    """Y, laid out so that matrix products turn cells' gradients and curvatures into rows' gradients and Hessians."""

    transposed: Floats  # (columns, rank)
    outer: Floats  # (columns, pairs of factors): the lower triangle of y yᵀ

    @classmethod
    def of(cls, loadings: Loadings) -> Self:
        a, b = triangle(len(loadings.y))
        return cls(aligned_copy(loadings.y.T.copy()), aligned_copy((loadings.y[a] * loadings.y[b]).T.copy()))


class RowFit(NamedTuple):
    terms: Floats  # (3, patients, columns): the weighted loss, gradient and curvature of each cell
    covariance: Floats  # (patients, rank, rank), under a quadratic penalty
    penalties: Floats  # (patients): the regularizer's value
    log_determinants: Floats  # (patients): of the inverse covariance


@vector_kernel
def solve_rows(
    matrix: Matrix, runs: Runs, loadings: Loadings, y_products: YProducts, penalty: Penalty, x: Floats, steps: int
) -> RowFit:
    """Improve `x` in place. No row's arithmetic depends on another's."""
    patients, rank = x.shape
    terms, u = np.empty((3, patients, len(loadings.offsets))), np.empty(len(loadings.offsets))
    covariance, log_determinants = np.empty((patients, rank, rank)), np.empty(patients)
    objectives, penalties = np.empty(patients), np.empty(patients)
    damped, new_x = np.empty((rank, rank)), np.empty(rank)
    for i in range(patients):
        prox(penalty, x[i], 0.0)
        objectives[i] = _row_loss(matrix, runs, loadings, i, x[i], u, terms) + penalty_value(penalty, x[i])
    active, n_active = np.arange(patients), patients  # the rows that have not converged
    for _ in range(steps):
        gradients = _matmul_rows(terms[GRADIENT], active[:n_active], y_products.transposed)
        hessians = _matmul_rows(terms[CURVATURE], active[:n_active], y_products.outer)
        n_active = 0
        for k, i in enumerate(active[: len(gradients)]):
            for retry in range(_RETRIES):
                hessian = damped if retry else covariance[i]  # only the undamped Hessian gives the covariance
                _unfold(hessians[k], hessian)
                log_determinant = proximal_newton(penalty, x[i], gradients[k], hessian, 4.0**retry, new_x)
                if not retry:
                    log_determinants[i] = log_determinant
                loss = _row_loss(matrix, runs, loadings, i, new_x, u, terms)
                gain = objectives[i] - loss - penalty_value(penalty, new_x)
                if gain > -_TOLERANCE:
                    objectives[i] -= gain
                    _copy(new_x, x[i])
                    break
            else:
                _row_loss(matrix, runs, loadings, i, x[i], u, terms)
            penalties[i] = penalty_value(penalty, x[i])
            if gain > _TOLERANCE:
                active[n_active] = i
                n_active += 1
        if not n_active:
            break
    return RowFit(terms, covariance, penalties, log_determinants)


def linear_predictor(x: Floats, loadings: Loadings) -> Floats:
    """XY plus the offsets."""
    return affine(x, loadings.y, loadings.offsets)


@vector_kernel
def cell_terms(matrix: Matrix, runs: Runs, scales: Floats, u: Floats) -> Floats:
    """(3, patients, columns): the weighted loss, gradient and curvature of each cell."""
    terms = np.empty((3, len(u), len(scales)))
    for i in range(len(u)):
        evaluate(runs, u[i], matrix.values[i], matrix.weights[i], scales, (terms[0, i], terms[1, i], terms[2, i]))
    return terms


@in_place_kernel
def _row_loss(matrix: Matrix, runs: Runs, loadings: Loadings, i: int, x: Floats, u: Floats, terms: Floats) -> float:
    """Of the patient `i` at `x`. It overwrites `u`, and that patient's `terms`."""
    for j in range(0, len(u), WIDTH):
        total = load(loadings.offsets, (j,))
        for a in range(len(x)):
            total = total + x[a] * load(loadings.y, (a, j))
        store(u, (j,), total)
    evaluate(runs, u, matrix.values[i], matrix.weights[i], loadings.scales, (terms[0, i], terms[1, i], terms[2, i]))
    return _total(terms[LOSS, i])


@vector_kernel
def _matmul_rows(left: Floats, rows: Ints, right: Floats) -> Floats:
    """`left[rows] @ right`, for ascending rows."""
    if len(rows) == len(left):
        return matmul(left, right)
    chosen = np.empty((len(rows), left.shape[1]))
    for k, row in enumerate(rows):
        _copy(left[row], chosen[k])
    return matmul(chosen, right)


@in_place_kernel
def _unfold(entries: Floats, square: Floats) -> None:
    for a in range(len(square)):
        for b in range(a + 1):
            square[a, b] = square[b, a] = entries[a * (a + 1) // 2 + b]


@summing_kernel
def _total(terms: Floats) -> float:
    total = 0.0
    for j in range(len(terms)):
        total += terms[j]
    return total


@in_place_kernel
def _copy(source: Floats, target: Floats) -> None:
    """Assigning to a slice takes seconds longer to compile, and is slower to run."""
    for j in range(len(source)):
        target[j] = source[j]
