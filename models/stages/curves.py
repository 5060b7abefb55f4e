"""Markers' curves through patients whose stages are taken as known: penalised splines in a linear mixed model."""

from typing import NamedTuple, Self

import numpy as np

from models.numerics.arrays import Floats, Ints, owners
from models.stages.course import LEVEL, NOISE, SLOPE
from models.stages.markers import LEAST_VARIANCE, Histories

# For a course of length 1. Patients' stages adapt to any wiggle, so the likelihood alone would allow too many.
_SMOOTHINGS = np.logspace(-1.3, 1.7, 7)
_VARIANCE_STEPS = 3


class Design(NamedTuple):
    """What stays the same from one iteration to the next."""

    histories: Histories  # each patient `copies` times, to be put at as many stages
    copies: int
    series: Ints  # (values)
    markers: Ints  # (values)
    patients: Ints  # (values)
    times: Floats  # (values): from the mean time of their series
    leverages: Floats  # (patients, markers): the sum of those times' squares

    @classmethod
    def of(cls, histories: Histories, copies: int) -> Self:
        copied = histories.take(np.repeat(np.arange(histories.n_patients), copies))
        series, times = owners(copied.starts), copied.centred(copied.times)
        patients, markers = np.divmod(series, copied.n_markers)
        return cls(copied, copies, series, markers, patients, times, copied.sums(times**2))

    def absorbed(self, variances: Floats) -> tuple[Floats, Floats]:
        """(patients, markers): what takes a series' sum to its own level, and its trend to its own slope."""
        noise, level, slope = variances
        return level / (noise + self.histories.counts * level), slope / (noise + self.leverages * slope)

    def products(self, first: Floats, second: Floats, variances: Floats) -> Floats:
        """For each patient, of two vectors with a term for each value, weighted by the inverse of their covariance."""
        sums, (by_level, by_slope) = self.histories.sums, self.absorbed(variances)
        own = by_level * sums(first) * sums(second) + by_slope * sums(first * self.times) * sums(second * self.times)
        return np.asarray(((sums(first * second) - own) / variances[NOISE]).sum(axis=1))


class Places(NamedTuple):
    """Where values lie among the knots."""

    before: Ints
    past: Floats  # the share of the way to the next knot

    @classmethod
    def of(cls, stages: Floats, knots: Floats) -> Self:
        places = ((stages - knots[0]) / (knots[1] - knots[0])).clip(0, len(knots) - 1)
        before = places.astype(np.int64).clip(max=len(knots) - 2)
        return cls(before, places - before)

    def on(self, curves: Floats, markers: Ints) -> Floats:
        return (1 - self.past) * curves[markers, self.before] + self.past * curves[markers, self.before + 1]

    def spread(self, rows: Ints, terms: Floats | float, shape: tuple[int, int]) -> Floats:
        """The terms' sums in each row, each shared between its two knots."""
        cells, size = rows * shape[1] + self.before, shape[0] * shape[1]
        sums = np.bincount(cells, terms * (1 - self.past), size) + np.bincount(cells + 1, terms * self.past, size)
        return np.asarray(sums, float).reshape(shape)


def fit_curves(design: Design, places: Places, n_knots: int, variances: Floats) -> Floats:
    """By generalised least squares. Each marker gets the smoothing under which its values are likeliest."""
    histories, markers = design.histories, design.markers
    shape = histories.n_patients, histories.n_markers, n_knots
    by_marker, by_series = shape[1:], (shape[0] * shape[1], n_knots)
    beside = np.bincount(markers * n_knots + places.before, places.past * (1 - places.past), shape[1] * n_knots)
    differences = np.diff(np.eye(n_knots), axis=0)
    grams = places.spread(markers, 1, by_marker)[:, None] * np.eye(n_knots)
    grams -= np.einsum("mk,ki,kj->mij", beside.reshape(by_marker)[:, :-1], differences, differences)
    targets = places.spread(markers, histories.values, by_marker)
    for terms, absorbed in zip((np.ones(len(markers)), design.times), design.absorbed(variances), strict=True):
        sums = places.spread(design.series, terms, by_series).reshape(shape).transpose(1, 2, 0)
        weighted = sums * absorbed.T[:, None]
        grams -= weighted @ sums.transpose(0, 2, 1)
        targets -= np.einsum("mkp,pm->mk", weighted, histories.sums(terms * histories.values))
    scale = design.copies * variances[NOISE][:, None]
    grams, targets = grams / scale[:, None], targets / scale

    bends = np.diff(differences, axis=0) * (n_knots - 1) ** 1.5  # their squares add up to the integral of the curvature
    # The ridge settles a marker that has no values.
    systems = grams + _SMOOTHINGS[:, None, None, None] * (bends.T @ bends) + 1e-3 * np.eye(n_knots)
    curves = np.linalg.solve(systems, targets[None, :, :, None])[..., 0]
    evidence = (curves * targets).sum(axis=2) - np.linalg.slogdet(systems)[1]
    evidence += len(bends) * np.log(_SMOOTHINGS)[:, None]
    return np.asarray(curves[evidence.argmax(axis=0), np.arange(shape[1])])


def fit_variances(design: Design, residuals: Floats, variances: Floats) -> Floats:
    """A few of MacKay's fixed-point steps towards their likeliest values."""
    sums, counts = design.histories.sums, design.histories.counts
    squares, totals, trends = sums(residuals**2), sums(residuals), sums(residuals * design.times)
    for _ in range(_VARIANCE_STEPS):
        by_level, by_slope = design.absorbed(variances)
        levels, slopes = by_level * totals, by_slope * trends
        left = squares - levels * (2 * totals - counts * levels) - slopes * (2 * trends - design.leverages * slopes)
        of_levels, of_slopes = counts * by_level, design.leverages * by_slope
        explained = np.stack([left, levels**2, slopes**2]).sum(axis=1)
        freedom = np.stack([counts - of_levels - of_slopes, of_levels, of_slopes]).sum(axis=1)
        # One more patient, who bears the last values out, keeps a marker with few values sound.
        variances = (explained + design.copies * variances) / (freedom + design.copies)
        variances[NOISE] = variances[NOISE].clip(design.histories.least_noise)
        variances[LEVEL] = variances[LEVEL].clip(LEAST_VARIANCE)
    return variances


def first_variances(design: Design) -> Floats:
    variances = np.full((3, design.histories.n_markers), 0.3)
    variances[SLOPE] = 0.05 / (np.mean(design.histories.spans**2) or 1)
    return variances
