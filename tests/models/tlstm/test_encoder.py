import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.signal import lfilter
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from models.data.cohort import Conventions, Timeline
from models.data.table import Column
from models.data.targets import Target
from models.errors import ModelError
from models.numerics.arrays import owners, starts_of
from models.saved import Saved
from models.tlstm.encoder import Tlstm
from models.tlstm.params import TlstmParams
from tests.support.cohorts import cohort_of, table_of


def fit(inputs, targets=(), seed=0, **settings):
    return Tlstm.fit(inputs, targets, TlstmParams(**{"epochs": 2} | settings), seed, lambda _: None)


def keep_visits(cohort, kept):
    kept = np.flatnonzero(kept)
    timeline = Timeline(np.searchsorted(kept, cohort.timeline.starts), cohort.timeline.times[kept])
    return replace(cohort, visits=cohort.visits.take(kept), timeline=timeline)


def flares(n, seed, visits=10):
    """Two subtypes with one average, whose labs flare early or late. Every other pair is seen ten times as often."""
    rng = np.random.default_rng(seed)
    labels, often = np.arange(n) % 2, np.arange(n) // 2 % 2
    times = [np.sort(np.append(0, rng.random(visits * (1 + 9 * own)))) for own in often]
    patients = np.repeat(np.arange(n), [len(own) for own in times])
    flare = 3 * np.exp(-0.5 * ((np.concatenate(times) - 0.35 - 0.3 * labels[patients]) / 0.1) ** 2)
    values = flare[:, None] * [1, -1, 1, 1] + rng.normal(size=(len(patients), 4))
    return cohort_of(visits=table_of(values), times=times), labels, often


def targets_of(inputs, severity):
    patients = owners(inputs.timeline.starts)
    later = Timeline(inputs.timeline.starts, inputs.timeline.times + 3)
    return [
        Target(Column("score", "real"), 100 + 20 * severity[patients], later),
        Target(Column("died", "boolean"), np.where(np.arange(len(inputs)) % 9, severity > 0.3, np.nan)),
        Target(Column("stage", "categorical", levels=("a", "b", "c")), np.digitize(severity, [-0.5, 0.5]) * 1.0),
        Target(Column("acute", "boolean"), (severity[patients] > 0) * 1.0, inputs.timeline),
        Target(Column("cost", "real"), 5000 + 1000 * severity),
    ]


def results(model, inputs):
    encoding = model.encode(inputs)
    return [
        *(part for part in encoding if part is not None),
        *model.impute(inputs, inputs.timeline),
        *model.predict(inputs),
    ]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"target_use": "guide", "decay": "inverse", "embedding_size": 3},
        {"cell": "mf2", "hidden_sizes": (9, 5)},
        {"autoencoder": "paper", "cell": "mf1", "hidden_sizes": (8, 2)},
        {"autoencoder": "paper", "cell": "lstm", "target_use": "guide"},
    ],
)
def test_a_patient_is_the_same_alone_in_a_batch_and_after_loading(mixed, settings):
    inputs, severity = mixed
    model = fit(inputs, targets_of(inputs, severity), **settings)
    config, arrays = model.save()
    loaded = Tlstm.load(
        Saved(json.loads(json.dumps(config, allow_nan=False)), {k: v.copy() for k, v in arrays.items()})
    )
    assert (loaded.params, loaded.targets, loaded.history) == (model.params, model.targets, model.history)
    assert model.encode(inputs).embedding.shape == (len(inputs), model.params.embedding_size)
    alone = [results(loaded, inputs.take(np.array([patient]))) for patient in range(len(inputs))]
    for together, parts in zip(results(model, inputs), zip(*alone, strict=True), strict=True):
        assert np.isfinite(together).all()
        np.testing.assert_array_equal(together, np.concatenate(parts))
    assert all(len(part) == 0 for part in results(model, inputs.take(np.arange(0))))


def test_a_seed_repeats_also_in_two_threads(mixed):
    with ThreadPoolExecutor(3) as pool:
        first, again, other = pool.map(lambda seed: fit(mixed[0], seed=seed).encode(mixed[0]).embedding, [1, 1, 2])
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("cell", ["tlstm", "mf2"])
def test_the_time_unit_does_not_matter(mixed, cell):
    days = mixed[0]
    hours = replace(
        days, timeline=Timeline(days.timeline.starts, days.timeline.times * 24), conventions=Conventions("hours")
    )
    np.testing.assert_allclose(*(np.abs(fit(own, cell=cell).encode(own).embedding) for own in (days, hours)), atol=5e-3)


