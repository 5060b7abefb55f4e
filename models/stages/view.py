"""The view `course`: where a patient lies between the courses of a mixture, whatever their stage."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import helmert

from models.data.cohort import Cohort
from models.data.features import Features
from models.encoder import Encoding
from models.numerics.arrays import Floats
from models.saved import Saved
from models.stages.course import Course, load_courses, save_courses
from models.stages.curves import Design, Places
from models.stages.markers import Markers

_BATCH = 500


@dataclass(frozen=True)
class CourseView:
    """Each course is a corner of a regular simplex, and a patient is the blend of the courses that fits their values.

    Where the courses hardly differ, as early in an illness, the blend is uncertain. A continuum of patients fills
    the space between the corners, so the evidence can still tell it from distinct subtypes.
    """

    markers: Markers
    courses: tuple[Course, ...]

    def encode(self, inputs: Cohort) -> Encoding:
        batches = inputs.batches(_BATCH) if len(inputs) else [inputs]
        return Encoding.concatenate([self._encode(Design.of(self.markers.histories(one), 1)) for one in batches])

    def _encode(self, design: Design) -> Encoding:
        """A Bayesian regression for each patient, with products of their own, so that the batch changes nothing."""
        n_courses, variances = len(self.courses), self.courses[0].variances
        expected = [_expected(course, design) for course in self.courses]

        def blend(weights: Floats) -> Floats:
            return np.asarray(sum(weight * one for weight, one in zip(weights, expected, strict=True)))

        contrasts = [blend(axis) for axis in helmert(n_courses) / np.sqrt(n_courses)]
        residuals = design.histories.values - blend(np.full(n_courses, 1 / n_courses))
        evidence = np.column_stack([design.products(one, residuals, variances) for one in contrasts])
        precision = np.array([[design.products(one, other, variances) for one in contrasts] for other in contrasts])
        covariance = np.linalg.inv(precision.transpose(2, 0, 1) + np.eye(len(contrasts)))
        return Encoding((covariance * evidence[:, None]).sum(axis=2), covariance)

    def save(self) -> Saved:
        return save_courses(self.markers, self.courses)

    @classmethod
    def load(cls, saved: Saved, features: Features) -> Self:
        return cls(*load_courses(saved, features.visits))


def _expected(course: Course, design: Design) -> Floats:
    """Each value, if its patient were on this course."""
    posterior = course.posterior(design.histories)
    places = Places.of(posterior.middles + posterior.paces * design.histories.times[:, None], course.knots)
    return np.asarray(
        (places.on(course.curves, design.markers[:, None]) * posterior.weights[design.patients]).sum(axis=1)
    )
