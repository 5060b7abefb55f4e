"""The courses on their common clock, and the order in which markers turn."""

import math
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from app.report.document import Chart, Value, subtype_name
from app.report.figures.drawing import legend, look, subtype_label, text
from app.report.schemas import Report
from app.report.wording import Wording
from models.stages.findings import CourseFindings
from models.stages.turns import Shape

_MOST_PANELS, _MOST_ROWS = 12, 15
_ROW_INCHES = 0.21
_SIGNS: dict[Shape, str] = {"rises": "^", "falls": "v", "rises, then falls": "D", "falls, then rises": "D"}


class Clock(NamedTuple):
    """The unit that stages are shown in."""

    unit: str
    factor: float  # from the dataset's

    @property
    def label(self) -> str:
        return f"Stage, in {self.unit}"


def course_name(course: CourseFindings, names: list[str]) -> str:
    if len(course.subtypes) == 1:
        return subtype_name(names, course.subtypes[0])
    return f"Subtypes {', '.join(map(str, course.subtypes[:-1]))} and {course.subtypes[-1]}"


def curves(courses: list[CourseFindings], report: Report, clock: Clock) -> Chart:
    wording, markers = Wording(report.labels), [one for course in courses for one in course.markers]
    firmest = sorted(markers, key=lambda one: one.places[1] - one.places[0])
    shown = list(dict.fromkeys(one.feature for one in firmest))[:_MOST_PANELS]
    features = [feature for feature in dict.fromkeys(one.feature for one in markers) if feature in shown]
    columns = min(len(features), 4 if len(features) > 6 else 3)
    rows = math.ceil(len(features) / columns)

    def draw(figure: Figure) -> None:
        panels = {feature: figure.add_subplot(rows, columns, number) for number, feature in enumerate(features, 1)}
        for course in courses:
            style = _look(course, report.names)
            panels[features[0]].plot([], [], **style)  # for the legend
            for marker in (one for one in course.markers if one.feature in panels):
                axes, scale = panels[marker.feature], 100 if marker.share else 1
                line = np.multiply(course.stages, clock.factor), np.multiply(marker.values, scale)
                axes.plot(*line, color=style["color"], linestyle=style["linestyle"])
                axes.set_title(fill(text(wording.of(marker.feature)), 22))
                axes.set_ylabel("% of patients" if marker.share else text(report.units.get(marker.feature, "")))
                axes.set_xlim(0, max(one.stages[-1] for one in courses) * clock.factor)
        figure.supxlabel(clock.label, fontsize=9.5)
        legend(figure, panels[features[0]])

    data: list[dict[str, Value]] = [
        {"course": course_name(course, report.names), "feature": wording.of(marker.feature)}
        | {f"stage_in_{clock.unit}": stage * clock.factor, "value": value}
        for course in courses
        for marker in course.markers
        for stage, value in zip(course.stages, marker.values, strict=True)
    ]
    caption = (
        "The typical value of each marker by stage. No patient need have been followed all the way. A line is drawn "
        "only where that marker was seen to change within the subtype's patients."
    )
    if len(features) < len({one.feature for one in markers}):
        caption += f" These are the {_MOST_PANELS} markers whose place in the order is surest."
    return Chart("stage_courses", "Courses on the common clock", caption, data, 0.5 + 1.9 * rows, draw)


def order(courses: list[CourseFindings], report: Report, clock: Clock) -> Chart:
    wording, counts = Wording(report.labels), [min(len(course.markers), _MOST_ROWS) for course in courses]
    columns = min(len(courses), 2)
    rows = math.ceil(len(courses) / columns)

    def draw(figure: Figure) -> None:
        for number, course in enumerate(courses, 1):
            axes, style = figure.add_subplot(rows, columns, number), _look(course, report.names)
            markers = course.markers[:_MOST_ROWS]
            for row, marker in enumerate(markers):
                first, half, last = np.multiply(marker.turn, clock.factor)
                axes.plot([first, last], [row, row], color=style["color"], lw=5, alpha=0.3, solid_capstyle="butt")
                axes.plot(half, row, _SIGNS[marker.shape], color=style["color"])
            axes.set_yticks(range(len(markers)), [text(wording.of(one.feature), 28) for one in markers])
            axes.set(ylim=(len(markers) - 0.4, -0.6), xlim=(0, max(one.stages[-1] for one in courses) * clock.factor))
            axes.set_title(fill(style["label"], 32))
        figure.supxlabel(clock.label, fontsize=9.5)

    data: list[dict[str, Value]] = [
        {"course": course_name(course, report.names), "feature": wording.of(marker.feature), "shape": marker.shape}
        | {
            f"{part}_in_{clock.unit}": stage * clock.factor
            for part, stage in zip(("quarter", "half", "three_quarters"), marker.turn, strict=True)
        }
        for course in courses
        for marker in course.markers
    ]
    caption = (
        "A sign marks the stage at which a marker has made half of its change, and its bar reaches from a quarter to "
        "three quarters. ▲ rises, ▼ falls, ◆ turns back later. Only the change within the stages seen counts, "
        "and for a skewed measurement it is that of the logarithm."
    )
    height = 0.3 + rows * (0.7 + _ROW_INCHES * max(counts))
    return Chart("stage_order", "The order in which markers turn", caption, data, height, draw)


def _look(course: CourseFindings, names: list[str]) -> dict[str, Any]:
    alone = len(course.subtypes) == 1
    label = subtype_label(names, course.subtypes[0]) if alone else course_name(course, names)
    return look(course.subtypes[0], marker="", label=label)
