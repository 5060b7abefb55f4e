"""Parquet. Arrow reads it, since Polars can abort the whole process on a corrupt page."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl

from app.errors import InputError
from app.ingest.formats.archives import File
from app.ingest.formats.sheet import Sheet, check_header, check_size
from app.ingest.values.cells import Cells

PARQUET = b"PAR1"


class ParquetFile:
    def __init__(self, file: File) -> None:
        from pyarrow import parquet

        self.name = file.name
        with self._refusing_damage():
            self._file = parquet.ParquetFile(io.BytesIO(file.content), page_checksum_verification=True)
            self._height: int = self._file.metadata.num_rows
            if not self._file.schema_arrow.names:
                raise InputError(f"{self.name} is empty")
            check_header(self._file.schema_arrow.names, self.name)
            self.schema = pl.DataFrame(self._file.schema_arrow.empty_table()).schema

    def read(self, columns: list[str]) -> pl.DataFrame:
        self._check(columns)
        with self._refusing_damage():
            table = self._file.read(columns).select(columns)
            table.validate(full=True)
            if table.num_rows != self._height:
                raise ValueError
            return pl.DataFrame(table)

    def slices(self, columns: list[str], n_rows: int) -> Iterator[pl.DataFrame]:
        """At least one, though it may be empty."""
        if self._height <= n_rows:
            yield self.read(columns)
            return
        self._check(columns)
        with self._refusing_damage():
            height = 0
            for batch in self._file.iter_batches(n_rows, columns=columns):
                batch.validate(full=True)
                height += batch.num_rows
                yield pl.DataFrame(batch.select(columns))
            if height != self._height:
                raise ValueError

    def _check(self, columns: list[str]) -> None:
        check_size(len(columns), self._height, self.name)
        for name in columns:
            if self.schema[name].is_nested() or self.schema[name] == pl.Object:
                raise InputError(f"{self.name}, column '{name}': a cell must hold one value, not a list or a structure")

    def sheet(self) -> Sheet:
        """A column at a time, so that the whole table is only ever held as its distinct values."""
        check_size(len(self.schema), self._height, self.name)
        with self._refusing_damage():
            columns = {name.strip(): Cells.of_typed(self.read([name])[name]) for name in self.schema}
        return Sheet(self.name, columns, np.arange(1, self._height + 1))

    @contextmanager
    def _refusing_damage(self) -> Iterator[None]:
        from pyarrow import ArrowException

        try:
            yield
        except (ArrowException, OSError, ValueError, KeyError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
            raise InputError(f"{self.name} is a Parquet file that is cut short or corrupt") from None
