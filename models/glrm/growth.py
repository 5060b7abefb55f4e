"""Carry a fit from a sample to ever more patients, so that most sweeps visit only a few of them."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from models.encoder import Progress
from models.glrm.initialization import NullModel
from models.glrm.solver import Factorization, Fit
from models.glrm.x_step import Loadings

_LEAST_GROWTH, _MOST_GROWTH = 2, 5
_LOOSER = 200  # times the tolerance, at most: the sample has found the factors, and more patients only sharpen them
_LEAST_EXCESS_LOSS = 0.1  # of a column that varies


class SampleFit(NamedTuple):
    """Of a matrix's first rows."""

    fit: Fit
    null_model: NullModel


def is_worth_growing(sample: SampleFit, problem: Factorization) -> bool:
    return problem.hastened and len(problem.matrix.values) >= _LEAST_GROWTH * len(sample.fit.x)


def grow(sample: SampleFit, problem: Factorization, penalty: float, progress: Progress) -> Fit:
    """The last stage has every row, so that a rare code's loadings rest on all who have it."""
    first, last = len(sample.fit.x), len(problem.matrix.values)
    stages = math.ceil(math.log(last / first, _MOST_GROWTH))
    for size in np.geomspace(first, last, stages + 1)[1:].round().astype(int).tolist():
        stage = replace(problem, matrix=problem.matrix.rows(slice(size)))
        begun, end = (len(sample.fit.x) - first) / (last - first), (size - first) / (last - first)
        start = sample.fit._replace(loadings=_carried_over(sample, stage))
        # Other patients would move the objective by about as much as there are loadings, so less is not worth a sweep.
        least_gain = min(_LOOSER * stage.least_gain, start.loadings.y.size)
        fit = stage.resume(start, penalty, least_gain, partial(_between, progress, begun, end))
        sample = SampleFit(fit, stage.null_model)
    return sample.fit


def _between(progress: Progress, begun: float, end: float, done: float) -> None:
    progress(begun + done * (end - begun))


def _carried_over(sample: SampleFit, stage: Factorization) -> Loadings:
    """Offsets and scales keep their distance from the null model's. A column that had not varied starts afresh."""
    (y, offsets, scales), old, new = sample.fit.loadings, sample.null_model, stage.null_model
    varied = old.excess_losses > _LEAST_EXCESS_LOSS
    if stage.params.offsets:
        offsets = new.offsets + varied * (offsets - old.offsets)
    return Loadings(y * varied, offsets, np.clip(scales / old.scales * new.scales, new.scales, new.max_scales))
