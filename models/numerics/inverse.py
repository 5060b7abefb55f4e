"""The inverse of small positive definite matrices, for which a call to LAPACK costs more than its work."""

import numpy as np

from models.numerics.arrays import Floats
from models.numerics.jit import inlined


@inlined
def invert(matrices: Floats) -> Floats:
    """Gauss-Jordan in place, on (size, size, matrices), with no need to swap rows. Returns the log determinants."""
    size, _, count = matrices.shape
    log_determinants, factors = np.zeros(count), np.empty(count)
    for pivot in range(size):
        for m in range(count):
            log_determinants[m] += np.log(abs(matrices[pivot, pivot, m]))
            factors[m] = 1 / matrices[pivot, pivot, m]
            matrices[pivot, pivot, m] = 1
        for b in range(size):
            for m in range(count):
                matrices[pivot, b, m] *= factors[m]
        for a in range(size):
            if a == pivot:
                continue
            for m in range(count):
                factors[m] = matrices[a, pivot, m]
                matrices[a, pivot, m] = 0
            for b in range(size):
                for m in range(count):
                    matrices[a, b, m] -= factors[m] * matrices[pivot, b, m]
    return log_determinants
