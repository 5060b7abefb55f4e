"""Solving weighted score equations, and the intervals and tests of their solution.

The three-step method's weights may be negative. The libraries' solvers refuse those, so all models share this one.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats

from models.numerics.arrays import Floats, Ints
from models.outcomes.findings import Estimate
from models.outcomes.sampling import Sampling, sum_by

# From coefficients to each row's weighted score (rows, coefficients), and the information matrix.
Equations = Callable[[Floats], tuple[Floats, Floats]]

NOT_ESTIMABLE = Estimate(withheld="not estimable")

_MOST_STEPS, _MOST_INDEFINITE_STEPS, _TOLERANCE = 200, 10, 1e-10
# A coefficient that is infinite, or that repeats others, thus gets a vast variance and leaves the rest alone.
_RIDGE = 1e-8
_LARGEST_VARIANCE = 100  # of a coefficient of a column whose values spread by about 1
_LARGEST_LOG = 700


class Fit(NamedTuple):
    coefficients: Floats
    inverse_information: Floats
    covariance: Floats
    freedom: float

    def determines(self, contrast: Floats) -> bool:
        """A sandwich's variance cannot tell: it shrinks as a coefficient runs off to infinity."""
        return bool(contrast @ self.inverse_information @ contrast < _LARGEST_VARIANCE)

    def estimate(self, contrast: Floats, as_ratio: bool, scale: float = 1) -> Estimate:
        if not self.determines(contrast):
            return NOT_ESTIMABLE
        value, variance = float(contrast @ self.coefficients), float(contrast @ self.covariance @ contrast)
        return wald_estimate(value * scale, variance * scale**2, self.freedom, as_ratio)

    def test(self, contrasts: Floats) -> float | None:
        """Wald's, that all are 0."""
        if not len(contrasts) or not all(map(self.determines, contrasts)):
            return None
        return wald_test(contrasts @ self.coefficients, contrasts @ self.covariance @ contrasts.T, self.freedom)


def solve(equations: Equations, n_coefficients: int, patients: Ints, sampling: Sampling, robust: bool) -> Fit | None:
    """By Newton's method. `patients` says whose each row is. None if the equations have no solution."""
    coefficients, last_step, longest = np.zeros(n_coefficients), np.zeros(n_coefficients), 1.0
    n_indefinite = 0
    for _ in range(_MOST_STEPS):
        with np.errstate(all="ignore"):  # without a solution, the coefficients run off until they overflow
            scores, information = equations(coefficients)
        if not (np.isfinite(information).all() and np.isfinite(scores).all()):
            return None
        curvatures, axes = np.linalg.eigh(information)
        # Negative weights can imply fewer than no patients of some kind, and then there is no maximum.
        n_indefinite = n_indefinite + 1 if curvatures.min() < -_RIDGE * max(curvatures.max(), 1) else 0
        if n_indefinite > _MOST_INDEFINITE_STEPS:
            return None
        inverse = (axes / np.abs(curvatures).clip(_RIDGE)) @ axes.T
        score = scores.sum(axis=0)
        step = inverse @ score
        if score @ step < _TOLERANCE:
            break
        if step @ last_step < 0:  # it overshot
            longest *= 0.7
        last_step = step * min(1, longest / np.abs(step).max())
        coefficients = coefficients + last_step
    else:
        return None
    if n_indefinite:
        return None
    if not robust:
        return Fit(coefficients, inverse, inverse, np.inf)
    influence = sum_by(patients, scores, len(sampling.weights)) @ inverse
    return Fit(coefficients, inverse, sampling.covariance(influence), sampling.freedom)


def wald_estimate(value: float, variance: float, freedom: float, as_ratio: bool = False) -> Estimate:
    if not (variance > 0 and freedom > 0):
        return NOT_ESTIMABLE
    error = np.sqrt(variance)
    shown = value + np.array([0, -1, 1]) * stats.t.ppf(0.975, freedom) * error
    if as_ratio and np.abs(shown).max() > _LARGEST_LOG:
        return NOT_ESTIMABLE
    estimate, low, high = (np.exp(shown) if as_ratio else shown).tolist()
    return Estimate(estimate=estimate, low=low, high=high, p=2 * stats.t.sf(abs(value) / error, freedom))


def wald_test(values: Floats, covariance: Floats, freedom: float) -> float | None:
    n_tested = len(values)
    if not 0 < n_tested <= freedom or np.linalg.matrix_rank(covariance, rtol=1e-12) < n_tested:
        return None
    statistic = values @ np.linalg.solve(covariance, values)
    if np.isinf(freedom):
        return float(stats.chi2.sf(statistic, n_tested))
    left = freedom - n_tested + 1  # Korn and Graubard's adjustment, which matters with few clusters
    return float(stats.f.sf(statistic * left / (freedom * n_tested), n_tested, left))
