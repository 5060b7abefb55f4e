"""The consensus plot, the flow diagram and how early subtypes show. They draw only what the report publishes."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import groupby

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from app.report.document import Chart, Value, subtype_columns, subtype_name
from app.report.figures.drawing import FAINT, INK, key, legend, look, subtype_label
from app.report.formatting import colour
from app.report.robustness.shares import share_range
from models.evidence.findings import Count
from models.evidence.robustness import TOLD, Consensus, TransitionStep
from models.evidence.statistics import wilson_interval

State = int | str

OTHER_STATES = {"unknown": "No subtype yet", "ended": "No later record"}

_OTHER_COLOURS = {"unknown": "#555555", "ended": "#bbbbbb"}
_BAR, _GAP = 0.09, 0.03  # as shares of a step's width and of the patients
_LEAST_NUMBERED = 0.045  # of the patients, for a bar to have room for its subtype's number
_MEASURES = {"missed": "Sensitivity", "mistaken": "Predictive value"}


def state_name(names: Sequence[str], state: State) -> str:
    return OTHER_STATES[state] if isinstance(state, str) else subtype_name(names, state)


def moments(steps: list[TransitionStep], unit: str) -> list[str]:
    """One for each step's start, and one for the last step's end."""
    return [f"{unit.removesuffix('s').capitalize()} {step.time:,g}" for step in steps] + ["Whole window"]


def consensus_chart(consensus: Consensus, names: Sequence[str]) -> Chart:
    data: list[dict[str, Value]] = [
        {"block": place + 1, **subtype_columns(names, block.subtype), "patients": block.n_patients}
        | {f"with block {other + 1}": value for other, value in enumerate(row)}
        for place, (block, row) in enumerate(zip(consensus.blocks, consensus.matrix, strict=True))
    ]
    sizes = [block.n_patients for block in consensus.blocks]
    caption = (
        f"How often two patients share a subtype over {consensus.n_resamples} models that were fitted to bootstrap "
        f"samples, with the encoder held fixed. The {sum(sizes):,} patients stand in blocks of {min(sizes)} or more, "
        "the steadiest of each subtype first. Stable subtypes are dark squares on white."
    )
    return Chart("consensus", "Consensus", caption, data, 4.4, partial(_draw_consensus, consensus, names))


def _draw_consensus(consensus: Consensus, names: Sequence[str], figure: Figure) -> None:
    axes = figure.subplots()
    edges = np.cumsum([0, *(block.n_patients for block in consensus.blocks)])
    # An image is far smaller than a path for each pair of blocks.
    mesh = axes.pcolormesh(edges, edges, consensus.matrix, cmap="Blues", vmin=0, vmax=1, rasterized=True)
    start, middles = 0, {}
    for subtype, blocks in groupby(consensus.blocks, lambda block: block.subtype):
        size = sum(block.n_patients for block in blocks)
        axes.add_patch(Rectangle((start, start), size, size, fill=False, edgecolor=INK, lw=0.8, clip_on=False))
        middles[subtype] = start + size / 2
        start += size
    numbers = list(map(str, middles))
    axes.set_xticks(list(middles.values()), numbers)
    axes.set_yticks(list(middles.values()), numbers)
    axes.set(ylim=(start, 0), aspect="equal", xlabel="Subtype", ylabel="Subtype")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.colorbar(mesh, cax=axes.inset_axes((1.04, 0.15, 0.04, 0.7)), label="Share of models that join a pair")
    key(figure, names, list(middles), numbers)


def flow_chart(steps: list[TransitionStep], names: Sequence[str], unit: str) -> Chart:
    times = moments(steps, unit)
    data: list[dict[str, Value]] = [
        {"from_time": times[j], "to_time": times[j + 1]}
        | {"from": state_name(names, flow.source), "to": state_name(names, flow.target)}
        | {"patients_at_least": flow.patients.at_least, "patients_at_most": flow.patients.at_most}
        for j, step in enumerate(steps)
        for flow in step.flows
    ]
    caption = (
        "Each column shows what the model answers from the records up to that time, and each band the patients who go "
        "from one answer to the next. A patient leaves for the grey bar after the step that holds their last record."
    )
    if any(flow.patients.exact is None for step in steps for flow in step.flows):
        caption += " A count that is given as a range is drawn at its middle."
    draw = partial(_draw_flows, steps, names, times)
    return Chart("transitions", "How patients move between subtypes", caption, data, 4.2, draw)


def _draw_flows(steps: list[TransitionStep], names: Sequence[str], times: list[str], figure: Figure) -> None:
    axes = figure.subplots()
    bands: list[dict[tuple[State, State], float]] = [
        {(flow.source, flow.target): flow.patients.middle for flow in step.flows} for step in steps
    ]
    for j in range(1, len(bands)):  # those whose records have ended stay in the picture
        bands[j]["ended", "ended"] = sum(size for (_, target), size in bands[j - 1].items() if target == "ended")
    leaving, arriving = ([*(_totals(own, side) for own in bands)] for side in (0, 1))
    states = sorted({state for own in bands for pair, size in own.items() if size for state in pair}, key=_place)
    n_patients = sum(bands[0].values())
    bars = []  # for each column, each state's top and height
    for out, into in zip([*leaving, {}], [{}, *arriving], strict=True):
        heights = {state: size for state in states if (size := max(out.get(state, 0), into.get(state, 0)))}
        tops = np.cumsum([0, *heights.values()])[:-1] + _GAP * n_patients * np.arange(len(heights))
        bars.append({state: (float(top), heights[state]) for state, top in zip(heights, tops, strict=True)})
    for j, own in enumerate(bands):
        left, right = ({state: top for state, (top, _) in bars[j + side].items()} for side in (0, 1))
        for source, target in sorted(filter(own.get, own), key=lambda pair: tuple(map(_place, pair))):
            # Ranges' middles need not add up, so a band is stretched to fill both of its bars.
            first = own[source, target] * bars[j][source][1] / leaving[j][source]
            second = own[source, target] * bars[j + 1][target][1] / arriving[j][target]
            _draw_band(axes, j, (left[source], right[target]), (first, second), source, target)
            left[source] += first
            right[target] += second
    for j, column in enumerate(bars):
        for state, (top, height) in column.items():
            axes.add_patch(Rectangle((j - _BAR / 2, top), _BAR, height, color=_colour(state), lw=0))
            if isinstance(state, int) and height >= _LEAST_NUMBERED * n_patients:
                box = {"boxstyle": "circle,pad=0.15", "facecolor": "white", "lw": 0}
                axes.text(j, top + height / 2, str(state), ha="center", va="center", fontsize=8, bbox=box)
    for state in states:
        label = OTHER_STATES[state] if isinstance(state, str) else subtype_label(names, state)
        axes.plot([], [], color=_colour(state), lw=7, solid_capstyle="butt", label=label)
    axes.set_xticks(range(len(times)), times)
    axes.set(xlim=(-2 * _BAR, len(steps) + 2 * _BAR), yticks=[], xlabel="Records up to")
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    legend(figure, axes)


def _draw_band(
    axes: Axes, step: int, tops: tuple[float, float], heights: tuple[float, float], source: State, target: State
) -> None:
    """A change of subtype is darker than a stay."""
    along = np.linspace(0, 1, 24)
    eased = along * along * (3 - 2 * along)
    top, height = (first + (second - first) * eased for first, second in (tops, heights))
    strength = 0.25 if source == target or target == "ended" else 0.6
    across = step + _BAR / 2 + (1 - _BAR) * along
    axes.fill_between(across, top, top + height, color=_colour(source), alpha=strength, lw=0)


def _totals(bands: dict[tuple[State, State], float], side: int) -> dict[State, float]:
    totals = defaultdict[State, float](float)
    for pair, size in bands.items():
        totals[pair[side]] += size
    return totals


def _place(state: State) -> tuple[int, int]:
    return (0, state) if isinstance(state, int) else (1, list(OTHER_STATES).index(state))


def _colour(state: State) -> str:
    return _OTHER_COLOURS[state] if isinstance(state, str) else colour(state)


def recognition_chart(steps: list[TransitionStep], names: Sequence[str], unit: str, floor: int) -> Chart | None:
    data: list[dict[str, Value]] = []
    for step in steps:
        for one in step.subtypes:
            for field, measure in _MEASURES.items():
                if point := _share_with_interval(one.told, getattr(one, field), floor):
                    data.append({"measure": measure, **subtype_columns(names, one.subtype), "time": step.time, **point})
    caption = (
        "Among patients who have a later record. Sensitivity is the share of a subtype's final members who are given "
        "it already; the predictive value is the share of those given it who keep it. Thin bars are 95% intervals. "
        "Where a count is a range, the share lies somewhere on the thick bar, and the point is only its middle. "
        f"The dotted line marks {TOLD:.0%}."
    )
    draw = partial(_draw_recognition, data, [step.time for step in steps], names, unit)
    return Chart("recognition", "How early each subtype shows", caption, data, 3.0, draw) if data else None


def _share_with_interval(part: Count, rest: Count, floor: int) -> dict[str, Value] | None:
    shares = share_range(part, rest)
    if shares is None or part.at_least + rest.at_least < floor:
        return None
    low = wilson_interval(part, part.at_least + rest.at_most)[0]
    high = wilson_interval(part, part.at_most + rest.at_least)[1]
    ends = {"share_at_least": shares[0], "share_at_most": shares[1], "low": low, "high": high}
    return {name: round(value, 3) for name, value in ends.items()}


def _draw_recognition(
    data: list[dict[str, Value]], times: list[float], names: Sequence[str], unit: str, figure: Figure
) -> None:
    subtypes = sorted({int(row["subtype"] or 0) for row in data})
    # Side by side, so that no bar hides another.
    shifts = (np.arange(len(subtypes)) - (len(subtypes) - 1) / 2) * (np.ptp(times) or 1) * 0.05 / len(subtypes)
    for axes, measure in zip(figure.subplots(1, 2, sharex=True, sharey=True), _MEASURES.values(), strict=True):
        for subtype, shift in zip(subtypes, shifts.tolist(), strict=True):
            rows = {row["time"]: row for row in data if (row["measure"], row["subtype"]) == (measure, subtype)}
            least, most, low, high = (
                100 * np.array([rows[time][name] if time in rows else None for time in times], float)
                for name in ("share_at_least", "share_at_most", "low", "high")
            )
            axes.plot(np.add(times, shift), (least + most) / 2, markersize=4, **look(subtype, names))
            axes.vlines(np.add(times, shift), low, high, color=colour(subtype), lw=1, alpha=0.6)
            axes.vlines(np.add(times, shift), least, most, color=colour(subtype), lw=4, alpha=0.4)
        axes.axhline(100 * TOLD, color=FAINT, linestyle=":", lw=1)
        axes.set(title=f"{measure}, %", ylim=(0, 103), xlabel=f"{unit.capitalize()} since time zero")
        axes.set_xticks(times, [f"{time:,g}" for time in times])
    legend(figure, axes)
