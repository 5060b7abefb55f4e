"""When survival may be compared, and from which moment, so that no subtype knows who survived."""

from typing import NamedTuple

import numpy as np

from app.ingest.options import DatasetOptions
from app.ingest.standards.facts import FOLLOW_UP_END
from app.ingest.values.spelling import name_key
from app.report.subjects import Subjects
from models.data.cohort import DAYS_IN
from models.data.table import Column
from models.evidence.variables import CohortVariables, ColumnLocation
from models.numerics.arrays import Bools, Floats


class NotComparedError(Exception):
    """Why not, in words for a reader."""


class Landmarked(NamedTuple):
    """Times are in the model's unit."""

    landmark: float  # after time zero
    clock: Column  # of the follow-up times
    stretch: float  # the model's time units in one of the dataset's
    origins: Floats  # (patients): the landmark, on that column's clock
    times: Floats  # (patients): from the landmark
    events: Bools
    kept: Bools  # those who were followed beyond the landmark


def event_name(options: DatasetOptions) -> str | None:
    return _with_values(options.survival.event, options.event_values) if options.survival else None


def competing_name(options: DatasetOptions) -> str | None:
    survival, values = options.survival, options.competing_values
    return _with_values(survival.event, values) if survival and values else None


def _with_values(column: str, values: list[str]) -> str:
    return f"{column} = {' or '.join(values)}" if values else column


def was_target(subjects: Subjects, location: ColumnLocation) -> bool:
    return any(name_key(one.name) == name_key(location.column.name) for one, _ in subjects.model.encoder.targets)


def from_landmark(subjects: Subjects, inputs: CohortVariables, others: CohortVariables) -> Landmarked:
    found = {name_key(one.column.name): one for one in others.locations}
    time, event = (found.get(name_key(name)) for name in subjects.options.named_columns()["survival"])
    if time is None or event is None:
        raise NotComparedError("The dataset holds no follow-up.")
    if was_target(subjects, time) or was_target(subjects, event):
        raise NotComparedError("The model was trained to predict it, so a difference would prove nothing.")
    ends = others.last(event)
    known = ends[~np.isnan(ends)]
    if time.column.levels or event.column.levels or (len(known) and known.min() > 0 and known.max() > 1):
        raise NotComparedError("The time must be a number or a date, and the event 0 or no for the censored.")
    dated = time.column.type == "date"
    end = subjects.model.frame.end
    from_end = not dated and subjects.options.survival and subjects.options.survival.origin == "inputs_end"
    if from_end or not inputs.cohort.visits.columns:
        landmark = 0.0
    elif end is None:
        raise NotComparedError(
            "No input window was set, so patients who lived longer gave the model more visits, and the "
            "subtypes may know who survived. Train with a time at which the window closes (`frame.end`), and "
            "survival is compared from then on."
        )
    else:
        landmark = max(end, 0)
    stretch = DAYS_IN[others.cohort.conventions.time_unit] / DAYS_IN[inputs.cohort.conventions.time_unit]
    if dated and not inputs.cohort.conventions.dated:
        raise NotComparedError("Follow-up ends on a date, but time zero is no date.")
    # An export without dates gives the end of follow-up on the clock of its visits.
    is_moment = dated or (subjects.options.relational and time.column.name == FOLLOW_UP_END)
    origins = (inputs.zeros if is_moment else np.zeros(len(ends))) + landmark
    times = others.last(time) * stretch - origins
    kept = ((times > 0) if landmark else (times >= 0)) & ~np.isnan(ends)
    if kept.sum() < subjects.floor:
        raise NotComparedError("Too few patients were followed beyond the end of the input window.")
    return Landmarked(landmark, time.column, stretch, origins, times, ends > 0, kept)
