import numpy as np
import pytest
import torch
from scipy import stats
from scipy.special import expit, softmax

from models.data.cohort import Timeline
from models.data.table import Column
from models.data.targets import Target
from models.numerics.arrays import owners
from models.tlstm.backends.fused import FusedOps
from models.tlstm.backends.ops import Ops
from models.tlstm.backends.plain import PlainOps
from models.tlstm.design import Design, outcomes_of
from models.tlstm.feature_encoding import Slots
from models.tlstm.objective import Likelihood, Objective
from models.tlstm.paper import PaperAutoencoder
from models.tlstm.params import TlstmParams
from models.tlstm.variational import VariationalAutoencoder
from tests.support.cohorts import cohort_of, table_of

SETTINGS = [
    {},
    {"cell": "mf2", "hidden_sizes": (5, 3)},
    {"autoencoder": "paper", "cell": "mf1", "hidden_sizes": (5, 3)},
]


def untrained(inputs, targets=(), jitter=0.05, **settings):
    params, rng = TlstmParams(**settings), np.random.default_rng(0)
    kind = PaperAutoencoder if params.autoencoder == "paper" else VariationalAutoencoder
    network = kind(Design.fit(inputs, outcomes_of(inputs, targets), targets, params), {}, Ops())
    network.initialise(rng)
    network.weights = {
        name: (values + rng.normal(0, jitter, values.shape)).astype(np.float32)
        for name, values in network.weights.items()
    }
    return network


@pytest.fixture
def supervised(mixed):
    inputs, severity = mixed[0].take(np.arange(8)), mixed[1][:8]
    course = Target(Column("score", "real"), severity[owners(inputs.timeline.starts)], inputs.timeline)
    return inputs, [Target(Column("ill", "boolean"), (severity > 0) * 1.0), course]


def loss(network, weights, ops, inputs, targets):
    objective = Objective(type(network)(network.design, weights, ops), ops, 100)
    return objective(inputs, outcomes_of(inputs, targets), np.random.default_rng(0)).total


class Doubled(PlainOps):
    def array(self, data):
        tensor = super().array(data)
        return tensor.double() if tensor.is_floating_point() else tensor


@pytest.mark.parametrize("settings", SETTINGS)
def test_the_fused_gradient_of_the_whole_loss_matches_finite_differences(supervised, settings):
    network, rng = untrained(*supervised, **settings), np.random.default_rng(1)
    weights = {name: torch.tensor(values, requires_grad=True) for name, values in network.weights.items()}
    loss(network, weights, FusedOps(), *supervised).backward()
    exact = {name: values.detach().double() for name, values in weights.items()}
    for name, values in weights.items():
        nudge = torch.tensor(rng.normal(size=values.shape))
        up, down = (
            loss(network, exact | {name: exact[name] + step * nudge}, Doubled(), *supervised) for step in (1e-6, -1e-6)
        )
        slope = 0 if values.grad is None else (values.grad * nudge).sum().item()
        assert slope == pytest.approx((up - down).item() / 2e-6, rel=5e-3, abs=1e-4), name


@pytest.mark.parametrize("settings", SETTINGS)
def test_serving_computes_what_training_did(supervised, settings):
    network = untrained(*supervised, **settings)
    trained = type(network)(
        network.design, {name: torch.tensor(values) for name, values in network.weights.items()}, PlainOps()
    )
    steps, results = network.design.steps(supervised[0]), []
    for own in (network, trained):
        encoded = own.encode(steps)
        decoded = own.decode("visits", encoded.z, steps.timeline)
        results.append(
            [encoded.z, decoded, own.predict(encoded, steps, None), own.predict(encoded, steps, steps.timeline)]
        )
    for served, expected in zip(*results, strict=True):
        np.testing.assert_allclose(served, expected.numpy(), atol=2e-4)


def test_pooled_evidence_gives_the_posterior_of_bayesian_regression():
    """With the T-LSTM silenced and full weights, each cell is plain evidence with unit noise."""
    rng = np.random.default_rng(0)
    times, values = np.sort(np.append(0, rng.random(7))), rng.normal(size=(8, 2))
    values[2, 0] = np.nan
    inputs = cohort_of(visits=table_of(values), times=[times])
    network = untrained(inputs, jitter=0, embedding_size=3)
    network.weights["evidence.state"][:] = 0
    network.weights["evidence.input"][:, network.design.channels :] *= 10
    loadings = network.weights["visits.shape"] = rng.normal(size=network.weights["visits.shape"].shape).astype(
        np.float32
    )
    encoded = network.encode(network.design.steps(inputs))

    knots = network.design.time_scale.knots
    hats = np.column_stack([np.interp(times, knots, own) for own in np.eye(len(knots))])
    rows = np.einsum("tk,kcd->tcd", hats, loadings + network.weights["visits.level"])[:, :2][~np.isnan(values)]
    standard = ((values - np.nanmean(values, 0)) / np.nanstd(values, 0))[~np.isnan(values)]
    covariance = np.linalg.inv(np.eye(3) + rows[:, :3].T @ rows[:, :3])
    np.testing.assert_allclose(encoded.covariance[0], covariance, atol=1e-5)
    np.testing.assert_allclose(encoded.z[0], covariance @ rows[:, :3].T @ (standard - rows[:, 3]), atol=1e-4)


