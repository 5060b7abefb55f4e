"""The model without factors: each column's offset, and the weight of its loss."""

from typing import NamedTuple

import numpy as np

from models.arrays import Floats
from models.glrm.blocks import in_blocks
from models.glrm.layout import Layout
from models.glrm.params import GlrmParams
from models.glrm.rows import Matrix, cell_terms

_LEAST_SPREAD = 0.25  # caps the weight of rare flags, which would otherwise rule the fit
LEAST_NOISE = 0.1  # as a share of a column's spread; without it, two near copies would claim a factor for themselves


class Baseline(NamedTuple):
    """Each array has an entry for each column of the matrix."""

    offsets: Floats
    scales: Floats
    lightest: Floats  # the range in which a scale may be learned
    heaviest: Floats
    counts: Floats  # observed cells
    floors: Floats  # the unscaled loss of a perfect fit
    excess: Floats  # the unscaled loss at the offset, above that floor


def fit_baseline(matrix: Matrix, layout: Layout, params: GlrmParams) -> Baseline:
    def link(values: Floats) -> Floats:
        return np.hstack([loss.link(values[..., span], options) for loss, options, span in layout.loss_runs])

    means = [loss.average(matrix.values[:, span], matrix.weights[:, span]) for loss, _, span in layout.loss_runs]
    offsets, ones = link(np.concatenate(means)), np.ones(layout.width)

    def totals(rows: slice) -> Floats:
        block = matrix.rows(rows)
        guesses = link(block.values.astype(float)), np.tile(offsets, (len(block.values), 1))
        losses = [cell_terms(block, layout.runs, ones, u)[:, 0].sum(0) for u in guesses]
        return np.stack([(block.weights > 0).sum(0), *losses])

    counts, floors, losses = sum(in_blocks(totals, *matrix.values.shape), np.zeros((3, layout.width)))
    excess = np.maximum(losses - floors, 0)
    scales = 1 / np.maximum(2 * excess / counts.clip(1), _LEAST_SPREAD) if params.scale_losses else ones
    lightest, heaviest = scales.copy(), scales.copy()
    for loss, _, span in layout.loss_runs if params.marginal and params.scale_losses else ():
        if loss.noise == "learned":
            heaviest[span] /= LEAST_NOISE
        elif loss.noise == "exact":
            lightest[span] = heaviest[span] = 1
        elif loss.noise == "dispersed":
            lightest[span], heaviest[span] = np.minimum(scales[span], 1), 1
    return Baseline(offsets, lightest, lightest, heaviest, counts, floors, excess)


def residuals(matrix: Matrix, layout: Layout, baseline: Baseline) -> Floats:
    """What the offsets leave unexplained, on comparable scales, with 0 for a missing cell."""
    left = np.empty(matrix.values.shape, np.float32)

    def work(rows: slice) -> Floats:
        u = np.tile(baseline.offsets, (rows.stop - rows.start, 1))
        left[rows] = -cell_terms(matrix.rows(rows), layout.runs, baseline.scales, u)[:, 1]
        return np.asarray(np.square(left[rows], dtype=float).sum(0))

    squares = sum(in_blocks(work, len(left), layout.width), np.zeros(layout.width))
    left /= np.sqrt(np.maximum(squares / baseline.counts.clip(1), 0.05))
    return left
