"""Work on the matrix in blocks of rows that fit the processor's cache, on every core."""

from collections.abc import Callable, Iterator

from models.numerics.threads import Result, in_order


def in_blocks(work: Callable[[slice], Result], rows: int, columns: int) -> Iterator[Result]:
    """The blocks and the order of their results do not depend on the number of threads, and so neither do sums."""
    size = min(max(2**17 // columns, 64), 1024)
    return in_order(work, (slice(first, min(first + size, rows)) for first in range(0, rows, size)))
