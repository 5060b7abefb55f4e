"""The design matrix: which of its columns stand for each input column, under which loss, and each patient's row."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np

from models.data.cohort import Cohort, Timeline
from models.data.csr import Csr
from models.data.knots import common_reach
from models.data.table import Column, ColumnType, Table
from models.errors import ModelError
from models.glrm import losses
from models.glrm.losses import FORMULAS, AnyLoss, Coding, Options, Runs
from models.glrm.params import GlrmParams
from models.numerics.arrays import Bools, Floats, Ints, starts_of
from models.numerics.jit import in_place_kernel, vector_kernel

# What an absent cell of a matrix column was observed in. From EACH_BIN on, one for each time bin.
NOTHING, RECORD, ALL_VISITS, EACH_BIN = range(4)

_LARGEST = 1e12
_DEFAULT_LOSSES: dict[ColumnType, AnyLoss] = {
    "real": losses.Quadratic(),
    "boolean": losses.Logistic(),
    "epistemic": losses.Epistemic(smoothing=1),  # with sharp corners, a rare flag is best left out of every factor
    "ordinal": losses.Ordinal(),
    "categorical": losses.Categorical(),
    "count": losses.Poisson(),
    "periodic": losses.Periodic(),
    "code": losses.Poisson(),
}


class Matrix(NamedTuple):
    values: Floats  # (patients, columns), float32
    weights: Floats  # (patients, columns), float32; 0 where a value is missing

    def rows(self, rows: slice) -> "Matrix":
        return Matrix(self.values[rows], self.weights[rows])


class ColumnIndex(NamedTuple):
    """Where the cells of each input column go. The record's columns come first, then the visits'."""

    firsts: Ints  # (inputs): its first column in the matrix
    widths: Ints  # (inputs): its columns for each bin; 0 if it is not used
    bins: Ints  # (inputs)
    codings: Ints  # (inputs)
    level_starts: Ints  # (inputs + 1), into `positions`
    positions: Ints  # (levels): each level's place in its coding
    exposures: Ints  # (matrix columns): NOTHING, RECORD, ...
    flags: Bools  # (matrix columns): values are cut off at 1


class TimeBins(NamedTuple):
    number: int
    width: float
    per_visit: bool


@dataclass(frozen=True)
class InputColumn:
    """An input column, as the matrix holds it."""

    column: Column
    timed: bool
    loss: AnyLoss
    bins: int  # 0 for a column that is not used
    levels: tuple[int, ...]  # in the order of their coding; empty where the value itself is held

    @property
    def coding(self) -> Coding:
        return self.loss.coding(self.column)

    @property
    def width(self) -> int:
        if not self.bins:
            return 0
        if not self.levels:
            return 1
        return len(self.levels) - 1 if self.coding == Coding.CHOICES else len(self.levels)


class LossRun(NamedTuple):
    loss: AnyLoss
    options: Options
    span: slice


@dataclass(frozen=True)
class MatrixLayout:
    sources: tuple[InputColumn, ...]  # the record's columns, then the visits'
    bins: TimeBins

    @classmethod
    def fit(cls, inputs: Cohort, params: GlrmParams) -> Self:
        tables = (inputs.records, inputs.visits)
        named = {name.strip().casefold(): loss for name, loss in params.losses.items()}
        known = {column.name.strip().casefold() for table in tables for column in table.columns}
        for name in params.losses:
            if name.strip().casefold() not in known:
                raise ModelError(f"`losses` names '{name}', which is not an input column of the dataset")
        bins = _choose_bins(inputs, params)
        sources = []
        for table, ranks in zip(tables, _frequency_ranks(tables), strict=True):
            timed = table is inputs.visits
            for column, rank, (_, values) in zip(table.columns, ranks.tolist(), table.each_stored(), strict=True):
                loss = named.get(column.name.strip().casefold()) or params.type_losses.get(column.type)
                loss = loss or _DEFAULT_LOSSES["boolean" if column.type == "code" and not timed else column.type]
                if column.type not in loss.suits:
                    raise ModelError(f"the {loss.name} loss does not suit '{column.name}', which is {column.type}")
                own_bins = bins.number if timed and rank < params.max_binned_codes else 1
                if len(values) == 0 or rank >= params.max_codes:
                    own_bins = 0
                sources.append(InputColumn(column, timed, loss, own_bins, _order_levels(column, values, loss)))
        layout = cls(tuple(sources), bins)
        if not layout.width:
            raise ModelError("there is nothing to fit: no input column holds a value that could vary")
        return layout

    @cached_property
    def _ordered(self) -> list[tuple[tuple[str, Options], int]]:
        """Columns that share a loss lie side by side, so that one loop evaluates them."""
        return sorted(((repr(s.loss), s.loss.options(s.column)), j) for j, s in enumerate(self.sources) if s.width)

    @cached_property
    def spans(self) -> list[slice]:
        """Each source's columns: those of its first bin, then those of the next."""
        spans, end = [slice(0, 0)] * len(self.sources), 0
        for _, j in self._ordered:
            spans[j] = slice(end, end + self.sources[j].bins * self.sources[j].width)
            end = spans[j].stop
        return spans

    @cached_property
    def width(self) -> int:
        return sum(source.bins * source.width for source in self.sources)

    @cached_property
    def loss_runs(self) -> list[LossRun]:
        runs = []
        for (_, options), group in groupby(self._ordered, key=lambda keyed: keyed[0]):
            members = [j for _, j in group]
            span = slice(self.spans[members[0]].start, self.spans[members[-1]].stop)
            runs.append(LossRun(self.sources[members[0]].loss, options, span))
        return runs

    @cached_property
    def runs(self) -> Runs:
        return Runs(
            starts=np.array([run.span.start for run in self.loss_runs] + [self.width], np.int64),
            formulas=np.array([FORMULAS.index(type(run.loss).formula) for run in self.loss_runs], np.int64),
            options=np.array([run.options for run in self.loss_runs], float),
        )

    @cached_property
    def index(self) -> ColumnIndex:
        exposures, flags = np.full(self.width, NOTHING, np.int64), np.zeros(self.width, bool)
        for source, span in zip(self.sources, self.spans, strict=True):
            flags[span] = source.coding == Coding.FLAG
            if source.column.sparse:
                in_visits = EACH_BIN + np.arange(source.bins) if source.bins > 1 else ALL_VISITS
                exposures[span] = in_visits if source.timed else RECORD
        return ColumnIndex(
            firsts=np.array([span.start for span in self.spans], np.int64),
            widths=np.array([source.width for source in self.sources], np.int64),
            bins=np.array([source.bins for source in self.sources], np.int64),
            codings=np.array([source.coding for source in self.sources], np.int64),
            level_starts=starts_of(np.array([len(source.levels) for source in self.sources], np.int64)),
            positions=np.concatenate([np.argsort(source.levels) for source in self.sources]),
            exposures=exposures,
            flags=flags,
        )

    @property
    def n_features(self) -> int:
        return int(self.index.bins.sum())

    @cached_property
    def features(self) -> Ints:
        """For each column of the matrix, the feature that it is part of: a source in one of its time bins."""
        features, firsts = np.empty(self.width, np.int64), starts_of(self.index.bins)
        for j, (source, span) in enumerate(zip(self.sources, self.spans, strict=True)):
            features[span] = firsts[j] + np.arange(source.bins).repeat(source.width)
        return features

    def link(self, values: Floats) -> Floats:
        """The entries of XY that would fit these values of the matrix best."""
        return np.hstack([loss.link(values[..., span], options) for loss, options, span in self.loss_runs])

    def predict(self, u: Floats) -> Floats:
        """The inverse of `link`: the value, rate or chance in each column of the matrix."""
        return np.hstack([loss.predict(u[:, span].copy(), options) for loss, options, span in self.loss_runs])

    def matrix(self, inputs: Cohort, rows: slice = slice(None)) -> Matrix:
        first, end, _ = rows.indices(len(inputs))
        cells = inputs.records.cells, inputs.visits.cells
        return _fill(*cells, inputs.timeline, first, end, len(inputs.records.columns), self.index, self.bins)

    def sample(self, inputs: Cohort, max_cells: int, rng: np.random.Generator) -> Cohort:
        """As many patients as fit, in random order, so that the first rows are a random sample too."""
        return inputs.take(rng.permutation(len(inputs))[: max(max_cells // self.width, 2)])

    def hide(self, matrix: Matrix, hidden: Bools) -> Matrix:
        """`hidden` is (patients, features), so that a category's columns go together."""
        return Matrix(matrix.values, matrix.weights * ~np.take(hidden, self.features, axis=1))


def _order_levels(column: Column, values: Floats, loss: AnyLoss) -> tuple[int, ...]:
    """Rarest first, which makes the commonest level the one that the others are set against."""
    if loss.coding(column) in (Coding.VALUE, Coding.FLAG):
        return ()
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    unseen = sorted(set(range(len(column.levels))) - set(levels.tolist()))
    return (*unseen, *levels[np.argsort(counts, kind="stable")].astype(int).tolist())


def _frequency_ranks(tables: tuple[Table, Table]) -> list[Ints]:
    """Each code's rank among all codes, from 0 for the commonest. Other columns get -1."""
    counts = np.concatenate([np.bincount(table.cells.columns, minlength=len(table.columns)) for table in tables])
    codes = np.flatnonzero([column.type == "code" for table in tables for column in table.columns])
    ranks = np.full(len(counts), -1)
    ranks[codes[np.argsort(-counts[codes], kind="stable")]] = np.arange(len(codes))
    return np.split(ranks, [len(tables[0].columns)])


def _choose_bins(inputs: Cohort, params: GlrmParams) -> TimeBins:
    """By default a typical patient has two visits or more in each bin, and the bins span 95% of the later visits."""
    later = inputs.timeline.times[inputs.timeline.times > 0]
    span = float(np.quantile(later, 0.95, method="higher")) if len(later) else 0.0
    if not math.isfinite(span):
        raise ModelError("the times of the visits lie too far apart to be put in bins")
    span = span and min(span, common_reach(inputs.timeline))
    if params.time_bins or not span:
        number = params.time_bins or 1
    elif params.bin_width:
        number = int(min(span / params.bin_width, 199)) + 1
    else:
        lengths = np.diff(inputs.timeline.starts)
        number = int(np.clip(np.median(lengths[lengths > 0]) // 2, 2, 6))
    return TimeBins(number, float(params.bin_width or span / number or 1), params.code_counts == "per_visit")


@vector_kernel
def bin_of(time: float, width: float, bins: int) -> int:
    return int(min(time / width, bins - 1.0)) if time > 0 else 0


@vector_kernel
def _fill(
    records: Csr,
    visits: Csr,
    timeline: Timeline,
    first: int,
    end: int,
    n_static: int,
    index: ColumnIndex,
    bins: TimeBins,
) -> Matrix:
    """The rows of the patients from `first` up to `end`."""
    shape = end - first, len(index.exposures)
    matrix = Matrix(np.zeros(shape, np.float32), np.zeros(shape, np.float32))
    exposure = np.zeros(EACH_BIN + bins.number)
    exposure[RECORD] = 1
    for patient in range(first, end):
        sums, counts = matrix.values[patient - first], matrix.weights[patient - first]
        exposure[ALL_VISITS:] = 0 if bins.per_visit else 1
        for cell in range(records.starts[patient], records.starts[patient + 1]):
            _add(index, records.columns[cell], 0, records.values[cell], sums, counts)
        for visit in range(timeline.starts[patient], timeline.starts[patient + 1]):
            time_bin = bin_of(timeline.times[visit], bins.width, bins.number)
            if bins.per_visit:
                exposure[ALL_VISITS] += 1
                exposure[EACH_BIN + time_bin] += 1
            for cell in range(visits.starts[visit], visits.starts[visit + 1]):
                _add(index, n_static + visits.columns[cell], time_bin, visits.values[cell], sums, counts)
        for j, span in enumerate(index.exposures):
            count = counts[j] + exposure[span]
            sums[j] = min(sums[j] / count, 1.0 if index.flags[j] else _LARGEST) if count > 0 else 0.0
            # Repeated measurements are far from independent, so a bin's mean counts once.
            counts[j] = min(count, 1.0) if span == NOTHING else max(count, 0.0)
    return matrix


@in_place_kernel
def _add(index: ColumnIndex, column: int, time_bin: int, value: float, sums: Floats, counts: Floats) -> None:
    width, coding = index.widths[column], index.codings[column]
    if width == 0:
        return
    first = index.firsts[column] + width * min(time_bin, index.bins[column] - 1)
    if np.isnan(value):
        counts[first] -= 0 if index.exposures[first] == NOTHING else 1
    elif coding == Coding.VALUE or coding == Coding.FLAG:
        sums[first] += min(max(value, -_LARGEST), 1.0 if coding == Coding.FLAG else _LARGEST)
        counts[first] += 1 if index.exposures[first] == NOTHING else 0
    elif 0 <= value < index.level_starts[column + 1] - index.level_starts[column]:
        position = index.positions[index.level_starts[column] + int(value)]
        for asked in range(width if coding == Coding.ONE_HOT else min(position + 1, width)):
            sums[first + asked] += 1 if asked == position else 0
            counts[first + asked] += 1
