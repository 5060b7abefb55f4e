"""A column of text cells, kept as its distinct texts. Work on those is cheap, and a cell takes a byte or two."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from app.ingest.values.spelling import MISSING
from models.numerics.arrays import Bools, Ints


@dataclass(frozen=True)
class Texts:
    labels: pl.Series  # trimmed, distinct, and each in use; empty for a cell that holds nothing
    index: Ints  # for each cell, its label

    @staticmethod
    def of(cells: pl.Series | Iterable[str | None]) -> "Texts":
        series = cells if isinstance(cells, pl.Series) else pl.Series(list(cells), dtype=pl.String)
        series = series.fill_null("") if series.has_nulls() else series
        coded = series.cast(pl.Categorical(pl.Categories.random()))
        codes = coded.to_physical().to_numpy().view(np.int32)
        used, index = renumber(codes, int(codes.max(initial=0)) + 1)
        examples = np.empty(len(used), np.int64)
        examples[index] = np.arange(len(index))
        labels = coded.gather(examples).cast(pl.String)
        texts, trimmed = Texts(labels, index), labels.str.strip_chars()
        return texts if trimmed.equals(labels) else texts.relabel(trimmed)

    @staticmethod
    def join(parts: list["Texts"]) -> "Texts":
        if len(parts) == 1:
            return parts[0]
        merged = Texts.of(pl.concat([part.labels for part in parts]))
        moves = np.split(merged.index, np.cumsum([len(part.labels) for part in parts[:-1]]))
        return Texts(merged.labels, np.concatenate([move[part.index] for move, part in zip(moves, parts, strict=True)]))

    def __len__(self) -> int:
        return len(self.index)

    @cached_property
    def filled(self) -> Bools:
        return self.where(self.labels.str.len_bytes().to_numpy() > 0)

    def where(self, labels: pl.Series | Bools) -> Bools:
        """From a truth for each label, one for each cell."""
        return np.asarray(labels, bool)[self.index]

    def cells(self) -> pl.Series:
        """Null where a cell holds nothing."""
        return self.labels.replace("", None).gather(self.index)

    def relabel(self, labels: pl.Series | Iterable[str | None]) -> "Texts":
        merged = Texts.of(labels)
        return Texts(merged.labels, merged.index[self.index])

    def take(self, rows: Ints | Bools) -> "Texts":
        used, index = renumber(self.index[rows], len(self.labels))
        return Texts(self.labels.gather(used), index)

    def paired(self, other: "Texts") -> tuple[list[tuple[str, str]], Ints]:
        """The distinct pairs of two columns' texts, and for each row its pair."""
        width = max(len(other.labels), 1)
        pairs, index = renumber(self.index.astype(np.int64) * width + other.index, len(self.labels) * width)
        return list(zip(self.labels.gather(pairs // width), other.labels.gather(pairs % width), strict=True)), index


def renumber(numbers: Ints, bound: int) -> tuple[Ints, Ints]:
    """The distinct ones of these numbers from 0 up to `bound`, and the place of each number among them."""
    if bound > 8 * len(numbers):
        used, places = np.unique(numbers, return_inverse=True)
        return used, _narrow(places, len(used))
    in_use = np.zeros(bound, bool)
    in_use[numbers] = True
    return np.flatnonzero(in_use), _narrow(np.cumsum(in_use) - 1, int(in_use.sum()))[numbers]


def is_missing(labels: pl.Series, *more: str) -> Bools:
    return labels.str.to_lowercase().is_in([*MISSING, *more]).to_numpy()


def _narrow(index: Ints, n_labels: int) -> Ints:
    return index.astype(np.min_scalar_type(-n_labels - 1))
