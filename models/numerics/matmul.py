"""Matrix products whose every entry is one sum in one order. BLAS would round a row by the rows that come with it."""

import numpy as np
from numpy.typing import DTypeLike

from models.numerics.arrays import Floats, Ints
from models.numerics.jit import in_place_kernel, vector_kernel
from models.numerics.simd import WIDTH, load, store

_LINE_BYTES = 64
_DEPTH = 128  # rows of the right matrix that stay in the fastest cache


@in_place_kernel
def add_product(total: Floats, left: Floats, right: Floats) -> None:
    """`total += left @ right`. Four rows go together, and the last one stands in for any that are lacking."""
    last, depth = len(left) - 1, len(right)
    for first in range(0, depth, _DEPTH):
        for j in range(0, right.shape[1], WIDTH):
            for a in range(0, last + 1, 4):
                b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
                sums = load(total, (a, j)), load(total, (b, j)), load(total, (c, j)), load(total, (d, j))
                for k in range(first, min(first + _DEPTH, depth)):
                    lanes, at = load(right, (k, j)), np.uint64(k)  # unsigned, to spare the check for a negative index
                    sums = (
                        sums[0] + left[a, at] * lanes,
                        sums[1] + left[b, at] * lanes,
                        sums[2] + left[c, at] * lanes,
                        sums[3] + left[d, at] * lanes,
                    )
                store(total, (a, j), sums[0])
                store(total, (b, j), sums[1])
                store(total, (c, j), sums[2])
                store(total, (d, j), sums[3])


@vector_kernel
def matmul(left: Floats, right: Floats) -> Floats:
    product = aligned(len(left), right.shape[1], right.dtype)
    product[:] = 0
    add_product(product, left, right)
    return product


@vector_kernel
def affine(rows: Floats, matrix: Floats, bias: Floats) -> Floats:
    """`rows @ matrix + bias`."""
    product = aligned(len(rows), len(bias), matrix.dtype)
    for row in range(len(rows)):
        for j in range(0, len(bias), WIDTH):
            store(product, (row, j), load(bias, (j,)))
    add_product(product, rows, matrix)
    return product


@vector_kernel
def sparse_product(rows: Ints, columns: Ints, values: Floats, n_rows: int, dense: Floats) -> Floats:
    """The left matrix is given as a list of entries. It is quickest where those of a row lie together."""
    product = aligned(n_rows, dense.shape[1], dense.dtype)
    product[:] = 0
    end = 0
    while end < len(values):
        first, row = end, rows[end]
        while end < len(values) and rows[end] == row:
            end += 1
        for j in range(0, dense.shape[1], WIDTH):
            total = load(product, (row, j))
            for entry in range(np.uint64(first), np.uint64(end)):
                total = total + values[entry] * load(dense, (columns[entry], j))
            store(product, (row, j), total)
    return product


@vector_kernel
def aligned(n_rows: int, n_columns: int, dtype: DTypeLike) -> Floats:
    """An empty matrix that starts at a cache line. Lanes that straddle two lines take twice as long to move."""
    size = n_rows * n_columns
    spacious = np.empty(size + _LINE_BYTES, dtype)
    first = -np.int64(spacious.ctypes.data) % _LINE_BYTES // spacious.itemsize
    return spacious[first : first + size].reshape(n_rows, n_columns)


@vector_kernel
def aligned_copy(matrix: Floats) -> Floats:
    copy = aligned(len(matrix), matrix.shape[1], matrix.dtype)
    for row in range(len(matrix)):
        for j in range(matrix.shape[1]):
            copy[row, j] = matrix[row, j]
    return copy
