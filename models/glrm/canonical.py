"""One choice among the many X and Y that have the same product."""

import numpy as np

from models.glrm.x_step import Loadings
from models.numerics.arrays import Floats


def rebalance(
    x: Floats, loadings: Loadings, uncertainty: Floats | None, ratios: Floats, centre: bool
) -> tuple[Floats, Loadings]:
    """Make the factors uncorrelated, largest first, and share their size between X and Y at the least penalty.

    Alternating steps would take hundreds of sweeps to find this balance. `uncertainty` is the patients' mean
    covariance, if X is integrated out. `ratios` holds each column's penalty over X's; with none, X gets unit variance.
    """
    mean = x.mean(0) * centre
    x, offsets = x - mean, loadings.offsets + mean @ loadings.y
    variances, axes = np.linalg.eigh(x.T @ x / len(x) + (0 if uncertainty is None else uncertainty))
    deviations = np.sqrt(np.maximum(variances, 1e-12 * variances.max() + 1e-100))
    y = (axes * deviations).T @ loadings.y
    sizes, turn = np.linalg.eigh((y * (ratios if ratios.any() else loadings.scales)) @ y.T)
    sizes, turn = sizes[::-1].clip(1e-100), turn[:, ::-1]
    y = turn.T @ y
    prior = 0 if uncertainty is None and ratios.any() else 0.5
    stretch = np.sqrt(prior + np.sqrt(prior**2 + ratios.any() * sizes / len(x)))
    stretch *= np.where(y[np.arange(len(y)), np.abs(y).argmax(1)] < 0, -1, 1)
    return x @ (axes / deviations @ turn * stretch), Loadings(y / stretch[:, None], offsets, loadings.scales)


def largest_first(x: Floats, loadings: Loadings) -> tuple[Floats, Loadings]:
    """For regularizers that a rotation would change."""
    order = np.argsort(-np.square(x).sum(0) * np.square(loadings.y).sum(1), kind="stable")
    return np.ascontiguousarray(x[:, order]), loadings._replace(y=loadings.y[order])