@pytest.mark.parametrize("cell", ["tlstm", "mf1", "mf2", "lstm"])
def test_every_cell_but_lstm_feels_the_gaps(mixed, cell):
    inputs = mixed[0]
    model = fit(inputs, autoencoder="paper", cell=cell)
    slower = replace(inputs, timeline=Timeline(inputs.timeline.starts, inputs.timeline.times * 5))
    assert np.array_equal(model.encode(inputs).embedding, model.encode(slower).embedding) == (cell == "lstm")


@pytest.mark.parametrize("settings", [{}, {"cell": "mf2", "autoencoder": "paper"}])
def test_absurd_times_and_lengths_give_finite_results(mixed, settings):
    inputs, severity = mixed
    model = fit(inputs, targets_of(inputs, severity), **settings)
    times = np.append(np.arange(9998.0), [1e308, np.inf])
    visits = inputs.visits.take(np.arange(10_000) % len(inputs.visits))
    patient = replace(inputs.take(np.array([5])), visits=visits, timeline=Timeline(np.array([0, 10_000]), times))
    assert all(np.isfinite(part).all() for part in results(model, patient))


def test_records_alone_or_single_visits_are_enough(mixed):
    inputs, severity = mixed
    for cohort in (
        cohort_of(records=inputs.records),
        cohort_of(visits=inputs.records, times=[np.zeros(1)] * len(inputs)),
    ):
        leading = fit(cohort, epochs=40).encode(cohort).embedding[:, 0]
        assert abs(np.corrcoef(leading, severity)[0, 1]) > 0.9


