"""Fitting a mixture by expectation-maximisation: many short runs from k-means starts, and longer ones from the best."""

from collections.abc import Callable, Iterable
from itertools import chain, islice
from typing import NamedTuple, TypeVar

import numpy as np

from models.encoder import Encoding
from models.numerics.arrays import Floats, Ints
from models.numerics.threads import in_order
from models.subtypes.deconvolution import clipped, deconvolve
from models.subtypes.kmeans import kmeans
from models.subtypes.mixture import Mixture, e_step, fit_temperature, m_step, matrix_power
from models.subtypes.spheres import group_means

Tick = Callable[[], None]  # called after every step of the work
Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_AXES = 32
_MIN_RELIABILITY = 0.02  # the share of an axis's prior variance that records take away
_MIN_VARIANCE = 1e-6  # of the spread, as a share of the cohort's
MAX_SEARCHED = 3000  # patients
# Small cohorts have more local optima, and starts cost them less.
_PATIENTS_IN_ALL_STARTS, _MIN_STARTS, _MAX_STARTS = 12_000, 4, 24
_SLICING_RUN, _SHORT_RUN, _LONG_RUN = 4, 6, 50  # iterations
# Where the likelihood is this flat, further iterations drift towards quirks of single columns.
_SEARCH_TOLERANCE = 1e-3
_EXPLAINED_WEIGHT = 1.5
_MIN_SHARE_OF_GAIN = 0.5
_TRIES = 4
_LEAST_THREADED_CELLS = 150_000  # of the patients' noise: with fewer, threads mostly wait for each other's Python


class EmRun(NamedTuple):
    mixture: Mixture
    log_likelihood: float  # the patients' mean; -inf if a subtype has no members
    explained: float  # the share of the records' variance that lies between subtypes

    def criterion(self) -> float:
        """Likelihood alone would prefer a sharp split on one yes-or-no column to a soft one that runs through many."""
        return self.log_likelihood + _EXPLAINED_WEIGHT * self.explained


