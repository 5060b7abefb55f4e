"""One column's cells from every source, with what each distinct value means."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from app.errors import InputError
from app.ingest.assembly.source import SourceField, SourceTable
from app.ingest.values.cells import Cells, is_missing
from app.ingest.values.numbers import are_plain, plain_numbers, read_numbers
from app.ingest.values.spelling import level_key
from app.ingest.values.ucum import convert
from models.numerics.arrays import Bools, Floats, Ints, starts_of


@dataclass(frozen=True)
class ParsedCells(Cells):
    """A label may stand once for each source, since each has its own spellings."""

    numbers: Floats  # for each label; NaN if it is no number
    bounds: Bools  # for each label
    missing: Bools  # for each label
    place: Callable[[int], str]  # of a cell
    strict: bool  # from a format that has no spellings
    numeric: bool  # as its format says

    @classmethod
    def read(
        cls, source: SourceTable, field: SourceField, more_missing: frozenset[str], as_numbers: bool, unit: str | None
    ) -> Self:
        cells = field.cells
        numbers = cells.values("number", plain_numbers)
        bounds = np.zeros(len(numbers), bool)
        missing = _missing(cells.labels, numbers, more_missing) if source.mark else (cells.labels == "").to_numpy()
        if source.mark and as_numbers and not are_plain(cells, ~missing, numbers):
            numbers, bounds = read_numbers(cells, ~missing, source.mark, f"{source.name}, column '{field.name}'")
            missing = missing | _missing(cells.labels, numbers, more_missing)

        def place(cell: int) -> str:
            return source.cell_place.format(row=source.place(int(field.rows[cell])), name=field.name)

        numbers = np.where(missing, np.nan, numbers)
        if field.unit != unit:
            numbers = np.array([convert(number, field.unit, unit) for number in numbers.tolist()], float)
        return cls(cells.distinct, cells.index, numbers, bounds, missing, place, source.mark is None, field.numeric)

    @classmethod
    def stack(cls, parts: list[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        label_starts = starts_of(np.array([len(part.labels) for part in parts]))
        cell_starts = starts_of(np.array([len(part.index) for part in parts]))

        def place(cell: int) -> str:
            part = int(np.searchsorted(cell_starts, cell, "right")) - 1
            return parts[part].place(cell - int(cell_starts[part]))

        indexes = [part.index.astype(np.int64) + start for part, start in zip(parts, label_starts, strict=False)]
        return cls(
            distinct=pl.concat([part.distinct for part in parts], how="diagonal"),
            index=np.concatenate(indexes),
            numbers=np.concatenate([part.numbers for part in parts]),
            bounds=np.concatenate([part.bounds for part in parts]),
            missing=np.concatenate([part.missing for part in parts]),
            place=place,
            strict=any(part.strict for part in parts),
            numeric=any(part.numeric for part in parts),
        )

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.index, minlength=len(self.labels))

    @cached_property
    def keys(self) -> list[str]:
        return [level_key(label) for label in self.labels]

    @property
    def texts(self) -> Bools:
        """The labels that are neither numbers nor missing."""
        return np.isnan(self.numbers) & ~self.missing

    def count(self, labels: Bools) -> int:
        return int(self.counts[labels].sum())

    def first_place(self, labels: Bools) -> str:
        return self.place(int(np.argmax(labels[self.index])))

    def refuse(self, labels: Bools, cause: str) -> None:
        if labels.any():
            raise InputError(f"{self.first_place(labels)}: this {cause}")

    def places(self, labels: Bools) -> str:
        more = self.count(labels) - 1
        return self.first_place(labels) + (f" and {more} more" if more else "")


def _missing(labels: pl.Series, numbers: Floats, more: frozenset[str]) -> Bools:
    """However people spell it."""
    empty = (labels == "").to_numpy()
    if not more and not np.isnan(numbers[~empty]).any():
        return empty
    lowered = labels.str.to_lowercase()
    missing = is_missing(labels, *more)
    if more:
        missing = missing | np.isin(numbers, plain_numbers(pl.Series(list(more))))
    if not lowered.str.starts_with("+").any():  # beside + and ++, a dash is a grade
        missing = missing | (lowered == "-").to_numpy()
    # "None" is a grade of edema, but among numbers, or true and false, it is how Python writes a missing value.
    none = (lowered == "none").to_numpy()
    if (missing | none | ~np.isnan(numbers) | lowered.is_in(["true", "false"]).to_numpy()).all():
        missing = missing | (none & (~missing & ~none).any())
    return np.asarray(missing)
