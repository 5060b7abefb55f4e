"""Confidences and flags mean what they say, for patients that the fit never saw."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from models.encoder import Encoding
from models.subtypes.scores import AMBIGUOUS_FALSE_ALARMS, REMOTE_FALSE_ALARMS
from tests.models.subtypes.planted import fit, observe, planted

NOISE = 0.3


@pytest.fixture(scope="module")
def population():
    """Positions to fit on, and new positions with their labels."""
    positions, labels = planted(12_000, np.random.default_rng(0))
    return positions[:2000], positions[2000:], labels[2000:]


@pytest.fixture(scope="module")
def subtypes(population):
    return fit(observe(population[0], NOISE, np.random.default_rng(1)), 3)


def calibration_error(assigned, labels):
    excess = assigned.confidence - (assigned.subtype == labels)
    return np.abs(np.bincount((10 * assigned.confidence).astype(int), excess)).sum() / len(labels)


def test_confidence_is_calibrated_and_falls_with_less_data(population, subtypes):
    _, new, labels = population
    rng = np.random.default_rng(2)
    whole, quarter = (subtypes.assign(observe(new, noise, rng)) for noise in (NOISE, 4 * NOISE))
    assert calibration_error(whole, labels) < 0.02
    assert calibration_error(quarter, labels) < 0.03
    assert quarter.confidence.mean() < whole.confidence.mean() - 0.1
    np.testing.assert_allclose(np.bincount(quarter.subtype) / len(new), [0.5, 0.3, 0.2], atol=0.06)


def test_confidence_is_calibrated_when_the_encoder_overstates_its_noise(population):
    fitted, new, labels = population
    rng = np.random.default_rng(3)

    def timid(positions):
        mean, covariance = observe(positions, NOISE, rng)
        return Encoding(mean * (1 + NOISE) / (1 + 2 * NOISE), covariance * 2 * (1 + NOISE) / (1 + 2 * NOISE))

    assert calibration_error(fit(timid(fitted), 3).assign(timid(new)), labels) < 0.02


def mean_excess_of_confidence(population, size, noise):
    """Over four small cohorts: as it is, and with no softening."""
    fitted, new, labels = population
    rng, excesses = np.random.default_rng(7), []
    for patients in np.split(fitted[: 4 * size], 4):
        subtypes, unseen = fit(observe(patients, noise, rng), 3), observe(new, noise, rng)
        counts = np.histogram2d(subtypes.assign(unseen).subtype, labels, 3)[0]
        right = counts[linear_sum_assignment(counts, maximize=True)].sum() / len(labels)
        excesses.append(
            [one.assign(unseen).confidence.mean() - right for one in (subtypes, replace(subtypes, softening=1))]
        )
    return np.mean(excesses, axis=0)


@pytest.mark.parametrize("noise", [1, 2])
def test_confidence_is_true_for_a_small_cohort_that_shows_its_subtypes_faintly(population, noise):
    assert abs(mean_excess_of_confidence(population, 150, noise)[0]) < 0.05


def test_confidence_allows_for_the_doubt_in_a_fit_to_few_patients(population):
    softened, plain = mean_excess_of_confidence(population, 80, 0.5)
    assert abs(softened) < 0.05 < plain


def test_a_patient_with_no_data_gets_the_shares(subtypes):
    assigned = subtypes.assign(Encoding(np.zeros((1, 4)), np.eye(4)[None]))
    odds = np.exp(-(assigned.distances[0] ** 2) / 2)
    np.testing.assert_allclose(odds / odds.sum(), [0.5, 0.3, 0.2], atol=0.03)
    assert assigned.ambiguous[0]
    assert not assigned.out_of_distribution[0]


def test_ambiguous_keeps_its_false_alarm_rate_and_catches_mistakes(population, subtypes):
    _, new, labels = population
    assigned = subtypes.assign(observe(new, NOISE, np.random.default_rng(4)))
    right = assigned.subtype == labels
    assert AMBIGUOUS_FALSE_ALARMS / 4 < assigned.ambiguous[right].mean() < AMBIGUOUS_FALSE_ALARMS
    assert assigned.ambiguous[~right].mean() > 0.4


@pytest.mark.parametrize("clustering", ["mixture", "kmeans", "ward"])
def test_out_of_distribution_keeps_its_false_alarm_rate_and_catches_strangers(population, clustering):
    fitted, new, _ = population
    rng = np.random.default_rng(5)
    subtypes = fit(observe(fitted, NOISE, rng), 3, clustering)
    flagged = subtypes.assign(observe(new, NOISE, rng)).out_of_distribution
    assert flagged.mean() == pytest.approx(REMOTE_FALSE_ALARMS, abs=0.005)
    assert subtypes.assign(observe(new + 4, NOISE, rng)).out_of_distribution.mean() > 0.95


def test_the_rate_holds_where_the_fit_flatters_its_own_patients():
    rng, rates = np.random.default_rng(6), []
    for _ in range(5):
        subtypes = fit(observe(rng.normal(size=(100, 16)), 0.05, rng), 2)
        rates.append(subtypes.assign(observe(rng.normal(size=(2000, 16)), 0.05, rng)).out_of_distribution.mean())
    assert np.mean(rates) < 2 * REMOTE_FALSE_ALARMS
