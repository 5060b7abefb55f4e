"""Each estimate against lifelines, statsmodels or a derivative taken numerically."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.utils import restricted_mean_survival_time
from scipy import stats
from statsmodels.duration.survfunc import CumIncidenceRight

from benchmarks.outcomes import coverage
from models.evidence.variables import Variable
from models.outcomes.cox import Cox
from models.outcomes.effects import Outcome, model_outcome
from models.outcomes.follow_up import FollowUp
from models.outcomes.incidence import Incidence
from models.outcomes.membership import model_membership
from models.outcomes.risks import estimate_risks
from models.outcomes.sample import Sample
from models.outcomes.sampling import Sampling
from models.outcomes.three_step import bch_weights, classification_table

N = 240
ROWS = np.arange(N)


@pytest.fixture
def trial():
    """Times are tied, and no entry is."""
    rng = np.random.default_rng(0)
    labels, age, drug = rng.integers(3, size=N), rng.normal(60, 10, N), rng.integers(2, size=N).astype(float)
    times = np.ceil(rng.exponential(20 / np.exp(0.4 * labels + (age - 60) / 30)))
    cause = rng.choice(3, N, p=[0.2, 0.6, 0.2])
    entries = np.where(rng.random(N) < 0.4, np.floor(times * rng.random(N)) + 0.5, -np.inf)
    variables = [Variable("age", "number", "", age)], Variable("drug", "level", "", drug, ("no", "yes"))
    return SimpleNamespace(
        rng=rng,
        labels=labels,
        drug=drug,
        design=np.column_stack([labels == 1, labels == 2, age]),
        follow_up=FollowUp(entries, times, cause == 1, cause == 2),
        weights=rng.uniform(0.3, 3, N),
        sample=Sample([0, 1, 2], labels, np.eye(3), Sampling.of(N), *variables),
    )


def survival(follow_up):
    return Outcome("death", "hazard_ratio", follow_up.events.astype(float), follow_up)


def intervals(found):
    return np.array([[one.estimate, one.low, one.high] for one in found])


def theirs(fitted):
    return np.column_stack([fitted.params, fitted.conf_int()])


def phreg(follow_up, design):
    return sm.PHReg(follow_up.times, design, follow_up.events, entry=follow_up.entries.clip(0), ties="efron")


def numerical_influence(estimate, weights, patients):
    def nudged(patient, by):
        return estimate(weights * np.where(patient == ROWS, 1 + by, 1))

    return np.array([(nudged(patient, 1e-3) - nudged(patient, -1e-3)) / 2e-3 for patient in patients])


def test_hazard_ratios_with_ties_and_late_entry_match_statsmodels(trial):
    model = model_outcome(survival(trial.follow_up), trial.sample)
    adjusted, plain = (phreg(trial.follow_up, design).fit() for design in (trial.design, trial.design[:, :2]))
    assert intervals(model.effects + model.covariates) == pytest.approx(np.exp(theirs(adjusted)), rel=1e-5)
    assert intervals([one.unadjusted for one in model.effects]) == pytest.approx(np.exp(theirs(plain)), rel=1e-5)
    assert model.p == pytest.approx(adjusted.wald_test(np.eye(3)[:2], scalar=True).pvalue, rel=1e-4)


def test_treatment_effects_and_their_interaction_match_statsmodels(trial):
    found = model_outcome(survival(trial.follow_up), trial.sample).treatment
    within = np.eye(3)[trial.labels] * trial.drug[:, None]
    for effects, columns in ((found.effects[:3], within), (found.effects[3:], trial.drug)):
        fitted = phreg(trial.follow_up, np.column_stack([columns, trial.design])).fit()
        assert intervals(effects) == pytest.approx(np.exp(theirs(fitted))[: len(effects)], rel=1e-4)
    products = phreg(trial.follow_up, np.column_stack([within[:, 1:], trial.drug, trial.design])).fit()
    assert found.interaction.p == pytest.approx(products.wald_test(np.eye(6)[:2], scalar=True).pvalue, rel=1e-4)


def test_weighted_hazard_ratios_and_their_robust_errors_match_lifelines(trial):
    follow_up = trial.follow_up._replace(entries=np.full(N, -np.inf), times=trial.follow_up.times + trial.rng.random(N))
    fit = Cox(follow_up, trial.design, ROWS, trial.weights).fit(Sampling.of(N), robust=True)
    frame = pd.DataFrame(trial.design).assign(time=follow_up.times, event=follow_up.events, weight=trial.weights)
    fitted = CoxPHFitter().fit(frame, "time", "event", weights_col="weight", robust=True)
    assert fit.coefficients == pytest.approx(fitted.params_.to_numpy(), abs=1e-4)
    assert np.sqrt(fit.covariance.diagonal() * (N - 1) / N) == pytest.approx(fitted.standard_errors_, rel=1e-3)


def test_cox_influences_are_derivatives_also_with_late_entry_and_negative_weights(trial):
    """lifelines' robust errors ignore late entry."""
    follow_up = trial.follow_up._replace(times=trial.follow_up.times + trial.rng.random(N) / 4)
    follow_up = follow_up._replace(events=follow_up.events & (follow_up.times < 20))
    weights, seen = trial.weights * np.where(ROWS % 10, 1, -0.3), []
    sampling = SimpleNamespace(weights=weights, freedom=N - 1, covariance=seen.append)

    def coefficients(own):
        return Cox(follow_up, trial.design, ROWS, own).fit(sampling, robust=True).coefficients

    coefficients(weights)
    assert seen[0][:12] == pytest.approx(numerical_influence(coefficients, weights, range(12)), abs=1e-4)


