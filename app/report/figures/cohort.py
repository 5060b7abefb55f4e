"""Figures of the subtypes. They are drawn from what the report publishes, so they hide what it hides."""

import math
from collections.abc import Iterable
from textwrap import fill

import numpy as np
from matplotlib.figure import Figure

from app.report.document import Chart, Value, subtype_columns
from app.report.figures.drawing import grid, heads, key, legend, look, row_label, text
from app.report.formatting import count, numbered, p_is
from app.report.schemas import CohortProfile
from app.report.wording import Wording, pooled_note
from models.evidence.findings import Row, SubtypeSurvival, Trajectory
from models.numerics.arrays import Floats

_MOST_ROWS = 24
_LONGEST_TITLE, _TITLE_WIDTH = 54, 30
_ROW_INCHES = 0.22
_DEEPEST = 1.5  # standard deviations
_HEAT = (
    "How far each subtype's mean lies above (red) or below (blue) the cohort's, in standard deviations; for skewed "
    "values, those of their ranks. The features that differ most are shown. A hidden count is drawn as near to "
    "the cohort as its range allows. A blank has too few values to show, and a feature is left out unless two "
    "subtypes have enough."
)


def heat_map(profile: CohortProfile, names: list[str]) -> Chart | None:
    rows = [row for row in profile.table if row.descriptive and _is_compared(row)]
    if not rows or len(profile.described) < 2:
        return None
    rows = [rows[i] for i in _most_marked(rows)]

    def draw(figure: Figure) -> None:
        columns = heads(names, profile.described, 70)
        grid(figure.subplots(), _differences(rows), _features(rows, profile), columns, _DEEPEST)
        key(figure, names, profile.described, columns)

    data = _heat_data(rows, profile, names)
    return Chart("heat_map", "Subtypes against the cohort", _HEAT, data, 0.8 + _ROW_INCHES * len(rows), draw)


def heat_maps(
    pairs: list[tuple[Row, Row]], training: CohortProfile, second: CohortProfile, names: list[str]
) -> Chart | None:
    pairs = [pair for pair in pairs if _is_compared(pair[0])]
    if not pairs or min(len(training.described), len(second.described)) < 2:
        return None
    marked = [pairs[i] for i in _most_marked([row for row, _ in pairs])]
    before, now = [row for row, _ in marked], [row for _, row in marked]
    sides = (("Training cohort", before, training), ("This dataset", now, second))

    def draw(figure: Figure) -> None:
        for axes, (title, rows, profile) in zip(figure.subplots(1, 2), sides, strict=True):
            features = _features(rows, profile) if profile is training else []
            grid(axes, _differences(rows), features, heads(names, profile.described, 36), _DEEPEST)
            axes.set_title(title)
        subtypes = sorted({*training.described, *second.described})
        key(figure, names, subtypes, heads(names, subtypes, 36))

    data = [{"cohort": title, **one} for title, rows, profile in sides for one in _heat_data(rows, profile, names)]
    return Chart("heat_maps", "The subtypes in both cohorts", _HEAT, data, 1 + _ROW_INCHES * len(before), draw)


def trajectories(found: list[Trajectory], profile: CohortProfile, names: list[str]) -> Chart | None:
    if not found:
        return None
    columns = min(len(found), 2 if len(found) == 4 else 3)
    rows = math.ceil(len(found) / columns)
    wording, band_alpha = Wording(profile.labels), min(0.15, 0.5 / len(profile.described))

    def draw(figure: Figure) -> None:
        for number, course in enumerate(found, 1):
            axes = figure.add_subplot(rows, columns, number)
            for subtype, points in zip(profile.described, course.subtypes, strict=True):
                times = [time for time, point in zip(course.times, points, strict=True) if point]
                values, low, high = np.reshape(list(filter(None, points)), (-1, 3)).T * (100 if course.share else 1)
                axes.plot(times, values, markersize=3.5, **look(subtype, names))
                axes.fill_between(times, low, high, color=look(subtype)["color"], alpha=band_alpha, lw=0)
            axes.set_title(fill(text(wording.of(course.feature), _LONGEST_TITLE), _TITLE_WIDTH))
            unit = profile.units.get(course.feature)
            axes.set_ylabel("% of patients seen" if course.share else f"mean, {text(unit)}" if unit else "mean")
        figure.supxlabel(f"{profile.time_unit.capitalize()} since time zero", fontsize=9.5)
        legend(figure, axes)

    data: list[dict[str, Value]] = [
        {"feature": wording.of(course.feature), "measure": "share" if course.share else "mean"}
        | subtype_columns(names, subtype)
        | {profile.time_unit: course.times[period], "value": point[0], "low": point[1], "high": point[2]}
        | {"approximate": bool(course.withheld and course.withheld[place][period])}
        for course in found
        for place, subtype in enumerate(profile.described)
        for period, point in enumerate(course.subtypes[place])
        if point
    ]
    which = "The features whose courses differ most" if len(profile.described) > 1 else "The commonest measures"
    caption = (
        f"{which}, with 95% intervals. A patient counts once in each period in which they were seen, so later points "
        "are of those who were still followed. Where a count is hidden, the band covers its whole range, and the "
        "line runs through its middle."
    )
    return Chart("trajectories", "Courses over time", caption, data, 0.5 + 2.3 * rows, draw)


