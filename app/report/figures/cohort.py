"""Figures of the subtypes. They are drawn from what the report publishes, so they hide what it hides."""

import math
from collections.abc import Iterable
from textwrap import fill

import numpy as np

from app.report.figures.drawing import canvas, finish, grid, legend, look, text
from app.report.formatting import count, p_is
from app.report.schemas import CohortProfile, ReportFigure
from app.report.wording import Wording
from models.evidence.findings import Row, Trajectory
from models.numerics.arrays import Floats

_MOST_ROWS = 24
_LONGEST_TITLE, _TITLE_WIDTH = 54, 30
_ROW_INCHES = 0.22
_DEEPEST = 1.5  # standard deviations
_HEAT = (
    "How far each subtype's mean lies above (red) or below (blue) the cohort's, in standard deviations; for skewed "
    "values, those of their ranks. The features that differ most are shown. A hidden count is drawn as near to "
    "the cohort as its range allows."
)


def heat_map(profile: CohortProfile) -> ReportFigure | None:
    rows = [row for row in profile.table if row.descriptive]
    if not rows or len(profile.described) < 2:
        return None
    rows = [rows[i] for i in _most_marked(rows)]
    with canvas(0.6 + _ROW_INCHES * len(rows)) as figure:
        grid(figure.subplots(), _differences(rows), _names(rows, profile), _heads(profile, 6), _DEEPEST)
        return finish(figure, "heat_map", "Subtypes against the cohort", _HEAT)


def heat_maps(pairs: list[tuple[Row, Row]], training: CohortProfile, second: CohortProfile) -> ReportFigure | None:
    if not pairs or min(len(training.described), len(second.described)) < 2:
        return None
    before, now = zip(*(pairs[i] for i in _most_marked([row for row, _ in pairs])), strict=True)
    with canvas(0.8 + _ROW_INCHES * len(before)) as figure:
        left, right = figure.subplots(1, 2)
        grid(left, _differences(list(before)), _names(before, training), _heads(training, 3), _DEEPEST)
        grid(right, _differences(list(now)), [], _heads(second, 3), _DEEPEST)
        left.set_title("Training cohort")
        right.set_title("This dataset")
        return finish(figure, "heat_maps", "The subtypes in both cohorts", _HEAT)


def trajectories(found: list[Trajectory], profile: CohortProfile) -> ReportFigure | None:
    if not found:
        return None
    columns = min(len(found), 2 if len(found) == 4 else 3)
    rows = math.ceil(len(found) / columns)
    wording = Wording(profile.labels)
    with canvas(0.7 + 2.3 * rows) as figure:
        for number, course in enumerate(found, 1):
            axes = figure.add_subplot(rows, columns, number)
            for subtype, points in zip(profile.described, course.subtypes, strict=True):
                values, low, high = np.array([one or (np.nan,) * 3 for one in points]).T * (100 if course.share else 1)
                axes.plot(course.times, values, markersize=3.5, **look(subtype))
                axes.fill_between(course.times, low, high, color=look(subtype)["color"], alpha=0.15, lw=0)
            axes.set_title(fill(text(wording.of(course.feature), _LONGEST_TITLE), _TITLE_WIDTH))
            axes.set_ylabel("% of patients seen" if course.share else "mean")
        figure.supxlabel(f"{profile.time_unit.capitalize()} since time zero", fontsize=9.5)
        legend(figure, axes)
        which = "The features whose courses differ most" if len(profile.described) > 1 else "The commonest measures"
        caption = (
            f"{which}, with 95% intervals. A patient counts once in each period in which they were seen. "
            "Where a count is hidden, the band covers its whole range, and the line runs through its middle."
        )
        return finish(figure, "trajectories", "Courses over time", caption)


def survival(profile: CohortProfile) -> ReportFigure | None:
    found = profile.survival
    if found is None or not any(group.curve for group in found.subtypes):
        return None
    below = 0.3 + _ROW_INCHES * len(found.subtypes)
    with canvas(3.9 + below) as figure:
        axes, risks = figure.subplots(2, sharex=True, height_ratios=[3, below])
        for row, group in enumerate(found.subtypes):
            if curve := group.curve:
                style = look(group.subtype, marker="")
                axes.step(curve.times, 100 * np.array(curve.surviving), where="post", **style)
                bounds = 100 * np.array([curve.low, curve.high])
                axes.fill_between(curve.times, *bounds, step="post", color=style["color"], alpha=0.15, lw=0)
            for time, at_risk in zip(found.risk_times, group.at_risk, strict=True):
                risks.text(time, row, count(at_risk), ha="center", va="center")
        since = "the end of the input window" if found.landmark else "the start of follow-up"
        axes.set(ylim=(0, 102), ylabel="% without the event", xlabel=f"{profile.time_unit.capitalize()} since {since}")
        axes.set_xticks(found.risk_times)
        axes.tick_params(labelbottom=True)
        risks.set_yticks(range(len(found.subtypes)), [f"Subtype {group.subtype}" for group in found.subtypes])
        risks.set_ylim(len(found.subtypes) - 0.5, -0.5)
        risks.set_title("Number at risk", loc="left")
        risks.tick_params(length=0, labelbottom=False, pad=10)
        risks.spines[:].set_visible(False)
        legend(figure, axes)
        caption = "Kaplan-Meier curves with 95% intervals"
        caption += "." if found.logrank_p is None else f"; log-rank {p_is(found.logrank_p)}."
        if undrawn := [str(group.subtype) for group in found.subtypes if not group.curve]:
            caption += f" Subtype {', '.join(undrawn)} has fewer than {profile.count_floor} events, and is not drawn."
        return finish(figure, "survival", "Survival", caption)


def _names(rows: Iterable[Row], profile: CohortProfile) -> list[str]:
    wording = Wording(profile.labels)
    return [wording.of(row.feature, row.level) for row in rows]


def _differences(rows: list[Row]) -> Floats:
    return np.array([[cell.best_difference for cell in row.subtypes] for row in rows], float)


def _heads(profile: CohortProfile, room: int) -> list[str]:
    return [f"Subtype {k}" if len(profile.described) <= room else str(k) for k in profile.described]


def _most_marked(rows: list[Row]) -> list[int]:
    """Each subtype gets its most marked rows. They are ordered by the subtype that is highest in them."""
    values = np.nan_to_num(_differences(rows))
    by_subtype = np.argsort(-np.abs(values), axis=0, kind="stable")
    chosen = list(dict.fromkeys(by_subtype.ravel().tolist()))[:_MOST_ROWS]
    return sorted(chosen, key=lambda i: (values[i].argmax(), -values[i].max()))
