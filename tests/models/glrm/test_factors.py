import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage

from models.data.table import Column
from tests.models.glrm.samples import MIXED, as_given, fit, mixed_values, scaled
from tests.support.cohorts import cohort_of, table_of


@pytest.fixture(scope="module")
def halves():
    """Each half of a cohort's own values, and the model read at the centroids of the halves."""
    values = mixed_values(1500)
    inputs, features = scaled(as_given(values, MIXED))
    model = fit(inputs, rank=2, penalty=1, least_noise=0.1, losses={"stage": "categorical"})
    x, high = model.encode(inputs).embedding, values[:, 0] > 50
    return (values[high], values[~high]), model.factors(np.array([x[high].mean(0), x[~high].mean(0)]), features)


def test_centroids_read_in_the_columns_own_units(halves):
    groups, factors = halves
    read = {(profile.column, profile.level): profile.values for profile in factors.centroids}
    np.testing.assert_allclose(read["lab0", None], [group[:, 0].mean() for group in groups], atol=1.5)
    assert np.rint(read["diabetes", None]).tolist() == [np.rint(group[:, 5].mean()) for group in groups] == [0, 1]
    likeliest = np.argmax([read["site", level] for level in MIXED[8].levels], axis=0)
    assert likeliest.tolist() == [np.bincount(group[:, 8].astype(int)).argmax() for group in groups] == [0, 1]
    np.testing.assert_allclose(np.sum([read["site", level] for level in MIXED[8].levels], axis=0), 1)
    np.testing.assert_allclose(np.sum([read["stage", grade] for grade in "1234"], axis=0), 1)


def test_the_tree_is_wards_on_the_columns_of_y(halves):
    _, factors = halves
    assert {feature.column for feature in factors.features} == {column.name for column in MIXED}
    expected = linkage([feature.loadings for feature in factors.features], "ward")
    np.testing.assert_allclose([list(dict(merge).values()) for merge in factors.tree], expected)


def test_binned_features_name_their_times():
    visits = table_of(1 + np.random.default_rng(0).poisson(1, (150, 1)), [Column("dx", "code", sparse=True)])
    inputs, features = scaled(cohort_of(None, visits, [np.array([0.0, 10, 20])] * 50))
    factors = fit(inputs, rank=1, penalty=1, bin_width=10).factors(np.zeros((1, 1)), features)
    assert [(feature.time.start, feature.time.end) for feature in factors.features] == [(0, 10), (10, 20), (20, None)]
    np.testing.assert_allclose([profile.values for profile in factors.centroids], 2, atol=0.3)
