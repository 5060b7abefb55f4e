"""Fitting a mixture by expectation-maximisation: many short runs from k-means starts, and longer ones from the best."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from models.encoder import Encoding
from models.numerics.arrays import Floats, Ints
from models.subtypes.deconvolution import bounded, read, some_of
from models.subtypes.mixture import Mixture, matrix_power
from models.subtypes.spheres import group_means, kmeans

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


_MOST_PATIENTS = 3000
# Small cohorts have more local optima, and starts cost them less.
_PATIENTS_IN_ALL_STARTS, _FEWEST_STARTS, _MOST_STARTS = 12_000, 4, 24
_SHORT_CLIMB, _LONG_CLIMB, _LAST_CLIMB = 6, 50, 10
# Where the likelihood is this flat, climbing on drifts towards quirks of single columns.
_FLAT = 1e-3
_WEIGHT_OF_EXPLAINED = 1.5
_LEAST_SHARE_OF_GAIN = 0.25


def find_mixture(encoding: Encoding, n_subtypes: int, rng: np.random.Generator, tick: Tick) -> Mixture:
    axes, patients = useful_axes(encoding), len(encoding.embedding)
    starts = int(np.clip(_PATIENTS_IN_ALL_STARTS // patients, _FEWEST_STARTS, _MOST_STARTS))
    found = Search(encoding, axes, tick).best(n_subtypes, starts, rng)
    return Sample(encoding, axes, tick).finish(found, _LAST_CLIMB if patients > _MOST_PATIENTS else 0)


class Search:
    """Patients must come in random order, as the first ones stand for all."""

    def __init__(self, encoding: Encoding, axes: Ints, tick: Tick) -> None:
        patients = np.arange(min(len(encoding.embedding), _MOST_PATIENTS))
        self.sample = Sample(some_of(encoding, patients), axes, tick)
        self.single_cloud = self.sample.climb(self.sample.start(0 * patients, 1), _LONG_CLIMB)

    def best(self, n_subtypes: int, starts: int, rng: np.random.Generator) -> Mixture:
        """`starts` is their number in each of the sample's views."""
        if n_subtypes == 1:
            return self.single_cloud.mixture
        sample, by_view = self.sample, []
        for view in sample.views():
            labellings = (kmeans(view, n_subtypes, rng) for _ in range(starts))
            by_view.append([sample.climb(sample.start(labels, n_subtypes), _SHORT_CLIMB) for labels in labellings])
        promising = [max(tried, key=_merit) for tried in by_view]
        likeliest = max((climbed for tried in by_view for climbed in tried), key=lambda climbed: climbed.likelihood)
        promising += [likeliest] if all(likeliest is not climbed for climbed in promising) else []
        finalists = [sample.climb(climbed.mixture, _LONG_CLIMB, _FLAT) for climbed in promising]

        # Slices of a strong trait explain much, but are hardly likelier than a single cloud.
        top = max(climbed.likelihood for climbed in finalists)
        least = top - (1 - _LEAST_SHARE_OF_GAIN) * abs(top - self.single_cloud.likelihood)
        return max((climbed for climbed in finalists if climbed.likelihood >= least), key=_merit).mixture


def _merit(climbed: Climbed) -> float:
    """Likelihood alone would prefer a sharp split on one yes-or-no column to a soft one that runs through many."""
    return climbed.likelihood + _WEIGHT_OF_EXPLAINED * climbed.explained
