"""The step for Y: each column's loadings, offset and scale, given X."""

from typing import NamedTuple

import numpy as np

from models.glrm.proximal import step
from models.glrm.regularizers import Penalty, cost, prox, stiffness
from models.glrm.x_step import Loadings
from models.numerics.arrays import Floats
from models.numerics.jit import vector_kernel
from models.numerics.matmul import matmul


class Sums(NamedTuple):
    """Over patients, for each column of the matrix. The offset is a last loading, on a factor that is always 1."""

    losses: Floats  # (columns)
    slopes: Floats  # (columns, rank + 1)
    curvatures: Floats  # (columns, rank + 1, rank + 1)
    blur: Floats  # (columns, rank, rank): uncertainty in X adds yᵀ blur y / 2 to the expected loss

    @staticmethod
    def packed(x: Floats, terms: Floats, covariance: Floats | None) -> Floats:
        """(sums, columns), to be added over blocks. Symmetric matrices are kept as triangles, which halves the work."""
        x = np.column_stack([x, np.ones(len(x))])
        a, b = np.triu_indices(x.shape[1])
        moments = x[:, a] * x[:, b]
        if covariance is not None:
            inner = b < covariance.shape[1]
            moments = np.hstack([moments, covariance[:, a[inner], b[inner]]])
        return np.vstack([terms[0].sum(0), matmul(x.T.copy(), terms[1]), matmul(moments.T.copy(), terms[2])])

    @staticmethod
    def unpack(packed: Floats, rank: int) -> "Sums":
        def square(triangle: Floats, size: int) -> Floats:
            full, (a, b) = np.zeros((packed.shape[1], size, size)), np.triu_indices(size)
            if len(triangle):
                full[:, a, b] = full[:, b, a] = triangle.T
            return full

        losses, slopes, curvatures, blur = np.split(packed, np.cumsum([1, rank + 1, (rank + 1) * (rank + 2) // 2]))
        return Sums(losses[0], slopes.T, square(curvatures, rank + 1), square(blur, rank))

    def blurring(self, y: Floats) -> Floats:
        return np.asarray(np.einsum("aj,jab,bj->j", y, self.blur, y) / 2)


def propose(sums: Sums, loadings: Loadings, penalty: Penalty, damping: Floats, offsets: bool) -> Loadings:
    """The offset has no regularizer, so it is solved for and eliminated before the loadings take their step."""
    y = np.ascontiguousarray(loadings.y.T)
    inverse = offsets / (sums.curvatures[:, -1, -1] + 1e-6)
    shared, offset_slopes = sums.curvatures[:, :-1, -1], sums.slopes[:, -1]
    slopes = sums.slopes[:, :-1] + np.einsum("jab,jb->ja", sums.blur, y) - shared * (offset_slopes * inverse)[:, None]
    curvatures = sums.curvatures[:, :-1, :-1] + sums.blur - np.einsum("ja,jb,j->jab", shared, shared, inverse)
    moved = _step_each(penalty, y, np.ascontiguousarray(slopes), np.ascontiguousarray(curvatures), damping)
    shifts = (offset_slopes / damping + (shared * (moved - y)).sum(1)) * inverse
    return Loadings(np.ascontiguousarray(moved.T), loadings.offsets - shifts, loadings.scales)


def costs(penalty: Penalty, y: Floats) -> Floats:
    return _measure_each(penalty, np.ascontiguousarray(y.T))[0]


def stiffnesses(penalty: Penalty, y: Floats) -> Floats:
    return _measure_each(penalty, np.ascontiguousarray(y.T))[1]


def nearest_to_zero(penalty: Penalty, rank: int, columns: int) -> Floats:
    column = np.zeros(rank)
    prox(penalty, column, 0.0)
    return np.repeat(column[:, None], columns, axis=1)


@vector_kernel
def _step_each(penalty: Penalty, y: Floats, slopes: Floats, curvatures: Floats, damping: Floats) -> Floats:
    moved = np.empty(y.shape)
    for j in range(len(y)):
        step(penalty, y[j], slopes[j], curvatures[j], damping[j], moved[j])
    return moved


@vector_kernel
def _measure_each(penalty: Penalty, y: Floats) -> tuple[Floats, Floats]:
    each_cost, each_stiffness = np.empty(len(y)), np.empty(len(y))
    for j in range(len(y)):
        each_cost[j], each_stiffness[j] = cost(penalty, y[j]), stiffness(penalty, y[j])
    return each_cost, each_stiffness
