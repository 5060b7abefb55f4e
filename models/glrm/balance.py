"""The basis of the factors that costs the least penalty. A change of basis leaves XY as it is."""

from typing import NamedTuple

import numpy as np

from models.glrm.x_step import Loadings
from models.numerics.arrays import Floats


class Basis(NamedTuple):
    mean: Floats  # (rank): moves from X into the offsets
    for_x: Floats  # (rank, rank)
    for_y: Floats  # its inverse

    def x(self, x: Floats) -> Floats:
        return (x - self.mean) @ self.for_x

    def loadings(self, loadings: Loadings) -> Loadings:
        return Loadings(self.for_y @ loadings.y, loadings.offsets + self.mean @ loadings.y, loadings.scales)


def balanced_basis(x: Floats, loadings: Loadings, covariance: Floats | None, ratios: Floats, centre: bool) -> Basis:
    """Make the factors uncorrelated, largest first, and share their size between X and Y at the least penalty.

    Alternating steps would take hundreds of sweeps to find this balance. `covariance` is the patients' mean one, if X
    is integrated out. `ratios` holds each column's penalty over X's; with none, X gets unit variance.
    """
    mean = x.mean(0) if centre else np.zeros(x.shape[1])
    x = x - mean
    variances, axes = np.linalg.eigh(x.T @ x / len(x) + (0 if covariance is None else covariance))
    deviations = np.sqrt(np.maximum(variances, 1e-12 * variances.max() + 1e-100))
    y = (axes * deviations).T @ loadings.y
    sizes, rotation = np.linalg.eigh((y * (ratios if ratios.any() else loadings.scales)) @ y.T)
    sizes, rotation = sizes[::-1].clip(1e-100), rotation[:, ::-1]
    y = rotation.T @ y
    prior = 0 if covariance is None else 0.5
    stretch = np.sqrt(prior + np.sqrt(prior**2 + sizes / len(x))) if ratios.any() else np.ones(len(y))
    stretch *= np.where(y[np.arange(len(y)), np.abs(y).argmax(1)] < 0, -1, 1)  # the largest loading is positive
    return Basis(mean, axes / deviations @ rotation * stretch, ((axes * deviations) @ rotation / stretch).T)
