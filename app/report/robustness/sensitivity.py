"""Deriving a model's subtypes again under other seeds, in other windows, and from complete cases."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.analysis.pipeline import Pipeline
from app.analysis.plan import Plan
from app.analysis.training import Announce, stage
from app.errors import InputError
from app.ingest.dataset import Dataset
from app.report.replication import derive_again
from app.report.schemas import Sensitivity
from app.report.subjects import Subjects, read_subjects
from models.encoder import Progress, part_of
from models.errors import ModelError
from models.evidence.agreement import compare_groupings
from models.evidence.robustness import Agreement
from models.evidence.variables import CohortVariables
from models.numerics.arrays import Bools, Ints

_MOST_PATIENTS = 10_000
_SEEDS = 3
_WINDOW_SHARES = 0.5, 0.75, 1.5  # of the model's own window
_LEAST_COMPLETE = 20  # patients for each subtype


@dataclass(frozen=True)
class _Refits:
    pipeline: Pipeline
    plan: Plan
    dataset: Dataset
    everyone: Subjects

    def compare(self, what: Agreement, patients: Ints, progress: Progress) -> Agreement:
        """`patients` are those who may be trained on, in random order."""
        if what.not_compared:
            return what
        plan, floor, patients = self.plan, self.everyone.floor, patients[:_MOST_PATIENTS]
        if what.seed is not None:
            plan = plan.model_copy(update={"seed": what.seed})
        if what.end is not None:
            plan = plan.model_copy(update={"frame": plan.frame.model_copy(update={"end": what.end})})
        try:
            derived = derive_again(self.pipeline, plan, self.dataset, patients, floor, progress)
        except (InputError, ModelError) as error:
            return what.without_figures(f"The subtypes could not be derived: {error}")
        subtypes = self.everyone.subtypes
        if len(patients) < _MOST_PATIENTS:  # the others stay in the comparison's total, which may hide their number
            others = np.setdiff1d(np.arange(len(subtypes)), patients)
            patients, derived = np.append(patients, others), np.append(derived, np.full(len(others), -1))
        return compare_groupings(what, subtypes[patients], derived, self.everyone.described, floor)


def analyse_sensitivity(
    pipeline: Pipeline, plan: Plan, dataset: Dataset, ends: Sequence[float], floor: int, announce: Announce
) -> Sensitivity:
    """`plan` trained the model on `dataset`. `ends` are those of the other windows, which are chosen if it is empty."""
    if any(end < plan.frame.start for end in ends):
        raise InputError("windows: each is the end of a window, so none may lie before the model's `frame.start`")
    everyone = read_subjects(pipeline, dataset, floor, stage(announce, "assigning", 0, 0.05))
    if len(everyone.described) < 2:
        return Sensitivity(refits=[])
    patients = np.random.default_rng(plan.seed).permutation(np.flatnonzero(everyone.subtypes >= 0))
    seeds = [Agreement(comparison="seed", seed=(plan.seed + 1 + number) % 2**32) for number in range(_SEEDS)]
    planned = [(one, patients) for one in seeds + _other_windows(everyone.take(patients[:_MOST_PATIENTS]), ends)]
    planned.append(_complete_cases(everyone, patients))
    refits, progress = _Refits(pipeline, plan, dataset, everyone), stage(announce, "deriving again", 0.05, 1)
    return Sensitivity(
        refits=[refits.compare(*one, part_of(progress, done, len(planned))) for done, one in enumerate(planned)]
    )


def _other_windows(subjects: Subjects, ends: Sequence[float]) -> list[Agreement]:
    """A window that holds the very same visits as another would agree with it trivially."""
    window, frame = Agreement(comparison="window"), subjects.model.frame
    if not subjects.model.features.visits.columns:
        return [window.without_figures("A table without visits has no window")]
    inside = subjects.histories()[0]
    times = CohortVariables(subjects.cohort.inputs().without_empty_visits(), inside.zeros, subjects.floor).times

    def n_visits(end: float | None) -> int:
        return len(times) if end is None else int(np.sum(times <= end))

    if ends:
        same = "It holds the same visits as the model's own window"
        asked = [(window.model_copy(update={"end": end}), n_visits(end) == n_visits(frame.end)) for end in ends]
        return [one.without_figures(same) if is_same else one for one, is_same in asked]
    edges = inside.edges(4)
    own_end = frame.end if frame.end is not None else edges[-1] if len(edges) else frame.start
    chosen = {
        n_visits(end): end
        for end in (float(f"{frame.start + share * (own_end - frame.start):.3g}") for share in _WINDOW_SHARES)
        if n_visits(end) != n_visits(frame.end) and (frame.end is not None or end < own_end)
    }
    others = [window.model_copy(update={"end": end}) for end in chosen.values()]
    return others or [window.without_figures("No shorter or longer window holds other visits")]


def _complete_cases(everyone: Subjects, patients: Ints) -> tuple[Agreement, Ints]:
    what = Agreement(comparison="complete_cases")
    complete = patients[_is_complete(everyone.histories()[0])[patients]]
    needed = max(_LEAST_COMPLETE, everyone.floor) * len(everyone.sizes)
    if len(complete) == len(patients):
        what = what.without_figures("Every patient has every input")
    elif len(complete) < needed:
        what = what.without_figures(f"Fewer than {needed} patients have every input")
    return what, complete


def _is_complete(inputs: CohortVariables) -> Bools:
    """Has a value of every input at least once in the window. A code that is not listed is not missing."""
    complete = np.ones(len(inputs.cohort), bool)
    for location in inputs.locations:
        if location.column.type != "code":
            complete &= ~np.isnan(inputs.last(location))
    return complete
