"""The two methods that papers most often use, run on the inputs themselves and never on a model's embedding."""

import warnings
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from models.data.constants import varies
from models.evidence.variables import Variable
from models.numerics.arrays import Floats, Ints
from models.subtypes.em import Tick
from models.subtypes.kmeans import kmeans

MOST_PATIENTS, MOST_VARIABLES = 2000, 100

# Small cohorts have more local optima, and starts cost them less.
_PATIENTS_IN_ALL_STARTS, _MIN_STARTS, _MAX_STARTS = 4000, 4, 8
_KMEANS_STARTS = 10
_MOST_ITERATIONS, _TOLERANCE = 100, 1e-4
_MOST_TIED = 0.2  # a class could shrink onto a value that more patients share, and have no variance
_BINS = 4


class Indicators(NamedTuple):
    """Each is (patients), with NaN where it is unknown."""

    numbers: list[Floats]  # standardised
    grades: list[Floats]  # likewise, but with many ties
    categories: list[Floats]  # from 0

    @classmethod
    def of(cls, variables: Iterable[Variable], floor: int) -> Self:
        """Of the first variables that vary among enough patients."""
        found = cls([], [], [])
        for variable in islice((one for one in variables if varies(one.values, floor)), MOST_VARIABLES):
            values = variable.values
            if variable.kind != "number":
                found.categories.append(values)
                continue
            counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
            standardised = (values - np.nanmean(values)) / np.nanstd(values)
            (found.grades if counts.max() > _MOST_TIED * counts.sum() else found.numbers).append(standardised)
        return found

    @property
    def n_variables(self) -> int:
        return sum(map(len, self))


def by_kmeans(indicators: Indicators, n_groups: int, seed: int) -> Ints:
    """A level is a column of 0 and 1, and an unknown value is the column's mean."""
    points = np.column_stack([*indicators.numbers, *indicators.grades, *map(_one_hot, indicators.categories)])
    points = np.where(np.isnan(points), np.nanmean(points, axis=0), points)
    return kmeans(points, n_groups, np.random.default_rng(seed), _KMEANS_STARTS)


def by_latent_classes(indicators: Indicators, n_classes: int, seed: int, tick: Tick) -> Ints | None:
    """Indicators are independent within a class, and unknown values are left out of the likelihood.

    None if every start degenerates.
    """
    from stepmix.stepmix import StepMix  # slow to import

    data, measurement = _measurement_model(indicators)
    starts = np.clip(_PATIENTS_IN_ALL_STARTS // len(data), _MIN_STARTS, _MAX_STARTS)
    best, highest = None, -np.inf
    for start in np.random.default_rng(seed).integers(2**32, size=starts).tolist():
        tick()
        model = StepMix(
            n_classes,
            measurement=measurement,
            max_iter=_MOST_ITERATIONS,
            abs_tol=_TOLERANCE,
            random_state=start,
            progress_bar=0,
        )
        with warnings.catch_warnings(action="ignore"):  # of a start that degenerates, or is slow to converge
            likelihood = model.fit(data).score(data)
        if np.isfinite(likelihood) and likelihood > highest:
            best, highest = model, likelihood
    return None if best is None else np.asarray(best.predict_class(data))


def _measurement_model(indicators: Indicators) -> tuple[Floats, dict[str, dict[str, object]]]:
    """Numbers are normal. The rest is one-hot already, since StepMix would encode it anew in each iteration."""
    columns: list[Floats] = list(indicators.numbers)
    measurement: dict[str, dict[str, object]] = {}
    if columns:
        measurement["numbers"] = {"model": "gaussian_diag_nan", "n_columns": len(columns)}
    if levels := [_one_hot(one) for one in (*map(_binned, indicators.grades), *indicators.categories)]:
        widths = [one.shape[1] for one in levels]
        shape = {"n_columns": sum(widths), "max_n_outcomes": max(widths), "total_outcomes": sum(widths)}
        measurement["levels"] = {"model": "categorical_nan", "integer_codes": False, **shape}
    return np.column_stack(columns + levels), measurement


def _binned(values: Floats) -> Floats:
    """At the quartiles. A value that lies on one has a bin of its own."""
    cuts = np.nanquantile(values, np.arange(1, _BINS) / _BINS)
    bins = np.searchsorted(cuts, values, "left") + np.searchsorted(cuts, values, "right")
    return np.where(np.isnan(values), np.nan, bins)


def _one_hot(values: Floats) -> Floats:
    unknown = np.isnan(values)
    return np.where(unknown[:, None], np.nan, values[:, None] == np.unique(values[~unknown]))
