"""A table whose columns have a published meaning."""

from dataclasses import replace

import numpy as np
import polars as pl

from app.ingest.assembly.source import Notes
from app.ingest.formats.sheet import Sheet
from app.ingest.options import ReadOptions
from app.ingest.standards.histories import TIME
from app.ingest.values.cells import Cells, is_missing
from app.ingest.values.numbers import read_numbers
from app.ingest.values.times import read_dates

_EMPTY = pl.DataFrame({"label": [""]})


class KnownTable:
    """Its columns go by lower-case names, and one that it lacks is null."""

    def __init__(self, sheet: Sheet, options: ReadOptions, notes: Notes) -> None:
        self.sheet = replace(sheet, columns={name.lower(): cells for name, cells in sheet.columns.items()})
        self.options, self.notes = options, notes

    def cells(self, *names: str) -> Cells:
        """The first of these columns that the table has."""
        found = (self.sheet.columns[name] for name in names if name in self.sheet.columns)
        return next(found, Cells(_EMPTY, np.zeros(len(self.sheet), np.int8)))

    def text(self, *names: str) -> pl.Series:
        cells = self.cells(*names)
        return cells.labels.set(pl.Series(is_missing(cells.labels)), None).gather(cells.index)

    def number(self, name: str) -> pl.Series:
        cells = self.cells(name)
        if cells.labels.str.contains(r"\d,\d").any():
            place = f"{self.sheet.name}, column '{name}'"
            given = ~is_missing(cells.labels)
            numbers, _ = read_numbers(cells, given, lambda: self.sheet.mark_under(self.options), place)
        else:
            numbers = cells.values("number", lambda texts: texts.cast(pl.Float64, strict=False).to_numpy())
        return pl.Series(numbers, nan_to_null=True).gather(cells.index)

    def dates(self, name: str, unknown: str | None = None) -> pl.Series:
        """Null also where a cell matches the pattern `unknown`."""
        cells = self.cells(name)
        given = ~is_missing(cells.labels)
        if unknown:
            given &= ~cells.labels.str.contains(unknown).to_numpy()
        dates = read_dates(cells, given, self.options, self.notes, f"{self.sheet.name}, column '{name}'")
        self.sheet.refuse(cells.where(np.isnan(dates) & given), name, "this is not a date")
        return pl.Series(dates, nan_to_null=True).cast(pl.Int64).cast(TIME).gather(cells.index)
