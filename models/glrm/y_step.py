"""The step for Y: each column's loadings, offset and scale, given X."""

from typing import NamedTuple

import numpy as np

from models.glrm.proximal import proximal_newton
from models.glrm.regularizers import Penalty, penalty_value, prox, ridge_weight
from models.glrm.x_step import Loadings, triangle
from models.numerics.arrays import Floats
from models.numerics.jit import vector_kernel
from models.numerics.matmul import matmul


class ColumnSums(NamedTuple):
    """Over patients, for each column of the matrix. The offset is a last loading, on a factor that is always 1."""

    losses: Floats  # (columns)
    gradients: Floats  # (columns, rank + 1)
    hessians: Floats  # (columns, rank + 1, rank + 1)
    x_covariances: Floats  # (columns, rank, rank): the patients' covariances, each times its cell's curvature

    @staticmethod
    def pack(x: Floats, terms: Floats, covariance: Floats | None) -> Floats:
        """(sums, columns), to be added over blocks. Symmetric matrices are kept as triangles, which halves the work."""
        losses, gradients, curvatures = terms
        factors = np.ones((x.shape[1] + 1, len(x)))
        factors[:-1] = x.T
        a, b = triangle(len(factors))
        moments = factors[a] * factors[b]
        if covariance is not None:
            # The prior keeps X's moments small and far from singular, so single precision does, at twice the speed.
            a, b = triangle(x.shape[1])
            moments = np.concatenate([moments, covariance.T[a, b]], dtype=np.float32)
            curvatures = curvatures.astype(np.float32)
        return np.vstack([losses.sum(0), matmul(factors, gradients), matmul(np.ascontiguousarray(moments), curvatures)])

    @staticmethod
    def unpack(packed: Floats, rank: int) -> "ColumnSums":
        def square(entries: Floats, size: int) -> Floats:
            a, b = triangle(size)
            full = np.zeros((packed.shape[1], size, size))
            if len(entries):
                full[:, a, b] = full[:, b, a] = entries.T
            return full

        ends = np.cumsum([1, rank + 1, (rank + 1) * (rank + 2) // 2])
        losses, gradients, hessians, x_covariances = np.split(packed, ends)
        return ColumnSums(losses[0], gradients.T, square(hessians, rank + 1), square(x_covariances, rank))

    def variance_loss(self, y: Floats) -> Floats:
        """What the uncertainty in X adds to each column's expected loss."""
        return np.asarray(np.einsum("aj,jab,bj->j", y, self.x_covariances, y) / 2)


def propose(sums: ColumnSums, loadings: Loadings, penalty: Penalty, damping: Floats, offsets: bool) -> Loadings:
    """The offset has no regularizer, so it is eliminated by its Schur complement before the loadings' step."""
    y = np.ascontiguousarray(loadings.y.T)
    inverse = 1 / (sums.hessians[:, -1, -1] + 1e-6) if offsets else np.zeros(len(y))
    cross, offset_gradients = sums.hessians[:, :-1, -1], sums.gradients[:, -1]
    gradients = sums.gradients[:, :-1] + np.einsum("jab,jb->ja", sums.x_covariances, y)
    gradients -= cross * (offset_gradients * inverse)[:, None]
    hessians = sums.hessians[:, :-1, :-1] + sums.x_covariances - np.einsum("ja,jb,j->jab", cross, cross, inverse)
    new_y = _step_each(penalty, y, np.ascontiguousarray(gradients), np.ascontiguousarray(hessians), damping)
    shifts = (offset_gradients / damping + (cross * (new_y - y)).sum(1)) * inverse
    return Loadings(np.ascontiguousarray(new_y.T), loadings.offsets - shifts, loadings.scales)


def nearest_to_zero(penalty: Penalty, rank: int, columns: int) -> Floats:
    column = np.zeros(rank)
    prox(penalty, column, 0.0)
    return np.repeat(column[:, None], columns, axis=1)


@vector_kernel
def _step_each(penalty: Penalty, y: Floats, gradients: Floats, hessians: Floats, damping: Floats) -> Floats:
    new_y = np.empty(y.shape)
    for j in range(len(y)):
        proximal_newton(penalty, y[j], gradients[j], hessians[j], damping[j], new_y[j])
    return new_y


@vector_kernel
def penalties(penalty: Penalty, y: Floats) -> Floats:
    return np.array([penalty_value(penalty, column) for column in y.T.copy()])


@vector_kernel
def ridge_weights(penalty: Penalty, y: Floats) -> Floats:
    return np.array([ridge_weight(penalty, column) for column in y.T.copy()])
