"""Array types, and the one way that loops over them are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.signedinteger[Any]]
Bools = NDArray[np.bool_]

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use and keep the result on disk. The GIL is released, so threads run kernels side by side."""
    return cast(Function, njit(cache=True, nogil=True)(function))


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
