"""What every reader yields: rows that each have a patient and perhaps a time, and untyped facts about them."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import polars as pl

from app.ingest.options import DecimalMark
from models.arrays import Floats, Ints

Layout = Literal["table", "visits", "events"]


class Field(NamedTuple):
    name: str
    rows: Ints
    texts: pl.Series  # for each of `rows`; null if missing
    numeric: bool = False  # its format says so, as JSON's numbers do


@dataclass(frozen=True)
class Source:
    name: str
    layout: Layout
    ids: pl.Series  # for each row
    times: Floats  # for each row; NaN if static
    dated: bool
    fields: list[Field]
    codes: Field
    place: Callable[[int], str]  # names a row in an error
    # The decimal mark of a file that people wrote. A strict format has no such thing, and no spellings of "missing".
    mark: Callable[[], DecimalMark | None] | None = None
    key_columns: dict[str, str] = field(default_factory=dict)  # by the option that would name each
    unread: list[str] = field(default_factory=list)  # columns that the layout has no use for
    has_ids: bool = True


@dataclass
class Notes:
    """Whatever reading left out or changed."""

    dropped: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)

    def drop(self, reason: str, count: int) -> None:
        if count:
            self.dropped[reason] += count


def distinct(texts: pl.Series) -> tuple[pl.Series, Ints]:
    """The distinct texts, trimmed, and the index of each cell's text among them. Null counts as empty."""
    texts = texts.fill_null("")
    labels = texts.unique(maintain_order=True)
    return labels.str.strip_chars(), texts.cast(pl.Enum(labels)).to_physical().to_numpy().astype("int32")
