"""The inverse of small positive definite matrices, for which a call to LAPACK costs more than its work.

Sweeping each pivot of the lower triangle (Goodnight, 1979) leaves the negative inverse there. The two functions differ
in what is vectorised: a row of one matrix, or the same entry of many.
"""

import numpy as np

from models.numerics.arrays import Floats
from models.numerics.jit import in_place_kernel
from models.numerics.simd import load, store


@in_place_kernel
def invert(matrix: Floats, column: Floats) -> float:
    """Returns the log determinant. `column` is room to work in."""
    size, log_determinant = len(matrix), 0.0
    for pivot in range(size):
        log_determinant += np.log(abs(matrix[pivot, pivot]))
        reciprocal = 1 / matrix[pivot, pivot]
        for a in range(size):
            column[a] = matrix[max(a, pivot), min(a, pivot)]
        for a in range(size):
            factor = column[a] * reciprocal
            for b in range(np.uint64(a + 1)):  # unsigned, to spare the check for a negative index
                matrix[a, b] -= factor * column[b]
        for a in range(size):
            matrix[max(a, pivot), min(a, pivot)] = column[a] * reciprocal
        matrix[pivot, pivot] = -reciprocal
    for a in range(size):
        for b in range(a + 1):
            matrix[a, b] = matrix[b, a] = -matrix[a, b]
    return log_determinant


@in_place_kernel
def invert_each(matrices: Floats, columns: Floats, log_determinants: Floats) -> None:
    """Of (size, size, WIDTH), with (size, WIDTH) to work in. It adds to as many `log_determinants` as there are."""
    size = len(matrices)
    for pivot in range(size):
        for m in range(len(log_determinants)):
            log_determinants[m] += np.log(abs(matrices[pivot, pivot, m]))
        reciprocals = 1 / load(matrices, (pivot, pivot, 0))
        for a in range(size):
            store(columns, (a, 0), load(matrices, (max(a, pivot), min(a, pivot), 0)))
        for a in range(size):
            factors = load(columns, (a, 0)) * reciprocals
            for b in range(a + 1):
                store(matrices, (a, b, 0), load(matrices, (a, b, 0)) - factors * load(columns, (b, 0)))
        for a in range(size):
            store(matrices, (max(a, pivot), min(a, pivot), 0), load(columns, (a, 0)) * reciprocals)
        store(matrices, (pivot, pivot, 0), -1 * reciprocals)
    for a in range(size):
        for b in range(a + 1):
            entries = -1 * load(matrices, (a, b, 0))
            store(matrices, (a, b, 0), entries)
            store(matrices, (b, a, 0), entries)
