"""Functions as series, which the compiler can spread over vector registers."""

import math

import numpy as np

from models.numerics.jit import scalar

_EXP_SERIES = np.array([1 / math.factorial(power) for power in range(11, -1, -1)])
_ATANH_SERIES = np.array([1 / power for power in range(25, 0, -2)])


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
