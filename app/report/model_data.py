"""The numbers behind the figures of a model, as a report publishes them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from app.report.formatting import number
from app.report.schemas import LowRankFit, MapDot
from app.report.wording import Wording
from models.data.cohort import Cohort
from models.encoder import Progress
from models.glrm.factors import LatentColumn
from models.model import Model
from models.numerics.arrays import Floats, Ints

_MOST_DOTS, _MOST_CENTRES = 300, 200
_MOST_COLUMNS = 36
_RANK_PATIENTS = 2000


def map_of(points: Floats, subtypes: Ints, described: list[int], floor: int) -> list[MapDot]:
    """Patients come in random order. Each dot stands for at least `floor` neighbours of one subtype."""
    shown = np.isin(subtypes, described)
    if shown.sum() < 3:
        return []
    places, subtypes = _flattened(points[shown], subtypes[shown]), subtypes[shown]
    fewest, dots = max(floor, len(places) // _MOST_DOTS), []
    for subtype in described:
        own = places[subtypes == subtype]
        for group in _neighbourhoods(own, fewest) if len(own) >= floor else ():
            (x, y), (x_deviation, y_deviation) = group.mean(axis=0).round(2), group.std(axis=0).round(2)
            dots.append(
                MapDot(subtype=subtype, patients=len(group), x=x, y=y, x_deviation=x_deviation, y_deviation=y_deviation)
            )
    return dots


def _flattened(points: Floats, subtypes: Ints) -> Floats:
    """The directions in which the subtypes differ come first, and then those in which patients do."""
    points = points - points.mean(axis=0)
    centres = np.array([points[subtypes == subtype].mean(axis=0) for subtype in subtypes[:_MOST_CENTRES]])
    directions = np.linalg.eigh(np.cov(centres.T).reshape(points.shape[1], -1) + 1e-4 * points.T @ points / len(points))
    places: Floats = points @ directions.eigenvectors[:, ::-1][:, :2]
    places = places / (places[:, 0].std() or 1)
    return places if places.shape[1] == 2 else np.c_[places, np.random.default_rng(0).random(len(places))]


def _neighbourhoods(places: Floats, fewest: int) -> Iterator[Floats]:
    """Cut across their widest direction again and again, for as long as each part keeps `fewest`."""
    n_parts = len(places) // fewest
    if n_parts < 2:
        yield places
        return
    ordered = places[np.argsort(places[:, places.std(axis=0).argmax()], kind="stable")]
    for part in np.split(ordered, [len(places) * (n_parts // 2) // n_parts]):
        yield from _neighbourhoods(part, fewest)


def loss_curves(history: dict[str, Any]) -> dict[str, list[float | None]]:
    curves = history.get("loss") or {"objective": history.get("objective") or []}
    return {name: list(values) for name, values in curves.items() if len(values)}


def low_rank_fit(model: Model, cohort: Cohort, wording: Wording, seed: int, progress: Progress) -> LowRankFit | None:
    """`cohort` is in random order."""
    if model.subtypes is None or not (factors := model.encoder.factors(model.subtypes.centroids, model.features)):
        return None
    columns = sorted(factors.features, key=lambda column: -column.weight * float(np.sum(np.square(column.loadings))))
    unit = cohort.conventions.time_unit.removesuffix("s")
    inputs = model.prepare(cohort.take(np.arange(min(len(cohort), _RANK_PATIENTS))))[1].inputs
    return LowRankFit(
        rank=model.subtypes.centroids.shape[1],
        loadings={_name(column, unit, wording): column.loadings for column in columns[:_MOST_COLUMNS]},
        errors={name: rows.tolist() for name, rows in model.encoder.errors_by_rank(inputs, seed, progress).items()},
    )


def _name(column: LatentColumn, unit: str, wording: Wording) -> str:
    since = f" from {unit} {number(column.time.start)}" if column.time else ""
    return wording.of(column.column, column.level) + since
