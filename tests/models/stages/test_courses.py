import numpy as np
import polars as pl
import pytest
from scipy.integrate import simpson
from scipy.interpolate import interpn
from scipy.stats import multivariate_normal, spearmanr

from benchmarks.stages import FLOOR, Illness, plant, read
from models.stages.course import Course
from models.stages.curves import Design
from models.stages.fitting import QUICK, THOROUGH, fit_course
from models.stages.markers import Histories
from models.stages.progression import drifting
from models.stages.staging import Staging
from models.stages.turns import find_turn


def histories_of(times, values):
    """From (patients, markers, visits)."""
    n_patients, n_markers, n_visits = values.shape
    starts, spans = np.arange(0, values.size + 1, n_visits), np.full(n_patients, np.ptp(times))
    return Histories(starts, np.resize(times, values.size), values.ravel(), spans, np.full(n_markers, 0.005))


def test_the_likelihood_is_that_of_the_mixed_model():
    rng, times, knots = np.random.default_rng(0), np.array([-2.0, -1.5, 0.5, 2]), np.linspace(0, 6, 4)
    values, curves, variances = rng.normal(size=(1, 2, 4)), rng.normal(size=(2, 4)), rng.uniform(0.1, 1, (3, 2))
    middles, paces, shares = np.array([1.0, 5.5]), np.array([0.5, 2]), np.array([[0.1, 0.2], [0.3, 0.4]])
    centred = times - times.mean()
    covariances = [e * np.eye(4) + level + slope * np.outer(centred, centred) for e, level, slope in variances.T]
    joint = shares.copy()
    for (i, j), _ in np.ndenumerate(shares):
        for own, curve, covariance in zip(values[0], curves, covariances, strict=True):
            joint[i, j] *= multivariate_normal(np.interp(middles[i] + paces[j] * times, knots, curve), covariance).pdf(
                own
            )

    histories = histories_of(times, values)
    posterior = Course(knots, curves, variances, np.ones(2, bool), middles, paces, shares).posterior(histories)
    assert posterior.log_likelihoods == pytest.approx(np.log(joint.sum()))
    assert posterior.weights[0] == pytest.approx(joint.ravel() / joint.sum())
    squares = sum(own @ np.linalg.solve(one, own) for own, one in zip(values[0], covariances, strict=True))
    assert Design.of(histories, 1).products(histories.values, histories.values, variances) == pytest.approx(squares)


def integrate_stage(course, history):
    """One patient's latest stages, and their chances, by Simpson's rule between the nodes of the course's grid."""
    nodes = course.middles, np.log(course.paces)
    axes = [np.linspace(own[0], own[-1], size) for own, size in zip(nodes, (601, 25), strict=True)]
    middles, log_paces = np.meshgrid(*axes, indexing="ij")
    density = interpn(nodes, course.shares, (middles, log_paces))
    for marker, (noise, level, slope) in enumerate(course.variances.T):
        cells = slice(*history.starts[marker : marker + 2])
        if len(times := history.times[cells]):
            centred, stages = times - times.mean(), middles[..., None] + np.exp(log_paces)[..., None] * times
            covariance = noise * np.eye(len(times)) + level + slope * np.outer(centred, centred)
            expected = np.interp(stages, course.knots, course.curves[marker])
            density *= multivariate_normal(history.values[cells], covariance).pdf(expected)
    density *= np.outer(*(simpson(np.eye(len(axis)), x=axis) for axis in axes))
    return middles + np.exp(log_paces) * history.spans[0] / 2, density / density.sum()