def test_proportional_hazards_is_the_score_test_of_a_product_with_time(trial):
    entries, times, events, _ = trial.follow_up
    moments = np.unique(times[events])
    curve = KaplanMeierFitter().fit(times, events, entry=entries.clip(0))
    clock = curve.survival_function_at_times(moments - 0.5).to_numpy()
    patients, steps = np.nonzero((entries[:, None] < moments) & (moments <= times[:, None]))
    ended = events[patients] & (times[patients] == moments[steps])
    design = np.hstack([trial.design[patients], trial.design[patients] * clock[steps, None]])
    episodes = phreg(FollowUp(moments[steps] - 0.5, moments[steps], ended, None), design)
    at = np.append(phreg(trial.follow_up, trial.design).fit().params, np.zeros(3))
    score, information = episodes.score(at), -episodes.hessian(at)
    tested = model_outcome(survival(trial.follow_up), trial.sample).proportional_hazards
    for p, size in ((tested.subtypes_p, 5), (tested.global_p, 6)):
        statistic = score[:size] @ np.linalg.solve(information[:size, :size], score[:size])
        assert p == pytest.approx(stats.chi2.sf(statistic, size - 3), rel=1e-4)


def test_odds_ratios_and_predictors_match_statsmodels(trial):
    events = trial.follow_up.events.astype(float)
    model = model_outcome(Outcome("died", "odds_ratio", events), trial.sample)
    fitted = sm.Logit(events, sm.add_constant(trial.design)).fit(disp=False)
    assert intervals(model.effects + model.covariates) == pytest.approx(np.exp(theirs(fitted)[1:]), rel=1e-4)
    fitted = sm.MNLogit(trial.labels, sm.add_constant(trial.design[:, 2])).fit(disp=False)
    expected = np.column_stack([fitted.params[1], fitted.conf_int()[:, 1]])
    assert intervals(model_membership(trial.sample).effects) == pytest.approx(np.exp(expected), rel=1e-5)


def test_differences_in_a_clustered_survey_match_statsmodels(trial):
    values, clusters = 1000 * trial.follow_up.times, ROWS // 8
    sample = trial.sample._replace(sampling=Sampling.of(N, trial.weights, clusters=clusters))
    model = model_outcome(Outcome("cost", "difference", values), sample)
    options = {"groups": clusters, "use_correction": False}
    fitted = sm.WLS(values, sm.add_constant(trial.design), trial.weights).fit(cov_type="cluster", cov_kwds=options)
    margins = stats.t.ppf(0.975, 29) * fitted.bse * np.sqrt(30 / 29)
    expected = fitted.params[1:, None] + margins[1:, None] * [0, -1, 1]
    assert intervals(model.effects + model.covariates) == pytest.approx(expected, rel=1e-6)


def test_strata_take_away_the_variance_between_them():
    values, strata = np.array([1.0, 3, 10, 14, 18]), np.array([0, 0, 1, 1, 1])
    sampling = Sampling.of(5, strata=strata, clusters=np.array([1, 2, 1, 2, 3]))
    textbook = (2 / 5) ** 2 * values[:2].var(ddof=1) / 2 + (3 / 5) ** 2 * values[2:].var(ddof=1) / 3
    assert (sampling.covariance(values[:, None] / 5).item(), sampling.freedom) == (pytest.approx(textbook), 3)