def likelihood_of(table, outputs, log_precisions=None, seed=0, most_repeats=np.inf):
    slots = Slots.fit(table)
    likelihood = Likelihood(slots, PlainOps())
    observed = likelihood.observe(
        slots.read(table),
        Timeline(np.array([0, len(table)]), np.zeros(len(table))),
        most_repeats,
        np.random.default_rng(seed),
    )
    return likelihood.loss(
        torch.tensor(outputs[:, observed.slots], dtype=torch.float32), observed, log_precisions
    ).item()


def test_the_likelihoods_are_scipys_on_observed_cells():
    columns = [
        Column("kind", "categorical", levels=("a", "b", "c")),
        Column("grade", "ordinal", levels=("0", "1", "2", "3")),
        Column("real", "real"),
        Column("flag", "boolean", sparse=True),
        Column("code", "code", sparse=True),
    ]
    nan = np.nan
    table = table_of(np.array([[2, 1, -1, nan, 3], [nan, 3, 1, 0, 0], [0, nan, nan, 1, 1]]), columns)

    def expected(u):
        return -(
            np.log(softmax(u[[0, 2], :3], axis=1)[[0, 1], [2, 0]]).sum()
            + stats.binom.logpmf([1, 3], 3, expit(u[:2, 3])).sum()
            + stats.norm.logpdf([-1, 1], u[:2, 4], 0.5).sum()
            + stats.bernoulli.logpmf([0, 1], expit(u[1:, 5])).sum()
            + stats.bernoulli.logpmf([1, 0, 1], expit(u[:, 6])).sum()
        )

    first, second = np.random.default_rng(0).normal(size=(2, 3, 7))
    precisions = torch.full((7,), np.log(4))
    change = likelihood_of(table, first, precisions) - likelihood_of(table, second, precisions)
    assert change == pytest.approx(expected(first) - expected(second), abs=1e-4)


def test_sampling_a_wide_table_is_unbiased():
    rng = np.random.default_rng(0)
    present = rng.random((30, 2000)) < 1 / (2 + np.arange(2000) / 20)
    table = table_of(present * 1.0, [Column(str(j), "code", sparse=True) for j in range(2000)])
    outputs = rng.normal(-3, 1, present.shape)
    estimates = [likelihood_of(table, outputs, seed=seed) for seed in range(100)]
    assert np.std(estimates) > 0
    assert np.mean(estimates) == pytest.approx(-stats.bernoulli.logpmf(present, expit(outputs)).sum(), rel=0.02)


def test_repeats_of_a_measurement_count_only_so_far():
    table, outputs = table_of(np.tile([[-1.0], [1.0]], (20, 1))), np.zeros((40, 1))
    assert likelihood_of(table, outputs, most_repeats=10.0) == pytest.approx(likelihood_of(table, outputs) / 4)


def decoder_losses(inputs, settings, ops, seeds):
    """Each with its gradient at the decoder and at z."""
    network = untrained(inputs, jitter=0.3, **settings)
    steps = network.design.steps(inputs)
    weights = {name: torch.tensor(values, requires_grad=True) for name, values in network.weights.items()}
    z = torch.tensor(network.encode(steps).z, dtype=torch.float32, requires_grad=True)
    objective = Objective(type(network)(network.design, weights, ops), ops, 100)
    wanted = [z, *(weights[f"visits.{part}"] for part in ("output", "output.bias", "precision"))]
    for seed in seeds:
        total = objective._decoder_loss("visits", z, steps.visits, steps.timeline, np.random.default_rng(seed))
        gradients = torch.autograd.grad(total, wanted, materialize_grads=True)
        yield torch.cat([total.detach()[None], *map(torch.flatten, gradients)]).numpy()


@pytest.fixture
def long_histories(mixed):
    """Every type of column but the sparse flag. The first patient has no visits, and the last more than count."""
    inputs = mixed[0]
    visits = inputs.visits.select([j for j, column in enumerate(inputs.visits.columns) if column.name != "noted"])
    return cohort_of(visits=visits.take(np.arange(150)), times=[np.arange(n, dtype=float) for n in (0, 2, 18, 130)])


@pytest.mark.parametrize("ops", [PlainOps(), FusedOps()])
@pytest.mark.parametrize("settings", SETTINGS[::2])
def test_scoring_only_stored_cells_gives_the_dense_loss_and_gradient(long_histories, monkeypatch, settings, ops):
    (dense,) = decoder_losses(long_histories, settings, ops, [0])
    monkeypatch.setattr("models.tlstm.objective._MOST_DENSE_CELLS", 0)
    monkeypatch.setattr(Likelihood, "observe", None)
    (sparse,) = decoder_losses(long_histories, settings, ops, [0])
    np.testing.assert_allclose(sparse, dense, rtol=1e-3, atol=5e-3)


def test_scoring_codes_at_a_few_visits_is_unbiased(long_histories, monkeypatch):
    (dense,) = decoder_losses(long_histories, {}, FusedOps(), [0])
    monkeypatch.setattr("models.tlstm.objective._MOST_DENSE_CELLS", 0)
    monkeypatch.setattr("models.tlstm.sparse_likelihood._MOST_CODE_CELLS", 0)
    estimates = np.array([own[0] for own in decoder_losses(long_histories, {}, FusedOps(), range(100))])
    assert abs(estimates.mean() - dense[0]) < 4 * stats.sem(estimates)
