"""A column of text cells, kept as its distinct texts. Work on those is cheap, and a cell takes a byte or two."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from models.arrays import Bools, Ints


@dataclass(frozen=True)
class Texts:
    labels: pl.Series  # trimmed, distinct, and each in use; empty for a cell that holds nothing
    index: Ints  # for each cell, its label

    @staticmethod
    def of(cells: pl.Series | Iterable[str | None]) -> "Texts":
        series = cells if isinstance(cells, pl.Series) else pl.Series(list(cells), dtype=pl.String)
        series = series.fill_null("") if series.has_nulls() else series
        labels = series.unique(maintain_order=True)
        index = series.cast(pl.Enum(labels)).to_physical().to_numpy()
        texts, trimmed = Texts(labels, _narrow(index, len(labels))), labels.str.strip_chars()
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
        index = self.index[rows]
        if len(self.labels) > 8 * len(index):
            used, index = np.unique(index, return_inverse=True)
        else:
            in_use = np.bincount(index, minlength=len(self.labels)) > 0
            used, index = np.flatnonzero(in_use), (np.cumsum(in_use) - 1)[index]
        return Texts(self.labels.gather(used), _narrow(index, len(used)))

    def paired(self, other: "Texts") -> tuple[list[tuple[str, str]], Ints]:
        """The distinct pairs of two columns' texts, and for each row its pair."""
        width = max(len(other.labels), 1)
        pairs, index = np.unique(self.index.astype(np.int64) * width + other.index, return_inverse=True)
        return list(zip(self.labels.gather(pairs // width), other.labels.gather(pairs % width), strict=True)), index


def _narrow(index: Ints, n_labels: int) -> Ints:
    return index.astype(np.min_scalar_type(-n_labels - 1))
