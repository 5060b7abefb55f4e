"""The flow diagram: who was left out, and why."""

from collections.abc import Sequence
from textwrap import fill
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from app.report.document import Chart, Value, subtype_name
from app.report.figures.drawing import INK, text
from app.report.formatting import count
from app.report.schemas import CohortProfile, Flow
from models.evidence.findings import Count
from models.evidence.suppression import count_range, remainder

# Across the figure from 0 to 1, and down it in lines of text.
_MAIN, _ASIDE, _SPINE = (0.01, 0.7), (0.3, 0.99), 0.15
_GAP, _PADDING, _LINE_INCHES, _LETTERS = 1.4, 0.5, 0.19, 72
_UNBROKEN = "\N{NO-BREAK SPACE}"


class Box(NamedTuple):
    title: str
    patients: Count
    details: Sequence[tuple[str, Count]] = ()
    left_out: bool = False

    @property
    def lines(self) -> list[str]:
        said = [_line(self.title, self.patients, ""), *(_line(*detail, "•  ") for detail in self.details)]
        return "\n".join(said).splitlines()

    @property
    def height(self) -> float:
        return len(self.lines) + 2 * _PADDING


def flow(profile: CohortProfile, names: list[str]) -> Chart | None:
    if profile.flow is None:
        return None
    boxes = first_boxes(profile.flow, profile.n_patients)
    sizes = [(subtype_name(names, k), profile.sizes[k]) for k in profile.described if len(profile.sizes) > 1]
    boxes.append(Box("Described", count_range(profile.n_patients, profile.n_patients), sizes))
    caption = "A patient is counted under the first reason that applies." if profile.flow.left_out else ""
    return flow_chart(boxes + _followed(profile, names), caption or "No patient was ineligible or without data.")


def first_boxes(found: Flow, n_kept: int) -> list[Box]:
    boxes = [Box("Patients in the dataset", found.uploaded)]
    if size := found.sampled_from:
        boxes = [boxes[0]._replace(patients=count_range(size, size)), Box("In a random sample", found.uploaded)]
    if found.left_out:
        left_out = count_range(found.uploaded.at_least - n_kept, found.uploaded.at_most - n_kept)
        boxes.append(Box("Left out", left_out, list(found.left_out.items()), left_out=True))
    return boxes


def flow_chart(boxes: list[Box], caption: str) -> Chart:
    tops = [sum(box.height + _GAP for box in boxes[:number]) for number in range(len(boxes))]
    bottom = tops[-1] + boxes[-1].height

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        axes.set(xlim=(0, 1), ylim=(bottom + 0.1, -0.1))
        axes.set_axis_off()
        arrow = {"arrowstyle": "-|>", "color": INK, "shrinkA": 0, "shrinkB": 0}
        above = None
        for box, top in zip(boxes, tops, strict=True):
            left, right = _ASIDE if box.left_out else _MAIN
            axes.add_patch(Rectangle((left, top), right - left, box.height, facecolor="white", edgecolor=INK))
            for number, line in enumerate(box.lines):
                weight = "normal" if number else "bold"
                axes.text(left + 0.012, top + _PADDING + number + 0.5, line, va="center", weight=weight, fontsize=9)
            if box.left_out:
                axes.annotate("", (left, top + box.height / 2), (_SPINE, top + box.height / 2), arrowprops=arrow)
                continue
            if above is not None:
                axes.annotate("", (_SPINE, top), (_SPINE, above), arrowprops=arrow)
            above = top + box.height

    if any(patients.exact is None for box in boxes for _, patients in (("", box.patients), *box.details)):
        caption = f"{caption} A range stands for a small count, or for one that would give a small count away.".strip()
    data: list[dict[str, Value]] = [
        {"step": box.title, "of whom": detail, "patients": count(patients)}
        for box in boxes
        for detail, patients in ((None, box.patients), *box.details)
    ]
    return Chart("flow", "Who is in the study", caption, data, 0.2 + _LINE_INCHES * bottom, draw)


def _followed(profile: CohortProfile, names: list[str]) -> list[Box]:
    survival = profile.survival
    if not (survival and survival.followed) or survival.followed.exact == profile.n_patients:
        return []
    reason = "Follow-up unknown" + (", or ended in the window" if survival.landmark else "")
    sizes = [(subtype_name(names, one.subtype), one.patients) for one in survival.subtypes if len(profile.sizes) > 1]
    return [
        Box(reason, remainder(profile.n_patients, survival.followed), left_out=True),
        Box("Followed for survival", survival.followed, sizes),
    ]


def _line(what: str, patients: Count, bullet: str) -> str:
    number = count(patients)
    number = f"n < {number[1:]}" if number.startswith("<") else f"n = {number}"
    said = f"{text(what, 4 * _LETTERS)} ({number.replace(' ', _UNBROKEN)})"
    return fill(said, _LETTERS, initial_indent=bullet, subsequent_indent=_UNBROKEN * 3)
