"""What a model answers, whether it is in this process or on a server."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from app.analysis.assignment_table import remarks_on
from app.local import write_whole
from models.numerics.arrays import Floats, Ints
from phenoserve.data import Data, like
from phenoserve.errors import warn

NO_SUBTYPE = -1

# Any large batch has some of these, and the probabilities show the first.
_ROUTINE_FLAGS = ("ambiguous", "out_of_distribution")


class ModelVerbs(ABC):
    """Each answer has a row for each patient, in the order in which they first appear in the data."""

    @abstractmethod
    def _assignments(self, data: Data, options: Mapping[str, Any]) -> pl.DataFrame: ...

    @abstractmethod
    def to_bytes(self) -> bytes:
        """The model's file, which holds no patient's row."""

    def assign(self, X: Data, **options: Any) -> Any:
        """A data frame of ids, subtypes, probabilities and flags. The data is read as the training data was, but for
        any `options`."""
        return like(X, self._assignments(X, options))

    def predict(self, X: Data) -> Ints:
        """Each patient's subtype, or -1 for one who is not eligible, has no data or cannot be read."""
        return labels_of(self._with_warnings(X))

    def predict_proba(self, X: Data) -> Floats:
        """A column for each subtype. NaN for a patient without one."""
        return self._with_warnings(X).select(cs.starts_with("probability_")).to_numpy(order="c", writable=True)

    def transform(self, X: Data) -> Floats:
        """Each patient's embedding. NaN for a patient without a subtype."""
        table = self._with_warnings(X)
        embedding = table.select(cs.starts_with("embedding_"))
        return embedding.to_numpy(order="c", writable=True) if embedding.width else np.empty((len(table), 0))

    def save(self, path: str | PathLike[str]) -> None:
        """For `Subtyper.load`, `Client.push` and `phenoserve assign`."""
        write_whole(Path(path).expanduser(), self.to_bytes())

    def _with_warnings(self, data: Data) -> pl.DataFrame:
        """An array has no room for flags."""
        table = self._assignments(data, {})
        warn(remarks_on(table, _ROUTINE_FLAGS))
        return table


def labels_of(table: pl.DataFrame) -> Ints:
    return table["subtype"].fill_null(NO_SUBTYPE).to_numpy(writable=True)
