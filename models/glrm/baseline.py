"""The model without factors: each column's offset, and the weight of its loss."""

from typing import NamedTuple

import numpy as np

from models.glrm.blocks import in_blocks
from models.glrm.design_matrix import Layout
from models.glrm.losses import Dispersion
from models.glrm.params import GlrmParams
from models.glrm.x_step import Matrix, cell_terms
from models.numerics.arrays import Floats

_LEAST_SPREAD = 0.25  # caps the weight of rare flags, which would otherwise rule the fit


class Baseline(NamedTuple):
    """Each array has an entry for each column of the matrix."""

    offsets: Floats
    scales: Floats
    heaviest: Floats  # what a scale may grow to
    counts: Floats  # observed cells
    floors: Floats  # the unscaled loss of a perfect fit
    excess: Floats  # the unscaled loss at the offset, above that floor


def fit_baseline(matrix: Matrix, layout: Layout, params: GlrmParams) -> Baseline:
    means = [loss.average(matrix.values[:, span], matrix.weights[:, span]) for loss, _, span in layout.loss_runs]
    offsets, ones = layout.link(np.concatenate(means)), np.ones(layout.width)

    def totals(rows: slice) -> Floats:
        block = matrix.rows(rows)
        perfect = cell_terms(block, layout.runs, ones, layout.link(block.values.astype(float)))
        flat = cell_terms(block, layout.runs, ones, np.tile(offsets, (len(block.values), 1)))
        flat[1] **= 2
        return np.vstack([(block.weights > 0).sum(0), perfect[0].sum(0), flat.sum(1)])

    blocks = in_blocks(totals, len(matrix.values), layout.width)
    counts, floors, losses, squared_slopes, curvatures = sum(blocks, np.zeros((5, layout.width)))
    excess = np.maximum(losses - floors, 0)
    scales = 1 / np.maximum(2 * excess / counts.clip(1), _LEAST_SPREAD) if params.scale_losses else ones
    heaviest = scales.copy()
    if params.marginal and params.scale_losses:
        precision = (curvatures + 1e-6) / (squared_slopes + 1e-6)
        for source, span in zip(layout.sources, layout.spans, strict=True):
            spread = Dispersion(scales[span], precision[span], 1 / params.least_noise)
            scales[span], heaviest[span] = source.loss.weights(source.column, spread)
    if layout.width < 3:  # too few columns to tell noise from signal, and a model that saw only noise would be empty
        scales = heaviest
    return Baseline(offsets, scales, heaviest, counts, floors, excess)


def residuals(matrix: Matrix, layout: Layout, baseline: Baseline) -> Floats:
    """What the offsets leave unexplained, scaled by how much loss a step could save, with 0 for a missing cell."""
    left = np.empty(matrix.values.shape, np.float32)

    def work(rows: slice) -> Floats:
        u = np.tile(baseline.offsets, (rows.stop - rows.start, 1))
        terms = cell_terms(matrix.rows(rows), layout.runs, baseline.scales, u)
        left[rows] = -terms[1]
        return np.asarray(terms[2].sum(0))

    curvatures = sum(in_blocks(work, len(left), layout.width), np.zeros(layout.width))
    left /= np.sqrt(np.maximum(curvatures / baseline.counts.clip(1), 0.05))
    return left
