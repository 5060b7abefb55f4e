"""What a report says of a model's courses. Stages are in the dataset's time unit."""

from collections.abc import Callable

import numpy as np
from pydantic import BaseModel, Field

from models.data.cohort import Cohort
from models.data.knots import Observed
from models.data.table import FLAG_TYPES
from models.numerics.arrays import Floats, Ints
from models.stages.course import Course
from models.stages.markers import Histories, Markers
from models.stages.staging import Staging
from models.stages.turns import Shape, find_turn, places_in_order, resampled_places

_MOST_RESAMPLED, _MOST_VALUES = 1000, 30_000


class MarkerCourse(BaseModel):
    feature: str
    share: bool = Field(description="Whether its values are shares of patients with a yes.")
    values: list[float] = Field(description="At each of the course's `stages`, in the feature's own unit.")
    shape: Shape
    turn: tuple[float, float, float] = Field(description="Where it has gone a quarter, half and three quarters.")
    places: tuple[int, int] = Field(description="Its earliest and latest place in the order, in 90% of resamples.")


class CourseFindings(BaseModel):
    subtypes: list[int] = Field(description="Several, if they are stretches of this one course.")
    stages: list[float]
    markers: list[MarkerCourse] = Field(description="Those that move, in the order in which they turn.")


class SubtypeStages(BaseModel):
    subtype: int
    entry: tuple[float, float, float] = Field(description="Quartiles of the stage at the first visit.")
    latest: tuple[float, float, float] = Field(description="And at the latest.")
    width: float = Field(description="The median width of the 95% intervals.")


class StageFindings(BaseModel):
    courses: list[CourseFindings]
    subtypes: list[SubtypeStages]
    unstaged: list[int] = Field(description="The subtypes whose patients were not seen to progress.")


def describe_stages(
    staging: Staging,
    inputs: Cohort,
    subtypes: Ints,
    described: list[int],
    floor: int,
    seed: int,
    tick: Callable[[], None],
) -> StageFindings:
    """Of the `described` subtypes. `inputs` are scaled."""
    histories, rng = staging.markers.histories(inputs), np.random.default_rng(seed)
    courses = []
    for number, course in enumerate(staging.courses):
        on_it = [subtype for subtype in described if staging.course_of[subtype] == number]
        own = histories.take(np.flatnonzero(np.isin(subtypes, on_it)))
        if len(sample := own.sample(_MOST_RESAMPLED, _MOST_VALUES, rng)) >= floor:
            markers = _describe_markers(staging.markers, course, own.take(sample), floor, rng, tick)
            courses.append(CourseFindings(subtypes=on_it, stages=course.knots.tolist(), markers=markers))
    stages, spreads = staging.place(inputs, subtypes), []
    for subtype in described:
        staged = (subtypes == subtype) & ~np.isnan(stages.stage)
        if staged.sum() >= floor:
            measures = stages.entry_stage, stages.stage, stages.stage_high - stages.stage_low
            entry, latest, widths = (_quartiles(one[staged], floor) for one in measures)
            spreads.append(SubtypeStages(subtype=subtype, entry=entry, latest=latest, width=widths[1]))
    unstaged = [subtype for subtype in described if staging.course_of[subtype] is None]
    return StageFindings(courses=courses, subtypes=spreads, unstaged=unstaged)


def _describe_markers(
    markers: Markers,
    course: Course,
    histories: Histories,
    floor: int,
    rng: np.random.Generator,
    tick: Callable[[], None],
) -> list[MarkerCourse]:
    found, ranges = [], resampled_places(course, histories, floor, rng, tick).tolist()
    for marker, places in zip(np.flatnonzero(course.moving).tolist(), ranges, strict=True):
        column, turn = markers.columns[marker], find_turn(course.knots, course.curves[marker])
        found.append(
            MarkerCourse(
                feature=column.name,
                share=column.type in FLAG_TYPES,
                values=markers.restore(marker, course.curves[marker]).tolist(),
                shape=turn.shape,
                turn=turn[1:],
                places=places,
            )
        )
    return [found[marker] for marker in np.argsort(places_in_order(course))]


def _quartiles(values: Floats, floor: int) -> tuple[float, float, float]:
    """Each is the mean of the floor's patients around it."""
    low, median, high = Observed.of(values, np.arange(len(values)), floor).quantiles(np.array([0.25, 0.5, 0.75]))
    return float(low), float(median), float(high)
