"""Subtypes that differ only in how a measure swings are described and named by that."""

import numpy as np
import pytest
from scipy.stats import skew

from app.report.names import suggest_names
from app.report.profile import profile_cohort
from app.report.subjects import read_subjects
from tests.support.samples import QUICK, fit, read


def quietly(*_):
    pass


@pytest.fixture(scope="module")
def swinging():
    """Steady and unstable patients with equal means. The first is flat, and the second has only two values."""
    rng = np.random.default_rng(0)
    series = [(50 + rng.normal(0, 1 + 7 * (number % 2), 12)).round(2) for number in range(80)]
    series[:2] = np.full(12, 50.1), series[1][:2]
    dataset = read([{"visits": [{"time": t, "values": {"crp": x}} for t, x in enumerate(own)]} for own in series])
    trained = fit(dataset, method="glrm", n_subtypes=2, params=QUICK["glrm"] | {"view": "swing"})
    return series, read_subjects(trained.pipeline, dataset, 11, quietly)


def test_swings_are_each_patients_deviation_step_and_skewness(swinging):
    series, subjects = swinging
    found = np.column_stack([one.values for one in subjects.histories()[0].swings()])
    expected = [(0, 0, 0), (np.nan,) * 3]
    expected += [(own.std(ddof=1), np.abs(np.diff(own)).mean(), skew(own)) for own in series[2:]]
    assert np.sort(found, axis=0) == pytest.approx(np.sort(expected, axis=0), nan_ok=True)


def test_table_1_and_the_names_tell_the_subtypes_apart(swinging):
    profile = profile_cohort(swinging[1], quietly)
    effects = {row.summary: row.rough_effect for row in profile.table}
    assert effects["SD of visits"] > 0.8 > 0.3 > effects["mean of visits"]
    names = sorted(suggest_names(profile, [], {}))
    for words in (("jumpy crp", "variable crp"), ("smooth crp", "steady crp")):
        assert sum(name in words for name in names) == 1
    assert all(old.summary == new.summary for old, new in profile.paired_with(profile))
