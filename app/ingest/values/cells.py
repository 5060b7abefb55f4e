"""A column, dictionary-encoded: work on its distinct values is cheap, and a cell takes a byte or two."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from app.ingest.values.spelling import MISSING
from models.numerics.arrays import Bools, Floats, Ints

# Dates count in milliseconds since 1970, and durations and clock times in milliseconds.
# A number that a value label stands for is `coded`.
CellKind = Literal["number", "date", "duration", "coded"]

ROUNDED_ID = r"^-?\d[.,]\d+[eE]\+\d+$"

_MISSING = f"(?i)^(?:{'|'.join(map(pl.escape_regex, sorted(MISSING)))})$"
_FIRST_DATE, _LAST_DATE = np.array(["0001-01-01", "9999-12-31T23:59:59.999"], "datetime64[ms]").astype(np.int64)


@dataclass(frozen=True)
class Cells:
    """Every distinct value has a `label`, which serves as an id, code or level. One that its format typed also has
    its value in a column named for its kind, and then its label is never parsed."""

    distinct: pl.DataFrame  # each row is in use
    index: Ints  # for each cell, its row of `distinct`

    @staticmethod
    def of(labels: pl.Series | Iterable[str | None], **typed: pl.Series) -> "Cells":
        """`typed` has each cell's value under its kind, and null for a cell of another kind."""
        labels = labels if isinstance(labels, pl.Series) else pl.Series(list(labels), dtype=pl.String)
        labels = labels.fill_null("") if labels.has_nulls() else labels
        coded = labels if labels.dtype == pl.Categorical else labels.cast(pl.Categorical(pl.Categories.random()))
        codes = coded.to_physical().to_numpy().view(np.int32)
        for values in typed.values():
            if values.has_nulls():  # the number 1.015 and the text 1.015 may differ
                codes = 2 * codes + values.is_null().to_numpy()
        used, index = renumber(codes, int(codes.max(initial=0)) + 1)
        examples = np.empty(len(used), np.int64)
        examples[index] = np.arange(len(index))
        labels = coded.gather(examples).cast(pl.String)
        typed = {kind: values.gather(examples).cast(pl.Float64) for kind, values in typed.items()}
        cells = Cells(pl.DataFrame({"label": labels, **typed}), index)
        trimmed = labels.str.strip_chars() if cells.has_text else labels
        return cells if trimmed.equals(labels) else cells.relabel(trimmed, **typed)

    @staticmethod
    def of_typed(column: pl.Series) -> "Cells":
        if column.dtype == pl.Duration:
            return Cells.of_durations(column.dt.total_milliseconds().cast(pl.Float64).to_numpy())
        labels = as_labels(column)
        if column.dtype.is_numeric():
            numbers = as_floats(column)
            return Cells.of(labels, number=numbers.set(numbers.is_infinite().fill_null(False), None))
        if column.dtype == pl.Time:
            return Cells.of(labels, duration=column.cast(pl.Duration("ms")).cast(pl.Int64))
        if column.dtype in (pl.Date, pl.Datetime):
            dates = column.dt.epoch("ms")
            return Cells.of(labels, date=dates.set(~dates.is_between(_FIRST_DATE, _LAST_DATE).fill_null(True), None))
        return Cells.of(labels)

    @staticmethod
    def of_dates(milliseconds: Floats) -> "Cells":
        """One that lies outside the calendar stays as the text of its number."""
        whole = pl.Series(milliseconds.round(), nan_to_null=True)
        dates = whole.set(~whole.is_between(_FIRST_DATE, _LAST_DATE).fill_null(True), None).cast(pl.Int64)
        labels = dates.cast(pl.Datetime("ms")).cast(pl.String).str.strip_suffix(".000").str.strip_suffix(" 00:00:00")
        return Cells.of(labels.fill_null(whole.cast(pl.String)), date=dates)

    @staticmethod
    def of_durations(milliseconds: Floats) -> "Cells":
        whole = pl.Series(milliseconds.round(), nan_to_null=True).cast(pl.Int64, strict=False)
        return Cells.of(duration_labels(whole), duration=whole)

    @staticmethod
    def stacked(parts: list["Cells"]) -> "Cells":
        """One below the other, each value with its type."""
        starts = np.cumsum([0, *(len(part.labels) for part in parts)])
        index = np.concatenate([part.index + start for part, start in zip(parts, starts[:-1], strict=True)])
        distinct = pl.concat([part.distinct for part in parts], how="diagonal")
        typed = {kind.name: kind for kind in distinct.drop("label")}
        return Cells(distinct, index).relabel(distinct["label"], **typed)

    @staticmethod
    def concat(parts: list["Cells"]) -> "Cells":
        """By their labels alone."""
        if len(parts) == 1 and parts[0].distinct.width == 1:
            return parts[0]
        merged = Cells.of(pl.concat([part.labels for part in parts]))
        moves = np.split(merged.index, np.cumsum([len(part.labels) for part in parts[:-1]]))
        index = np.concatenate([move[part.index] for move, part in zip(moves, parts, strict=True)])
        return Cells(merged.distinct, index)

    def __len__(self) -> int:
        return len(self.index)

    @cached_property
    def labels(self) -> pl.Series:
        """Trimmed, and empty for a cell that holds nothing."""
        return self.distinct["label"]

    @cached_property
    def filled(self) -> Bools:
        return self.where(self.labels.str.len_bytes().to_numpy() > 0)

    @cached_property
    def has_text(self) -> bool:
        """Other than plain numbers. This is much quicker than a search by pattern, which counts in a wide table."""
        return bool(self.labels.cast(pl.Float64, strict=False).null_count() > (self.labels == "").sum())

    def typed(self, kind: CellKind) -> Floats:
        """For each label, its value if it came as this kind, or else NaN."""
        if kind not in self.distinct.columns:
            return np.full(self.distinct.height, np.nan)
        return self.distinct[kind].to_numpy().copy()

    def values(self, kind: CellKind, parse: Callable[[pl.Series], Floats]) -> Floats:
        """For each label, its value as it came, or else as it is parsed."""
        values = self.typed(kind)
        if (untyped := np.isnan(values)).any():
            values[untyped] = parse(self.labels if untyped.all() else self.labels.filter(untyped))
        return values

    def where(self, labels: pl.Series | Bools) -> Bools:
        """From a truth for each label, one for each cell."""
        return np.asarray(labels, bool)[self.index]

    def to_series(self) -> pl.Series:
        """Each cell's label, and null where it holds nothing."""
        return self.labels.replace("", None).gather(self.index)

    def relabel(self, labels: pl.Series | Iterable[str | None], **typed: pl.Series) -> "Cells":
        merged = Cells.of(labels, **typed)
        return Cells(merged.distinct, merged.index[self.index])

    def replaced(self, labels: Bools, new: "Cells") -> "Cells":
        """`new` has a cell for each of these labels."""
        both = Cells.stacked([Cells(self.distinct, np.arange(len(labels))), new])
        return both.take(np.where(labels, len(labels) + np.cumsum(labels) - 1, np.arange(len(labels)))[self.index])

    def take(self, rows: Ints | Bools) -> "Cells":
        used, index = renumber(self.index[rows], self.distinct.height)
        return Cells(self.distinct if len(used) == self.distinct.height else self.distinct[used], index)

    def paired(self, other: "Cells") -> tuple[list[tuple[str, str]], Ints]:
        """The distinct pairs of two columns' labels, and for each row its pair."""
        width = max(len(other.labels), 1)
        pairs, index = renumber(self.index.astype(np.int64) * width + other.index, len(self.labels) * width)
        return list(zip(self.labels.gather(pairs // width), other.labels.gather(pairs % width), strict=True)), index


def as_labels(column: pl.Series) -> pl.Series:
    """pandas turns whole numbers into floats once one is missing, and ids must still join. A float that is too large
    to tell one whole number from the next gets scientific notation, which is refused in an id."""
    if not column.dtype.is_float():
        return column.cast(pl.String)
    column = column.fill_nan(None)
    labels = column.cast(pl.String).str.strip_suffix(".0")
    inexact = (column.abs() >= 2 ** (24 if column.dtype == pl.Float32 else 53)).arg_true()
    if len(inexact):
        labels.scatter(inexact, [np.format_float_scientific(one, trim="0") for one in column[inexact].to_numpy()])
    return labels


def duration_labels(milliseconds: pl.Series) -> pl.Series:
    """As 47:30:00."""
    size = milliseconds.abs()
    parts = ((size // 60_000 % 60, 2), (size // 1000 % 60, 2), (size % 1000, 3))
    minute, second, rest = (part.cast(pl.String).str.zfill(width) for part, width in parts)
    sign = (milliseconds < 0).replace_strict({True: "-", False: ""}, default=None, return_dtype=pl.String)
    return (sign + (size // 3_600_000).cast(pl.String) + ":" + minute + ":" + second + "." + rest).str.strip_suffix(
        ".000"
    )


def as_floats(column: pl.Series) -> pl.Series:
    """Widened by way of its decimal digits, the single-precision 1.4 is 1.4, and not 1.39999998."""
    widened = column.cast(pl.String) if column.dtype in (pl.Float16, pl.Float32, pl.Decimal) else column
    return widened.cast(pl.Float64, strict=False).fill_nan(None)


def renumber(numbers: Ints, bound: int) -> tuple[Ints, Ints]:
    """The distinct ones of these numbers from 0 up to `bound`, and the place of each number among them."""
    if bound > 8 * len(numbers):
        used, places = np.unique(numbers, return_inverse=True)
        return used, _narrow(places, len(used))
    in_use = np.zeros(bound, bool)
    in_use[numbers] = True
    return np.flatnonzero(in_use), _narrow(np.cumsum(in_use) - 1, int(in_use.sum()))[numbers]


def is_missing(labels: pl.Series, *more: str) -> Bools:
    missing = labels.str.contains(_MISSING).to_numpy()
    return missing | labels.str.to_lowercase().is_in(more).to_numpy() if more else missing


def _narrow(index: Ints, n_labels: int) -> Ints:
    return index.astype(np.min_scalar_type(-n_labels - 1))
