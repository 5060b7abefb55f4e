"""From XY back to the input columns."""

import numpy as np

from models.data.table import FLAG_TYPES
from models.glrm.design_matrix import InputColumn
from models.glrm.losses import Coding
from models.numerics.arrays import Floats


def expected(source: InputColumn, predicted: Floats) -> Floats:
    """A source's values as (patients, bins) or, where levels are coded, their chances as (patients, bins, levels)."""
    if not source.levels:
        return _within_range(source, predicted)
    answers = predicted.reshape(len(predicted), source.bins, source.width)
    if source.coding == Coding.CHOICES:
        ones = np.ones((*answers.shape[:2], 1))
        reached = np.concatenate([ones, np.cumprod(1 - answers, axis=2)], axis=2)
        answers = reached * np.concatenate([answers, ones], axis=2)
    return answers[:, :, np.argsort(source.levels)]


def best_guess(source: InputColumn, predicted: Floats) -> Floats:
    """(patients, bins): a value of the column's own type. A code keeps its rate."""
    values = expected(source, predicted)
    if source.levels:
        return np.asarray(values.argmax(2), float)
    return np.rint(values) if source.column.type in (*FLAG_TYPES, "ordinal", "count") else values


def _within_range(source: InputColumn, values: Floats) -> Floats:
    kind = source.column.type
    if kind == "periodic":
        return values % 1 % 1  # the first remainder of a tiny negative number rounds to 1
    if kind == "ordinal":
        return values.clip(0, len(source.column.levels) - 1)
    if kind in FLAG_TYPES or source.coding == Coding.FLAG:
        return values.clip(0, 1)
    return values if kind == "real" else values.clip(0)
