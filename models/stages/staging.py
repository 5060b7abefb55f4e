"""A model's courses on one clock, and the stages that they give."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from models.data.cohort import Cohort
from models.data.features import Features
from models.numerics.arrays import Floats, Ints
from models.saved import Saved
from models.stages.course import Course
from models.stages.fitting import fit_course
from models.stages.markers import Histories, Markers
from models.stages.stretches import join_stretches
from models.subtypes.measures import Measures

_EARLY = 0.1  # courses are lined up where this share of their patients has entered
_PLACED_AT_ONCE = 1000


class Stages(NamedTuple):
    """For each patient, in the cohort's time unit, or NaN."""

    stage: Floats  # at the latest visit
    stage_low: Floats
    stage_high: Floats
    entry_stage: Floats  # at the first visit


@dataclass(frozen=True)
class Staging:
    markers: Markers
    courses: tuple[Course, ...]
    course_of: tuple[int | None, ...]  # for each subtype; None if its patients were not seen to progress

    @classmethod
    def fit(
        cls,
        markers: Markers,
        inputs: Cohort,
        subtypes: Ints,
        n_subtypes: int,
        floor: int,
        seed: int,
        tick: Callable[[], None],
    ) -> Self:
        """`inputs` are scaled."""
        histories = markers.histories(inputs)
        leaders = join_stretches(histories, subtypes, n_subtypes, floor)
        courses: dict[int, Course] = {}
        for leader in np.unique(leaders).tolist():
            own = histories.take(np.flatnonzero(leaders[subtypes] == leader))
            if course := fit_course(own, floor, np.random.default_rng([seed, leader]), tick):
                courses[leader] = course.shifted(-float(np.nanquantile(_place(course, own)[:, -1], _EARLY)))
        start = min((course.knots[0] for course in courses.values()), default=0)
        numbers = {leader: number for number, leader in enumerate(courses)}
        shifted = tuple(course.shifted(-start) for course in courses.values())
        return cls(markers, shifted, tuple(numbers.get(leader) for leader in leaders.tolist()))

    def place(self, inputs: Cohort, subtypes: Ints) -> Stages:
        """Each patient on the course of their subtype, unless that is negative. `inputs` are scaled."""
        histories, placed = self.markers.histories(inputs), np.full((len(inputs), len(Stages._fields)), np.nan)
        for subtype, number in enumerate(self.course_of):
            if number is not None and len(patients := np.flatnonzero(subtypes == subtype)):
                placed[patients] = _place(self.courses[number], histories.take(patients))
        return Stages(*placed.T)

    def save(self) -> Saved:
        courses = {f"course_{number}": Saved({}, course._asdict()) for number, course in enumerate(self.courses)}
        config = {"course_of": list(self.course_of), "n_courses": len(courses)}
        return Saved.join(markers=Saved(config, self.markers.measures._asdict()), **courses)

    @classmethod
    def load(cls, saved: Saved, features: Features) -> Self:
        config, measures = saved.part("markers")
        stored = (saved.part(f"course_{number}").arrays for number in range(config["n_courses"]))
        # Copies, because a read-only array would have the kernel compiled anew.
        courses = tuple(Course(**{name: np.array(array) for name, array in arrays.items()}) for arrays in stored)
        return cls(Markers(features.visits, Measures(**measures)), courses, tuple(config["course_of"]))


def _place(course: Course, histories: Histories) -> Floats:
    """A row of `Stages` for each patient. One without a value of any moving marker would only get the average."""
    placed = np.full((histories.n_patients, len(Stages._fields)), np.nan)
    known = np.flatnonzero(histories.counts[:, course.moving].any(axis=1))
    for first in range(0, len(known), _PLACED_AT_ONCE):
        patients = known[first : first + _PLACED_AT_ONCE]
        posterior, half = course.posterior(histories.take(patients)), histories.spans[patients] / 2
        placed[patients] = np.column_stack([posterior.mean(half), posterior.interval(half), posterior.mean(-half)])
    return placed
