"""Plain summaries of each patient's records. Every sum runs through one patient's values, in their order."""

from typing import NamedTuple, Self

import numpy as np

from models.numerics.arrays import Bools, Floats, Ints, starts_of

_LEAST_SWING = 0.01  # a variance, added so that a flat history has a logarithm


class Summary(NamedTuple):
    values: Floats  # (patients, features)
    counts: Floats  # (patients, features): the observations behind each value, and 0 where it is missing

    @classmethod
    def join(cls, *parts: "Summary") -> Self:
        return cls(*(np.hstack(arrays) for arrays in zip(*parts, strict=True)))

    def between(self, labels: Ints) -> Floats:
        """Each feature's sum of squares between the groups."""
        known, members = self.counts > 0, (labels == np.unique(labels)[:, None]).astype(float)
        return np.asarray(((members @ self.centred()) ** 2 / np.maximum(members @ known, 1)).sum(axis=0))

    def centred(self) -> Floats:
        known = self.counts > 0
        return np.asarray((self.values - (self.values * known).sum(axis=0) / np.maximum(known.sum(axis=0), 1)) * known)


class Series(NamedTuple):
    """The values of each patient and column, one series after another and each in the order of time."""

    owners: Ints  # (values): patient * columns + column
    times: Floats
    values: Floats
    lengths: Ints  # (patients * columns)
    n_patients: int

    @classmethod
    def of(cls, patients: Ints, columns: Ints, times: Floats, values: Floats, shape: tuple[int, int]) -> Self:
        owners = patients * shape[1] + columns
        order = np.argsort(owners, kind="stable")
        lengths = np.bincount(owners, minlength=shape[0] * shape[1])
        return cls(owners[order], times[order], values[order], lengths, shape[0])

    def mean(self, terms: Floats, lost: int = 0) -> Floats:
        """Of each series' terms, with `lost` degrees of freedom."""
        return np.bincount(self.owners, terms, len(self.lengths)) / np.maximum(self.lengths - lost, 1)

    def steps(self) -> Floats:
        """To each value from the one before it, and 0 to a series' first."""
        return np.asarray(np.diff(self.values, prepend=0) * (np.diff(self.owners, prepend=-1) == 0))

    def summary(self, values: Floats, counts: Floats | Ints) -> Summary:
        """From a row of measures for each series."""
        each = np.broadcast_to(counts, values.shape).astype(float)
        shape = self.n_patients, values.size // max(self.n_patients, 1)
        return Summary(np.where(each > 0, values, 0).reshape(shape), each.reshape(shape))


def levels(series: Series) -> Summary:
    return series.summary(series.mean(series.values), series.lengths)


def changes(series: Series, knots: Floats) -> Summary:
    """From a series' first value to each knot but the first. A knot that the series does not come near is missing."""
    if not len(series.values):
        return series.summary(*np.zeros((2, len(series.lengths), len(knots) - 1)))
    starts = starts_of(series.lengths)[:, None]
    first, last = np.minimum(starts[:-1], len(series.values) - 1), np.maximum(starts[1:] - 1, 0)
    periods = series.owners * (len(knots) + 1) + np.searchsorted(knots, series.times)
    in_periods = np.bincount(periods, minlength=len(series.lengths) * (len(knots) + 1))
    passed = in_periods.reshape(-1, len(knots) + 1).cumsum(axis=1)[:, :-1]
    before, after = np.clip(first + passed - 1, first, last), np.minimum(first + passed, last)
    gaps = series.times[after] - series.times[before]
    weights = (knots - series.times[before]) / np.where(gaps > 0, gaps, np.inf)
    curves = series.values[before] + weights * (series.values[after] - series.values[before])
    halfway = (knots[:-1] + knots[1:]) / 2
    reached = (series.times[first] < halfway) & (series.times[last] >= halfway) & (series.lengths[:, None] > 1)
    return series.summary(curves[:, 1:] - curves[:, :1], reached * series.lengths[:, None])


def drifts(series: Series) -> Summary:
    """From a series' first value to its last."""
    sums = np.bincount(series.owners, series.steps(), len(series.lengths)).astype(float)
    return series.summary(sums, np.maximum(series.lengths - 1, 0))


def swings(series: Series) -> Summary:
    """The logarithms of a series' variance and of its steps' mean square, and its skewness. It takes three values."""
    centred = series.values - series.mean(series.values)[series.owners]
    steps = series.steps()
    variance = series.mean(centred * centred, lost=1) + _LEAST_SWING
    step = series.mean(steps * steps, lost=1) / 2 + _LEAST_SWING
    freedom = np.maximum(series.lengths - 1, 1)
    skewness = series.mean(centred * centred * centred, lost=2) / (variance * np.sqrt(variance))
    # Few values understate the logarithm of a variance, by about one over their degrees of freedom.
    measures = np.column_stack([np.log(variance) + 1 / freedom, np.log(step) + 1 / freedom, skewness])
    return series.summary(measures, (freedom * (series.lengths > 2))[:, None])


def code_profiles(has_code: Bools, weights: Floats) -> Summary:
    """The weights of the codes that a patient ever had, at the length 1: which codes they have, and not how many."""
    had = has_code * weights
    lengths = np.sqrt((had * had).sum(axis=1, keepdims=True))
    return Summary(had / np.maximum(lengths, 1e-9), np.broadcast_to(lengths > 0, had.shape).astype(float))
