"""Values that can hardly be true, such as a pH of 735. They are reported and kept, since a lookup may send them too."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from app.ingest.assembly.distinct_values import DistinctValues
from models.numerics.arrays import Bools, Floats, Ints

_FEWEST_VALUES = 12
_GAP = 1.4
_PLACEHOLDERS = (-1, -9, -99, -999, -9999)


def doubts(entries: DistinctValues, values: Floats) -> Iterator[str]:
    """`values` has a number, or NaN, for each label."""
    known = ~np.isnan(values)
    if entries.count(known) < _FEWEST_VALUES:
        return
    negative = values < 0
    if len(lone := np.unique(values[negative])) == 1 and lone[0] in _PLACEHOLDERS and (values % 1 > 0).any():
        yield (
            f"{entries.places(negative)}: this is the column's only negative number; "
            "if it means a missing value, list it under `missing_values`"
        )
        known &= ~negative
    if (far := known & _far_out(values, np.where(known, entries.counts, 0))).any():
        yield f"{entries.places(far)}: this value lies far from all the rest, and may be impossible"


def _far_out(values: Floats, counts: Ints) -> Bools:
    """Far from the middle 96% in plain terms and by ratio as well, so that a skewed lab's long tail is in order."""
    order = np.argsort(values)
    ordered, below = values[order], np.cumsum(counts[order])
    outer = max(1, below[-1] // 50)
    low, high = ordered[np.searchsorted(below, np.clip([outer + 1, below[-1] - outer], 1, None))].tolist()
    if not low < high:
        return np.zeros(len(values), bool)
    lowest, highest = low - 3 * (high - low), high + 3 * (high - low)
    if low >= 0:
        least = low or float(ordered[ordered > 0][0])
        lowest, highest = min(lowest, low / 2), max(highest, high * max(1.5, (high / least) ** 0.75))
        # A tail that thins out without a gap, as that of a count does, goes on being plausible.
        for below_it, value in pairwise(ordered[np.searchsorted(ordered, highest, "right") - 1 :].tolist()):
            if not value <= _GAP * below_it:
                break
            highest = value
    return np.asarray((values < lowest) | (values > highest))
