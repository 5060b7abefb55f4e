"""A fitted model, read in the original columns."""

from collections.abc import Iterator

import numpy as np
from fastcluster import linkage_vector
from pydantic import BaseModel, Field

from models.data.features import Features, Scales
from models.glrm.decoding import expected
from models.glrm.design_matrix import InputColumn, MatrixLayout
from models.glrm.x_step import Loadings, linear_predictor
from models.numerics.arrays import Floats


class TimeBin(BaseModel):
    start: float = Field(description="Since the first visit or the window's opening, in the dataset's time unit.")
    end: float | None = Field(description="The last bin has no end.")


class Feature(BaseModel):
    column: str
    level: str | None = Field(description="For a column that is modelled level by level.")
    time: TimeBin | None = Field(description="Unset for a column of the record.")


class LatentColumn(Feature):
    """A column of Y. Under the `categorical` loss it gives the log odds of its level against all commoner ones."""

    loss: str
    weight: float = Field(description="Of the column's loss.")
    offset: float
    loadings: list[float] = Field(description="The column's part in each latent feature.")


class Profile(Feature):
    values: list[float] = Field(
        description="For each subtype, its centroid times Y: a value in the column's own units, the chance of a yes "
        "or of a level, or a code's rate."
    )


class Merge(BaseModel):
    """A node below the number of `features` is that feature. Later nodes are the merges, in order."""

    left: int
    right: int
    height: float
    size: int


class Factors(BaseModel):
    rank: int
    features: list[LatentColumn]
    tree: list[Merge] = Field(description="Ward's hierarchical clustering of `features` by their loadings.")
    centroids: list[Profile]


def read_factors(layout: MatrixLayout, loadings: Loadings, centroids: Floats, features: Features) -> Factors:
    predicted = layout.predict(linear_predictor(np.array(centroids, float, order="C"), loadings))
    units = [(scales, j) for scales in (features.records, features.visits) for j in range(len(scales.columns))]
    columns: list[LatentColumn] = []
    profiles: list[Profile] = []
    for source, span, (scales, j) in zip(layout.sources, layout.spans, units, strict=True):
        if not source.bins:
            continue
        names, values = _level_names(source, scales, j), expected(source, predicted[:, span])
        if not source.levels:
            values = scales.restore(j, values)[:, :, None]
        for time_bin, time in enumerate(_time_bins(source, layout)):
            for level, name in enumerate(names):
                by_subtype = values[:, time_bin, level].tolist()
                profiles.append(Profile(column=source.column.name, level=name, time=time, values=by_subtype))
            for place, level in enumerate((source.levels or (0,))[: source.width]):
                at = span.start + time_bin * source.width + place
                columns.append(
                    LatentColumn(
                        column=source.column.name,
                        level=names[level],
                        time=time,
                        loss=source.loss.name,
                        weight=loadings.scales[at],
                        offset=loadings.offsets[at],
                        loadings=loadings.y[:, at].tolist(),
                    )
                )
    merges = linkage_vector(np.array([column.loadings for column in columns]), "ward") if len(columns) > 1 else ()
    tree = [Merge(left=left, right=right, height=height, size=size) for left, right, height, size in merges]
    return Factors(rank=len(loadings.y), features=columns, tree=tree, centroids=profiles)


def _level_names(source: InputColumn, scales: Scales, j: int) -> list[str | None]:
    if not source.levels:
        return [None]
    uploaded = scales.columns[j]
    if uploaded.type == "categorical":
        return list(uploaded.levels)
    grades = scales.restore(j, np.arange(len(source.levels), dtype=float))
    return [uploaded.levels[int(grade)] if uploaded.levels else f"{grade:g}" for grade in grades]


def _time_bins(source: InputColumn, layout: MatrixLayout) -> Iterator[TimeBin | None]:
    for number in range(source.bins):
        end = (number + 1) * layout.bins.width if number + 1 < source.bins else None
        yield TimeBin(start=number * layout.bins.width, end=end) if source.timed else None
