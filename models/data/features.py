"""The scales of a cohort's inputs, fitted once and saved with the model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from models.data.adjustment import Adjustment
from models.data.cohort import Cohort, Timeline, first_times
from models.data.csr import Csr
from models.data.knots import Line, Observed
from models.data.table import FLAG_TYPES, Column, Columns, Table
from models.numerics.arrays import Bools, Floats, Ints, owners, starts_of
from models.numerics.jit import kernel, scalar
from models.saved import Saved

Scaling = Literal["normal_scores", "standard"]

# Few knots in the middle remove a record column's skew, but keep its modes. Visits get many: averaging them
# brings the modes back, while the corners of a coarse line would bend trajectories.
_RECORD_QUANTILES = np.array([0, 0.001, 0.004, 0.02, 0.1, 0.5, 0.9, 0.98, 0.996, 0.999, 1])
_VISIT_QUANTILES = np.union1d(np.linspace(0, 1, 65), [0.001, 0.004, 0.996, 0.999])
_USUAL_SCORES = ndtri([0.001, 0.999])
_NO_LINE = Line(np.empty(0), np.empty(0))


class Curves(NamedTuple):
    """For each column, a broken line from its own units to the model's. Beyond its ends the line is flat."""

    starts: Ints  # (columns + 1)
    given: Floats  # (knots)
    scaled: Floats  # (knots)
    whole: Bools  # (columns): round the result
    periods: Floats  # (columns): 0 unless the column is periodic
    usual: Floats  # (columns, 2): a value outside this range is extreme


@dataclass(frozen=True)
class Scales:
    columns: tuple[Column, ...]
    curves: Curves

    @classmethod
    def fit(cls, table: Table, scaling: Scaling, quantiles: Floats, patients: Ints, floor: int) -> Self:
        """`patients` says whose each row is."""
        lines, ranges = [], []
        for column, (rows, stored) in zip(table.columns, table.each_stored(), strict=True):
            observed = Observed.of(stored, patients[rows], floor)
            ranges.append(_usual_range(column, observed))
            lines.append(_line(column, observed, scaling, quantiles, ranges[-1]))
        curves = Curves(
            starts=starts_of(np.array([len(given) for given, _ in lines], np.int64)),
            given=np.concatenate([np.empty(0), *(given for given, _ in lines)]),
            scaled=np.concatenate([np.empty(0), *(scaled for _, scaled in lines)]),
            whole=np.array([column.type == "ordinal" for column in table.columns], bool),
            periods=np.array([column.period or 0 for column in table.columns], float),
            usual=np.array(ranges, float).reshape(-1, 2),
        )
        return cls(table.columns, curves)

    @cached_property
    def scaled_columns(self) -> Columns:
        """The columns as encoders see them: an ordinal one has a level for each rank, and a period is 1."""

        def scaled(j: int, column: Column) -> Column:
            if column.type == "ordinal":
                return replace(column, levels=tuple(str(rank) for rank in range(len(self.knots(j)[0]))))
            return replace(column, period=1.0) if column.type == "periodic" else column

        return Columns(scaled(j, column) for j, column in enumerate(self.columns))

    def transform(self, table: Table) -> tuple[Table, Bools]:
        """Also says which rows hold an extreme value."""
        values, extreme = _scale(table.cells, self.curves)
        return Table(self.scaled_columns, Csr(table.cells.starts, table.cells.columns, values)), extreme

    def restore_table(self, table: Table) -> Table:
        """Real columns and counts, from the model's units back to their own."""
        backwards = self.curves._replace(given=self.curves.scaled, scaled=self.curves.given)
        return Table(self.scaled_columns, table.cells._replace(values=_scale(table.cells, backwards)[0]))

    def restore(self, column: int, scaled: Floats) -> Floats:
        """A column's values, from the model's units back to its own."""
        if self.columns[column].type == "periodic":
            return np.asarray(scaled % 1 * self.curves.periods[column])
        given_knots, scaled_knots = self.knots(column)
        return np.interp(scaled, scaled_knots, given_knots) if len(given_knots) else scaled

    def knots(self, column: int) -> tuple[Floats, Floats]:
        span = slice(self.curves.starts[column], self.curves.starts[column + 1])
        return self.curves.given[span], self.curves.scaled[span]

    def save(self) -> Saved:
        return Saved({"columns": [vars(column) for column in self.columns]}, self.curves._asdict())

    @classmethod
    def load(cls, saved: Saved) -> Self:
        columns = (Column(**fields | {"levels": tuple(fields["levels"])}) for fields in saved.config["columns"])
        return cls(tuple(columns), Curves(**saved.arrays))


class Scaled(NamedTuple):
    inputs: Cohort
    origins: Floats  # (patients): the time that became 0
    extreme: Bools  # (patients)
    has_data: Bools  # (patients): a no counts as data, but a code that is merely unlisted does not


