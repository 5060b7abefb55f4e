"""A model's courses on one clock, and the stages that they give."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from models.data.cohort import Cohort
from models.data.features import Features
from models.numerics.arrays import Floats, Ints
from models.saved import Saved
from models.stages.course import Course, load_courses, save_courses
from models.stages.doubt import Doubt
from models.stages.fitting import THOROUGH, fit_course, least_patients
from models.stages.markers import Histories, Markers
from models.stages.progression import drifting
from models.stages.stretches import join_stretches, lead_time

_MOST_PATIENTS, _MOST_VALUES = 1500, 100_000  # that a course is fitted to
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
    doubts: tuple[Doubt, ...]  # for each course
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
        histories, rng = markers.histories(inputs), np.random.default_rng(seed)
        leaders = join_stretches(histories, subtypes, n_subtypes, floor)
        groups = {}
        for leader in np.unique(leaders).tolist():
            patients = np.flatnonzero(leaders[subtypes] == leader)
            patients = patients[histories.take(patients).sample(_MOST_PATIENTS, _MOST_VALUES, rng)]
            if len(patients) >= least_patients(floor) and drifting(histories.take(patients), floor).any():
                groups[leader] = patients
        progressing = histories.take(np.flatnonzero(np.isin(leaders[subtypes], list(groups))))
        courses = {}
        for leader, patients in groups.items():
            own = histories.take(patients)
            course = fit_course(own, THOROUGH, floor, rng, tick)
            courses[leader] = course.shifted(lead_time(own, progressing) - course.middles @ course.shares.sum(axis=1))
        start = min((course.knots[0] for course in courses.values()), default=0)
        numbers = {leader: number for number, leader in enumerate(courses)}
        shifted = tuple(course.shifted(-start) for course in courses.values())
        pairs = zip(shifted, groups.values(), strict=True)
        doubts = tuple(Doubt.fit(course, histories.take(patients), floor, rng, tick) for course, patients in pairs)
        return cls(markers, shifted, doubts, tuple(numbers.get(leader) for leader in leaders.tolist()))

    def place(self, inputs: Cohort, subtypes: Ints) -> Stages:
        """Each patient on the course of their subtype, unless that is negative. `inputs` are scaled."""
        histories, placed = self.markers.histories(inputs), np.full((len(inputs), len(Stages._fields)), np.nan)
        for subtype, number in enumerate(self.course_of):
            if number is not None and len(patients := np.flatnonzero(subtypes == subtype)):
                placed[patients] = _place(self.courses[number], self.doubts[number], histories.take(patients))
        return Stages(*placed.T)

    def save(self) -> Saved:
        config, arrays = save_courses(self.markers, self.courses)
        return Saved(config | {"doubts": list(map(list, self.doubts)), "course_of": list(self.course_of)}, arrays)

    @classmethod
    def load(cls, saved: Saved, features: Features) -> Self:
        doubts = tuple(Doubt(*doubt) for doubt in saved.config["doubts"])
        return cls(*load_courses(saved, features.visits), doubts, tuple(saved.config["course_of"]))


def _place(course: Course, doubt: Doubt, histories: Histories) -> Floats:
    """A row of `Stages` for each patient. One without a value of any moving marker would only get the average."""
    placed = np.full((histories.n_patients, len(Stages._fields)), np.nan)
    known = np.flatnonzero(histories.counts[:, course.moving].any(axis=1))
    for first in range(0, len(known), _PLACED_AT_ONCE):
        patients = known[first : first + _PLACED_AT_ONCE]
        posterior, half = course.posterior(histories.take(patients)), histories.spans[patients] / 2
        latest = posterior.mean(half)
        interval = doubt.widened(latest, posterior.interval(half))
        placed[patients] = np.column_stack([latest, interval, posterior.mean(-half)])
    return placed
