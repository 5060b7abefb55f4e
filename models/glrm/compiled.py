"""How this package's loops are compiled, and arithmetic that the compiler can spread over vector registers."""

import hashlib
import math
from pathlib import Path
from typing import Any, cast

import numpy as np
from numba import njit

from models.arrays import Function

# Numba's cache notices an edit only in a kernel's own file, and these files are compiled into other files' kernels.
_SHARED = ("compiled.py", "losses.py", "regularizers.py", "steps.py")
_VERSION = hashlib.sha256(b"".join(Path(__file__).with_name(name).read_bytes() for name in _SHARED)).hexdigest()[:8]

_EXP_SERIES = np.array([1 / math.factorial(power) for power in range(11, -1, -1)])
_ATANH_SERIES = np.array([1 / power for power in range(25, 0, -2)])


def _compile(function: Function, **options: Any) -> Function:
    function.__qualname__ += f"_{_VERSION}"  # names the cache's file
    return cast(Function, njit(cache=True, nogil=True, error_model="numpy", **options)(function))


def vector_kernel(function: Function) -> Function:
    """`models.arrays.kernel`, with fused multiply-adds and without the checks on division that keep a loop scalar."""
    return _compile(function, fastmath={"contract"})


def summing_kernel(function: Function) -> Function:
    """A kernel that may also add up in several lanes. The order of its sums depends on their length alone."""
    return _compile(function, fastmath={"contract", "reassoc"})


def inlined(function: Function) -> Function:
    """Copied into each kernel that calls it. It may take a function, which would keep a kernel out of the cache."""
    return cast(Function, njit(inline="always")(function))


def scalar(function: Function) -> Function:
    """A function of numbers that becomes part of the loop that calls it."""
    return _compile(function, fastmath={"contract"}, forceinline=True)


@scalar
def exp(u: float) -> float:
    """To 13 digits, for |u| up to 700. A call to the C library would keep its loop scalar."""
    u = min(max(u, -700.0), 700.0)
    twos = np.floor(u / math.log(2) + 0.5)
    rest, series = u - twos * math.log(2), 0.0
    for term in range(len(_EXP_SERIES)):
        series = series * rest + _EXP_SERIES[term]
    return float(series * np.int64((np.int64(twos) + 1023) << 52).view(np.float64))


@scalar
def log1p(small: float) -> float:
    """To 13 digits, from 0 to 1."""
    ratio, series = small / (2 + small), 0.0
    for term in range(len(_ATANH_SERIES)):
        series = series * (ratio * ratio) + _ATANH_SERIES[term]
    return 2 * ratio * series