@dataclass(frozen=True)
class Features:
    """In the cohort that encoders get, real columns are about standard normal, ordinal ones hold ranks from 0, periodic
    ones turns in [0, 1), and time counts from each patient's origin, by default the first visit."""

    records: Scales
    visits: Scales
    adjustment: Adjustment | None = None

    @classmethod
    def fit(cls, inputs: Cohort, scaling: Scaling, floor: int = 1, covariates: Sequence[int] = ()) -> Self:
        """`covariates` are the record's columns that the others are to be net of."""
        features = cls(
            Scales.fit(inputs.records, scaling, _RECORD_QUANTILES, np.arange(len(inputs)), floor),
            Scales.fit(inputs.visits, scaling, _VISIT_QUANTILES, owners(inputs.timeline.starts), floor),
        )
        if not covariates:
            return features
        return replace(features, adjustment=Adjustment.fit(features.transform(inputs).inputs, covariates, floor))

    @property
    def adjusted_for(self) -> list[str]:
        return [self.records.columns[j].name for j in self.adjustment.covariates] if self.adjustment else []

    def transform(self, inputs: Cohort, origins: Floats | None = None) -> Scaled:
        inputs = inputs.without_empty_visits()
        if origins is None:
            origins = np.nan_to_num(first_times(inputs.timeline, np.ones(len(inputs.visits), bool)))
        records, extreme = self.records.transform(inputs.records)
        visits, extreme_visits = self.visits.transform(inputs.visits)
        timeline = Timeline(inputs.timeline.starts, _restart_clocks(inputs.timeline, origins, extreme_visits, extreme))
        scaled = Cohort(inputs.ids, records, visits, timeline, inputs.conventions)
        if self.adjustment:
            scaled = self.adjustment.apply(scaled)
        return Scaled(scaled, origins, extreme, has_data(scaled))

    def save(self) -> Saved:
        adjustment = {"adjustment": self.adjustment.save()} if self.adjustment else {}
        return Saved.join(records=self.records.save(), visits=self.visits.save(), **adjustment)

    @classmethod
    def load(cls, saved: Saved) -> Self:
        adjustment = Adjustment.load(saved.part("adjustment")) if "adjustment" in saved.config else None
        return cls(Scales.load(saved.part("records")), Scales.load(saved.part("visits")), adjustment)


def has_data(inputs: Cohort) -> Bools:
    """For each patient of a cohort without empty visits. Scaling does not change it."""
    return _has_data(inputs.records.cells, inputs.records.columns.are_sparse_flags.sum(), inputs.timeline)


def _line(column: Column, observed: Observed, scaling: Scaling, quantiles: Floats, usual: tuple[float, float]) -> Line:
    if not observed.n_patients or column.type in (*FLAG_TYPES, "categorical", "periodic"):
        return _NO_LINE
    if column.type == "ordinal":
        grades = observed.grades()
        return Line(grades, np.arange(len(grades), dtype=float))
    if column.type in ("count", "code"):
        ends = np.array([0, 10 * np.ceil(observed.quantiles(np.ones(1))[0]) + 10])
        return Line(ends, ends)
    if scaling == "standard" and np.isfinite(usual).all():
        values = observed.values.clip(*usual)
        return Line(np.array(usual), (np.array(usual) - values.mean()) / (values.std() or 1))
    return observed.normal_scores(quantiles)


def _usual_range(column: Column, observed: Observed) -> tuple[float, float]:
    if not observed.n_patients or column.type not in ("real", "ordinal", "count"):
        return -np.inf, np.inf
    given, scores = observed.normal_scores(_RECORD_QUANTILES)
    low, high = np.interp(_USUAL_SCORES, scores, given)
    margin = (high - low) or np.inf
    return max(low - margin, observed.lowest_possible), high + margin


@kernel
def _scale(cells: Csr, curves: Curves) -> tuple[Floats, Bools]:
    scaled, extreme = cells.values.copy(), np.zeros(len(cells.starts) - 1, np.bool_)
    for row in range(len(extreme)):
        for cell in range(cells.starts[row], cells.starts[row + 1]):
            column, value = cells.columns[cell], cells.values[cell]
            extreme[row] |= value < curves.usual[column, 0] or value > curves.usual[column, 1]
            low, high = curves.starts[column], curves.starts[column + 1] - 1
            if curves.periods[column] > 0:
                scaled[cell] = value % curves.periods[column] / curves.periods[column]
            elif low <= high:
                value = _interpolate(value, curves.given, curves.scaled, low, high)
                scaled[cell] = np.rint(value) if curves.whole[column] else value
    return scaled, extreme


@scalar
def _interpolate(value: float, given: Floats, scaled: Floats, low: int, high: int) -> float:
    """`np.interp` on the knots from `low` to `high`, without its cost of a new array for each value."""
    if value <= given[low]:
        return float(scaled[low])
    if value >= given[high]:
        return float(scaled[high])
    passed = 0
    for knot in range(np.uint64(low + 1), np.uint64(high)):  # counting vectorises, where a search would guess and stall
        passed += given[knot] <= value
    low += passed
    high = low + 1
    return float(scaled[low] + (scaled[high] - scaled[low]) * (value - given[low]) / (given[high] - given[low]))


@kernel
def _restart_clocks(timeline: Timeline, origins: Floats, extreme_visits: Bools, extreme_patients: Bools) -> Floats:
    """Count time from each patient's origin, and mark the patients with an extreme visit."""
    times = np.empty(len(timeline.times))
    for patient in range(len(origins)):
        for visit in range(timeline.starts[patient], timeline.starts[patient + 1]):
            times[visit] = timeline.times[visit] - origins[patient]
            extreme_patients[patient] |= extreme_visits[visit]
    return times


@kernel
def _has_data(records: Csr, n_sparse_flags: int, timeline: Timeline) -> Bools:
    found = np.empty(len(records.starts) - 1, np.bool_)
    for patient in range(len(found)):
        stored = records.values[records.starts[patient] : records.starts[patient + 1]]
        has_visits = timeline.starts[patient + 1] > timeline.starts[patient]
        found[patient] = has_visits or np.isnan(stored).sum() < max(len(stored), n_sparse_flags)
    return found
