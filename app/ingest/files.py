"""Recognising a file by its content, whatever its name."""

import gzip
import io
import zlib
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from app import limits
from app.errors import InputError, TooLargeError
from app.ingest.delimited import decode, read_delimited
from app.ingest.sheet import Sheet, check_header
from app.validation import parse_json

_GZIP, _PARQUET, _ZIP, _OLD_EXCEL = b"\x1f\x8b", b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_USUAL_COMPRESSION = 10


class File(NamedTuple):
    name: str
    content: bytes


class JsonFile(NamedTuple):
    name: str
    parsed: Any


def likely_size(head: bytes, size: int) -> int:
    """About how large a file is once unpacked."""
    return size * _USUAL_COMPRESSION if head.startswith((_GZIP, _PARQUET)) else size


def open_file(file: File) -> Sheet | JsonFile:
    content = unpacked(file)
    if content.startswith(_PARQUET):
        return _read_parquet(content, file.name)
    if content.startswith((_ZIP, _OLD_EXCEL)):
        raise InputError(f"{file.name} is a workbook or a zip archive; save its tables as CSV or Parquet")
    text = decode(content, file.name)
    if text[:1000].lstrip().startswith(("{", "[")):
        return JsonFile(file.name, parse_json(text, file.name))
    return read_delimited(text, file.name)


def unpacked(file: File) -> bytes:
    if not file.content.startswith(_GZIP):
        return file.content
    try:
        with gzip.open(io.BytesIO(file.content)) as stream:
            content = stream.read(limits.UNPACKED_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise InputError(f"{file.name} is a gzip file that is cut short or corrupt") from None
    if len(content) > limits.UNPACKED_BYTES:
        raise TooLargeError(f"{file.name} unpacks to more than {limits.UNPACKED_BYTES // limits.MEGABYTE:,} MB")
    return content


def _read_parquet(content: bytes, file: str) -> Sheet:
    try:
        scan = pl.scan_parquet(io.BytesIO(content))
        width, height = len(scan.collect_schema()), scan.select(pl.len()).collect().item()
        if width * height > limits.UNPACKED_BYTES // 2:  # as many cells as the largest CSV could hold
            raise TooLargeError(f"{file} has more than {limits.UNPACKED_BYTES // 2:,} cells")
        frame = scan.collect()
        if frame.is_empty():
            raise InputError(f"{file} is empty")
        check_header(frame.columns, file)
        columns = [_as_text(column, file).alias(column.name.strip()) for column in frame]
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise InputError(f"{file} is a Parquet file that is cut short or corrupt") from None
    return Sheet(file, pl.DataFrame(columns), np.arange(1, height + 1))


def _as_text(column: pl.Series, file: str) -> pl.Series:
    if column.dtype.is_nested():
        raise InputError(f"{file}, column '{column.name}': a cell must hold one value, not a list or a structure")
    if column.dtype == pl.Duration:
        raise InputError(f"{file}, column '{column.name}': save durations as numbers")
    if column.dtype.is_float():
        # pandas turns whole numbers into floats once one is missing, and ids must still join.
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String)
