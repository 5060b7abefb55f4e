"""Summaries and the mixture with unequal spreads, against independent results."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_t

from models.encoder import Encoding
from models.subtypes.mixture import DEGREES_OF_FREEDOM
from models.subtypes.summaries import Series, changes, drifts, levels, swings
from models.subtypes.unequal import UnequalMixture

KNOTS = np.array([0, 0.3, 0.5, 0.9])


@pytest.mark.parametrize("seed", range(5))
def test_summaries_are_those_of_each_series_alone(seed):
    rng = np.random.default_rng(seed)
    patients, columns = np.sort(rng.integers(8, size=60)), rng.integers(3, size=60)
    times, values = np.arange(60) / 60 * 8 % 1, rng.normal(size=60)
    times = times[np.lexsort((times, patients))]
    series = Series.of(patients, columns, times, values, (9, 3))
    level, drift, change, swing = (
        [part.reshape(9, 3, -1) for part in summary]
        for summary in (levels(series), drifts(series), changes(series, KNOTS), swings(series))
    )
    for own in np.ndindex(9, 3):
        t, y = (array[(patients == own[0]) & (columns == own[1])] for array in (times, values))
        assert level[1][own] == len(y)
        assert swing[1][own].all() == (len(y) > 2)
        if len(y) < 2:
            assert not change[1][own].any()
            continue
        assert [level[0][own][0], drift[0][own][0]] == pytest.approx([y.mean(), y[-1] - y[0]])
        reached = change[1][own] > 0
        assert change[0][own][reached] == pytest.approx((np.interp(KNOTS[1:], t, y) - y[0])[reached])
        assert not reached[-1] or t[-1] >= 0.7
        if len(y) > 2:
            variances = np.exp(swing[0][own][:2] - 1 / (len(y) - 1)) - 0.01
            assert variances == pytest.approx([y.var(ddof=1), (np.diff(y) ** 2).mean() / 2])


def test_probabilities_under_unequal_spreads_are_those_of_bayes_rule():
    rng = np.random.default_rng(0)
    roots, centroids, shares = rng.normal(size=(3, 2, 4)), rng.normal(size=(3, 2)), np.array([0.5, 0.3, 0.2])
    mixture = UnequalMixture(np.arange(2), shares, centroids, roots @ roots.mT, np.ones(1))
    points = 2 * rng.normal(size=(50, 2))
    densities = [multivariate_t(*one, DEGREES_OF_FREEDOM).logpdf(points) for one in zip(*mixture[2:4], strict=True)]
    distances = mixture.score(Encoding(points)).distances
    expected = softmax(np.transpose(densities) + np.log(shares), axis=1)
    np.testing.assert_allclose(softmax(-(distances**2) / 2, axis=1), expected)
