"""Where a fit starts: the null model, which has offsets and no factors, and a first X from its residuals."""

from typing import NamedTuple

import numpy as np

from models.glrm.design_matrix import Matrix, MatrixLayout
from models.glrm.losses import GRADIENT, LOSS, Dispersion
from models.glrm.params import GlrmParams, Start
from models.glrm.x_step import cell_terms
from models.numerics.arrays import Floats
from models.numerics.threads import in_blocks

_MIN_DEVIANCE = 0.25  # for a cell. It caps the weight of rare flags, which would otherwise rule the fit


class NullModel(NamedTuple):
    """Each array has an entry for each column of the matrix."""

    offsets: Floats
    scales: Floats  # the weight of the column's loss
    max_scales: Floats  # what that may grow to
    mean_curvatures: Floats  # unscaled, of an observed cell
    saturated_losses: Floats  # the unscaled loss of a perfect fit
    excess_losses: Floats  # the unscaled loss at the offset, above that: half the null deviance


class NullTotals(NamedTuple):
    """Unscaled sums over each column's observed cells. The last three are taken at its offset."""

    counts: Floats
    saturated_losses: Floats
    losses: Floats
    squared_gradients: Floats
    curvatures: Floats


def null_totals(matrix: Matrix, layout: MatrixLayout, offsets: Floats) -> NullTotals:
    ones = np.ones(layout.width)

    def totals(rows: slice) -> Floats:
        block = matrix.rows(rows)
        saturated = cell_terms(block, layout.runs, ones, layout.link(block.values.astype(float)))
        null = cell_terms(block, layout.runs, ones, np.tile(offsets, (len(block.values), 1)))
        null[GRADIENT] **= 2
        return np.vstack([np.count_nonzero(block.weights, axis=0), saturated[LOSS].sum(0), null.sum(1)])

    return NullTotals(*np.asarray(sum(in_blocks(totals, *matrix.values.shape))))


def fit_null_model(matrix: Matrix, layout: MatrixLayout, params: GlrmParams) -> NullModel:
    means = [loss.average(matrix.values[:, span], matrix.weights[:, span]) for loss, _, span in layout.loss_runs]
    offsets = layout.link(np.concatenate(means))
    counts, saturated, losses, squared_gradients, curvatures = null_totals(matrix, layout, offsets)
    excess = np.maximum(losses - saturated, 0)
    scales = (
        1 / np.maximum(2 * excess / counts.clip(1), _MIN_DEVIANCE) if params.scale_losses else np.ones(layout.width)
    )
    max_scales = scales.copy()
    if params.marginal and params.scale_losses:
        precision = (curvatures + 1e-6) / (squared_gradients + 1e-6)
        for source, span in zip(layout.sources, layout.spans, strict=True):
            dispersion = Dispersion(scales[span], precision[span], 1 / params.least_noise)
            scales[span], max_scales[span] = source.loss.weights(source.column, dispersion)
    if layout.width < 3:  # too few columns to tell noise from signal, and a model that saw only noise would be empty
        scales = max_scales
    return NullModel(offsets, scales, max_scales, curvatures / counts.clip(1), saturated, excess)


def pearson_residuals(matrix: Matrix, layout: MatrixLayout, null: NullModel) -> Floats:
    """Each cell's negative gradient over the root of its column's curvature, with 0 for a missing cell."""
    residuals = np.empty(matrix.values.shape, np.float32)

    def fill(rows: slice) -> None:
        u = np.tile(null.offsets, (rows.stop - rows.start, 1))
        residuals[rows] = -cell_terms(matrix.rows(rows), layout.runs, null.scales, u)[GRADIENT]

    list(in_blocks(fill, len(residuals), layout.width))
    residuals /= np.sqrt(np.maximum(null.scales * null.mean_curvatures, 0.05))
    return residuals


def initial_x(start: Start, residuals: Floats, rank: int, seed: int) -> Floats:
    """(patients, rank). The solver's first step fits Y to it."""
    # Imported here because lookups need none of scikit-learn, which takes a second to load.
    from sklearn.cluster import kmeans_plusplus
    from sklearn.metrics import pairwise_distances_argmin
    from sklearn.utils.extmath import randomized_svd

    rng = np.random.default_rng(seed)
    x = rng.standard_normal((len(residuals), rank))
    state = int(rng.integers(2**31))
    if start == "svd":
        left, _, _ = randomized_svd(residuals, rank, n_iter=4, flip_sign=False, random_state=state)
        # Turned so that each factor's longer tail is positive, which suits a non-negative X.
        x[:, : left.shape[1]] = left * np.where((left**3).sum(0) < 0, -1, 1) * np.sqrt(len(x))
    elif start == "kmeans++":
        seeds, _ = kmeans_plusplus(residuals, min(rank, len(x)), random_state=state)
        # Indicators add up to the offsets' column of ones. The noise keeps the last factor from being redundant.
        x = 0.01 * x + np.eye(rank)[pairwise_distances_argmin(residuals, seeds)]
    return x
