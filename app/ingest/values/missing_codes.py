"""Numbers that stand for a missing value, such as 999 or -9."""

import re
from typing import NamedTuple

import numpy as np

from app.ingest.values.parsed import ParsedCells
from models.numerics.arrays import Floats

NEGATIVE_CODES = (-1, -9, -99, -999, -9999)

_CODE = re.compile(r"7+|8+|9+|9+[678]|99+\.9+")
_MAIN_CODE = re.compile(r"9+(\.9+)?|777+|888+")  # the others count only beside one of these
_FEWEST_VALUES = 12


class MissingCodes(NamedTuple):
    certain: list[float]
    doubtful: list[float]  # such a number may be the top of a scale


def find_missing_codes(cells: ParsedCells) -> MissingCodes:
    """Those that repeat, and stand apart from all of the column's other numbers."""
    known = np.isfinite(cells.numbers)
    numbers = np.unique(cells.numbers[known])
    if cells.count(known) < _FEWEST_VALUES:
        return MissingCodes([], [])

    def count(some: Floats) -> int:
        return cells.count(np.isin(cells.numbers, some) & ~cells.bounds)

    low, rest = numbers[numbers < 0], numbers[numbers >= 0]
    certain = low.tolist() if count(low) > 1 and _are_negative_codes(low, rest) else []
    rest = rest if certain else numbers
    first = len(rest)
    while first > 2 and _CODE.fullmatch(f"{rest[first - 1]:.15g}"):
        first -= 1
    # The lowest of these may be a true value, as a 7 is below 99.
    for start in range(first, len(rest)):
        codes, values = rest[start:], rest[:start]
        if count(codes) < 2 or not any(_MAIN_CODE.fullmatch(f"{code:.15g}") for code in codes):
            continue
        gap, widest = codes[0] - values[-1], np.diff(values[-6:]).max()
        if gap >= max(np.abs(values).max(), 4 * widest):
            return MissingCodes(certain + codes.tolist(), [])
        if count(codes) > 2 and gap >= max(np.ptp(values) / 3, 4 * widest):
            return MissingCodes(certain, codes.tolist())
    return MissingCodes(certain, [])


def _are_negative_codes(low: Floats, rest: Floats) -> bool:
    """Beside 0, 1 and 2, a -1 may be a value."""
    if len(rest) < 2 or not np.isin(low, NEGATIVE_CODES).all():
        return False
    step = np.median(np.diff(rest))
    return bool(rest[0] - low[-1] >= 8 * step)
