"""Patients in the forms that fitting a mixture needs, and the climb up their likelihood."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from models.arrays import Floats, Ints
from models.encoder import Encoding
from models.subtypes.mixture import Mixture, matrix_power
from models.subtypes.readings import bounded, read
from models.subtypes.spheres import group_means

Tick = Callable[[], None]  # called after every step of the work

_MOST_AXES = 32
_LEAST_RELIABILITY = 0.02  # the share of an axis's prior variance that records take away
_LEAST_VARIANCE = 1e-6  # of the spread, as a share of the cohort's


class Climbed(NamedTuple):
    mixture: Mixture
    likelihood: float  # the mean of the patients' logarithms; -inf if a subtype has no members
    explained: float  # the share of the records' variation that lies between subtypes


def useful_axes(encoding: Encoding) -> Ints:
    """Axes that records say next to nothing about would only cost time."""
    if encoding.covariance is None:
        worth, least = bounded(encoding.embedding).var(axis=0), 1e-100
    else:
        worth, least = 1 - encoding.covariance.diagonal(axis1=1, axis2=2).mean(axis=0), _LEAST_RELIABILITY
    best = np.argsort(-worth, kind="stable")[:_MOST_AXES]
    return np.sort(best[worth[best] >= min(least, worth.max())])


class Sample:
    def __init__(self, encoding: Encoding, axes: Ints, tick: Tick) -> None:
        self.axes, self.tick, self.readings = axes, tick, read(encoding, axes)
        self.points = bounded(encoding.embedding[:, axes])
        self.centred = self.points - self.points.mean(axis=0)
        variance, identity = float(self.centred.var()), np.eye(len(axes))
        if encoding.covariance is None:
            self.floor = _LEAST_VARIANCE * (variance + 1e-30)
            self.blur, information = self.floor * identity, identity
        else:
            covariance = encoding.covariance.mean(axis=0, dtype=float)[np.ix_(axes, axes)]
            self.floor = _LEAST_VARIANCE * max(variance, 1)
            self.blur = 0.1 * covariance + self.floor * identity
            information = matrix_power(covariance, -1, 1e-12) - identity
        # Distances between these are those between the records that the points stand for, in units of their noise.
        self.recorded = self.centred @ matrix_power(information, 0.5, 1e-3)

    def views(self) -> list[Floats]:
        """Each metric hides some subtypes from k-means: whitening drowns them in noise, and the others in a trait."""
        scatter = self.centred.T @ self.centred / len(self.centred)
        return [self.centred, self.recorded, self.centred @ matrix_power(scatter + self.blur, -0.5, self.floor)]

    def start(self, labels: Ints, n_subtypes: int) -> Mixture:
        centroids, counts = group_means(self.points, labels, n_subtypes), np.bincount(labels, minlength=n_subtypes) + 1
        offsets = self.points - centroids[labels]
        spread = offsets.T @ offsets / len(offsets) + self.blur
        return Mixture(self.axes, counts / counts.sum(), centroids, spread, temperature=np.ones(1))

    def climb(self, mixture: Mixture, steps: int, tolerance: float = 1e-4) -> Climbed:
        """Up the likelihood, until a patient gains under `tolerance` or a step would leave a subtype empty."""
        judged = mixture.judge(self.readings)
        for _ in range(steps):
            self.tick()
            improved = mixture.improved(self.readings, judged, self.floor)
            rejudged = improved.judge(self.readings)
            gain = rejudged.log_likelihoods.mean() - judged.log_likelihoods.mean()
            if not gain > 0 or _filled(rejudged.chances) < _filled(judged.chances):
                break
            mixture, judged = improved, rejudged
            if gain < tolerance:
                break
        if _filled(judged.chances) < len(mixture.shares):
            return Climbed(mixture, -np.inf, 0)
        between = ((judged.chances @ self.recorded) ** 2).sum(axis=1) / judged.chances.sum(axis=1)
        explained = between.sum() / ((self.recorded**2).sum() or 1)
        return Climbed(mixture, float(judged.log_likelihoods.mean()), float(explained))

    def finish(self, mixture: Mixture, steps: int) -> Mixture:
        return self.climb(mixture, steps).mixture.tempered(self.readings)


def _filled(chances: Floats) -> int:
    return int(np.count_nonzero(np.bincount(chances.argmax(axis=0))))
