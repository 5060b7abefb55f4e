"""The cumulative incidence by subtype, and the forest plots of a treatment."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from app.report.figures.drawing import FAINT, INK, canvas, finish, look, text
from app.report.formatting import p_is
from app.report.outcomes.schemas import Outcomes
from app.report.outcomes.wording import MEASURES, subtype_name, with_interval
from app.report.schemas import ReportFigure
from app.report.wording import Wording
from models.outcomes.findings import OutcomeModel, TreatmentBySubtype

_ROW_INCHES = 0.36


def draw(result: Outcomes) -> list[ReportFigure]:
    forests = [
        _forest(result, model, model.treatment, f"forest_{number}")
        for number, model in enumerate(result.models)
        if model.treatment
        and any(one.estimate is not None and one.subtype is not None for one in model.treatment.effects)
    ]
    return [*filter(None, [_incidence(result)]), *forests]


def _incidence(result: Outcomes) -> ReportFigure | None:
    if not (result.risks and result.risks.curves):
        return None
    with canvas(3.6 + 0.1 * len(result.risks.curves)) as figure:
        axes = figure.subplots()
        for curve in result.risks.curves:
            style = look(curve.subtype, marker="", label=text(subtype_name(result.names, curve.subtype)))
            axes.step(curve.times, 100 * np.array(curve.risks), where="post", **style)
        since = "the end of the input window" if result.landmark else "the start of follow-up"
        axes.set(xlabel=f"{result.time_unit.capitalize()} since {since}", ylabel="% who have had the event")
        axes.set_ylim(bottom=0)
        axes.set_xlim(left=result.risks.start)
        figure.legend(loc="outside upper center", ncols=min(len(result.risks.curves), 2), handlelength=3)
        caption = f"Not adjusted. A curve ends when fewer than {result.count_floor} patients are still followed."
        if len(result.risks.curves) < len(result.classification.subtypes):
            caption += " A subtype with fewer events than that by then is not drawn."
        return finish(figure, "incidence", "Cumulative incidence", caption)


def _forest(result: Outcomes, model: OutcomeModel, treatment: TreatmentBySubtype, name: str) -> ReportFigure:
    wording, effects = Wording(result.labels), treatment.effects
    arms = list(dict.fromkeys(effect.arm for effect in effects))
    with canvas(1.1 + _ROW_INCHES * len(effects)) as figure:
        axes = figure.subplots()
        rows = []
        for row, effect in enumerate(effects):
            who = "All patients" if effect.subtype is None else subtype_name(result.names, effect.subtype)
            rows.append(text(who if len(arms) == 1 else f"{wording.of_level(effect.arm)} · {who}"))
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
        caption = "With 95% intervals. Whether the effect differs is told by the interaction, not by any one interval."
        return finish(figure, name, f"Treatment by subtype: {wording.of(model.outcome)}", caption)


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
