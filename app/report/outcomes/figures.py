"""The patients of a study, the cumulative incidence by subtype, and the forest plots of a treatment."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from app.report.document import Chart, Value, subtype_columns, subtype_name
from app.report.figures.drawing import FAINT, INK, legend, look, subtype_label, text
from app.report.figures.flow import Box, first_boxes, flow_chart
from app.report.formatting import p_is
from app.report.outcomes.schemas import Outcomes
from app.report.outcomes.wording import MEASURES, with_interval
from app.report.wording import Wording, pooled_note
from models.evidence.suppression import count_range, remainder
from models.outcomes.findings import OutcomeModel, TreatmentBySubtype

_ROW_INCHES, _LINE_INCHES, _NAME_LETTERS = 0.36, 0.17, 36


def flow(result: Outcomes) -> Chart:
    """Down to the patients of the first model."""
    n_patients = result.n_patients
    boxes = [*first_boxes(result.flow, n_patients), Box("With a subtype", count_range(n_patients, n_patients))]
    for model in result.models[:1]:
        groups = sorted(model.groups, key=lambda group: group.subtype)
        if model.patients.exact != n_patients:
            lacking = remainder(n_patients, model.patients)
            boxes.append(Box("Without follow-up, the outcome or a covariate", lacking, left_out=True))
        sizes = [(subtype_name(result.names, group.subtype), group.patients) for group in groups]
        boxes.append(Box(f"In the model of {Wording(result.labels).of(model.outcome)}", model.patients, sizes))
    return flow_chart(boxes, "Another outcome's model may hold other patients." if len(result.models) > 1 else "")


def incidence(result: Outcomes) -> Chart | None:
    if not ((risks := result.risks) and risks.curves):
        return None
    floor = 1 if result.plan.exact else result.count_floor

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for curve in risks.curves:
            style = look(curve.subtype, result.names, markersize=3.5 if len(curve.times) < 25 else 0)
            drawstyle = "steps-post" if floor == 1 else "default"
            axes.plot(curve.times, 100 * np.array(curve.risks), drawstyle=drawstyle, **style)
        since = "the end of the input window" if result.landmark else "the start of follow-up"
        axes.set_xlabel(f"{result.time_unit.capitalize()} since {since}")
        axes.set_ylabel(f"Risk of {text(result.models[0].outcome)}, %")
        axes.set_ylim(bottom=0)
        axes.set_xlim(left=risks.start)
        legend(figure, axes)

    caption = f"Not adjusted. A curve ends when fewer than {result.count_floor} patients are still followed."
    if floor > 1:
        caption += f" {pooled_note(floor)}"
    if len(risks.curves) < len(result.classification.subtypes):
        caption += " A subtype with too few events by then is not drawn."
    data = [
        subtype_columns(result.names, curve.subtype) | {result.time_unit: time, "risk": risk}
        for curve in risks.curves
        for time, risk in zip(curve.times, curve.risks, strict=True)
    ]
    return Chart("incidence", "Cumulative incidence", caption, data, 3.6, draw)


def forest(result: Outcomes, model: OutcomeModel, treatment: TreatmentBySubtype, place: int) -> Chart | None:
    wording, effects = Wording(result.labels), treatment.effects
    if not any(one.estimate is not None and one.subtype is not None for one in effects):
        return None
    arms = list(dict.fromkeys(effect.arm for effect in effects))
    rows = []
    for effect in effects:
        who = "All patients" if effect.subtype is None else subtype_label(result.names, effect.subtype, _NAME_LETTERS)
        rows.append(who if len(arms) == 1 else f"{who}\n{text(wording.of_level(effect.arm))}")

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for row, effect in enumerate(effects):
            if effect.estimate is not None:
                style = {"color": INK, "marker": "D"} if effect.subtype is None else look(effect.subtype, marker="s")
                axes.plot(np.array([effect.low, effect.high]), [row, row], color=style["color"])
                axes.plot(effect.estimate, row, color=style["color"], marker=style["marker"])
        _effect_axis(axes, is_ratio=model.measure != "difference")
        compared = f"{text(wording.of_level(arms[0])) if len(arms) == 1 else 'each arm'} against "
        compared += text(wording.of_level(treatment.control))
        axes.set_xlabel(f"{MEASURES[model.measure]}\n{text(wording.of(result.plan.treatment or ''))}: {compared}")
        axes.set_yticks(range(len(rows)), rows)
        axes.set_ylim(len(rows) - 0.5, -0.5)
        beside = axes.secondary_yaxis("right")
        beside.set_yticks(range(len(rows)), [with_interval(effect, model.measure) for effect in effects])
        for side in (axes, beside):
            side.tick_params(axis="y", length=0)
            side.spines[["left", "right"]].set_visible(False)
        # In the figure itself, which may be copied without its caption.
        notes = [] if treatment.interaction.p is None else [f"Interaction {p_is(treatment.interaction.p)}"]
        notes += [] if result.plan.randomised else ["Not known to be randomised"]
        axes.set_title(". ".join(notes), loc="right")

    everyone: dict[str, Value] = {"subtype": None, "name": "All patients"}
    data = [
        (everyone if one.subtype is None else subtype_columns(result.names, one.subtype))
        | one.model_dump(include={"arm", "estimate", "low", "high", "p", "withheld"})
        for one in effects
    ]
    caption = "With 95% intervals. Whether the effect differs is told by the interaction, not by any one interval."
    row_inches = max(_ROW_INCHES, 0.1 + _LINE_INCHES * max(len(row.splitlines()) for row in rows))
    title = f"Treatment by subtype: {wording.of(model.outcome)}"
    return Chart(f"forest_{place}", title, caption, data, 1.1 + row_inches * len(rows), draw)


def _effect_axis(axes: Axes, is_ratio: bool) -> None:
    axes.axvline(1 if is_ratio else 0, color=FAINT, lw=0.8, zorder=0)
    if not is_ratio:
        return
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    steps = (1, 1.5, 2, 3, 5, 7) if high / low < 8 else (1, 2, 5) if high / low < 1000 else (1,)
    axes.xaxis.set_major_locator(LogLocator(subs=steps))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
