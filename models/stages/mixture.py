"""A mixture of courses: subtypes as different ways through an illness, wherever on the way a patient is seen."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from models.numerics.arrays import Floats, Ints
from models.stages.course import Course
from models.stages.fitting import QUICK, fit_course, least_patients
from models.stages.markers import Histories
from models.stages.progression import drifts
from models.subtypes.em import bic_penalty
from models.subtypes.kmeans import kmeans

_FIRST_ROUNDS, _FINAL_ROUNDS = 5, 10
_RANDOM_STARTS, _FINALISTS = 2, 2
_CURVE_PARAMETERS = 3  # about what smoothing leaves of a curve's freedom
_LEAST_GAIN = 0.05  # in nats for each patient
_MOST_CHOSEN = 6


class CourseMixture(NamedTuple):
    """The courses share their variances, or they would part the steady patients from the erratic."""

    courses: tuple[Course, ...]
    joint: Floats  # (patients, courses): the logarithm of a course's share times its likelihood

    @property
    def log_likelihood(self) -> float:
        return float(logsumexp(self.joint, axis=1).mean())

    def beats(self, other: "CourseMixture") -> bool:
        """By the BIC's penalty for each further course. One course's is always due, since a search flatters."""
        n_patients, n_markers = len(self.joint), len(self.courses[0].curves)
        parameters = max(len(self.courses) - len(other.courses), 1) * n_markers * _CURVE_PARAMETERS
        penalty = bic_penalty(parameters, n_patients)
        return bool(self.log_likelihood - other.log_likelihood > max(penalty, _LEAST_GAIN))


@dataclass(frozen=True)
class CourseSearch:
    histories: Histories  # each patient has a value
    floor: int
    seed: int
    tick: Callable[[], None]

    def of_groups(self, labels: Ints) -> CourseMixture | None:
        """The courses of groups that stay as they are. Those too small for a course are left out."""
        rng, large = np.random.default_rng(self.seed), np.flatnonzero(np.bincount(labels) >= least_patients(self.floor))
        groups, mixture = [np.flatnonzero(labels == label) for label in large], None
        for _ in range(_FIRST_ROUNDS if groups else 0):
            mixture = self._fit(groups, mixture, rng)
        return mixture

    def best(self, n_courses: int) -> CourseMixture | None:
        """None if every start leaves some course too few patients."""
        rng = np.random.default_rng([self.seed, n_courses])
        started = [
            self._improve(labels, None, n_courses, _FIRST_ROUNDS, rng) for labels in self._starts(n_courses, rng)
        ]
        finalists = sorted(filter(None, started), key=lambda one: -one.log_likelihood)[:_FINALISTS]
        finished = [self._improve(one.joint.argmax(axis=1), one, n_courses, _FINAL_ROUNDS, rng) for one in finalists]
        return max(filter(None, finished), key=lambda one: one.log_likelihood, default=None)

    def best_of_any_number(self) -> CourseMixture | None:
        best = self.best(2)
        for n_courses in range(3, _MOST_CHOSEN + 1):
            more = best and self.best(n_courses)
            if not (best and more and more.beats(best)):
                break
            best = more
        return best

    def _starts(self, n_courses: int, rng: np.random.Generator) -> Iterator[Ints]:
        """Groups by the markers' levels, by what the cohort's drift leaves of those, and by chance."""
        levels, drift = self.histories.means(self.histories.values), drifts(self.histories)
        yield kmeans(levels, n_courses, rng)
        if len(drift) > 1 and drift.any():
            yield kmeans(levels - np.outer(levels @ drift, drift) / (drift @ drift), n_courses, rng)
        for _ in range(_RANDOM_STARTS):
            yield rng.integers(n_courses, size=len(levels))

    def _improve(
        self, labels: Ints, mixture: CourseMixture | None, n_courses: int, rounds: int, rng: np.random.Generator
    ) -> CourseMixture | None:
        for _ in range(rounds):
            if np.bincount(labels, minlength=n_courses).min() < least_patients(self.floor):
                return None
            mixture = self._fit([np.flatnonzero(labels == label) for label in range(n_courses)], mixture, rng)
            labels = (mixture.joint + rng.gumbel(size=mixture.joint.shape)).argmax(axis=1)  # a draw from the posterior
        return mixture

    def _fit(self, groups: list[Ints], earlier: CourseMixture | None, rng: np.random.Generator) -> CourseMixture:
        starts = earlier.courses if earlier else (None,) * len(groups)
        fitted = [
            fit_course(self.histories.take(group), QUICK, self.floor, rng, self.tick, start)
            for group, start in zip(groups, starts, strict=True)
        ]
        sizes = np.array([len(group) for group in groups])
        variances = np.average([course.variances for course in fitted], axis=0, weights=sizes)
        courses = tuple(course._replace(variances=variances) for course in fitted)
        likelihoods = np.column_stack([course.posterior(self.histories).log_likelihoods for course in courses])
        return CourseMixture(courses, likelihoods + np.log(sizes / sizes.sum()))
