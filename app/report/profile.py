"""Who is in each subtype, and how they fared."""

from collections.abc import Callable, Collection, Iterator
from heapq import nlargest
from operator import itemgetter

import numpy as np

from app.ingest.values.spelling import name_key
from app.report.flow import count_flow
from app.report.landmark import NotComparedError, competing_name, event_name, from_landmark, was_target
from app.report.schemas import Codes, CohortProfile, TableOne
from app.report.subjects import Subjects
from models.encoder import Progress
from models.evidence.findings import Row, SurvivalComparison
from models.evidence.suppression import suppress_count, suppress_flags
from models.evidence.survival import compare_survival
from models.evidence.table_one import notable_codes, tabulate
from models.evidence.variables import CohortVariables, ColumnLocation, Variable

_MOST_CODES = 5000
_LISTED_CODES = 5
_DISTINCTIVE = 0.1  # standard deviations above the cohort's share


def profile_cohort(everyone: Subjects, progress: Progress, codes: Collection[str] = ()) -> CohortProfile:
    """`codes` are tabulated beside the notable ones."""
    subjects = everyone.large_subtypes()
    inputs, others = subjects.histories()
    survival = _survival(subjects, inputs, others) if subjects.options.survival and subjects.described else None
    # A plain rate of the event would ignore censoring, and the window.
    skipped = set(map(name_key, subjects.options.survival_columns))
    if survival and survival.not_compared:
        skipped -= set(map(name_key, subjects.options.outcomes))
    outcomes = [one for one in others.locations if one.column.role == "outcome"]
    outcomes = [one for one in outcomes if name_key(one.column.name) not in skipped and one.column.type != "date"]
    unseen = [one for one in others.locations if one.column.role != "outcome" and one.column.type != "date"]
    background = [others.whole(one) for one in unseen if one.column.name not in everyone.model.features.adjusted_for]
    table = _table(everyone, subjects, inputs, inputs.whole, background, progress, codes)
    of_outcomes = _rows(subjects, ((others.whole(one), was_target(subjects, one)) for one in outcomes))
    table.labels |= _labels(subjects, of_outcomes)
    return CohortProfile(
        **dict(table),
        flow=count_flow(everyone),
        event=event_name(subjects.options),
        competing=competing_name(subjects.options),
        left_out=suppress_count(len(everyone.subtypes) - len(subjects.subtypes), subjects.floor),
        ambiguous=suppress_flags(subjects.ambiguous, subjects.floor),
        out_of_distribution=suppress_flags(subjects.out_of_distribution, subjects.floor),
        outcomes=of_outcomes,
        survival=survival,
    )


def table_at(everyone: Subjects, time: float) -> TableOne:
    """Of the patients who have a visit then or later, also beyond the window, and with the outcomes at visits."""
    zeros = everyone.histories()[0].zeros
    followed = np.zeros(len(everyone.subtypes), bool)
    for cohort in (everyone.recorded.inputs(), everyone.others.with_roles("outcome")):
        visits = CohortVariables(cohort.without_empty_visits(), zeros, everyone.floor)
        followed[visits.patients[visits.times >= time]] = True
    everyone = everyone.take(np.flatnonzero(followed))
    subjects = everyone.large_subtypes()
    _, others = subjects.histories()
    inputs = CohortVariables(subjects.recorded.inputs(), others.zeros, subjects.floor)
    unseen = [one for one in others.locations if one.timed and one.column.type != "date"]
    courses = [others.at(one, time) for one in unseen if others.changes(one) and not was_target(subjects, one)]
    table = _table(everyone, subjects, inputs, lambda location: inputs.at(location, time), courses, lambda _: None)
    return table.model_copy(update={"at": time})


def _table(
    everyone: Subjects,
    subjects: Subjects,
    inputs: CohortVariables,
    summarise: Callable[[ColumnLocation], Variable],
    unseen: list[Variable],
    progress: Progress,
    wanted: Collection[str] = (),
) -> TableOne:
    codes = [one for one in inputs.locations if one.column.type == "code"]
    common = inputs.commonest(codes, _MOST_CODES)
    notable = {one.column.name for one in notable_codes(inputs, common, subjects.labels)} | set(wanted)
    locations = [one for one in inputs.locations if one.column.type != "code" or one.column.name in notable]

    def variables() -> Iterator[tuple[Variable, bool]]:
        for number, location in enumerate(locations):
            progress(number / len(locations))
            yield summarise(location), True
        yield from ((variable, True) for variable in inputs.swings())
        yield from ((variable, False) for variable in unseen)

    rows = _rows(subjects, variables(), untested=max(len(common) - len(notable), 0))
    shown = {row.feature for row in rows}
    return TableOne(
        count_floor=subjects.floor,
        time_unit=inputs.cohort.conventions.time_unit,
        sizes=[suppress_count(size, subjects.floor) for size in everyone.sizes.tolist()],
        described=subjects.described,
        n_patients=len(subjects.subtypes),
        table=rows,
        codes=[_codes(rows, k, subtype) for k, subtype in enumerate(subjects.described)] if notable else [],
        labels=_labels(subjects, rows),
        units={one.column.name: one.column.unit for one in locations if one.column.unit and one.column.name in shown},
    )


def _labels(subjects: Subjects, rows: list[Row]) -> dict[str, str]:
    return subjects.labels_among(name for row in rows for name in (row.feature, row.level))


def _rows(subjects: Subjects, variables: Iterator[tuple[Variable, bool]], untested: int = 0) -> list[Row]:
    """A model's inputs are common. Of any other column, not even the name is shown unless that is so too."""
    inputs = {one.name for one in subjects.cohort.records.columns + subjects.cohort.visits.columns}
    common = (
        (variable, descriptive)
        for variable, descriptive in variables
        if variable.name in inputs or np.sum(~np.isnan(variable.values)) >= subjects.floor
    )
    return tabulate(common, subjects.labels, subjects.floor, untested) if subjects.described else []


def _codes(rows: list[Row], place: int, subtype: int) -> Codes:
    cells = [(row.feature, row.subtypes[place]) for row in rows if row.kind == "code"]
    counts = [(name, cell.count.at_least) for name, cell in cells if cell.count and cell.count.at_least > 1]
    excesses = [(name, excess) for name, cell in cells if (excess := cell.best_difference or 0) >= _DISTINCTIVE]
    frequent = [name for name, _ in nlargest(_LISTED_CODES, counts, key=itemgetter(1))]
    distinctive = [name for name, _ in nlargest(_LISTED_CODES, excesses, key=itemgetter(1))]
    return Codes(subtype=subtype, frequent=frequent, distinctive=distinctive)


def _survival(subjects: Subjects, inputs: CohortVariables, others: CohortVariables) -> SurvivalComparison:
    try:
        followed = from_landmark(subjects, inputs, others)
    except NotComparedError as error:
        return SurvivalComparison(not_compared=str(error))
    kept = followed.kept
    times, events, labels = followed.times[kept], followed.events[kept], subjects.labels[kept]
    compared = compare_survival(times, events, labels, subjects.described, subjects.floor, np.bincount(subjects.labels))
    return compared.model_copy(update={"landmark": followed.landmark})