@pytest.mark.parametrize("carrier", ["labs", "codes"])
def test_subtypes_are_found_among_many_codes(carrier):
    rng = np.random.default_rng(0)
    inputs, labels, _ = flares(200, seed=0, visits=4)
    at_visits = labels[owners(inputs.timeline.starts)][:, None]
    labs = inputs.visits.dense() if carrier == "labs" else rng.normal(size=(len(at_visits), 4))
    rates = 0.003 + 0.1 * (carrier == "codes") * (np.arange(600) // 20 == at_visits)
    columns = [*inputs.visits.columns, *(Column(str(j), "code", sparse=True) for j in range(600))]
    inputs = replace(inputs, visits=table_of(np.hstack([labs, rng.poisson(rates, (len(labs), 600))]), columns))
    embedding = fit(inputs, epochs=25).encode(inputs).embedding
    assert max(abs(roc_auc_score(labels, axis) - 0.5) for axis in embedding.T[:2]) > 0.47


@pytest.fixture(scope="module")
def flare_model():
    return fit(flares(300, seed=0)[0], epochs=40)


def test_subtypes_follow_the_course_and_not_the_amount_of_care(flare_model):
    inputs, labels, often = flares(400, seed=1)
    embedding = flare_model.encode(inputs).embedding
    assert adjusted_rand_score(labels, KMeans(2, n_init=5, random_state=0).fit_predict(embedding[:, :1])) > 0.9
    assert all(abs(roc_auc_score(often, axis) - 0.5) < 0.12 for axis in embedding.T)


def test_an_early_part_of_a_history_gives_a_wider_and_honest_posterior(flare_model):
    inputs = flares(400, seed=2)[0]
    whole, early = flare_model.encode(inputs), flare_model.encode(keep_visits(inputs, inputs.timeline.times < 0.2))
    # By the law of total variance, the mean moves by as much as the variance falls.
    fall = np.mean(early.covariance[:, 0, 0] - whole.covariance[:, 0, 0])
    assert fall > 0.3
    assert np.mean((whole.embedding - early.embedding)[:, 0] ** 2) == pytest.approx(fall, rel=0.3)


def test_imputation_follows_the_course_between_visits(flare_model):
    inputs, labels, _ = flares(100, seed=3)
    at = Timeline(starts_of(np.full(100, 2)), np.tile([0.35, 0.65], 100))
    filled = flare_model.impute(inputs, at).visits[:, 0].reshape(100, 2)
    np.testing.assert_allclose([filled[labels == label].mean(0) for label in (0, 1)], [[3, 0], [0, 3]], atol=0.6)


@pytest.mark.parametrize("autoencoder", ["variational", "paper"])
def test_imputed_values_have_their_columns_types(mixed, autoencoder):
    inputs = mixed[0]
    filled = fit(inputs, epochs=50, autoencoder=autoencoder).impute(inputs, inputs.timeline)
    for table, values in zip((inputs.records, inputs.visits), filled, strict=True):
        assert values.shape == (len(table), len(table.columns) - 1)
        for column, given, own in zip(table.columns, table.dense().T, values.T, strict=False):
            given, known = given[~np.isnan(given)], own[~np.isnan(given)]
            if column.type == "periodic":
                assert np.cos(2 * np.pi * (known - given)).mean() > 0.95
            elif np.ptp(given):
                assert np.corrcoef(given, known)[0, 1] > 0.6, column.name
            if column.type not in ("real", "periodic"):
                assert (own == own.clip(0).round()).all()
                assert column.type == "count" or own.max() <= given.max()


def test_imputation_beats_carrying_a_wandering_value_forward():
    rng = np.random.default_rng(0)
    values = lfilter([0.6], [1, -0.8], rng.normal(size=(60, 100))).reshape(-1, 1)
    hidden = np.arange(len(values)) % 5 == 2
    whole = cohort_of(visits=table_of(values), times=[np.arange(100.0)] * 60)
    inputs = keep_visits(whole, ~hidden)
    error = (fit(inputs, epochs=50).impute(inputs, whole.timeline).visits - values)[hidden].std()
    # The best that any method can do is sqrt((1 - 0.8²) / (1 + 0.8²)) = 0.47. Carrying forward gives 0.63.
    assert 0.44 < error < 0.55


@pytest.fixture(scope="module")
def predictor(mixed):
    inputs, severity = mixed[0].take(np.arange(100)), mixed[1][:100]
    return fit(inputs, targets_of(inputs, severity), epochs=50)


def test_new_patients_targets_are_predicted_in_their_own_units(mixed, predictor):
    inputs, severity = mixed[0].take(np.arange(100, 150)), mixed[1][100:]
    at_visits = severity[owners(inputs.timeline.starts)]
    score, died, stage, acute, cost = predictor.predict(inputs)
    assert np.abs(score[:, 0] - 100 - 20 * at_visits).mean() < 6
    assert roc_auc_score(severity > 0.3, died[:, 0]) > 0.95
    assert np.mean(stage.argmax(1) == np.digitize(severity, [-0.5, 0.5])) > 0.7
    np.testing.assert_allclose(stage.sum(1), 1)
    assert roc_auc_score(at_visits > 0, acute[:, 0]) > 0.95
    assert np.abs(cost[:, 0] - 5000 - 1000 * severity).mean() < 300
    assert abs(np.corrcoef(predictor.encode(inputs).embedding[:, 0], severity)[0, 1]) > 0.9


def test_a_prediction_uses_only_the_visits_up_to_its_time(mixed, predictor):
    inputs = mixed[0]
    early = keep_visits(inputs, inputs.timeline.times <= 60)
    at = Timeline(starts_of(np.full(len(inputs), 4)), np.tile([-5.0, 0, 60, 300], len(inputs)))
    whole, cut = (predictor.predict(own, at)[0].reshape(-1, 4) for own in (inputs, early))
    np.testing.assert_array_equal(whole[:, :3], cut[:, :3])
    assert (whole[:, 3] != cut[:, 3]).any()
    np.testing.assert_array_equal(
        predictor.predict(inputs)[0][inputs.timeline.times <= 60], predictor.predict(early)[0]
    )


@pytest.mark.parametrize("autoencoder", ["variational", "paper"])
def test_guided_subtypes_follow_the_targets_and_not_the_loudest_inputs(autoencoder):
    rng = np.random.default_rng(0)
    labels, loud = rng.integers(2, size=(2, 200))
    times = [np.arange(5.0)] * 200
    values = np.repeat(np.column_stack([labels, *[3 * loud] * 5]), 5, axis=0) + rng.normal(0, 0.3, (1000, 6))
    inputs = cohort_of(visits=table_of(values), times=times)
    course = Target(
        Column("score", "real"), np.outer(labels, times[0]).ravel() + rng.normal(0, 0.5, 1000), inputs.timeline
    )
    model = fit(inputs, [course], epochs=60, target_use="guide", autoencoder=autoencoder, hidden_sizes=(8,))
    embedding = model.encode(inputs).embedding[:, : 1 if autoencoder == "variational" else None]
    assert adjusted_rand_score(labels, KMeans(2, n_init=5, random_state=0).fit_predict(embedding)) > 0.9


def test_training_stops_when_held_out_patients_stop_gaining(mixed):
    coin = Target(Column("coin", "boolean"), np.random.default_rng(0).integers(2, size=150) * 1.0)
    history = fit(mixed[0], [coin], epochs=150, patience=2, validation_share=0.3).history
    curves = history["loss"]
    assert history["kept_epoch"] == curves["epoch"][np.argmin(curves["validation"])] == curves["epoch"][-3]
    assert curves["epoch"][-1] < 150
    everyone = fit(mixed[0], validation_share=0).history
    assert (everyone["held_out"], everyone["kept_epoch"]) == (0, 2)


def test_fewer_long_histories_are_held_out_unless_there_are_targets():
    rng = np.random.default_rng(0)
    inputs = cohort_of(visits=table_of(rng.normal(size=(300 * 80, 1))), times=[np.arange(80.0)] * 300)
    coin = Target(Column("coin", "boolean"), np.arange(300) % 2.0)
    settings = {"epochs": 1, "validation_share": 0.5, "networks": 1}
    assert [fit(inputs, targets, **settings).history["held_out"] for targets in ([], [coin])] == [10_000 // 80, 150]


def test_long_histories_get_the_same_embedding_alone_and_in_chunks_on_threads():
    inputs = flares(14, 0, visits=200)[0]
    model = Tlstm.untrained(inputs, [])
    together = model.encode(inputs)
    for patient in range(len(inputs)):
        alone = model.encode(inputs.take(np.array([patient])))
        for own, everyones in zip(alone, together, strict=True):
            np.testing.assert_array_equal(own[0], everyones[patient])


def test_progress_rises_and_can_cancel(mixed):
    told = []

    def progress(done):
        told.append(done)
        if done > 0.5:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        Tlstm.fit(mixed[0], [], TlstmParams(epochs=4), 0, progress)
    assert len(told) > 3
    assert told == sorted(told)


def test_hopeless_jobs_fail_with_a_reason(mixed):
    inputs = mixed[0]
    with pytest.raises(ModelError, match="nothing to fit"):
        fit(inputs.take(np.array([1, 1])))
    with pytest.raises(ModelError, match="no `targets`"):
        fit(inputs, target_use="guide")
    with pytest.raises(ModelError, match="two different"):
        fit(inputs, [Target(Column("died", "boolean"), np.zeros(150))])
    with pytest.raises(ModelError, match="not finite"):
        Tlstm.fit(inputs, [], TlstmParams.model_construct(learning_rate=1e20), 0, lambda _: None)


@pytest.mark.parametrize(
    "settings",
    [
        {"units": 3},
        {"hidden_sizes": []},
        {"cell": "lstm", "decay": "inverse"},
        {"autoencoder": "paper", "embedding_size": 3},
    ],
)
def test_unknown_and_contradictory_parameters_are_refused(settings):
    with pytest.raises(ValidationError):
        TlstmParams(**settings)


def test_the_papers_autoencoder_clusters_by_kmeans_unless_told_otherwise():
    assert TlstmParams(autoencoder="paper").clustering == "kmeans"
    assert TlstmParams(autoencoder="paper", clustering="ward").clustering == "ward"
    assert TlstmParams().clustering == "mixture"


def test_serving_does_not_import_pytorch(pytestconfig):
    script = "import sys, models.tlstm.encoder; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=pytestconfig.rootpath, text=True) == "False\n"


@pytest.mark.parametrize(("n_visits", "steps"), [(80, 2), (320, 8)])
def test_a_step_has_fewer_patients_where_histories_are_long(n_visits, steps):
    values = np.random.default_rng(0).normal(size=(16 * n_visits, 1))
    inputs = cohort_of(visits=table_of(values), times=[np.arange(n_visits, dtype=float)] * 16)
    shares = []
    Tlstm.fit(inputs, [], TlstmParams(epochs=1, batch_size=8, validation_share=0), 0, shares.append)
    assert len(shares) == steps
