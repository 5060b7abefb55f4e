"""Work on the matrix in blocks of rows that fit the processor's cache, on every core."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from numba import config

Result = TypeVar("Result")


def in_blocks(work: Callable[[slice], Result], rows: int, columns: int) -> Iterator[Result]:
    """The blocks and the order of their results do not depend on the number of threads, and so neither do sums."""
    size = min(max(2**17 // columns, 64), 1024)
    blocks = [slice(first, min(first + size, rows)) for first in range(0, rows, size)]
    if len(blocks) < 2 or config.NUMBA_NUM_THREADS == 1:
        yield from map(work, blocks)
    else:
        with ThreadPoolExecutor(config.NUMBA_NUM_THREADS) as pool:
            yield from pool.map(work, blocks)
