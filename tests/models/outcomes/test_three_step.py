"""The three-step correction against StepMix's, and against a partial likelihood that is written out."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit, logit
from stepmix import StepMix
from stepmix.corrections import compute_bch_matrix

from models.outcomes.effects import Outcome, model_outcome
from models.outcomes.follow_up import FollowUp
from models.outcomes.sample import Sample
from models.outcomes.sampling import Sampling
from models.outcomes.three_step import bch_weights, classification_table

N = 400


@pytest.fixture(scope="module")
def study():
    """StepMix finds the classes, and both programs correct for its probabilities."""
    rng = np.random.default_rng(0)
    truth = rng.choice(3, N, p=[0.5, 0.3, 0.2])
    points = rng.normal(np.array([[0, 0], [2.8, 0], [1.4, 2.4]])[truth])
    values = np.column_stack([rng.normal(truth), rng.random(N) < expit(truth - 1)])
    structural = {"cost": {"model": "gaussian_unit", "n_columns": 1}, "died": {"model": "binary", "n_columns": 1}}
    options = {"n_steps": 3, "correction": "BCH", "assignment": "modal", "random_state": 0, "progress_bar": 0}
    fitted = StepMix(3, measurement="gaussian_unit", structural=structural, **options).fit(points, values)
    probabilities = fitted.predict_proba_class(points)
    labels = probabilities.argmax(axis=1)
    return SimpleNamespace(
        values=values,
        theirs=fitted.get_parameters()["structural"],
        their_weights=compute_bch_matrix(probabilities)[1],
        sample=Sample([0, 1, 2], labels, bch_weights(classification_table(probabilities, labels)), Sampling.of(N)),
        times=rng.exponential(np.exp(-truth / 2)),
    )


def corrected(outcome, sample):
    effects = model_outcome(outcome, sample).effects
    assert any(abs(one.corrected.estimate / one.estimate - 1) > 0.05 for one in effects)
    return np.array([[one.corrected.estimate, one.corrected.low, one.corrected.high] for one in effects])


def test_weights_differences_and_odds_ratios_match_stepmix(study):
    assert study.sample.correction == pytest.approx(study.their_weights)
    means, log_odds = study.theirs["cost"]["means"].ravel(), logit(study.theirs["died"]["pis"].ravel())
    differences = corrected(Outcome("cost", "difference", study.values[:, 0]), study.sample)
    ratios = corrected(Outcome("died", "odds_ratio", study.values[:, 1]), study.sample)
    assert differences[:, 0] == pytest.approx(means[1:] - means[0], rel=1e-5)
    assert ratios[:, 0] == pytest.approx(np.exp(log_odds[1:] - log_odds[0]), rel=1e-5)


def test_hazard_ratios_maximise_the_weighted_partial_likelihood_and_their_intervals_are_its_sandwich(study):
    times, events = study.times.clip(max=1), study.times < 1
    shares = study.their_weights[study.sample.labels]  # (patients, subtypes)
    at_risk = (times >= times[events, None]).astype(float)  # (events, patients)

    def score(logs, weights):
        weighted = shares * weights[:, None]
        hazards = at_risk @ weighted * np.exp([0, *logs])
        return (weighted[events].sum(axis=0) - weights[events] @ (hazards / hazards.sum(axis=1, keepdims=True)))[1:]

    ones = np.ones(N)
    logs = optimize.root(score, [0, 0], ones).x
    information = optimize.approx_fprime(logs, score, 1e-6, ones)
    influence = np.linalg.solve(information, optimize.approx_fprime(ones, lambda own: score(logs, own), 1e-6))
    margins = stats.t.ppf(0.975, N - 1) * np.linalg.norm(influence, axis=1) * np.sqrt(N / (N - 1))

    follow_up = FollowUp(np.full(N, -np.inf), times, events, np.zeros(N, bool))
    found = corrected(Outcome("death", "hazard_ratio", events * 1.0, follow_up), study.sample)
    assert found == pytest.approx(np.exp(logs[:, None] + margins[:, None] * [0, -1, 1]), rel=1e-4)
