"""Hiding small counts. Whatever else is said of a hidden count is computed from its range, so cannot give it away."""

from collections.abc import Iterable

import numpy as np

from models.evidence.findings import Count
from models.numerics.arrays import Bools, Floats, Ints

_BANDS = (0.001, 0.01, 0.05, 1.0)


def count_range(at_least: int, at_most: int) -> Count:
    return Count(exact=at_least if at_least == at_most else None, at_least=at_least, at_most=at_most)


def suppress_count(count: int, floor: int) -> Count:
    """For a count that is part of no published total."""
    return count_range(1, floor - 1) if 0 < count < floor else count_range(count, count)


def suppress_parts(counts: Ints, floor: int, spare: int | None = None) -> list[Count]:
    """For counts whose total is published. One more is hidden with the small ones, as the total would reveal them.

    That is `spare`, a part that is not published, if it is large enough, and else the largest part.
    """
    shown = [suppress_count(count, floor) for count in counts.tolist()]
    cover = spare if spare is not None and counts[spare] >= floor else int(counts.argmax())
    small = (counts > 0) & (counts < floor) & (np.arange(len(counts)) != cover)
    if small.any() and counts.sum() >= floor:  # a total under the floor is hidden itself, and a range would tell it
        together = int(counts[small].sum() + counts[cover])
        shown[cover] = count_range(max(together - int(small.sum()) * (floor - 1), 1), together - int(small.sum()))
    return shown


def suppress_nested(counts: Iterable[int], floor: int) -> list[Count]:
    """For groups that each lie within the one before, such as a subtype, those followed, and those still at risk.

    A count that is only a few short of the last exact one is hidden, or subtraction would tell who left.
    """
    shown, last = [], 0
    for count in counts:
        shown.append(suppress_parts(np.array([count, max(last - count, 0)]), floor)[0])
        if shown[-1].exact is not None:
            last = count
    return shown


def suppress_flags(flags: Bools, floor: int) -> Count:
    """How many are true, where the number of flags is published."""
    return suppress_parts(np.array([flags.sum(), (~flags).sum()]), floor)[0]


def suppress_within(flags: Bools, shown: Count, floor: int) -> Count:
    """How many are true, where the number of flags is published as `shown`, which a range here must not narrow."""
    own = suppress_flags(flags, floor)
    if flags.all():
        return shown
    if own.exact is not None or flags.mean() < 0.5 or len(flags) < floor:
        return own
    return count_range(max(shown.at_least - floor + 1, 1), shown.at_most - 1)


def total(counts: Iterable[Count]) -> Count:
    ranges = [(count.at_least, count.at_most) for count in counts]
    return count_range(sum(low for low, _ in ranges), sum(high for _, high in ranges))


def remainder(whole: int, part: Count) -> Count:
    return count_range(whole - part.at_most, whole - part.at_least)


def suppress_total(parts: list[Count], truth: int, floor: int, may_be_exact: bool = False) -> Count:
    """The sum of some hidden counts, as narrowly as leaves each of them about its whole range.

    Only one total of a table may be exact, since several could be solved together.
    """
    widest = total(parts)
    n_hidden, slack = sum(part.exact is None for part in parts), min(truth - widest.at_least, widest.at_most - truth)
    if may_be_exact and n_hidden > 1 and slack >= floor - 2 and truth >= floor:
        return count_range(truth, truth)
    if not n_hidden or widest.at_most - widest.at_least < floor:
        return widest
    start = min(max(truth - truth % floor, widest.at_least), widest.at_most - floor + 1)
    return count_range(start, start + floor - 1)


def pooled_moments(moments: Floats, event_times: Floats, floor: int) -> Floats:
    """Those at which a curve may be shown: before the first and between two lie no events or at least `floor`, so
    that no fall of the curve is that of a few patients. Empty if only a few had events."""
    if floor == 1 or not len(moments):
        return moments
    n_by = np.searchsorted(np.sort(event_times), moments, side="right")
    if len(event_times) and n_by[-1] < floor:
        return moments[:0]
    kept, n_shown = [], 0
    for place, n_events in enumerate(n_by[:-1].tolist()):
        if n_events - n_shown >= floor and not 0 < n_by[-1] - n_events < floor:
            kept.append(place)
            n_shown = n_events
    return moments[[*kept, -1]]


def band(p: float) -> float:
    """An exact p-value could be solved for a hidden count."""
    return next(limit for limit in _BANDS if min(p, 1) <= limit)
