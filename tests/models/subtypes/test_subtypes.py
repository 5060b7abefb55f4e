"""What fitting and assigning promise, whatever the clustering."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.metrics import adjusted_rand_score

from models.encoder import Encoding
from models.errors import ModelError
from models.saved import Saved
from models.subtypes.subtypes import Subtypes
from tests.models.subtypes.planted import fit, observe, planted, random_covariances, whitened

CLUSTERINGS = ("mixture", "kmeans", "ward")


def assert_same(first, second):
    for one, other in zip(first, second, strict=True):
        np.testing.assert_array_equal(one, other)


def cohort(patients=400, seed=0, **options):
    rng = np.random.default_rng(seed)
    positions, labels = planted(patients, rng, **options)
    return observe(positions, 0.02, rng), labels


@pytest.mark.parametrize("clustering", CLUSTERINGS)
@pytest.mark.parametrize("uncertain", [True, False])
def test_planted_subtypes_are_found_largest_first(clustering, uncertain):
    encoding, labels = cohort(traits=0)
    encoding = encoding if uncertain else Encoding(1e4 * encoding.embedding + 1e6)
    subtypes = fit(encoding, 3, clustering)
    assigned = subtypes.assign(encoding)
    assert (assigned.subtype == labels).mean() > 0.99
    np.testing.assert_array_equal(subtypes.sizes, np.bincount(assigned.subtype))
    means = [encoding.embedding[labels == label].mean(axis=0) for label in range(3)]
    np.testing.assert_allclose(subtypes.centroids, means, atol=0.1 * encoding.embedding.std(axis=0).max())


@pytest.mark.parametrize("clustering", CLUSTERINGS)
def test_a_patient_scores_the_same_alone_in_a_batch_and_after_loading(clustering):
    rng = np.random.default_rng(0)
    encoding = Encoding(rng.normal(size=(2200, 9)), random_covariances(2200, 9, rng))
    subtypes = fit(encoding.take(np.arange(300)), 9, clustering)
    config, arrays = subtypes.save()
    loaded = Subtypes.load(Saved(json.loads(json.dumps(config, allow_nan=False)), arrays))
    batch = subtypes.assign(encoding)
    assert_same(batch, loaded.assign(encoding))
    for patients in [[patient] for patient in range(0, 2200, 50)] + [rng.permutation(2200)[:131]]:
        assert_same(loaded.assign(encoding.take(np.array(patients))), [part[patients] for part in batch])
    assert all(300 not in array.shape for array in arrays.values())


@pytest.mark.parametrize("clustering", CLUSTERINGS)
def test_a_seed_repeats_in_threads_that_fit_at_once(clustering):
    encoding, _ = cohort(600)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: fit(encoding, None, clustering).save(), range(2))
    assert first.config == second.config
    assert_same(first.arrays.values(), second.arrays.values())


def test_ward_and_kmeans_match_scikit_learn():
    points = np.random.default_rng(0).normal(size=(300, 3))
    labels = AgglomerativeClustering(5).fit_predict(points)
    means = np.array([points[labels == label].mean(axis=0) for label in range(5)])
    np.testing.assert_allclose(np.sort(fit(Encoding(points), 5, "ward").centroids, axis=0), np.sort(means, axis=0))
    squares = ((points[:, None] - fit(Encoding(points), 5, "kmeans").centroids) ** 2).sum(axis=2)
    assert squares.min(axis=1).sum() < 1.01 * KMeans(5, n_init=30, random_state=0).fit(points).inertia_


def test_subtypes_are_found_beside_a_trait_that_the_records_show_far_better():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=800)
    encoding = observe(np.c_[rng.normal(size=800), 2.0 * labels - 1], np.array([0.005, 0.2]), rng)
    assert adjusted_rand_score(labels, fit(encoding, 2).assign(encoding).subtype) > 0.9


def test_every_seed_cuts_a_continuum_along_what_the_records_show_best():
    rng = np.random.default_rng(0)
    positions = rng.normal(size=(250, 12))
    encoding = observe(positions, np.r_[0.01, np.full(11, 0.5)], rng)
    first, *others = (fit(encoding, 3, seed=seed).assign(encoding).subtype for seed in range(4))
    assert min(adjusted_rand_score(first, other) for other in others) > 0.9
    assert np.ptp([positions[first == grade, 0].mean() for grade in range(3)]) > 2


def test_every_seed_finds_subtypes_that_few_starts_lead_to():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=600)
    positions = whitened(np.c_[2.2 * (2 * labels - 1), np.zeros((600, 15))] + rng.normal(size=(600, 16)))
    encoding = observe(positions, 0.02, rng)
    scores = [adjusted_rand_score(labels, fit(encoding, 2, seed=seed).assign(encoding).subtype) for seed in range(4)]
    assert min(scores) > 0.85


def test_a_rare_subtype_is_found():
    encoding, labels = cohort(1500, shares=(0.6, 0.35, 0.05), traits=4)
    assert adjusted_rand_score(labels, fit(encoding, 3).assign(encoding).subtype) > 0.98


def test_subtypes_do_not_follow_how_much_was_recorded():
    rng = np.random.default_rng(0)
    positions, labels = planted(1500, rng)
    seen_more = rng.random(1500) < 0.5
    encoding = observe(positions, np.where(seen_more, 0.04, 0.4)[:, None], rng)
    subtypes = fit(encoding, None)
    found = subtypes.assign(encoding).subtype
    assert len(subtypes.sizes) == 3
    assert adjusted_rand_score(seen_more, found) < 0.01
    assert adjusted_rand_score(labels, found) > 0.85


def test_a_number_that_the_records_do_not_support_is_still_delivered():
    rng = np.random.default_rng(0)
    assert fit(observe(rng.normal(size=(300, 2)), 200, rng), 5).sizes.min() > 0


@pytest.mark.parametrize("clustering", CLUSTERINGS)
def test_impossible_requests_give_a_reason(clustering):
    twins = Encoding(np.tile([[0.0, 1.0], [-0.0, 1.0], [1.0, 0.0]], (10, 1)))
    assert fit(twins, 2, clustering).sizes.tolist() == [20, 10]
    with pytest.raises(ModelError, match="only 2 patients apart"):
        fit(twins, 3, clustering)
    with pytest.raises(ModelError, match="no patients"):
        fit(Encoding(np.empty((0, 2))), None, clustering)
    with pytest.raises(ModelError, match="not finite"):
        fit(Encoding(np.array([[1.0], [np.nan]])), 1, clustering)


def test_progress_rises_to_1_and_can_cancel():
    encoding, reports = cohort()[0], []
    Subtypes.fit(encoding, 3, "mixture", 0, reports.append)
    assert reports == sorted(reports)
    assert 0 <= reports[0] < reports[-1] == 1

    def cancel(_):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        Subtypes.fit(encoding, 3, "mixture", 0, cancel)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    patients=st.integers(1, 45),
    size=st.sampled_from([1, 2, 5, 40]),
    n_subtypes=st.sampled_from([None, 1, 2, 5]),
    clustering=st.sampled_from(CLUSTERINGS),
    scale=st.sampled_from([0, 1e-9, 1, 1e9]),
    variance=st.sampled_from([None, 0, 1e-9, 0.5, 1]),
    rounded=st.booleans(),
)
@pytest.mark.filterwarnings("error")
def test_results_are_finite_and_agree_for_any_input(patients, size, n_subtypes, clustering, scale, variance, rounded):
    def encoded(points):
        return Encoding(points, None if variance is None else np.tile(variance * np.eye(size), (len(points), 1, 1)))

    points = np.random.default_rng(patients).normal(size=(patients, size))
    points = scale * (points.round() if rounded else points)
    if len(np.unique(points + 0.0, axis=0)) < (n_subtypes or 1):
        with pytest.raises(ModelError):
            fit(encoded(points), n_subtypes, clustering)
        return
    subtypes = fit(encoded(points), n_subtypes, clustering)
    json.dumps(subtypes.save().config, allow_nan=False)
    assigned = subtypes.assign(encoded(np.vstack([points, np.zeros(size), np.full(size, -1e308)])))
    assert np.isfinite(assigned.distances).all()
    assert (assigned.distances >= 0).all()
    np.testing.assert_array_equal(assigned.subtype, assigned.distances.argmin(axis=1))
    assert (assigned.confidence <= 1).all()
    assert (assigned.confidence >= 0.999 / len(subtypes.sizes)).all()
    assert assigned.out_of_distribution[-1]
    assert len(subtypes.assign(encoded(points[:0])).subtype) == 0
