"""Features by subtype, as the cells of Table 1 and of the tables of outcomes."""

from itertools import groupby
from typing import Literal

from app.report.document import Cell, Table, subtype_cell
from app.report.formatting import count, effect, number, p_value, percent, percents
from app.report.schemas import TableOne
from app.report.wording import spelled_out
from models.evidence.findings import SKEWNESS, Row, TableCell

MOST_FEATURES = 40  # on the page

_SHADED = 0.5  # standard deviations
_NOTED_MISSING = 0.05


def feature_table(
    name: str, title: str, profile: TableOne, rows: list[Row], names: list[str], intervals: bool = False
) -> Table:
    """The feature that differs most comes first, and of equals the one that more patients have."""
    features = [list(own) for _, own in groupby(rows, lambda row: (row.feature, row.summary, row.kind))]
    features.sort(key=lambda own: (-own[0].rough_effect, own[0].overall.missing.middle))
    header: list[Cell | str] = ["Outcome" if intervals else "Feature", Cell("All", f"n = {profile.n_patients:,}")]
    if len(profile.sizes) > 1:
        header += [subtype_cell(names, k, f"n = {count(profile.sizes[k])}") for k in profile.described]
        header += ["Effect", "q"]
    lines = [_lines(own, profile, intervals) for own in features]
    caption = _caption(profile, rows, intervals)
    most = sum(map(len, lines[:MOST_FEATURES]))
    return Table(name, title, caption, header, [line for own in lines for line in own], most_on_page=most)


def value_cell(row: Row, one: TableCell, size: int, intervals: bool) -> Cell:
    interval = " to ".join(map(number, one.interval or ()))
    if one.count is not None:
        said, interval = count(one.count), percents(one.interval) if one.interval else ""
        if one.mean is not None:
            said += f" ({percent(one.mean)})"
        elif one.count.at_least > 1 and size > one.missing.middle:
            said += f" (≈{min(one.count.middle / (size - one.missing.middle), 1):.0%})"
    elif one.mean is None or one.quartiles is None or one.deviation is None:
        said = "withheld" if one.missing.exact is None else "none" if one.mean is None else number(one.mean)
    elif row.by_rank or row.test == "Kruskal-Wallis":
        low, median, high = map(number, one.quartiles)
        said, interval = f"{median} [{low}, {high}]", interval and f"mean {interval}"
    else:
        said = f"{number(one.mean, zeros=True)} ({number(one.deviation, zeros=True)})"
    notes = [interval if intervals else "", _missing(one, size) if row.level is None else ""]
    return Cell(said, "; ".join(filter(None, notes)), _shade(one))


def _lines(own: list[Row], profile: TableOne, intervals: bool) -> list[list[Cell | str]]:
    first, divided = own[0], len(profile.sizes) > 1
    sizes = [profile.n_patients, *(profile.sizes[k].at_least for k in profile.described if divided)]

    def cells(row: Row) -> list[tuple[TableCell, int]]:
        return list(zip([row.overall, *row.subtypes], sizes, strict=False))

    unit = None if first.summary == SKEWNESS else profile.units.get(first.feature)
    summary = ", ".join(filter(None, [unit, first.summary]))
    line: list[Cell | str] = [Cell(spelled_out(profile.labels, first.feature) + "‡" * first.partial, summary)]
    for one, size in cells(first):
        line.append(value_cell(first, one, size, intervals) if first.level is None else Cell("", _missing(one, size)))
    if divided:
        circular = "†" if first.descriptive and first.test else ""
        line += [effect(first), Cell(p_value(first.q, first.banded) + circular, first.test or "")]
    lines = [line]
    for row in own:
        if row.level is not None:
            values = [value_cell(row, one, size, intervals) for one, size in cells(row)]
            lines.append([Cell(spelled_out(profile.labels, row.level), indented=True), *values, *["", ""] * divided])
    return lines


def _missing(one: TableCell, size: int) -> str:
    return f"{count(one.missing)} missing" if one.missing.at_least >= _NOTED_MISSING * size else ""


def _shade(one: TableCell) -> Literal["above", "below"] | None:
    difference = one.best_difference or 0
    return None if abs(difference) < _SHADED else "above" if difference > 0 else "below"


def _caption(profile: TableOne, rows: list[Row], of_outcomes: bool) -> str:
    said = ["Values are n (%), mean (SD) or median [quartiles]."]
    said.append("Below them are 95% intervals." if of_outcomes else "Missing values are noted from 5% on.")
    if len(profile.sizes) > 1:
        said.append(
            "Shaded values lie half a standard deviation or more above (orange) or below (blue) the cohort's. The "
            "effect runs from 0 to 1; from 0.3 it is sizeable. q is the p-value after false-discovery correction."
        )
        if any(row.descriptive for row in rows):
            made = "trained on this outcome" if of_outcomes else "given this feature"
            said.append(f"†\N{NO-BREAK SPACE}Descriptive only: the model was {made}, so a difference proves nothing.")
    if any(row.partial for row in rows):
        said.append(
            f"‡\N{NO-BREAK SPACE}A subtype has fewer than {profile.count_floor} values. They are withheld, and count "
            "neither under All nor in the test."
        )
    if any(not cell.is_exact for row in rows for cell in (row.overall, *row.subtypes)):
        said.append(f"Counts under {profile.count_floor} are hidden, and those that would give them away are ranges.")
    return " ".join(said)
