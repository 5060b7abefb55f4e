"""Visits that go by a name, such as `month_6_arm_1` or `V04`."""

import re
from collections.abc import Iterable

import numpy as np

from app.ingest.options import FileOptions
from app.ingest.values.spelling import level_key, words
from app.ingest.values.times import milliseconds_in
from models.data.cohort import DAYS_IN, TimeUnit
from models.numerics.arrays import Floats

_UNITS = {unit.removesuffix("s"): unit for unit in DAYS_IN}
_UNIT = "|".join(_UNITS)
# Matched against a name's words. M6 and V6 are not among these: such a number may be a month, or count the visits.
STATED_TIME = rf"baseline|(?:{_UNIT})s?_?\d+|\d+_?(?:{_UNIT})s?"
_LABEL = re.compile(rf"({STATED_TIME})(?:_visit|_follow_?up)?(?:_arm_\d+)?")


def stated_time(label: str) -> tuple[float, TimeUnit | None] | None:
    """Baseline is 0 in any unit."""
    match = None if re.search(r"(^|\s)-\d", label) else _LABEL.fullmatch(words(label))
    if match is None:
        return None
    number, unit = re.search(r"\d+", match[1]), re.search(_UNIT, match[1])
    return (float(number[0]), _UNITS[unit[0]]) if number and unit else (0, None)


def stated_unit(labels: Iterable[str]) -> TimeUnit | None:
    """If all that state one agree."""
    units = {stated[1] for stated in map(stated_time, labels) if stated and stated[1]}
    return units.pop() if len(units) == 1 else None


def listed_times(labels: Iterable[str], options: FileOptions) -> Floats:
    """As `visit_times` gives them, or else NaN."""
    times = {level_key(label): time for label, time in options.visit_times.items()}
    return np.array([times.get(level_key(label), np.nan) for label in labels], float)


def stated_times(labels: Iterable[str], unit: TimeUnit) -> Floats:
    """NaN for a label that states none."""
    stated = (stated_time(label) or (np.nan, None) for label in labels)
    return np.array([number * milliseconds_in(own or unit) / milliseconds_in(unit) for number, own in stated], float)
