from typing import get_args

import numpy as np
import pytest
from scipy import special, stats

from models.data.table import Column
from models.glrm import losses
from models.glrm.losses import FORMULAS, AnyLoss, Runs, evaluate
from models.numerics import simd

EVERY_LOSS = [kind() for kind in get_args(get_args(AnyLoss)[0])]
STAGE = Column("stage", "ordinal", levels=("0", "1", "2", "3"))
U = np.linspace(-4, 4, 161) + 0.00137  # off the joints, where the second derivative jumps


def terms(loss, u, a):
    runs = Runs(
        np.array([0, len(u)]), np.array([FORMULAS.index(type(loss).formula)]), np.array([loss.options(STAGE)], float)
    )
    ones, filled = np.ones(len(u), np.float32), np.empty((3, len(u)))
    evaluate(runs, u, a * ones, ones, np.ones(len(u)), tuple(filled))
    return filled


@pytest.mark.parametrize("a", [0, 0.25, 1])
@pytest.mark.parametrize("loss", EVERY_LOSS, ids=lambda loss: loss.name)
def test_gradient_matches_finite_differences(loss, a):
    differences = (terms(loss, U + 1e-5, a)[0] - terms(loss, U - 1e-5, a)[0]) / 2e-5
    np.testing.assert_allclose(terms(loss, U, a)[1], differences, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("a", [0, 0.25, 1])
@pytest.mark.parametrize("loss", EVERY_LOSS, ids=lambda loss: loss.name)
def test_curvature_is_the_second_derivative_or_more(loss, a):
    curvature = terms(loss, U, a)[2]
    differences = (terms(loss, U + 1e-5, a)[1] - terms(loss, U - 1e-5, a)[1]) / 2e-5
    assert (curvature >= np.maximum(differences - 1e-6, 0)).all()
    if loss.name in ("quadratic", "logistic", "categorical", "ordinal", "poisson"):
        np.testing.assert_allclose(curvature, differences, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    ("loss", "a", "plain", "tolerance"),
    [
        (losses.Quadratic(), 1, (U - 1) ** 2 / 2, 1e-12),
        (losses.Huber(threshold=0.7), 1, special.huber(0.7, U - 1), 1e-12),
        (losses.L1(smoothing=1e-3), 1, abs(U - 1), 1e-3),
        (losses.Quantile(quantile=0.9, smoothing=1e-3), 1, np.maximum(0.9 * (1 - U), 0.1 * (U - 1)), 1e-3),
        (losses.Hinge(smoothing=1e-3), 1, np.maximum(1 - U, 0), 1e-3),
        (losses.Hinge(smoothing=1e-3), 0, np.maximum(1 + U, 0), 1e-3),
        (losses.Epistemic(yes_weight=5, smoothing=1e-3), 1, 5 * np.maximum(1 - U, 0), 2e-3),
        (losses.Epistemic(no_weight=0.5, smoothing=1e-3), 0, 0.5 * np.maximum(1 + U, 0), 1e-3),
        (losses.Logistic(), 1, -special.log_expit(U), 1e-12),
        (losses.Categorical(), 0, -special.log_expit(-U), 1e-12),
        (losses.Ordinal(), 2, np.log(3) - stats.binom.logpmf(2, 3, special.expit(U)), 1e-11),
        (losses.Poisson(), 3, -np.log(6) - stats.poisson.logpmf(3, np.exp(U)), 1e-11),
        (losses.Periodic(), 0.75, 1 - np.cos(U - 1.5 * np.pi), 1e-12),
    ],
)
def test_value_matches_the_plain_definition(loss, a, plain, tolerance):
    np.testing.assert_allclose(terms(loss, U, a)[0], plain, rtol=0, atol=tolerance)


@pytest.mark.parametrize("loss", EVERY_LOSS, ids=lambda loss: loss.name)
def test_stays_finite_far_out(loss):
    assert np.isfinite(terms(loss, np.array([-1e30, -800, 0, 800, 1e30]), 1)).all()


@pytest.mark.parametrize("a", [0.125, 0.5, 0.75])
@pytest.mark.parametrize("loss", [*EVERY_LOSS, losses.Epistemic(smoothing=1)], ids=lambda loss: loss.name)
def test_the_link_has_the_least_loss(loss, a):
    best = loss.link(np.array([a]), loss.options(STAGE))
    assert terms(loss, best, a)[0, 0] <= terms(loss, U, a)[0].min() + 1e-9
    if not isinstance(loss, losses.Hinge):
        assert loss.predict(best, loss.options(STAGE)) == pytest.approx(a)


@pytest.mark.parametrize("loss", [losses.Logistic(), losses.Hinge(), losses.Epistemic()], ids=lambda loss: loss.name)
def test_a_flag_is_imputed_as_the_answer_with_the_lesser_loss(loss):
    np.testing.assert_array_equal(
        loss.predict(U, loss.options(STAGE)) > 0.5, terms(loss, U, 1)[0] < terms(loss, U, 0)[0]
    )


def test_series_match_the_c_library():
    wide, small = np.linspace(-700, 700, 2001), np.linspace(0, 1, 501) ** 4
    np.testing.assert_allclose([simd.exp(u) for u in wide], np.exp(wide), rtol=1e-13)
    np.testing.assert_allclose([simd.log1p(u) for u in small], np.log1p(small), rtol=1e-13)
