"""Whether subtypes are to be sought in the view `course`. Any other view may slice a cohort by its stages."""

from functools import partial
from typing import NamedTuple

import numpy as np

from models.data.cohort import Cohort
from models.data.features import Features
from models.encoder import Progress
from models.errors import ModelError
from models.numerics.arrays import Ints
from models.stages.markers import Markers
from models.stages.mixture import CourseSearch
from models.stages.view import CourseView
from models.subtypes.model_selection import Choice, choose

_MOST_PATIENTS, _MOST_VALUES = 1500, 60_000
_MOST_COURSES = 12


class CourseForm(NamedTuple):
    view: CourseView
    choice: Choice | None  # unless the number was given


def find_course_form(
    inputs: Cohort,
    features: Features,
    n_subtypes: int | None,
    rival: Ints | None,
    floor: int,
    seed: int,
    progress: Progress,
) -> CourseForm | None:
    """None if the `rival` subtypes of these patients have courses that fit as well. `inputs` are scaled."""
    markers, rng = Markers.fit(inputs, features.visits, floor), np.random.default_rng(seed)
    histories = markers.histories(inputs)
    chosen = histories.sample(_MOST_PATIENTS, _MOST_VALUES, rng)
    search = CourseSearch(histories.take(chosen), floor, seed, partial(progress, 0))
    mixture = None
    if n_subtypes is None:
        mixture = search.best_of_any_number()
    elif n_subtypes <= _MOST_COURSES:
        mixture = search.best(n_subtypes)
    if mixture is None or not any(course.moving.any() for course in mixture.courses):
        if rival is None:
            raise ModelError(
                "the `view` course finds too few patients who progress for so many subtypes; leave it unset"
            )
        return None
    if rival is not None and (other := search.of_groups(rival[chosen])) and not mixture.beats(other):
        return None
    view = CourseView(markers, mixture.courses)
    choice = None if n_subtypes else choose(view.encode(inputs), rng, progress, has_structure=True)
    is_continuum = choice is not None and choice.structure == "grades"
    return None if is_continuum and rival is not None else CourseForm(view, choice)
