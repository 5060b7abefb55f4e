"""The number of subtypes, when none is given."""

import numpy as np
import pytest

from models.subtypes.model_selection import Trial, _decide, choose
from tests.models.subtypes.planted import observe, planted, whitened

NULLS = {
    "noise": lambda rng: rng.normal(size=(800, 4)),
    "few patients, many axes": lambda rng: rng.normal(size=(60, 16)),
    "skewed": lambda rng: rng.lognormal(size=(800, 3)),
    "flat gradient": lambda rng: np.c_[rng.random(1000), rng.normal(size=1000)],
    "bent gradient": lambda rng: rng.random((800, 1)) ** [1, 2] + 0.02 * rng.normal(size=(800, 2)),
    "blends of five": lambda rng: rng.dirichlet(np.ones(5), 4000)[:, 1:],
}


def choice_for(positions, rng, noise=0.02):
    return choose(observe(whitened(positions), noise, rng), rng, lambda _: None)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("null", NULLS)
def test_one_cloud_of_any_shape_has_no_subtypes(null, seed):
    rng = np.random.default_rng(seed)
    choice = choice_for(NULLS[null](rng), rng)
    assert choice.n_subtypes == 1
    assert len(choice.trials) > 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shares", [(0.7, 0.3), (0.5, 0.3, 0.15, 0.05), (1 / 7,) * 7])
def test_the_planted_number_is_found(shares, seed):
    rng = np.random.default_rng(seed)
    choice = choice_for(planted(1000, rng, shares)[0], rng, noise=0.1)
    assert choice.n_subtypes == len(shares)
    trial = choice.trials[len(shares) - 1]
    assert trial.n_subtypes == trial.groups == len(shares)
    assert trial.gap > choice.least_gap


def test_subtypes_on_one_line_are_told_apart():
    rng = np.random.default_rng(0)
    assert choice_for(6 * rng.integers(3, size=(600, 1)) + rng.normal(size=(600, 1)), rng).n_subtypes == 3


@pytest.mark.parametrize("seed", range(10))
def test_subtypes_at_the_corners_of_a_square_are_told_apart(seed):
    """Hardly anyone is in the tube along a diagonal, so its counts must not decide."""
    rng = np.random.default_rng(seed)
    assert choice_for(6 * rng.integers(2, size=(600, 2)) + rng.normal(size=(600, 2)), rng).n_subtypes == 4


def test_a_skewed_trait_adds_no_subtypes():
    rng = np.random.default_rng(0)
    assert choice_for(np.c_[planted(1500, rng, traits=0)[0], rng.lognormal(size=1500)], rng).n_subtypes == 3


def test_a_number_that_leaves_a_subtype_a_few_patients_is_not_chosen():
    rng = np.random.default_rng(0)
    choice = choice_for(np.repeat([0, 30, 36], [60, 34, 6])[:, None] + 0.5 * rng.normal(size=(100, 1)), rng, noise=1e-4)
    assert (choice.n_subtypes, choice.trials[2].too_small) == (2, True)


def test_a_handful_of_patients_has_no_subtypes():
    rng = np.random.default_rng(0)
    assert choice_for(planted(15, rng)[0], rng).n_subtypes == 1


@pytest.mark.parametrize(("gain", "expected"), [(0.31, 3), (0.26, 2)])
def test_subtypes_with_no_valley_between_them_are_chosen_only_if_they_fit_far_better(gain, expected):
    parted = Trial(n_subtypes=2, gain=0.19, stability=0.95, gap=6, overlap=0.7, groups=2)
    overlapping = Trial(n_subtypes=3, gain=gain, stability=0.9, gap=6, overlap=1.5, groups=2)
    unstable = Trial(n_subtypes=4, gain=0.6, stability=0.4, gap=6, overlap=1.5, groups=2)
    assert _decide([parted, overlapping, unstable], penalty=0.01).n_subtypes == expected
