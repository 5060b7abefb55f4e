"""What every reader yields: rows that each have a patient and perhaps a time, and facts about them."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from app import limits
from app.errors import InputError
from app.ingest.codes.labels import LabelCollector
from app.ingest.options import DateOrder, DecimalMark, FileOptions, TableFindings
from app.ingest.values.cells import Cells
from models.numerics.arrays import Floats, Ints

Layout = Literal["table", "visits", "events"]

ROW_ID = "row-"  # before the number of a patient without an id, so that it never passes for one


class SourceField(NamedTuple):
    name: str
    rows: Ints
    cells: Cells  # for each of `rows`
    numeric: bool = False  # its format says so, as JSON's numbers do
    unit: str | None = None


@dataclass(frozen=True)
class SourceTable:
    name: str
    layout: Layout
    ids: Cells  # for each row
    times: Floats  # for each row; NaN if static
    dated: bool
    fields: list[SourceField]
    codes: SourceField
    place: Callable[[int], str]  # names a row in an error
    # The decimal mark of a file that people wrote. A strict format has no such thing, and no spellings of "missing".
    mark: Callable[[], DecimalMark | None] | None = None
    key_columns: dict[str, str] = field(default_factory=dict)  # by the option that would name each
    unread: list[str] = field(default_factory=list)  # columns that the layout has no use for
    has_ids: bool = True
    numbered_ids: list[str] | None = None  # where only some patients have ids, the row numbers that the rest got
    cell_place: str = "{row}, column '{name}'"
    findings: TableFindings | None = None  # of a table

    @property
    def own(self) -> FileOptions:
        """The options that hold for this file alone."""
        return self.findings.options if self.findings else FileOptions()


class RowPositions(NamedTuple):
    """Where each row of a source belongs."""

    patients: Ints
    visits: Ints  # -1 if static


class ColumnPart(NamedTuple):
    source: SourceTable
    rows: RowPositions
    field: SourceField


def rows_of(parts: list[ColumnPart]) -> RowPositions:
    patients = np.concatenate([rows.patients[field.rows] for _, rows, field in parts])
    return RowPositions(patients, np.concatenate([rows.visits[field.rows] for _, rows, field in parts]))


def checked_name(name: str, place: str) -> str:
    if not name or len(name) > limits.NAME_LENGTH or "\0" in name:
        raise InputError(f"{place}: a name is empty, over {limits.NAME_LENGTH} characters, or holds a NUL character")
    return name


@dataclass
class Notes:
    """What was read, and whatever was left out or changed."""

    read: Counter[str] = field(default_factory=Counter)
    dropped: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)
    labels: LabelCollector = field(default_factory=LabelCollector)
    # Those that the files showed.
    date_orders: set[DateOrder] = field(default_factory=set)
    decimal_marks: set[DecimalMark] = field(default_factory=set)
    missing_codes: dict[str, list[str]] = field(default_factory=dict)  # by column
    empty_columns: set[str] = field(default_factory=set)
    order: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # the cohort's patients, as they first appear

    def drop(self, reason: str, count: int) -> None:
        if count:
            self.dropped[reason] += count