def survival(profile: CohortProfile, names: list[str]) -> Chart | None:
    found = profile.survival
    if found is None or not any(group.curve for group in found.subtypes):
        return None
    below = 0.3 + _ROW_INCHES * len(found.subtypes)
    stepped = profile.count_floor == 1

    def draw(figure: Figure) -> None:
        axes, risks = figure.subplots(2, sharex=True, height_ratios=[3, below])
        for row, group in enumerate(found.subtypes):
            if curve := group.curve:
                style = look(group.subtype, names, markersize=3.5 if len(curve.times) < 25 and not stepped else 0)
                drawstyle, step = ("steps-post", "post") if stepped else ("default", None)
                axes.plot(curve.times, 100 * np.array(curve.surviving), drawstyle=drawstyle, **style)
                bounds = 100 * np.array([curve.low, curve.high])
                axes.fill_between(curve.times, *bounds, step=step, color=style["color"], alpha=0.15, lw=0)
            for time, at_risk in zip(found.risk_times, group.at_risk, strict=True):
                risks.text(time, row, count(at_risk), ha="center", va="center")
        since = "the end of the input window" if found.landmark else "the start of follow-up"
        axes.set(ylim=(0, 102), xlabel=f"{profile.time_unit.capitalize()} since {since}")
        axes.set_ylabel(f"% free of {text(profile.event or 'the event')}")
        axes.set_xticks(found.risk_times)
        axes.tick_params(labelbottom=True)
        risks.set_yticks(range(len(found.subtypes)), [row_label(names, group.subtype) for group in found.subtypes])
        risks.set_ylim(len(found.subtypes) - 0.5, -0.5)
        risks.set_title("Number at risk", loc="left")
        risks.tick_params(length=0, labelbottom=False, pad=10)
        risks.spines[:].set_visible(False)
        legend(figure, axes)

    caption = "Kaplan-Meier estimates with 95% intervals"
    caption += "." if found.logrank_p is None else f"; log-rank {p_is(found.logrank_p)}."
    if profile.competing:
        caption += f" The competing event ({profile.competing}) counts as censoring, which overstates the risk."
    if not stepped:
        caption += f" {pooled_note(profile.count_floor)}"
    if undrawn := [str(group.subtype) for group in found.subtypes if not group.curve]:
        caption += f" Too few events to draw: {numbered(undrawn).lower()}."
    data = [
        subtype_columns(names, group.subtype) | one
        for group in found.subtypes
        for one in _survival_data(group, found.risk_times, profile.time_unit)
    ]
    return Chart("survival", "Survival", caption, data, 3.7 + below, draw)


def _survival_data(group: SubtypeSurvival, risk_times: list[float], unit: str) -> list[dict[str, Value]]:
    empty: dict[str, Value] = dict.fromkeys(("surviving", "low", "high", "at risk"))
    by_time = {time: empty | {"at risk": count(one)} for time, one in zip(risk_times, group.at_risk, strict=True)}
    if curve := group.curve:
        for time, surviving, low, high in zip(curve.times, curve.surviving, curve.low, curve.high, strict=True):
            by_time[time] = by_time.get(time, empty) | {"surviving": surviving, "low": low, "high": high}
    return [{unit: time, **by_time[time]} for time in sorted(by_time)]


def _heat_data(rows: list[Row], profile: CohortProfile, names: list[str]) -> list[dict[str, Value]]:
    return [
        {"feature": feature}
        | subtype_columns(names, subtype)
        | {"difference": cell.best_difference, "approximate": cell.difference != cell.best_difference}
        for row, feature in zip(rows, _features(rows, profile), strict=True)
        for subtype, cell in zip(profile.described, row.subtypes, strict=True)
    ]


def _features(rows: Iterable[Row], profile: CohortProfile) -> list[str]:
    wording = Wording(profile.labels)
    return [wording.of(row.feature, row.level or row.swing) for row in rows]


def _is_compared(row: Row) -> bool:
    return sum(cell.best_difference is not None for cell in row.subtypes) > 1


def _differences(rows: list[Row]) -> Floats:
    return np.array([[cell.best_difference for cell in row.subtypes] for row in rows], float)


def _most_marked(rows: list[Row]) -> list[int]:
    """Each subtype gets its most marked rows. They are ordered by the subtype that is highest in them."""
    values = np.nan_to_num(_differences(rows))
    by_subtype = np.argsort(-np.abs(values), axis=0, kind="stable")
    chosen = list(dict.fromkeys(by_subtype.ravel().tolist()))[:_MOST_ROWS]
    return sorted(chosen, key=lambda i: (values[i].argmax(), -values[i].max()))
