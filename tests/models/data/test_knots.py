"""A scale is near the true one, and is the same whatever a few patients' outlying values are."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from models.data.knots import Observed

SHARES = np.array([0, 0.001, 0.02, 0.1, 0.5, 0.9, 0.98, 0.999, 1])


def line_of(values, visits=1):
    return Observed.of(np.repeat(values, visits), np.repeat(np.arange(len(values)), visits), 11).normal_scores(SHARES)


@given(st.integers(0, 1000), st.integers(40, 400), st.integers(1, 10), st.sampled_from([1, 30]))
def test_a_few_outliers_leave_no_trace_and_no_knot_is_a_patients_value(seed, size, few, visits):
    values = np.sort(np.random.default_rng(seed).lognormal(size=size))
    outlying = np.append(values[:-few], values[-few:] * 1e4)
    np.testing.assert_array_equal(line_of(values, visits), line_of(outlying, visits))
    assert not np.isin(line_of(values, visits).given, values).any()


@given(st.lists(st.sampled_from([-1e308, -2.0, 0.0, 0.1, 1e-300, 5.0, 1e308]), min_size=1, max_size=60))
def test_any_values_give_a_rising_line(values):
    line = np.array(line_of(np.array(values)))
    assert np.isfinite(line).all()
    assert (np.diff(line) > 0).all()


@pytest.mark.parametrize("shape", [np.exp, lambda score: 3 * score - 1], ids=["skewed", "normal"])
def test_the_line_goes_on_through_the_tails(shape):
    line, scores = line_of(shape(np.random.default_rng(0).normal(size=300))), np.linspace(-2.5, 2.5, 21)
    assert np.interp(shape(scores), *line) == pytest.approx(scores, abs=0.4)


@pytest.mark.parametrize("size", [12, 20, 30])
def test_a_small_cohorts_two_groups_stay_apart(size):
    low, high = np.interp([0.2, 5.2], *line_of(np.arange(size) % 2 * 5 + np.arange(size) / 50))
    assert high - low > 1
