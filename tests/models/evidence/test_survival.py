"""Survival, against lifelines."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.statistics import multivariate_logrank_test

from models.evidence.survival import compare_survival

LABELS = np.random.default_rng(0).choice(3, 300, p=[0.5, 0.3, 0.2])


@pytest.mark.parametrize("digits", [0, 6], ids=["ties", "no ties"])
def test_survival_matches_lifelines(digits):
    rng = np.random.default_rng(1)
    deaths, exits = rng.exponential(8 / (1 + LABELS)), rng.uniform(0, 15, 300)
    times, ended = np.minimum(deaths, exits).round(digits) + 1, deaths < exits
    found = compare_survival(times, ended, LABELS, [0, 1, 3], floor=1)
    assert found.logrank_p == pytest.approx(multivariate_logrank_test(times, LABELS, ended).p_value)
    frame = pd.DataFrame({"time": times, "ended": ended, "a": LABELS == 1, "b": LABELS == 2})
    cox = CoxPHFitter().fit(frame, "time", "ended", fit_options={"precision": 1e-11, "r_precision": 1e-14}).summary
    expected = cox[["exp(coef)", "exp(coef) lower 95%", "exp(coef) upper 95%"]].to_numpy()
    ratios = np.array([[group.hazard_ratio, *group.interval] for group in found.subtypes[1:]])
    assert (found.reference, ratios) == (0, pytest.approx(expected, rel=1e-5))
    for k, group in enumerate(found.subtypes):
        fitted, curve = KaplanMeierFitter().fit(times[k == LABELS], ended[k == LABELS]), group.curve
        assert curve.surviving == pytest.approx(fitted.predict(curve.times).to_numpy())
        assert np.c_[curve.low, curve.high] == pytest.approx(fitted.confidence_interval_.loc[curve.times].to_numpy())
        assert [one.exact for one in group.at_risk] == [np.sum(times[k == LABELS] >= t) for t in found.risk_times]


def test_the_bands_and_hazard_ratios_cover_the_truth():
    """Also though the floor chooses a curve's times by its events."""
    rng, of_curves, of_ratios = np.random.default_rng(0), [], []
    for _ in range(150):
        deaths, exits = rng.exponential(8 / (1 + LABELS)), rng.uniform(0, 15, 300)
        for k, group in enumerate(
            compare_survival(np.minimum(deaths, exits), deaths < exits, LABELS, [0, 1, 2], 11).subtypes
        ):
            truth = np.exp(-np.array(group.curve.times) * (1 + k) / 8)
            of_curves += list((group.curve.low <= truth) & (truth <= group.curve.high))[1:]
            of_ratios += [group.interval[0] <= 1 + k <= group.interval[1]] if k else []
    assert [np.mean(of_curves), np.mean(of_ratios)] == pytest.approx([0.95, 0.95], abs=0.025)


@pytest.mark.parametrize("ended", [[False] * 6, [True] * 6, [True] * 3 + [False] * 3], ids=["none", "apart", "one"])
def test_survival_that_cannot_be_estimated_has_no_hazard_ratio(ended):
    found = compare_survival(np.arange(6.0), np.array(ended), np.arange(6) // 3, [0, 1], floor=1)
    assert [group.hazard_ratio for group in found.subtypes] == [None, None]
    assert (found.logrank_p is None) == (not any(ended))
