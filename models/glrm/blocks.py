"""Work on the matrix in blocks of rows that fit the processor's cache, on every core."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from threading import Lock
from typing import TypeVar

import scipy.linalg  # noqa: F401 (its own copy of BLAS can be limited only once it is loaded)
from numba import config
from threadpoolctl import threadpool_limits

Result = TypeVar("Result")


class _OneBlasThread:
    """BLAS rounds differently on several threads. The limit is the process's, so only its last user may lift it."""

    def __init__(self) -> None:
        self._lock, self._limits, self._users = Lock(), ExitStack(), 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limits.enter_context(threadpool_limits(1, "blas"))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limits.close()


one_blas_thread = _OneBlasThread()


def in_blocks(work: Callable[[slice], Result], rows: int, columns: int) -> Iterator[Result]:
    """The blocks and the order of their results do not depend on the number of threads, and so neither do sums."""
    size = min(max(2**17 // columns, 64), 1024)
    blocks = [slice(first, min(first + size, rows)) for first in range(0, rows, size)]
    if len(blocks) < 2 or config.NUMBA_NUM_THREADS == 1:
        yield from map(work, blocks)
    else:
        with ThreadPoolExecutor(config.NUMBA_NUM_THREADS) as pool:
            yield from pool.map(work, blocks)
