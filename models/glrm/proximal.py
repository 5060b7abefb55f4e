"""One step for a row of X or a column of Y: minimise its regularizer plus a parabola that stands in for its loss."""

import numpy as np

from models.glrm.regularizers import Kind, Penalty, prox, stiffness
from models.numerics.arrays import Floats
from models.numerics.inverse import invert
from models.numerics.jit import vector_kernel

_PROXIMAL_STEPS = 30
_RIDGE = 1e-10  # keeps a step finite along directions that neither data nor penalty pin down


@vector_kernel
def step(penalty: Penalty, x: Floats, slope: Floats, curvature: Floats, damping: float, moved: Floats) -> float:
    """Write the new `x` to `moved`, with the curvature multiplied by `damping`.

    A Newton step leaves the inverse of the penalised curvature in its place, and returns the log determinant.
    """
    rank, size = len(x), 0.0
    for a in range(rank):
        for b in range(rank):
            curvature[a, b] *= damping
        size += curvature[a, a]
    for a in range(rank):
        curvature[a, a] += _RIDGE * (size + damping)
    if penalty.kind == Kind.NONE or penalty.kind == Kind.QUADRATIC or penalty.kind == Kind.STUDENT:
        return _newton(stiffness(penalty, x), x, slope, curvature, moved)
    if penalty.kind == Kind.ONE_HOT:
        _best_corner(x, slope, curvature, moved)
    else:
        _proximal_gradient(penalty, x, slope, curvature, moved)
    return 0.0


@vector_kernel
def _newton(weight: float, x: Floats, slope: Floats, curvature: Floats, moved: Floats) -> float:
    for a in range(len(x)):
        curvature[a, a] += weight
    log_determinant = float(invert(np.expand_dims(curvature, 2))[0])
    for a in range(len(x)):
        for b in range(a):
            curvature[a, b] = curvature[b, a]  # or rounding would leave the inverse unsymmetric
    for a in range(len(x)):
        change = 0.0
        for b in range(len(x)):
            change += curvature[a, b] * (slope[b] + weight * x[b])
        moved[a] = x[a] - change
    return log_determinant


@vector_kernel
def _proximal_gradient(penalty: Penalty, x: Floats, slope: Floats, curvature: Floats, moved: Floats) -> None:
    rank, steepest = len(x), 0.0
    for a in range(rank):
        moved[a], reach = x[a], 0.0
        for b in range(rank):
            reach += abs(curvature[a, b])
        steepest = max(steepest, reach)  # no eigenvalue is larger
    trial = np.empty(rank)
    for _ in range(_PROXIMAL_STEPS):
        for a in range(rank):
            trial[a] = moved[a] - slope[a] / steepest
        for b in range(rank):
            shift = (moved[b] - x[b]) / steepest
            if shift:
                for a in range(rank):
                    trial[a] -= curvature[b, a] * shift
        prox(penalty, trial, 1 / steepest)
        change = 0.0
        for a in range(rank):
            change, moved[a] = change + (trial[a] - moved[a]) ** 2, trial[a]
        if steepest * change < 1e-14:
            return


@vector_kernel
def _best_corner(x: Floats, slope: Floats, curvature: Floats, moved: Floats) -> None:
    """Short steps never leave a corner, and there are few enough to try them all."""
    best, lowest = 0, np.inf
    for a in range(len(x)):
        height = slope[a] + curvature[a, a] / 2
        for b in range(len(x)):
            height -= curvature[a, b] * x[b]
        if height < lowest:
            best, lowest = a, height
    for a in range(len(x)):
        moved[a] = a == best
