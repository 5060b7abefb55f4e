"""Plain summaries of each patient's records. Every sum runs through one patient's values, in their order."""

from typing import NamedTuple, Self

import numpy as np

from models.numerics.arrays import Bools, Floats, Ints
from models.numerics.jit import kernel

_LEAST_SWING = 0.01  # a variance, added so that a flat history has a logarithm


class Summary(NamedTuple):
    values: Floats  # (patients, features)
    counts: Floats  # (patients, features): the observations behind each value, and 0 where it is missing

    @classmethod
    def join(cls, *parts: "Summary") -> Self:
        return cls(*(np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True)))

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
        steps = np.zeros(len(self.values))
        steps[1:] = (self.values[1:] - self.values[:-1]) * (self.owners[1:] == self.owners[:-1])
        return steps

    def summary(self, values: Floats, counts: Floats | Ints) -> Summary:
        """From a row of measures for each series."""
        each = np.full(values.shape, counts, float)
        shape = self.n_patients, values.size // max(self.n_patients, 1)
        return Summary(np.where(each > 0, values, 0).reshape(shape), each.reshape(shape))


def levels(series: Series) -> Summary:
    return series.summary(series.mean(series.values), series.lengths)


def changes(series: Series, knots: Floats) -> Summary:
    """From a series' first value to each knot but the first. A knot that the series does not come near is missing."""
    return series.summary(*_changes(series.times, series.values, series.lengths, knots))


@kernel
def _changes(times: Floats, values: Floats, lengths: Ints, knots: Floats) -> tuple[Floats, Floats]:
    changed, counts = np.zeros((len(lengths), len(knots) - 1)), np.zeros((len(lengths), len(knots) - 1))
    curve, last = np.empty(len(knots)), -1
    for series, length in enumerate(lengths):
        first, last = last + 1, last + length
        if length < 2:
            continue
        coming = first  # the first value after the knot
        for k, knot in enumerate(knots):
            while coming <= last and times[coming] <= knot:
                coming += 1
            before, after = max(coming - 1, first), min(coming, last)
            gap = times[after] - times[before]
            weight = (knot - times[before]) / gap if gap > 0 else 0.0
            curve[k] = values[before] + weight * (values[after] - values[before])
            if k and times[first] < (knots[k - 1] + knot) / 2 <= times[last]:
                changed[series, k - 1], counts[series, k - 1] = curve[k] - curve[0], length
    return changed, counts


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
