"""What the report adds to its verdict: classification, rival methods and transitions. Each is of a bounded sample."""

from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from app.report.schemas import Robustness
from app.report.subjects import Subjects
from app.report.verdict import EvaluationSample
from models.data.table import Column
from models.encoder import Progress
from models.evidence import rivals
from models.evidence.agreement import compare_groupings
from models.evidence.classification import classify_by_number
from models.evidence.robustness import Agreement, Transitions
from models.evidence.transitions import count_transitions, follow
from models.evidence.variables import CohortVariables, Variable
from models.subtypes.em import Tick
from models.subtypes.model_selection import Choice

_MOST_PATIENTS = 5000
_MOST_SUBTYPES = 12
_TOO_MANY = f"The model has more than {_MOST_SUBTYPES} subtypes"


def assess_robustness(sample: EvaluationSample, choice: Choice, progress: Progress) -> Robustness:
    """A subtype under the floor is left out, or the totals here would give its size away."""
    described = sample.subjects.described
    patients = np.flatnonzero(np.isin(sample.subjects.subtypes, described))[:_MOST_PATIENTS]
    subjects, seed = sample.subjects.take(patients), sample.plan.seed
    found = Robustness(classifications=[])
    if len(patients) >= 2 * subjects.floor and (subtypes := subjects.model.subtypes):
        numbers, encoding = [trial.n_subtypes for trial in choice.trials], sample.encoding.take(patients)
        tick = partial(progress, 0)
        found.classifications = classify_by_number(subtypes, encoding, numbers, seed, subjects.floor, tick)
    if len(described) > 1:
        found.rivals = _compare_with_rivals(subjects, described, seed, partial(progress, 0.4))
        found.transitions = _transitions(subjects, described, partial(progress, 0.8))
    return found


def _compare_with_rivals(subjects: Subjects, described: list[int], seed: int, tick: Tick) -> list[Agreement]:
    latent, kmeans = Agreement(comparison="latent_classes"), Agreement(comparison="kmeans")
    if len(described) > _MOST_SUBTYPES:
        return [latent.without_figures(_TOO_MANY), kmeans.without_figures(_TOO_MANY)]
    few = subjects.take(np.arange(min(len(subjects.subtypes), rivals.MOST_PATIENTS)))
    indicators = rivals.Indicators.of(_rival_inputs(few), few.floor)
    if not indicators.n_variables:
        return [one.without_figures("No input varies among enough patients") for one in (latent, kmeans)]
    latent.n_variables = kmeans.n_variables = indicators.n_variables
    compare = partial(compare_groupings, subtypes=few.subtypes, described=described, floor=few.floor)
    classes = rivals.by_latent_classes(indicators, len(described), seed, tick)
    return [
        latent.without_figures("No start gave a proper fit") if classes is None else compare(latent, others=classes),
        compare(kmeans, others=rivals.by_kmeans(indicators, len(described), seed)),
    ]


def _rival_inputs(subjects: Subjects) -> list[Variable]:
    """Scaled and adjusted as the model's are. A course counts by thirds of the window, where there is room for all.

    Subtypes that were found in swings are sought in those.
    """
    scaled = subjects.model.prepare(subjects.cohort).scaled.inputs.with_columns(_as_number)
    inputs = CohortVariables(scaled, np.zeros(len(scaled)), subjects.floor, subjects.model.view_name == "swing")
    if swings := list(inputs.swings()):
        return swings
    by_thirds = list(islice(inputs.separate(), rivals.MOST_VARIABLES + 1))
    return by_thirds if len(by_thirds) <= rivals.MOST_VARIABLES else list(inputs.wholes())


def _as_number(column: Column) -> Column:
    """A grade keeps its order."""
    return replace(column, levels=()) if column.type == "ordinal" else column


def _transitions(subjects: Subjects, described: list[int], tick: Tick) -> Transitions:
    if not subjects.model.features.visits.columns:
        return Transitions(not_followed="Each patient has one record and no visits, so no history grows")
    if len(described) > _MOST_SUBTYPES:
        return Transitions(not_followed=_TOO_MANY)
    histories = follow(subjects.model, subjects.cohort, subjects.subtypes, subjects.floor, tick)
    if histories is None:
        return Transitions(not_followed="Too few patients have a second visit in the window")
    return count_transitions(histories, described, subjects.floor)
