"""How patients move between subtypes as their histories grow."""

from app.report.document import Bullets, Cell, Part, Section, Table, subtype_cell
from app.report.formatting import count, numbered
from app.report.robustness.figures import OTHER_STATES, State, flow_chart, moments, recognition_chart, state_name
from app.report.robustness.shares import share_range, share_text
from app.report.schemas import Report
from models.evidence.robustness import TOLD, Transitions, TransitionStep
from models.evidence.suppression import total

_TITLE = "Transitions as histories grow"
_METHODS = (
    "Transitions were described in {n_patients:,} patients, by assigning each with the fitted model from their records "
    "up to {times} {unit} after time zero, and from the whole window. A patient counted at one of these times only "
    "if they had a later record, in the window or beyond it. A subtype was told from the time at which its "
    "sensitivity and predictive value for the final subtype reached {told:.0%} and stayed there."
)


def transitions(report: Report) -> Section | None:
    found = report.transitions
    if found is None:
        undivided = report.classifications is not None
        return Section(_TITLE, ["With fewer than two subtypes to describe, nobody moves."]) if undivided else None
    if found.not_followed:
        return Section(_TITLE, [f"Transitions do not apply. {found.not_followed}."])
    unit, names = report.time_unit, report.names
    parts: list[Part | None] = [
        f"The model was asked again for {found.n_patients:,} patients, each time with the records up to then. "
        "A move is a change in its answer: the patient may have changed, or more may be known of them. "
        "The final subtype is the answer from the whole window, which is not a proven truth.",
        f"A subtype can be told once {TOLD:.0%} of its final members are given it, and {TOLD:.0%} of those given it "
        "keep it, among patients who have a later record.",
        Bullets(_when_told(found, report)),
        flow_chart(found.steps, names, unit),
        _flow_table(found.steps, report),
        recognition_chart(found.steps, names, unit, report.count_floor),
        _settled_table(found.steps, report),
    ]
    times = ", ".join(f"{step.time:g}" for step in found.steps)
    return Section(_TITLE, parts, [_METHODS.format(n_patients=found.n_patients, times=times, unit=unit, told=TOLD)])


def _when_told(found: Transitions, report: Report) -> list[str]:
    unit, last = report.time_unit.removesuffix("s"), found.steps[-1].time
    said = []
    for time in dict.fromkeys(found.told_by):
        which = numbered([one for one, own in zip(report.described, found.told_by, strict=True) if own == time])
        never = f"{which} cannot be told by {unit} {last:,g}, or too few patients are followed to say."
        said.append(never if time is None else f"{which} can be told by {unit} {time:,g}.")
    return said


def _flow_table(steps: list[TransitionStep], report: Report) -> Table:
    times = [*moments(steps, report.time_unit)[:-1], "the window's end"]
    reached = {flow.target for step in steps for flow in step.flows}
    targets: list[State] = [*report.described, *(state for state in OTHER_STATES if state in reached)]
    sources: list[State] = [*report.described, "unknown"]
    rows = []
    for j, step in enumerate(steps):
        for source in sources:
            if counts := {flow.target: flow.patients for flow in step.flows if flow.source == source}:
                cells = [Cell("0")] * len(targets)
                for target, own in counts.items():
                    rest = total(other for state, other in counts.items() if state != target)
                    shown = own.at_least >= report.count_floor
                    cells[targets.index(target)] = Cell(count(own), share_text(share_range(own, rest)) if shown else "")
                rows.append([_state_cell(report, source, f"{times[j]} to {times[j + 1].lower()}"), *cells])
    caption = (
        "Patients, and their share of the row. Those with no later record may have died, been discharged or been "
        "lost; they count as neither staying nor moving."
    )
    if any(flow.patients.exact is None for step in steps for flow in step.flows):
        caption += f" Some counts are under {report.count_floor}, so all are ranges, lest a sum give one away."
    header: list[Cell | str] = ["From, and to", *(_state_cell(report, target) for target in targets)]
    return Table("transitions", "Moves in each step", caption, header, rows)


def _state_cell(report: Report, state: State, note: str = "") -> Cell:
    return subtype_cell(report.names, state, note) if isinstance(state, int) else Cell(state_name((), state), note)


def _settled_table(steps: list[TransitionStep], report: Report) -> Table:
    return Table(
        "settled",
        "How many have their final subtype",
        "Only patients with a later record count, since one whose records have ended has their final subtype by "
        "definition. So later rows describe those who were followed longest.",
        ["Records up to", "Have their final subtype", "Do not", "Share"],
        [
            [time, count(step.settled), count(step.unsettled), share_text(share_range(step.settled, step.unsettled))]
            for time, step in zip(moments(steps, report.time_unit), steps, strict=False)
        ],
    )
