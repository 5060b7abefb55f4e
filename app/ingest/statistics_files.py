"""The files of SAS, SPSS and Stata."""

import io
import re

import polars as pl

from app.errors import InputError
from app.ingest.packing import File
from app.ingest.sheet import Sheet, check_size

_XPORT_RECORD = 80
_READERS = {
    "read_sas7bdat": re.compile(rb"\0{12}\xc2\xea\x81\x60"),
    "read_xport": re.compile(rb"HEADER RECORD\*{7}LIB"),
    "read_sav": re.compile(rb"\$FL[23]"),
    "read_dta": re.compile(rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01"),
}


def is_statistics_file(content: bytes) -> bool:
    return any(start.match(content) for start in _READERS.values())


def read_statistics_file(file: File) -> Sheet:
    import pyreadstat

    reader = next(name for name, start in _READERS.items() if start.match(file.content))
    read = getattr(pyreadstat, reader)
    damaged = InputError(f"{file.name} is a SAS, SPSS or Stata file that is cut short or corrupt")
    # A transport file does not state its number of rows, but is made of whole records.
    if reader == "read_xport" and len(file.content) % _XPORT_RECORD:
        raise damaged
    try:
        _, about = read(io.BytesIO(file.content), metadataonly=True, output_format="dict")
        check_size(about.number_columns, about.number_rows or 0, file.name)
        frame, about = read(io.BytesIO(file.content), output_format="polars")
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError, TypeError):
        raise damaged from None
    labels = about.variable_value_labels
    return Sheet.of(pl.DataFrame([_labelled(column, labels.get(column.name, {})) for column in frame]), file.name)


def _labelled(column: pl.Series, labels: dict[float | str, str]) -> pl.Series:
    """Numbers that all have labels stand for categories. Where only some have, such as a scale's ends, they stay."""
    if not labels or not set(column.drop_nulls().unique()) <= labels.keys():
        return column
    return pl.Series(column.name, [labels.get(value) for value in column], pl.String)
