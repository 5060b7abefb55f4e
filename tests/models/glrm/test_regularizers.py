from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import nnls

from models.glrm.proximal import proximal_newton
from models.glrm.regularizers import Regularizer, penalty_value, prox, ridge_weight

GRID = np.array(list(product(np.arange(-16, 17) / 8, repeat=3)))

# Each regularizer with its plain definition, at a weight of 0.8.
DEFINITIONS = {
    "none": lambda z: 0 * z[:, 0],
    "quadratic": lambda z: 0.4 * (z**2).sum(1),
    "l1": lambda z: 0.8 * abs(z).sum(1),
    "non_negative": lambda z: np.where((z >= 0).all(1), 0, np.inf),
    "k_sparse": lambda z: np.where((z != 0).sum(1) <= 2, 0, np.inf),
    "one_hot": lambda z: np.where(((z != 0).sum(1) == 1) & (z.sum(1) == 1), 0, np.inf),
    "simplex": lambda z: np.where((z >= 0).all(1) & np.isclose(z.sum(1), 1), 0, np.inf),
}


def penalty_of(name):
    return Regularizer(name=name, k=2 if name == "k_sparse" else None).at(0.8)


@pytest.mark.parametrize("name", DEFINITIONS)
@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(st.tuples(*[st.floats(-2, 2)] * 3), st.floats(0.1, 2))
def test_prox_is_no_worse_than_any_point_of_a_grid(name, point, size):
    def objective(z):
        return size * DEFINITIONS[name](z) + ((z - point) ** 2).sum(1) / 2

    moved = np.array(point)
    prox(penalty_of(name), moved, size)
    assert objective(moved[None])[0] <= objective(GRID).min() + 1e-12
    assert penalty_value(penalty_of(name), moved) == pytest.approx(DEFINITIONS[name](moved[None])[0])


def test_student_lies_under_the_quadratic_that_touches_it():
    penalty, at = Regularizer(name="student").at(30), np.array([0.5, -0.25, 0.125])
    points = GRID[::37]
    above = penalty_value(penalty, at) + ridge_weight(penalty, at) * ((points**2).sum(1) - at @ at) / 2
    assert (above >= np.array([penalty_value(penalty, point) for point in points]) - 1e-12).all()
    gradient = (penalty_value(penalty, at * (1 + 1e-6)) - penalty_value(penalty, at * (1 - 1e-6))) / 2e-6
    assert gradient == pytest.approx(ridge_weight(penalty, at) * (at @ at))


@pytest.mark.parametrize("seed", range(5))
def test_steps_solve_ridge_and_non_negative_least_squares(seed):
    random = np.random.default_rng(seed)
    a, b, start, moved = random.normal(size=(40, 5)), random.normal(size=40), random.random(5), np.empty(5)
    gradient, inverse = a.T @ (a @ start - b), a.T @ a
    log_determinant = proximal_newton(penalty_of("quadratic"), start, gradient, inverse, 1.0, moved)
    penalised = a.T @ a + 0.8 * np.eye(5)
    np.testing.assert_allclose(moved, np.linalg.solve(penalised, a.T @ b), atol=1e-8)
    np.testing.assert_allclose(inverse, np.linalg.inv(penalised), atol=1e-8)
    assert log_determinant == pytest.approx(np.linalg.slogdet(penalised)[1])

    for _ in range(5):
        proximal_newton(penalty_of("non_negative"), start, a.T @ (a @ start - b), a.T @ a, 1.0, moved)
        start = moved.copy()
    np.testing.assert_allclose(moved, nnls(a, b)[0], atol=1e-6)
