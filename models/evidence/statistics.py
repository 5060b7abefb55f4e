"""Tests of whether subtypes differ, with their effect sizes, and intervals."""

from typing import NamedTuple, TypeVar

import numpy as np
from scipy import stats
from scipy.special import gammaln, stdtrit

from models.evidence.findings import Count, Interval, Test
from models.numerics.arrays import Floats, Ints

Counts = TypeVar("Counts", Ints, Floats)

Z = float(stats.norm.ppf(0.975))

_MOST_SKEW = 1.0
_DRAWS = 4999


class TestResult(NamedTuple):
    test: Test | None = None
    p: float | None = None


def compare_counts(table: Ints) -> TestResult:
    """Chi-square where Cochran's rule allows it, and else Fisher's test, by seeded draws beyond two by two."""
    table = _filled(table)
    if min(table.shape) < 2:
        return TestResult()
    expected = stats.contingency.expected_freq(table)
    if expected.min() >= 1 and np.mean(expected < 5) <= 0.2:
        return TestResult("chi-square", float(stats.chi2_contingency(table, correction=False).pvalue))
    if table.shape == (2, 2):
        return TestResult("Fisher", float(stats.fisher_exact(table).pvalue))
    # SciPy's own draws fail for a table with more patients than they have cells.
    # With fixed margins, a table's probability is in inverse proportion to the product of its cells' factorials.
    drawn = stats.random_table(table.sum(axis=1), table.sum(axis=0), seed=0).rvs(_DRAWS)
    as_rare = gammaln(drawn + 1).sum(axis=(1, 2)) >= gammaln(table + 1).sum() - 1e-7
    return TestResult("Fisher", float((as_rare.sum() + 1) / (_DRAWS + 1)))


def cramers_v(table: Floats) -> float | None:
    """Also of fractional counts, which stand for hidden ones and which SciPy refuses."""
    table = _filled(table)
    if min(table.shape) < 2:
        return None
    expected = stats.contingency.expected_freq(table)
    return float(np.sqrt(((table - expected) ** 2 / expected).sum() / table.sum() / (min(table.shape) - 1)))


def compare_numbers(groups: list[Floats], by_rank: bool) -> TestResult:
    if len(groups) < 2 or np.ptp(np.concatenate(groups)) == 0:
        return TestResult()
    if by_rank:
        return TestResult("Kruskal-Wallis", float(stats.kruskal(*groups).pvalue))
    return TestResult("F", float(stats.f_oneway(*groups).pvalue))


def is_skewed(groups: list[Floats]) -> bool:
    """Also where no subtype has any spread, for which there is no F."""
    residuals = np.concatenate([group - group.mean() for group in groups])
    if not any(np.ptp(group) for group in groups) or residuals.std() == 0:
        return True
    return bool(abs(stats.skew(residuals / residuals.std())) > _MOST_SKEW)


def mean_interval(mean: float, deviation: float, patients: float) -> Interval:
    margin = float(stdtrit(patients - 1, 0.975)) * deviation / patients**0.5 if patients > 1 else 0
    return mean - margin, mean + margin


def wilson_interval(count: Count, patients: float) -> Interval:
    """For a hidden count it covers the whole range."""

    def end(successes: float, side: int) -> float:
        successes = min(successes, patients)
        spread = Z * (successes * (patients - successes) / patients + Z**2 / 4) ** 0.5
        return float(min(max((successes + Z**2 / 2 + side * spread) / (patients + Z**2), 0), 1))

    return end(count.at_least, -1), end(count.at_most, 1)


def adjust_p_values(p_values: list[float], untested: int = 0) -> list[float]:
    """Benjamini and Hochberg's. Features that were passed over as unpromising count as tests with a p of 1."""
    adjusted = stats.false_discovery_control(p_values + [1.0] * untested) if p_values else []
    return [float(q) for q in adjusted[: len(p_values)]]


def _filled(table: Counts) -> Counts:
    return table[table.any(axis=1)][:, table.any(axis=0)]