def starts_for(patients: int) -> int:
    return int(np.clip(_PATIENTS_IN_ALL_STARTS // patients, _MIN_STARTS, _MAX_STARTS))


def informative_axes(encoding: Encoding) -> Ints:
    """Axes that records say next to nothing about would only cost time."""
    if encoding.covariance is None:
        signal = clipped(encoding.embedding).var(axis=0)
    else:
        signal = 1 - encoding.covariance.diagonal(axis1=1, axis2=2).mean(axis=0)
    threshold = min(signal.max(), 1e-100 if encoding.covariance is None else _MIN_RELIABILITY)
    best = np.argsort(-signal, kind="stable")[:_MAX_AXES]
    return np.sort(best[signal[best] >= threshold])


class Sample:
    """The patients that a mixture is fitted to."""

    def __init__(self, encoding: Encoding, axes: Ints, tick: Tick) -> None:
        self.axes, self.tick = axes, tick
        self.y = deconvolve(encoding, axes)
        self.points = clipped(encoding.embedding[:, axes])
        self.centred = self.points - self.points.mean(axis=0)
        identity = np.eye(len(axes))
        if encoding.covariance is None:
            self.min_variance = _MIN_VARIANCE * (float(self.centred.var()) + 1e-30)
            self.ridge = self.min_variance * identity
            information = identity
        else:
            covariance = encoding.covariance.mean(axis=0, dtype=float)[np.ix_(axes, axes)]
            self.min_variance = _MIN_VARIANCE * max(float(self.centred.var()), 1)
            self.ridge = 0.1 * covariance + self.min_variance * identity
            information = matrix_power(covariance, -1, 1e-12) - identity
        # Distances between these are those between the records that the points stand for, in units of their noise.
        self.noise_scaled = self.centred @ matrix_power(information, 0.5, 1e-3)

    def scalings(self) -> list[Floats]:
        """Each hides some subtypes from k-means: whitening drowns them in noise, and the others in a trait."""
        covariance = self.centred.T @ self.centred / len(self.centred)
        whitened = self.centred @ matrix_power(covariance + self.ridge, -0.5, self.min_variance)
        return [self.centred, self.noise_scaled, whitened]

    def initial_mixture(self, labels: Ints, n_subtypes: int) -> Mixture:
        counts = np.bincount(labels, minlength=n_subtypes) + 1
        centroids = group_means(self.points, labels, n_subtypes)
        residuals = self.points - centroids[labels]
        spread = residuals.T @ residuals / len(residuals) + self.ridge
        return Mixture(self.axes, counts / counts.sum(), centroids, spread, temperature=np.ones(1))

    def run_em(self, mixture: Mixture, max_iterations: int, tolerance: float = 1e-4) -> EmRun:
        """Until the mean log likelihood gains under `tolerance`, or a step would leave a subtype empty."""
        posterior = e_step(self.y, mixture)
        for _ in range(max_iterations):
            new_mixture = m_step(mixture, posterior, self.min_variance)
            new_posterior = e_step(self.y, new_mixture)
            gain = new_posterior.log_likelihoods.mean() - posterior.log_likelihoods.mean()
            if not gain > 0 or _count_occupied(new_posterior.labels) < _count_occupied(posterior.labels):
                break
            mixture, posterior = new_mixture, new_posterior
            if gain < tolerance:
                break
        if _count_occupied(posterior.labels) < len(mixture.shares):
            return EmRun(mixture, -np.inf, 0)
        sums = posterior.responsibilities @ self.noise_scaled
        between = ((sums**2).sum(axis=1) / posterior.responsibilities.sum(axis=1)).sum()
        total = (self.noise_scaled**2).sum() or 1
        return EmRun(mixture, float(posterior.log_likelihoods.mean()), float(between / total))

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """For runs of EM on this sample or its like: side by side where that pays, with a tick after each."""
        results = []
        for result in (in_order if self.y.noise.size >= _LEAST_THREADED_CELLS else map)(work, items):
            self.tick()
            results.append(result)
        return results

    def refit(self, mixture: Mixture, max_iterations: int) -> Mixture:
        self.tick()
        return fit_temperature(self.y, self.run_em(mixture, max_iterations).mixture)


class MultiStart:
    """Patients must come in random order, as the first ones stand for all."""

    def __init__(self, encoding: Encoding, axes: Ints, tick: Tick) -> None:
        self.sample = Sample(encoding.take(slice(MAX_SEARCHED)), axes, tick)
        labels = np.zeros(len(self.sample.points), np.int64)
        self.one_component = self.sample.run_em(self.sample.initial_mixture(labels, 1), _LONG_RUN)

    def fit(self, n_subtypes: int, starts: int, rng: np.random.Generator, tries: int = _TRIES) -> Mixture:
        """`starts` is their number in each of the sample's scalings. For each, k-means alone gets `tries` more."""
        if n_subtypes == 1:
            return self.one_component.mixture
        sample = self.sample
        centred, noise_scaled, whitened = (
            _partitions(points, n_subtypes, starts, tries * starts, rng) for points in sample.scalings()
        )
        slices = sample.run_em(sample.initial_mixture(noise_scaled[0], n_subtypes), _SLICING_RUN).mixture
        finalists = self._finalists([centred, noise_scaled, whitened], n_subtypes)
        long_runs = sample.map(lambda start: sample.run_em(start, _LONG_RUN, _SEARCH_TOLERANCE), [slices, *finalists])

        # Chance gives a continuum many optima that are as likely as each other. Its slices are the same from any seed.
        penalty = bic_penalty((n_subtypes - 1) * (len(sample.axes) + 1), len(sample.points))
        if max(run.log_likelihood for run in long_runs) < self.one_component.log_likelihood + penalty:
            return slices
        return self._best(long_runs).mixture

    def _finalists(self, partitions: list[list[Ints]], n_subtypes: int) -> list[Mixture]:
        """The best short run in each scaling, and the likeliest of all."""
        sample = self.sample
        short_runs = sample.map(
            lambda labels: sample.run_em(sample.initial_mixture(labels, n_subtypes), _SHORT_RUN), chain(*partitions)
        )
        in_turn = iter(short_runs)
        finalists = [self._best(list(islice(in_turn, len(own)))) for own in partitions]
        likeliest = max(short_runs, key=lambda run: run.log_likelihood)
        if all(run is not likeliest for run in finalists):
            finalists.append(likeliest)
        return [run.mixture for run in finalists]

    def _best(self, runs: list[EmRun]) -> EmRun:
        """Slices of a strong trait explain much, but are hardly likelier than one component."""
        highest = max(run.log_likelihood for run in runs)
        required = highest - (1 - _MIN_SHARE_OF_GAIN) * abs(highest - self.one_component.log_likelihood)
        return max((run for run in runs if run.log_likelihood >= required), key=EmRun.criterion)


def bic_penalty(parameters: float, patients: int) -> float:
    """In nats for each patient."""
    return float(parameters * np.log(patients) / (2 * patients))


def _partitions(points: Floats, n_groups: int, starts: int, tries: int, rng: np.random.Generator) -> list[Ints]:
    """By k-means, without repeats. The first is the tightest of `tries`, which cost far less than runs of EM."""
    found: dict[bytes, Ints] = {}
    for runs in [tries] + [1] * (starts - 1):
        labels = kmeans(points, n_groups, rng, runs)
        _, first_members, groups = np.unique(labels, return_index=True, return_inverse=True)
        found.setdefault(first_members[groups].tobytes(), labels)
    return list(found.values())


def _count_occupied(labels: Ints) -> int:
    return int(np.count_nonzero(np.bincount(labels)))
