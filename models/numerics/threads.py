"""Work on every core, with results that do not depend on how many there are."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from threading import Lock, local
from typing import TypeVar

from numba import config
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_this_thread = local()


def in_order(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on threads. Only a few items are taken ahead, and work within such work stays on its thread."""
    threads = config.NUMBA_NUM_THREADS
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < 2 or threads == 1 or hasattr(_this_thread, "pooled"):
        yield from map(work, chain(first, items))
        return
    with ThreadPoolExecutor(threads, initializer=lambda: setattr(_this_thread, "pooled", True)) as pool:
        running = deque[Future[Result]]()
        for item in chain(first, items):
            running.append(pool.submit(work, item))
            if len(running) == 2 * threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def in_blocks(work: Callable[[slice], Result], rows: int, columns: int) -> Iterator[Result]:
    """`in_order` on blocks of a matrix's rows that fit the processor's cache, whatever the number of threads."""
    size = min(max(2**17 // columns, 64), 1024)
    return in_order(work, (slice(first, min(first + size, rows)) for first in range(0, rows, size)))


class _OneLibraryThread:
    """BLAS and OpenMP round differently on several threads.

    OpenMP's limit is the calling thread's, but that of BLAS is the process's, so only its last user may lift it.
    """

    def __init__(self) -> None:
        self._lock, self._limits, self._users = Lock(), ExitStack(), 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        import sklearn.cluster  # noqa: F401 (it loads OpenMP and SciPy's BLAS, which only then can be limited)

        with self._lock:
            if not self._users:
                self._limits.enter_context(ThreadpoolController().select(user_api="blas").limit(limits=1))
            self._users += 1
        try:
            with ThreadpoolController().select(user_api="openmp").limit(limits=1):
                yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limits.close()


one_library_thread = _OneLibraryThread()
