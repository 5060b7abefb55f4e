"""Array types, and runs of positions that lie end to end."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.signedinteger[Any]]
Bools = NDArray[np.bool_]


class Growing:
    """An array that grows in place. Joining its pieces at the end would hold every number twice."""

    def __init__(self, dtype: DTypeLike) -> None:
        self._dtype, self._bytes = dtype, bytearray()

    def extend(self, piece: NDArray[Any]) -> None:
        self._bytes += np.ascontiguousarray(piece, self._dtype).data

    def whole(self) -> NDArray[Any]:
        return np.frombuffer(self._bytes, self._dtype)


def starts_of(lengths: Ints) -> Ints:
    """Where each of several consecutive runs begins, and where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def owners(starts: Ints) -> Ints:
    """The run that each position belongs to."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def take_runs(starts: Ints, runs: Ints) -> tuple[Ints, Ints]:
    """The starts that the chosen runs have when laid end to end, and the positions that they come from."""
    lengths = starts[runs + 1] - starts[runs]
    taken = starts_of(lengths)
    return taken, np.arange(taken[-1]) + np.repeat(starts[runs] - taken[:-1], lengths)


def steps_within(runs: Ints, values: Floats) -> Floats:
    """The differences between neighbouring values that belong to the same run."""
    return np.asarray(np.diff(values)[np.diff(runs) == 0])
