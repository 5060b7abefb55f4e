"""How patients move between subtypes as their histories grow, and how early their final subtype shows."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from models.data.cohort import Cohort
from models.data.study_frame import apply_frame
from models.evidence.findings import Count
from models.evidence.linked_counts import suppress_linked
from models.evidence.robustness import TOLD, Recognition, Transition, Transitions, TransitionStep
from models.model import Model, Prepared
from models.numerics.arrays import Bools, Floats, Ints, owners
from models.subtypes.em import Tick

UNKNOWN, ENDED = -1, -2

_STEPS = 4
_HORIZON = 0.9  # the quantile of the patients' last records that the steps divide, unless the window ends before
_NAMES: dict[int, Literal["unknown", "ended"]] = {UNKNOWN: "unknown", ENDED: "ended"}


class Histories(NamedTuple):
    times: Floats  # (steps): from time zero
    answers: Ints  # (steps + 1, patients): the subtype from the records up to each time, and then the final one
    followed: Bools  # (steps, patients): has a record after that time, also beyond the window


def follow(model: Model, cohort: Cohort, subtypes: Ints, floor: int, tick: Tick) -> Histories | None:
    """None if too few patients have a second visit. `subtypes` are the final ones."""
    inputs, zeros, *_ = apply_frame(cohort, model.frame)
    visits, patients = _visit_times(inputs, zeros)
    firsts, ends = np.full(len(cohort), np.inf), np.full(len(cohort), -np.inf)
    np.minimum.at(firsts, patients, visits)
    all_visits, all_patients = _visit_times(cohort.inputs().without_empty_visits(), zeros)
    np.maximum.at(ends, all_patients, all_visits)
    returned = np.bincount(patients, minlength=len(cohort)) > 1
    if returned.sum() < floor:
        return None
    horizon = min(np.quantile(ends[returned], _HORIZON), np.inf if model.frame.end is None else model.frame.end)
    times = _round_times(max(float(np.median(firsts[returned])), model.frame.start), float(horizon), visits)
    if not len(times):
        return None
    answers = []
    for time in times.tolist():
        tick()
        answers.append(_answers_at(model, cohort, time))
    return Histories(times, np.array([*answers, subtypes]), ends > times[:, None])


def count_transitions(histories: Histories, described: list[int], floor: int) -> Transitions:
    """Every final subtype must be among `described`. Any other answer counts as none."""
    times, answers, followed = histories
    answers = np.where(np.isin(answers, described), answers, UNKNOWN)
    final = answers[-1]
    states = np.vstack([answers[0], np.where(followed, answers[1:], ENDED)])
    moves = [np.unique(states[[j, j + 1]][:, states[j] != ENDED], axis=1).T.tolist() for j in range(len(times))]
    groups = []
    for j, own in enumerate(moves):
        groups += [(states[j] == source) & (states[j + 1] == target) for source, target in own]
        groups += [followed[j] & (answers[j] == final), followed[j] & (answers[j] != final)]
        groups += [followed[j] & one for k in described for one in _recognition(answers[j] == k, final == k)]
    counts = iter(suppress_linked(np.array(groups), final == np.array(described)[:, None], floor))
    return Transitions(
        n_patients=len(final),
        steps=[_step(time, own, described, counts) for time, own in zip(times.tolist(), moves, strict=True)],
        told_by=[_told_by(times, answers == subtype, followed, floor) for subtype in described],
    )


def _visit_times(cohort: Cohort, zeros: Floats) -> tuple[Floats, Ints]:
    patients = owners(cohort.timeline.starts)
    return cohort.timeline.times - zeros[patients], patients


def _round_times(first: float, last: float, visits: Floats) -> Floats:
    """From `first` on, in equal steps that stop one short of `last`. Each has new visits before it, and more after."""
    if last <= first:
        return np.empty(0)
    step = (last - first) / _STEPS
    times = (first + step * np.arange(_STEPS)).round(1 - int(np.floor(np.log10(step)))) + 0.0
    n_visits = np.searchsorted(np.sort(visits), times, "right")
    return np.asarray(times[(np.diff(n_visits, prepend=0) > 0) & (n_visits < len(visits))])


def _answers_at(model: Model, cohort: Cohort, time: float) -> Ints:
    """Eligibility is not asked, since a history that is cut short may lack the visits that it takes."""
    framed = apply_frame(cohort, model.frame.model_copy(update={"end": time}))
    prepared = Prepared.of(framed._replace(failed=np.zeros_like(framed.failed)), model.features)
    return model.classify(prepared).subtype


def _recognition(now: Bools, finally_: Bools) -> tuple[Bools, Bools, Bools]:
    return now & finally_, ~now & finally_, now & ~finally_


def _step(time: float, moves: list[list[int]], described: list[int], counts: Iterator[Count]) -> TransitionStep:
    """Takes its counts in the order in which `count_transitions` lists their groups."""
    return TransitionStep(
        time=time,
        flows=[
            Transition(source=_NAMES.get(source, source), target=_NAMES.get(target, target), patients=next(counts))
            for source, target in moves
        ],
        settled=next(counts),
        unsettled=next(counts),
        subtypes=[
            Recognition(subtype=subtype, told=next(counts), missed=next(counts), mistaken=next(counts))
            for subtype in described
        ],
    )


def _told_by(times: Floats, members: Bools, followed: Bools, floor: int) -> float | None:
    """A time at which too few of the subtype's patients are followed counts neither way."""
    since = None
    for time, now, kept in zip(times.tolist(), members[:-1], followed, strict=True):
        told, missed, mistaken = (np.sum(kept & one) for one in _recognition(now, members[-1]))
        if told + missed < floor:
            continue
        if told < TOLD * (told + max(missed, mistaken)):
            since = None
        elif since is None:
            since = time
    return since