def test_corrected_differences_unmix_the_assigned_groups_means(trial):
    probabilities = trial.rng.dirichlet([0.3] * 3, N)
    labels, values = probabilities.argmax(axis=1), trial.follow_up.times
    table = classification_table(probabilities, labels)
    assert table[1, 2] == pytest.approx(probabilities[labels == 2, 1].sum() / probabilities[:, 1].sum())
    model = model_outcome(
        Outcome("", "difference", values), Sample([0, 1, 2], labels, bch_weights(table), Sampling.of(N))
    )
    true_given_assigned = [probabilities[labels == k].mean(axis=0) for k in range(3)]
    means = np.linalg.solve(true_given_assigned, [values[labels == k].mean() for k in range(3)])
    assert [one.corrected.estimate for one in model.effects] == pytest.approx(means[1:] - means[0])
    assert bch_weights(np.array([[0.52, 0.48], [0.48, 0.52]])) is None


def test_competing_risks_match_statsmodels(trial):
    follow_up = trial.follow_up._replace(entries=np.full(N, -np.inf))
    for row in estimate_risks(follow_up, trial.sample, [5, 12], "days").horizons:
        own = follow_up.take(trial.labels == row.subtype)
        fitted = CumIncidenceRight(own.times, own.events + 2 * own.competing)
        at = np.searchsorted(fitted.times, row.horizon, side="right") - 1
        assert [row.risk.estimate, row.competing_risk.estimate] == pytest.approx([one[at] for one in fitted.cinc])
        influence = Incidence(own, np.ones(len(own.times)), row.horizon).risk(own.events).influence
        assert np.linalg.norm(influence) == pytest.approx(fitted.cinc_se[0][at], rel=1e-3)
        assert row.at_risk.exact == (own.times >= row.horizon).sum()


def test_a_risk_that_rose_by_a_few_events_is_withheld():
    times, sample = np.arange(1.0, 101), Sample([0], np.zeros(100, int), None, Sampling.of(100), least_shown=11)
    follow_up = FollowUp(np.full(100, -np.inf), times, times > 0, times < 0)
    rows = estimate_risks(follow_up, sample, [20, 25, 32], "days").horizons
    assert [row.risk.estimate for row in rows] == pytest.approx([0.2, None, 0.32])
    assert [row.at_risk.exact for row in rows] == [81, None, 69]


@pytest.mark.filterwarnings("ignore:It looks like your weights")
def test_weighted_risks_and_restricted_means_with_late_entry_match_lifelines(trial):
    follow_up = trial.follow_up._replace(competing=np.zeros(N, bool))
    incidence = Incidence(follow_up, trial.weights, 15)
    curve = KaplanMeierFitter().fit(
        follow_up.times, follow_up.events, entry=follow_up.entries.clip(0), weights=trial.weights
    )
    assert incidence.risk(follow_up.events).value == pytest.approx(1 - curve.predict(15))
    assert incidence.restricted_mean(0).value == pytest.approx(restricted_mean_survival_time(curve, 15))


def test_influences_on_risks_and_restricted_means_are_derivatives(trial):
    def figures(weights):
        incidence = Incidence(trial.follow_up, weights, 15)
        return incidence.risk(trial.follow_up.events), incidence.restricted_mean(0)

    numerical = numerical_influence(lambda own: np.array([one.value for one in figures(own)]), trial.weights, range(30))
    assert np.column_stack([one.influence[:30] for one in figures(trial.weights)]) == pytest.approx(numerical, abs=1e-8)


@pytest.mark.parametrize("measure", ["hazard_ratio", "odds_ratio"])
def test_what_the_data_do_not_determine_has_no_estimate_and_spoils_no_other(trial, measure):
    sample = trial.sample._replace(sampling=Sampling.of(N, trial.weights), least_shown=0)
    follow_up = trial.follow_up._replace(events=trial.follow_up.events & (trial.labels != 2))
    outcome = Outcome("", measure, follow_up.events * 1.0, follow_up if measure == "hazard_ratio" else None)
    first, without_events = model_outcome(outcome, sample).effects
    assert (first.low < first.high, without_events.withheld) == (True, "not estimable")
    twin = Variable("ward", "level", "", (trial.labels == 1) * 1.0, ("a", "b"))
    assert model_outcome(outcome, sample._replace(covariates=[twin])).effects[0].withheld == "not estimable"


@pytest.mark.parametrize("scenario", ["known", "survey", "clusters", "uncertain"])
def test_intervals_cover_the_truth(scenario):
    shares = coverage(scenario, n_studies=30, n_patients=1200)
    naive = [shares.pop(name) for name in list(shares) if "not corrected" in name]
    assert 0.92 <= np.mean(list(shares.values())) <= 0.98
    assert min(shares.values()) >= 0.83
    assert scenario != "uncertain" or np.mean(naive) < 0.8
    assert scenario != "clusters" or np.mean(naive) < 0.9
