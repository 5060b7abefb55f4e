"""The search for a mixture: many short climbs from k-means starts, and a long one from the best."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from models.arrays import Floats, Ints
from models.encoder import Encoding
from models.subtypes.mixture import Mixture, matrix_power
from models.subtypes.readings import bounded, read, some_of
from models.subtypes.spheres import group_means, kmeans

MOST_AXES = 32
MOST_PATIENTS = 20_000
_PATIENTS_FOR_STARTS = 3000
_LEAST_RELIABILITY = 0.02  # the share of an axis's prior variance that records take away
_TOLERANCE = 1e-4  # of the log likelihood of one patient


STARTS, STEPS = 8, 60
SHORT, LONG, WEIGHT, NINIT = 5, 20, 1.0, 1


class Climbed(NamedTuple):
    merit: float
    mixture: Mixture


def useful_axes(encoding: Encoding) -> Ints:
    """Axes that records say next to nothing about would only cost time."""
    if encoding.covariance is None:
        worth, least = bounded(encoding.embedding).var(axis=0), 1e-100
    else:
        worth, least = 1 - encoding.covariance.diagonal(axis1=1, axis2=2).mean(axis=0), _LEAST_RELIABILITY
    best = np.argsort(-worth, kind="stable")[:MOST_AXES]
    return np.sort(best[worth[best] >= min(least, worth.max())])


def find_mixture(
    encoding: Encoding, axes: Ints, n_subtypes: int, rng: np.random.Generator, tick: Callable[[], None]
) -> Mixture:
    """Patients must come in random order, as the first ones stand for all. `tick` is called after every step."""
    found = Sample.for_starts(encoding, axes, tick).search(n_subtypes, STARTS, rng)
    return Sample(encoding, axes, tick).climb(found, STEPS).mixture


class Sample:
    """Patients, in the forms that fitting needs."""

    def __init__(self, encoding: Encoding, axes: Ints, tick: Callable[[], None]) -> None:
        self.axes, self.tick, self.readings = axes, tick, read(encoding, axes)
        self.points = bounded(encoding.embedding[:, axes])
        self.centred = self.points - self.points.mean(axis=0)
        identity = np.eye(len(axes))
        if encoding.covariance is None:
            self.floor = 1e-6 * float(self.centred.var()) + 1e-100
            self.blur, information = self.floor * identity, identity
        else:
            covariance = encoding.covariance.mean(axis=0, dtype=float)[np.ix_(axes, axes)]
            self.floor = 1e-6
            self.blur = 0.1 * covariance + self.floor * identity
            information = matrix_power(covariance, -1, 1e-12) - identity
        # Distances between these are those between the records that the points stand for, in units of their noise.
        self.recorded = self.centred @ matrix_power(information, 0.5, 1e-3)

    @classmethod
    def for_starts(cls, encoding: Encoding, axes: Ints, tick: Callable[[], None]) -> "Sample":
        return cls(some_of(encoding, np.arange(min(len(encoding.embedding), _PATIENTS_FOR_STARTS))), axes, tick)

    def search(self, n_subtypes: int, rounds: int, rng: np.random.Generator) -> Mixture:
        finalists = []
        for view in self.views() if n_subtypes > 1 else [self.points]:
            starts = (self.start(kmeans(view, n_subtypes, rng, NINIT), n_subtypes) for _ in range(rounds))
            finalists.append(self.climb(_best(self.climb(start, SHORT) for start in starts), LONG))
        return _best(finalists)

    def views(self) -> list[Floats]:
        """Each metric hides some subtypes from k-means: whitening drowns them in noise, and the others in a trait."""
        scatter = self.centred.T @ self.centred / len(self.centred)
        return [self.centred, self.recorded, self.centred @ matrix_power(scatter + self.blur, -0.5, self.floor)]

    def start(self, labels: Ints, n_subtypes: int) -> Mixture:
        centroids, counts = group_means(self.points, labels, n_subtypes), np.bincount(labels, minlength=n_subtypes) + 1
        offsets = self.points - centroids[labels]
        return Mixture(self.axes, counts / counts.sum(), centroids, offsets.T @ offsets / len(offsets) + self.blur)

    def climb(self, mixture: Mixture, steps: int) -> Climbed:
        """Up the likelihood, until it levels off or the next step would leave a subtype without members."""
        judged = mixture.judge(self.readings)
        for _ in range(steps):
            self.tick()
            improved = mixture.improved(self.readings, judged, self.floor)
            rejudged = improved.judge(self.readings)
            gain = rejudged.log_likelihoods.mean() - judged.log_likelihoods.mean()
            if _filled(rejudged.chances) < _filled(judged.chances) or not gain > 0:
                break
            mixture, judged = improved, rejudged
            if gain < _TOLERANCE:
                break
        if _filled(judged.chances) < len(mixture.shares):
            return Climbed(-np.inf, mixture)
        return Climbed(float(judged.log_likelihoods.mean()) + WEIGHT * self._explained(judged.chances), mixture)

    def _explained(self, chances: Floats) -> float:
        """The share of the records' variation that lies between subtypes.

        Likelihood alone would prefer a sharp split on one yes-or-no column to a soft one that runs through many.
        """
        between = ((chances @ self.recorded) ** 2).sum(axis=1) / chances.sum(axis=1)
        return float(between.sum() / ((self.recorded**2).sum() or 1))


def _filled(chances: Floats) -> int:
    return int(np.count_nonzero(np.bincount(chances.argmax(axis=0))))


def _best(tried: Iterable[Climbed]) -> Mixture:
    return max(tried, key=lambda climbed: climbed.merit).mixture
