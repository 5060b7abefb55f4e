"""Linear, logistic and multinomial regression with weights. Each adds an intercept, after the design's columns."""

import numpy as np
from scipy.special import softmax

from models.numerics.arrays import Floats, Ints
from models.outcomes.estimation import Fit, solve
from models.outcomes.sampling import Sampling


def fit_glm(
    outcome: Floats, is_binary: bool, design: Floats, patients: Ints, weights: Floats, sampling: Sampling, robust: bool
) -> Fit | None:
    """`outcome` is by patient, and `patients` says whose each row of `design` is."""
    from statsmodels.genmod import families  # slow to import, and only this job needs it
    from statsmodels.genmod.generalized_linear_model import GLM

    design = _with_intercept(design)
    family = families.Binomial() if is_binary else families.Gaussian()
    model = GLM(outcome[patients], design, family, freq_weights=weights, hasconst=True)

    def equations(coefficients: Floats) -> tuple[Floats, Floats]:
        return model.score_obs(coefficients, scale=1), -model.hessian(coefficients, scale=1, observed=False)

    return solve(equations, design.shape[1], patients, sampling, robust)


def fit_multinomial(shares: Floats, design: Floats, sampling: Sampling, robust: bool) -> Fit | None:
    """`shares` is (patients, classes), and each row sums to 1. Each later class has its run of coefficients.

    statsmodels' takes no weights.
    """
    design, weights = _with_intercept(design), sampling.weights[:, None]
    n_patients, n_later = len(shares), shares.shape[1] - 1

    def by_class(values: Floats) -> Floats:
        return (values[:, 1:, None] * design[:, None, :]).reshape(n_patients, -1)

    def equations(coefficients: Floats) -> tuple[Floats, Floats]:
        logs = design @ coefficients.reshape(n_later, -1).T
        expected = softmax(np.column_stack([np.zeros(n_patients), logs]), axis=1)
        spread = by_class(expected)
        within = np.tile((weights * spread).T @ design, n_later) * np.kron(np.eye(n_later), np.ones((width, width)))
        return weights * by_class(shares - expected), within - (weights * spread).T @ spread

    width = design.shape[1]
    return solve(equations, n_later * width, np.arange(n_patients), sampling, robust)


def _with_intercept(design: Floats) -> Floats:
    return np.column_stack([design, np.ones(len(design))])
