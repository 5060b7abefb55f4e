"""The comparison's results: scores on one split, and their mean and spread over splits."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field
from sklearn.metrics import roc_auc_score

from models.data.table import FLAG_TYPES, Column
from models.numerics.arrays import Floats

Metric = Literal["auc", "mse"]


class SplitScores(BaseModel):
    """One method on one split. A score is None where the test patients leave it undefined."""

    errors: dict[str, float | None] = {}
    rand: float | None = None
    adjusted_rand: float | None = None
    loss: dict[str, list[float]] | None = None


class Spread(BaseModel):
    mean: float | None
    std: float | None = Field(description="The sample standard deviation over the splits.")
    values: list[float | None] = Field(description="One for each split; null where it is undefined.")


class TargetScore(Spread):
    metric: Metric


class MethodScores(BaseModel):
    method: str = Field(description="A cell, or `linear`: logistic or ridge regression, or k-means, on summaries.")
    auc: Spread | None = Field(description="Averaged over the yes/no and multi-class targets.")
    mse: Spread | None = Field(description="Averaged over the numeric targets, each in its own units.")
    targets: dict[str, TargetScore]
    rand: Spread | None = Field(description="Of the test patients' subtypes with their true labels.")
    adjusted_rand: Spread | None
    loss_curves: list[dict[str, list[float]]] = Field(description="One for each split.")


class Comparison(BaseModel):
    repeats: int
    n_training: int
    n_test: int
    methods: list[MethodScores]


def classes_of(column: Column) -> int:
    """0 for a number."""
    if column.type in FLAG_TYPES:
        return 2
    return len(column.levels) if column.type == "categorical" else 0


def score(column: Column, values: Floats, predictions: Floats) -> float | None:
    """The AUC (of several classes, the mean of each against the rest), or the mean squared error."""
    known = ~np.isnan(values)
    values, predictions = values[known], predictions[known]
    if classes_of(column) == 0:
        errors = predictions[:, 0] - values
        if column.period:
            errors = (errors + column.period / 2) % column.period - column.period / 2
        return float(np.mean(errors**2)) if len(errors) else None
    present = np.unique(values)
    if len(present) < 2:
        return None
    if column.type in FLAG_TYPES:
        return float(roc_auc_score(values, predictions[:, -1]))
    return float(np.mean([roc_auc_score(values == level, predictions[:, int(level)]) for level in present]))


def summarise(method: str, trials: Sequence[SplitScores], columns: Sequence[Column]) -> MethodScores:
    metrics: dict[str, Metric] = {column.name: "auc" if classes_of(column) else "mse" for column in columns}

    def averaged(metric: Metric) -> Spread | None:
        names = [name for name in metrics if metrics[name] == metric]
        return _spread([_spread([trial.errors[name] for name in names]).mean for trial in trials]) if names else None

    labelled = any(trial.rand is not None for trial in trials)
    return MethodScores(
        method=method,
        auc=averaged("auc"),
        mse=averaged("mse"),
        targets={
            name: TargetScore(metric=metric, **dict(_spread([trial.errors[name] for trial in trials])))
            for name, metric in metrics.items()
        },
        rand=_spread([trial.rand for trial in trials]) if labelled else None,
        adjusted_rand=_spread([trial.adjusted_rand for trial in trials]) if labelled else None,
        loss_curves=[trial.loss for trial in trials if trial.loss],
    )


def _spread(values: list[float | None]) -> Spread:
    defined = [value for value in values if value is not None]
    mean = float(np.mean(defined)) if defined else None
    return Spread(mean=mean, std=float(np.std(defined, ddof=1)) if len(defined) > 1 else None, values=values)
