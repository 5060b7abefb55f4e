"""The records choose the view and the spread. Cohorts are small, and the quicker encoder stands for both."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

from app.analysis.description import describe
from app.analysis.plan import Plan
from app.report.methods import describe_methods
from app.report.profile import profile_cohort
from app.report.subjects import read_subjects
from benchmarks.honesty import fit, read
from benchmarks.simulators import Simulation, simulate

PATIENTS, VISITS = 240, 12
LABELS = np.arange(PATIENTS) % 2
TIMES = np.linspace(0, 1, VISITS)[:, None]
QUICK = {"rank": 4, "penalty": 4}


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=(PATIENTS, *shape))


def table(values):
    return read(pl.DataFrame(values.round(3)).with_columns(patient_id=1000 + np.arange(PATIENTS)))


def histories(values):
    """From (patients, visits, columns)."""
    ids, times = np.divmod(np.arange(PATIENTS * VISITS), VISITS)
    frame = pl.DataFrame(values.reshape(len(ids), -1).round(3))
    return read(frame.with_columns(patient_id=1000 + ids, time=30 * times))


def train(dataset, n_subtypes=None, **params):
    return fit(dataset, method="glrm", n_subtypes=n_subtypes, params=QUICK | params)


def agreement(trained, labels=LABELS):
    return adjusted_rand_score(labels, trained.members["subtype"])


@pytest.fixture(scope="module")
def swinging():
    dataset = histories(noise(VISITS, 4) * (1 + 2 * LABELS)[:, None, None])
    return dataset, train(dataset)


def test_subtypes_that_differ_only_in_how_much_they_swing_are_found(swinging):
    dataset, trained = swinging
    model = trained.pipeline.model
    assert (model.view_name, model.subtypes.choice.structure) == ("swing", "distinct")
    assert agreement(trained) > 0.95
    table = profile_cohort(read_subjects(trained.pipeline, dataset, 1, lambda _: None), lambda _: None)
    text = describe_methods(trained.pipeline, Plan(method="glrm"), dataset, table, True).text
    assert "principal components of the log variance" in text


def test_choosing_a_number_gives_the_subtypes_that_asking_for_it_does(swinging):
    dataset, trained = swinging
    assert train(dataset, 2).members.equals(trained.members)


@pytest.mark.parametrize(("view", "spread"), [("level", "own"), ("change", "shared"), ("swing", "own")])
def test_a_patient_is_answered_alike_alone_and_in_a_batch(swinging, view, spread):
    cohort = swinging[0].cohort
    model = train(swinging[0], 2, view=view, spread=spread).pipeline.model
    uneven = cohort.with_visits(np.random.default_rng(0).random(len(cohort.visits)) < 0.25)
    together = model.assign(uneven)
    assert np.isfinite(together.distances).all()
    assert (together.subtype == together.distances.argmin(axis=1))[together.subtype >= 0].all()
    for patient in range(40):
        alone = model.assign(uneven.take(np.array([patient])))
        np.testing.assert_array_equal(alone.distances[0], together.distances[patient])


def test_a_tight_core_within_a_diffuse_group_gets_spreads_of_its_own():
    values = (noise(5) + noise(1, seed=1)) * (1 + 3 * LABELS)[:, None] + 6 * LABELS[:, None]
    trained = train(table(values), 2)
    assert trained.pipeline.model.subtypes.spread == "own"
    assert agreement(trained) > 0.9


def test_a_few_impossible_values_take_no_subtype():
    values = noise(5) + 2 * LABELS[:, None] + 10
    values[:11] = 1000 + noise(5, seed=2)[:11]
    assert agreement(train(table(values), 2)) > 0.8


@pytest.mark.parametrize("shape", [np.asarray, np.exp, np.square, np.tanh, lambda values: 1.0 * (values > 0.5)])
def test_independent_noise_of_any_shape_has_one_subtype(shape):
    choice = train(table(shape(noise(6)))).pipeline.model.subtypes.choice
    assert (choice.n_subtypes, choice.structure) == (1, "none")


def test_independent_codes_have_one_subtype():
    events = simulate(Simulation("events", "noise", patients=PATIENTS, features=20, care="long")).frame
    assert train(read(events)).pipeline.model.subtypes.choice.n_subtypes == 1


def test_a_continuum_gets_grades():
    severity = noise(1, seed=1)
    trained = train(table(severity + 0.6 * noise(6)))
    assert trained.pipeline.model.subtypes.choice.structure == "grades"
    means = np.bincount(trained.members["subtype"], severity[:, 0]) / np.bincount(trained.members["subtype"])
    assert np.ptp(means) > 1.2


def test_stages_of_one_course_are_not_subtypes():
    entered_late = np.arange(PATIENTS) // 2 % 2
    stage = (1 + 2 * entered_late[:, None, None] + TIMES) * 3
    trained = train(histories(stage * np.repeat(np.eye(2), 2, axis=1)[LABELS, None] + noise(VISITS, 4)))
    assert agreement(trained) > 0.95
    assert any(trial.stages for trial in trained.pipeline.model.subtypes.choice.trials)


def test_a_second_subtyping_by_course_is_offered_and_its_job_trains_it():
    rising = np.arange(PATIENTS) // 2 % 2
    courses = (rising[:, None, None] - 0.5) * (TIMES - 0.5) * [0, 0, 7, 7]
    dataset = histories(8 * LABELS[:, None, None] * [1, 1, 1, 1] + courses + noise(VISITS, 4))
    first = train(dataset, 2)
    offer = describe(first, Plan(method="glrm", params=QUICK)).description.alternatives[0]
    assert agreement(first) == 1
    assert "change from baseline (above all column_" in offer.summary
    assert "column_0" not in offer.summary
    assert agreement(fit(dataset, **offer.job), rising) > 0.9
