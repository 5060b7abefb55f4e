"""How an export is declared. Column names are in lower case, and a column that a file lacks is null."""

import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath

import polars as pl

from app.ingest.formats.sheet import Sheet


@dataclass(frozen=True)
class Facts:
    """One for each row: a code, or with `number` or `text` a measurement. The expressions see each cell as text."""

    system: str | pl.Expr
    code: pl.Expr
    label: pl.Expr | None = None
    number: str | None = None
    text: pl.Expr | None = None  # the result where there is no number
    unit: pl.Expr | None = None
    when: pl.Expr | None = None  # the rows that it is for; by default all
    is_outcome: bool = False  # and so static


@dataclass(frozen=True)
class Death:
    when: pl.Expr
    time: tuple[str, ...] = ()
    is_exact: bool = True  # or else it counts only if nothing else dates the death


@dataclass(frozen=True)
class Table:
    name: str
    signature: str  # columns that together tell it from the tables after it
    file: str = ""  # in the file's name, where another table has the same columns
    patient: str | None = None  # by default the export's

    time: tuple[str, ...] = ()  # a row's time is the first of these that it has
    starts_at_zero: bool = False  # its rows are what the export's offsets count from
    key: str | None = None  # names its rows, so that other tables can take their time from them
    known_as: str | None = None  # that key's name in the other tables, if it is another
    dated_by: tuple[str, ...] = ()  # such keys, for a row without a time of its own

    facts: tuple[Facts, ...] = ()
    names: Facts | None = None  # a dictionary's codes and labels
    drop: dict[str, pl.Expr] = field(default_factory=dict)  # rows, by reason
    derived_from: str | None = None  # it repeats that table, so it is read only without it

    sex: str | None = None
    birth: pl.Expr | None = None
    death: Death | None = None
    seen: tuple[str, ...] = ()  # the last sign of life
    followed_days: int = 0  # for so long after that, a death would be known

    record: str = ""  # a pattern for the static columns that are inputs
    outcomes: tuple[str, ...] = ()
    site: str | None = None
    others: str | None = None  # the rest of its columns. If they are listed, any that a user added is read

    @property
    def is_static(self) -> bool:
        """It has a row for each patient."""
        return self.sex is not None

    @property
    def has_patients(self) -> bool:
        """Unlike a dictionary, or a table that is not read."""
        return bool(self.facts or self.key or self.sex or self.death)

    def matches(self, sheet: Sheet) -> bool:
        is_named = self.file in PurePosixPath(sheet.name).name.lower()
        return is_named and set(map(str.lower, sheet.columns)).issuperset(self.signature.split())

    def has_times_in(self, sheet: Sheet) -> bool:
        return self.starts_at_zero or any(name.lower() in self.time for name in sheet.columns)

    def added_to(self, sheet: Sheet) -> list[str]:
        """The columns that the export is known not to have."""
        if self.others is None:
            return []
        own = {*self.signature.split(), *self.others.split(), *self.outcomes, self.site}
        return [name for name in sheet.columns if name.lower() not in own and not self.is_in_record(name)]

    def is_in_record(self, column: str) -> bool:
        return bool(re.fullmatch(self.record, column.lower()))


@dataclass(frozen=True)
class Export:
    name: str
    patient: str
    tables: tuple[Table, ...]  # the first that matches a file counts
    has_offsets: bool = False  # its times are minutes, and not dates
    person: str | None = None  # where one person can be several patients
    verbatim: str = ""  # a pattern for columns that are never empty, so that NA there is a code

    def table_of(self, sheet: Sheet) -> Table | None:
        return next((table for table in self.tables if table.matches(sheet)), None)


def whole(column: str) -> pl.Expr:
    """pandas writes whole numbers as 12.0 once one is missing."""
    return pl.col(column).str.strip_suffix(".0")


def unread(**signatures: str) -> tuple[Table, ...]:
    """Tables that are known and counted, but hold nothing for a model."""
    return tuple(Table(name, signature) for name, signature in signatures.items())


def with_pressures(system: str, code: pl.Expr, value: str) -> tuple[Facts, ...]:
    """Measurements, among which a blood pressure of 110/70 is two."""
    text = pl.col(value)
    pattern = r"^(\d{2,3})/(\d{2,3})$"
    is_pressure = (text.str.contains(pattern) & code.str.contains("(?i)pressure")).fill_null(False)
    halves = (
        Facts(system, code + f" {half}", code + f", {half}", text=text.str.extract(pattern, group), when=is_pressure)
        for group, half in enumerate(("systolic", "diastolic"), 1)
    )
    return (Facts(system, code, code, number=value, text=text, when=~is_pressure), *halves)
