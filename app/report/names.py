"""What to call a subtype."""

import re
from textwrap import shorten

from app.report.schemas import TableOne
from app.report.wording import Wording
from models.evidence.findings import DEVIATION, SKEWNESS, STEP, Row

_MARKED = 0.3  # standard deviations from the other patients
_BEYOND_CHANCE = 3  # standard errors, for a second feature
_PERIOD_WEIGHT = 0.75  # a name that needs a period must be the clearly better one
_LONGEST, _LONGEST_LABEL = 100, 44
_SWINGS = {DEVIATION: ("steady", "variable"), STEP: ("smooth", "jumpy"), SKEWNESS: ("dips in", "spikes in")}
_TITLED_GROUP = re.compile(r"(?:CCS (?:dx|pr) \d+|ICD chapter): (.+)")


def suggest_names(table: TableOne, periods: list[Row], labels: dict[str, str]) -> list[str]:
    """From the two features that most set each subtype apart, over the whole window or in a part of it."""
    titles = {row.feature: found[1] for row in table.table + periods if (found := _TITLED_GROUP.fullmatch(row.feature))}
    wording = Wording(titles | labels, _LONGEST_LABEL)
    names = [f"Subtype {subtype}" for subtype in range(len(table.sizes))]
    rows = [(row, "") for row in table.table if row.descriptive]
    rows += [(row, f" ({row.summary.partition(', ')[2]})") for row in periods]
    for place, subtype in enumerate(table.described if len(table.described) > 1 else ()):
        others = 1 - table.sizes[subtype].middle / table.n_patients
        known = [one for one in rows if 2 * one[0].subtypes[place].missing.middle < table.sizes[subtype].middle]
        marks = [(_salience(row, place) / others * (_PERIOD_WEIGHT if when else 1), row, when) for row, when in known]
        phrases: dict[str, str] = {}
        for mark, row, when in sorted(marks, key=lambda one: -one[0]):
            least = max(_MARKED, _BEYOND_CHANCE / table.sizes[subtype].middle ** 0.5) if phrases else _MARKED
            if mark < least or (len(phrases) >= 2 and ", ".join(phrases.values()) not in names) or len(phrases) == 3:
                break
            phrases.setdefault(row.feature, _phrase(row, place, wording) + when)
        name = ", ".join(phrases.values()) or "near the average"
        names[subtype] = name if name not in names else f"{name} ({subtype})"
    return [shorten(name, _LONGEST, placeholder="…") if " " in name[:_LONGEST] else name[:_LONGEST] for name in names]


def _salience(row: Row, place: int) -> float:
    difference = row.subtypes[place].best_difference or 0
    if row.swing == SKEWNESS and difference * (row.subtypes[place].mean or 0) <= 0:
        return 0  # fewer spikes than others have are no dips
    # What a subtype has says more than what it lacks.
    if row.kind == "number" or difference > 0:
        return abs(difference)
    return 0 if row.level else -difference / 2


def _phrase(row: Row, place: int, wording: Wording) -> str:
    higher = (row.subtypes[place].best_difference or 0) > 0
    if row.swing:
        return f"{_SWINGS[row.swing][higher]} {wording.of(row.feature)}"
    if row.kind == "number":
        return f"{'high' if higher else 'low'} {wording.of(row.feature)}"
    if row.level is not None:
        return wording.of(row.feature, row.level)
    # Without a word of its own, it would borrow the "high" or "low" of the phrase before it.
    return f"{'with' if higher else 'less'} {wording.of(row.feature)}"