def test_a_stage_and_its_interval_are_those_of_numerical_integration():
    markers, inputs, _ = read(plant(Illness(n_subtypes=1, pace_spread=0.3, single_visits=0.2), 60, seed=0).visits)
    histories = markers.histories(inputs)
    course = fit_course(histories, THOROUGH._replace(copies=(2, 2)), FLOOR, np.random.default_rng(0), lambda: None)
    posterior, latest = course.posterior(histories), histories.spans / 2
    step = course.middles[1] - course.middles[0]
    for patient, mean, interval in zip(range(20), posterior.mean(latest), posterior.interval(latest), strict=False):
        stages, chances = integrate_stage(course, histories.take(np.array([patient])))
        ends = np.quantile(stages, [0.025, 0.975], weights=chances, method="inverted_cdf")
        assert mean == pytest.approx(np.sum(stages * chances), abs=step / 2)
        assert interval == pytest.approx(ends, abs=1.5 * step)
        assert 0.95 <= chances[(interval[0] <= stages) & (stages <= interval[1])].sum() < 0.99


def test_patients_who_wander_each_their_own_way_are_seldom_taken_to_progress():
    rng, times = np.random.default_rng(0), np.linspace(-1, 1, 6)
    walks = (rng.normal(size=(40, 5, 6)).cumsum(axis=2) + 3 * rng.normal(size=(40, 1, 1)) for _ in range(500))
    assert np.mean([drifting(histories_of(times, values), FLOOR).any() for values in walks]) < 0.025


def test_a_few_patients_beyond_all_others_do_not_extend_the_course():
    rng, times = np.random.default_rng(0), np.linspace(-1, 1, 5)
    stages = np.append(rng.uniform(0, 10, 150), np.full(5, 25))[:, None, None] + times
    histories = histories_of(times, stages / 4 + rng.normal(0, 0.1, (155, 3, 5)))
    course = fit_course(histories, QUICK._replace(iterations=10), FLOOR, rng, lambda: None)
    assert course.curves.max() < 13 / 4


def test_intervals_allow_for_a_course_that_was_learnt_from_few_patients():
    coverages = []
    for seed in range(3):
        planted = plant(Illness(n_subtypes=1), 330, seed)
        markers, inputs, numbers = read(planted.visits)
        known, new = inputs.take(np.arange(30)), inputs.take(np.arange(30, 330))
        staging = Staging.fit(markers, known, np.zeros(30, int), 1, FLOOR, seed, lambda: None)
        stages, truth = staging.place(new, np.zeros(300, int)), planted.stages[numbers[30:]]
        truth = truth + np.nanmean(stages.stage - truth)
        coverages.append(np.mean((stages.stage_low <= truth) & (truth <= stages.stage_high)))
    assert np.mean(coverages) > 0.9


def test_early_and_late_patients_share_one_course_and_an_age_is_no_marker():
    planted = plant(Illness(n_subtypes=1), 150, seed=2)
    markers, inputs, numbers = read(
        planted.visits.with_columns(years_old=pl.col("patient_id") % 40 + pl.col("time") / 365)
    )
    truth = planted.stages[numbers]
    halves = (truth > np.median(truth)).astype(int)
    staging = Staging.fit(markers, inputs, halves, 2, FLOOR, 0, lambda: None)
    stages = staging.place(inputs, halves).stage
    assert [column.name for column in markers.columns] == [f"marker_{j}" for j in range(6)]
    assert staging.course_of == (0, 0)
    assert spearmanr(stages, truth).statistic > 0.95
    assert np.polyfit(stages, truth, 1)[0] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    ("curve", "shape", "half"),
    [
        ([0, 0, 1, 3, 4], "rises", 2.5),
        ([4, 2, 0, 0, 0.5], "falls", 1),
        ([0, 2, 4, 2, 0], "rises, then falls", 1),
        ([0, 2, 0, -2, -4], "rises, then falls", 0.5),
        ([0, 0, -2, -4, -1], "falls, then rises", 2),
    ],
)
def test_a_marker_turns_where_it_is_halfway(curve, shape, half):
    turn = find_turn(np.arange(5.0), np.array(curve, float))
    assert (turn.shape, turn.half) == (shape, pytest.approx(half))
