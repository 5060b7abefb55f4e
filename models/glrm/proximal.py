"""One step for a row of X or a column of Y: minimise its regularizer plus a quadratic model of its loss."""

import numpy as np

from models.glrm.regularizers import Kind, Penalty, prox, ridge_weight
from models.numerics.arrays import Floats
from models.numerics.inverse import invert
from models.numerics.jit import in_place_kernel, vector_kernel

_PROXIMAL_STEPS = 30
_RIDGE = 1e-10  # keeps a step finite along directions that neither data nor penalty pin down


@vector_kernel
def proximal_newton(
    penalty: Penalty, x: Floats, gradient: Floats, hessian: Floats, damping: float, new_x: Floats
) -> float:
    """Write the new `x` to `new_x`, with the Hessian multiplied by `damping`.

    A Newton step leaves the inverse of the penalised Hessian in its place, and returns the log determinant.
    """
    trace = 0.0
    for a in range(len(x)):
        for b in range(len(x)):
            hessian[a, b] *= damping
        trace += hessian[a, a]
    for a in range(len(x)):
        hessian[a, a] += _RIDGE * (trace + damping)
    if penalty.kind == Kind.NONE or penalty.kind == Kind.QUADRATIC or penalty.kind == Kind.STUDENT:
        return _newton(ridge_weight(penalty, x), x, gradient, hessian, new_x)
    if penalty.kind == Kind.ONE_HOT:
        _best_vertex(x, gradient, hessian, new_x)
    else:
        _proximal_gradient(penalty, x, gradient, hessian, new_x)
    return 0.0


@in_place_kernel
def _newton(weight: float, x: Floats, gradient: Floats, hessian: Floats, new_x: Floats) -> float:
    for a in range(len(x)):
        hessian[a, a] += weight
    log_determinant = invert(hessian, new_x)
    for a in range(len(x)):
        change = 0.0
        for b in range(len(x)):
            change += hessian[a, b] * (gradient[b] + weight * x[b])
        new_x[a] = x[a] - change
    return log_determinant


@vector_kernel
def _proximal_gradient(penalty: Penalty, x: Floats, gradient: Floats, hessian: Floats, new_x: Floats) -> None:
    rank = len(x)
    lipschitz = 0.0
    for a in range(rank):
        new_x[a] = x[a]
        row_sum = 0.0
        for b in range(rank):
            row_sum += abs(hessian[a, b])
        lipschitz = max(lipschitz, row_sum)  # no eigenvalue is larger
    trial = np.empty(rank)
    for _ in range(_PROXIMAL_STEPS):
        for a in range(rank):
            trial[a] = new_x[a] - gradient[a] / lipschitz
        for b in range(rank):
            shift = (new_x[b] - x[b]) / lipschitz
            if shift:
                for a in range(rank):
                    trial[a] -= hessian[b, a] * shift
        prox(penalty, trial, 1 / lipschitz)
        change = 0.0
        for a in range(rank):
            change += (trial[a] - new_x[a]) ** 2
            new_x[a] = trial[a]
        if lipschitz * change < 1e-14:
            return


@in_place_kernel
def _best_vertex(x: Floats, gradient: Floats, hessian: Floats, new_x: Floats) -> None:
    """Short steps never leave a vertex, and there are few enough to try them all."""
    best, lowest = 0, np.inf
    for a in range(len(x)):
        objective = gradient[a] + hessian[a, a] / 2
        for b in range(len(x)):
            objective -= hessian[a, b] * x[b]
        if objective < lowest:
            best, lowest = a, objective
    for a in range(len(x)):
        new_x[a] = 1.0 if a == best else 0.0
