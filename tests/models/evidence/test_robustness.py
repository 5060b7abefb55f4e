"""Entropy, consensus, agreement and the rival methods, each against an implementation of someone else's."""

from itertools import combinations, permutations

import numpy as np
import pytest
from scipy.cluster.vq import kmeans2
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from statsmodels.stats.inter_rater import cohens_kappa
from stepmix.stepmix import StepMix

from models.evidence.agreement import compare_groupings
from models.evidence.classification import classify
from models.evidence.consensus import find_consensus
from models.evidence.rivals import Indicators, by_kmeans, by_latent_classes
from models.evidence.robustness import Agreement
from models.evidence.variables import Variable

KINDS = np.arange(300) % 3
SEED = Agreement(comparison="seed")


def planted(distance):
    return distance * np.tile(np.eye(3), 2)[KINDS] + np.random.default_rng(0).normal(size=(300, 6))


def disturbed(share, rng):
    return np.where(rng.random(300) < share, rng.integers(3, size=300), KINDS)


def indicators_of(numbers, *others):
    return Indicators.of([*(Variable("", "number", "", column) for column in numbers.T), *others], 11)


def test_entropy_and_the_classification_table_are_stepmixs():
    points = planted(1.2)
    model = StepMix(3, measurement="gaussian_unit", abs_tol=1e-4, random_state=0, progress_bar=0).fit(points)
    probabilities, labels = model.predict_proba(points), model.predict(points)
    found = classify(probabilities, 11)
    assert 0.3 < found.entropy == round(model.relative_entropy(points), 2) < 0.9
    members = np.eye(3)[labels]
    assert found.table == pytest.approx(members.T @ probabilities / members.sum(axis=0)[:, None], abs=0.005)
    assert found.mean_probability == pytest.approx(probabilities[np.arange(300), labels].mean(), abs=0.005)
    assert found.sizes == members.sum(axis=0).tolist()


def test_a_small_group_has_no_row_and_hides_every_size():
    found = classify(0.1 + 0.7 * np.eye(3)[np.repeat([0, 1, 2], [50, 40, 4])], 11)
    assert (found.sizes, found.smallest.exact, found.table[2], found.table[0]) == (None, None, None, [0.8, 0.1, 0.1])


def test_consensus_is_the_mean_over_pairs_of_patients():
    rng = np.random.default_rng(0)
    resampled = np.array([disturbed(0.15, rng) for _ in range(12)])
    found = find_consensus(KINDS, np.vstack([resampled, np.full(300, -1)]), [0, 1, 2], 11)
    pairs = {(i, j): np.mean(resampled[:, i] == resampled[:, j]) for i, j in combinations(range(300), 2)}
    assert found.n_resamples == 12
    assert found.ambiguous_pairs == round(np.mean([0.1 < one < 0.9 for one in pairs.values()]), 2)
    subtypes, sizes = np.array([(block.subtype, block.n_patients) for block in found.blocks]).T
    assert (sizes.min() >= 11, sizes.sum()) == (True, 300)
    n_pairs = np.outer(sizes, sizes) - np.diag(sizes)
    for a, b in ((0, 0), (2, 2), (0, 1)):
        expected = np.mean([one for (i, j), one in pairs.items() if {KINDS[i], KINDS[j]} == {a, b}])
        among = np.ix_(subtypes == a, subtypes == b)
        assert np.average(np.array(found.matrix)[among], weights=n_pairs[among]) == pytest.approx(expected, abs=0.005)
        assert a != b or found.within[a] == round(expected, 2)


def test_consensus_leaves_out_a_subtype_under_the_floor():
    subtypes = np.repeat([0, 1, 2], [30, 5, 25])
    found = find_consensus(subtypes, np.tile(subtypes, (3, 1)), [0, 2], 11)
    assert [(block.subtype, block.n_patients) for block in found.blocks] == [(0, 15), (0, 15), (2, 13), (2, 12)]


@pytest.mark.parametrize("seed", range(3))
def test_agreement_is_that_of_the_best_relabelling(seed):
    rng = np.random.default_rng(seed)
    others = rng.permutation(3)[disturbed(0.3, rng)]
    found = compare_groupings(SEED, KINDS, others, [0, 1, 2], 11)
    table = np.eye(3)[KINDS].T @ np.eye(3)[others]
    best = max((table[:, order] for order in permutations(range(3))), key=np.trace)
    assert found.differing.exact == 300 - np.trace(best)
    assert found.kappa == pytest.approx(cohens_kappa(best).kappa, abs=0.0051)
    first, second = ((labels[:, None] == labels)[np.triu_indices(300, 1)] for labels in (KINDS, others))
    # The adjusted Rand index is the kappa of whether pairs of patients are together (Warrens, 2008).
    of_pairs = np.eye(2)[first.astype(int)].T @ np.eye(2)[second.astype(int)]
    assert found.adjusted_rand_index == round(cohens_kappa(of_pairs).kappa, 2)


def test_agreement_names_the_subtypes_that_are_lost():
    others = np.where(KINDS == 0, 2, np.arange(300) // 3 % 2)
    assert compare_groupings(SEED, KINDS, others, [0, 1, 2], 11).lost == [
        1,
        2,
    ]


@pytest.mark.parametrize("few", [1, 4, 10])
def test_agreement_is_the_same_for_any_small_count(few):
    moved, lacking = KINDS.copy(), KINDS.copy()
    moved[:few], lacking[:few] = (KINDS[:few] + 1) % 3, -1
    hidden = {"n_patients": 300, "differing": {"exact": None, "at_least": 1, "at_most": 10}}
    assert compare_groupings(SEED, KINDS, moved, [0, 1, 2], 11) == Agreement(comparison="seed", **hidden)
    assert compare_groupings(SEED, KINDS, lacking, [0, 1, 2], 11).n_patients == 289


def test_the_rivals_find_what_scikit_learn_and_scipy_do():
    points = planted(1.8)
    standardised = (points - points.mean(axis=0)) / points.std(axis=0)
    mixture = GaussianMixture(3, covariance_type="diag", tol=1e-6, n_init=3, random_state=0).fit_predict(standardised)
    means = kmeans2(standardised, np.array([standardised[k == KINDS].mean(axis=0) for k in range(3)]), 50)[1]
    assert adjusted_rand_score(by_latent_classes(indicators_of(points), 3, 0, lambda: None), mixture) > 0.97
    assert adjusted_rand_score(by_kmeans(indicators_of(points), 3, 0), means) > 0.97


def test_the_rivals_take_levels_ties_and_unknown_values():
    rng = np.random.default_rng(0)
    gaps = rng.random((300, 5)) < 0.2
    tied = np.where(KINDS == 0, 0, rng.lognormal(size=300))  # a normal class would shrink onto the zeros
    numbers = np.column_stack([np.where(gaps[:, 0], np.nan, rng.normal(size=300)), tied, np.ones(300)])
    levels = [Variable("", "level", "", np.where(gaps[:, j], np.nan, disturbed(0.1, rng))) for j in range(1, 5)]
    indicators = indicators_of(numbers, *levels)
    assert list(map(len, indicators)) == [1, 1, 4]
    assert adjusted_rand_score(by_latent_classes(indicators, 3, 0, lambda: None), KINDS) > 0.9
    assert adjusted_rand_score(by_kmeans(indicators, 3, 0), KINDS) > 0.7
