"""One file of a known export, read as its declaration says."""

import re

import polars as pl

from app.ingest.assembly.source import Notes
from app.ingest.codes.systems import column_name
from app.ingest.options import EVERY_COLUMN, ReadOptions
from app.ingest.relational.recognition import Match
from app.ingest.relational.schema import Export, Facts, whole
from app.ingest.standards.histories import TIME
from app.ingest.standards.known_table import KnownTable
from app.ingest.tables.layouts import checked_ids
from app.ingest.values.times import milliseconds_in

# A year or a month. To put it at its first day would let what came later into a study's window.
_PARTIAL_DATE = r"^(19|2\d)\d\d(-\d\d)?$|^\d{4}--|^--"


class Rows(KnownTable):
    def __init__(self, export: Export, match: Match, options: ReadOptions, notes: Notes) -> None:
        super().__init__(match.sheet, options, notes)
        self.export, self.match, self.table = export, match, match.table

    def ids(self) -> pl.Series:
        return checked_ids(self.match.sheet, self.match.patient_in(self.export)).to_series().alias("id")

    def key(self, name: str) -> pl.Series:
        return self.evaluate(whole(name)).alias("key")

    def evaluate(self, expression: pl.Expr | str | None) -> pl.Series:
        """For each row. A text is a constant."""
        if not isinstance(expression, pl.Expr):
            return pl.repeat(expression, len(self.sheet), dtype=pl.String, eager=True)
        texts = {name: self._text_of(name) for name in expression.meta.root_names()}
        frame = pl.DataFrame({"": self.sheet.row_numbers, **texts})
        return frame.with_columns(expression.alias("result"))["result"]

    def _text_of(self, name: str) -> pl.Series:
        return self.cells(name).to_series() if re.fullmatch(self.export.verbatim, name) else self.text(name)

    def holds(self, condition: pl.Expr) -> pl.Series:
        return self.evaluate(condition).fill_null(False)

    def first_time(self, columns: tuple[str, ...]) -> pl.Series:
        times = pl.repeat(None, len(self.sheet), dtype=TIME, eager=True)
        for name in columns:
            times = times.fill_null(self._offsets(name) if self.export.has_offsets else self.dates(name, _PARTIAL_DATE))
        return times.alias("time")

    def _offsets(self, name: str) -> pl.Series:
        minutes = self.number(name)
        unreadable = ~(minutes.abs() < 1e9).fill_null(False) | self.text(name).str.contains(r"\.\d{3}$")
        self.sheet.refuse(
            (self.text(name).is_not_null() & unreadable).to_numpy(), name, "this is not a plain number of minutes"
        )
        return (minutes * milliseconds_in("minutes")).cast(pl.Int64).cast(TIME)

    def own_times(self) -> pl.Series:
        times = self.first_time(self.table.time)
        return times.fill_null(pl.Series([0]).cast(TIME)) if self.table.starts_at_zero else times

    def births(self, written: pl.Expr) -> pl.Series:
        """A year or a month counts from its first day."""
        texts = self.evaluate(written)
        by_part = (texts + "-01-01").str.slice(0, 10).str.strptime(TIME, "%Y-%m-%d", strict=False)
        column = written.meta.output_name()
        return self.dates(column, _PARTIAL_DATE).fill_null(by_part) if written.meta.is_column() else by_part

    def names(self, facts: Facts) -> pl.Series:
        """Null for a row without a code. It also notes their labels."""
        parts = {"system": facts.system, "code": facts.code, "label": facts.label}
        frame = pl.DataFrame({part: self.evaluate(expression) for part, expression in parts.items()})
        is_dictionary = facts is self.table.names
        frame = frame.with_columns(id=None if is_dictionary else self.ids())
        used = frame if facts.when is None else frame.filter(self.holds(facts.when))
        names = {}
        holders = used.drop_nulls(["system", "code"]).group_by(*parts).agg(pl.col("id").n_unique())
        for system, code, label, n_patients in holders.rows():
            name = names[f"{system} {code}"] = column_name(system, code)
            if is_dictionary:
                self.notes.labels.add(name, label)
            else:
                self.notes.labels.add_recorded(name, label, n_patients)
        return (frame["system"] + " " + frame["code"]).replace_strict(names, default=None, return_dtype=pl.String)

    def results(self, facts: Facts, names: pl.Series) -> pl.DataFrame:
        results = {"number": self.number(facts.number or ""), "text": self.evaluate(facts.text)}
        frame = pl.DataFrame(results | {"unit": self.evaluate(facts.unit)})
        for column in self.options.missing_by_column():
            texts = list(self.options.missing_in(column))
            numbers = pl.Series(texts, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls().to_list()
            is_missing = pl.col("number").is_in(numbers) | pl.col("text").str.to_lowercase().is_in(texts)
            if column != EVERY_COLUMN:
                is_missing &= names.str.to_lowercase() == column.lower()
            frame = frame.with_columns(pl.when(~is_missing.fill_null(False)).then(pl.col("number", "text")))
        return frame
