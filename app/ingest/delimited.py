"""CSV and its relatives, as spreadsheets and statistics packages save them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl
from charset_normalizer import from_bytes

from app.errors import InputError
from app.ingest.sheet import Sheet, check_header

_SEPARATORS = (",", ";", "\t", "|")
_SAMPLE_ROWS = 60
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
_LINE = re.compile(r".*\n|.+")


class _Shape(NamedTuple):
    separator: str
    header_row: int
    header: list[str]
    agreeing_rows: int


def decode(content: bytes, file: str) -> str:
    match = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1, enable_fallback=False).best()
    text = "\0" if match is None else str(match)
    if "\0" in text:
        raise InputError(f"{file} is neither Parquet nor text in UTF-8, UTF-16 or Windows-1252")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_delimited(text: str, file: str) -> Sheet:
    shapes = (_shape(text, separator, file) for separator in _SEPARATORS)
    shape = max(shapes, key=lambda shape: (len(shape.header) > 1, shape.agreeing_rows, len(shape.header)))
    if not any(shape.header):
        raise InputError(f"{file} is empty")
    if 2 * sum(bool(_NUMBER.fullmatch(name)) for name in shape.header) >= len(shape.header):
        raise InputError(f"{file}: row {shape.header_row + 1} holds numbers where the column names belong")
    names = [name or f"unnamed {position}" for position, name in enumerate(shape.header, 1)]
    check_header(names, file)
    frame = _body(text, shape, file)
    frame.columns = names
    filled = pl.any_horizontal(pl.all().str.contains(r"\S")).fill_null(False)
    header_again = pl.all_horizontal(pl.nth(j).eq_missing(name) for j, name in enumerate(names[:3]))
    kept = frame.select(filled & ~header_again).to_series()
    columns = [
        column for column, given in zip(frame.filter(kept), shape.header, strict=True) if given or column.count()
    ]
    row_numbers = np.flatnonzero(kept.to_numpy()) + shape.header_row + 2
    # Spreadsheets write semicolons where the comma is the decimal mark, so there 1.234 may be a thousand.
    return Sheet(file, pl.DataFrame(columns), row_numbers, None if shape.separator == ";" else ".")


def _rows(text: str, separator: str, file: str, strict: bool = False) -> Iterator[list[str]]:
    lines = (line[0] for line in _LINE.finditer(text))
    reader, last_good = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict), 0
    try:
        for row in reader:
            yield row
            last_good = reader.line_num
    except csv.Error:
        if strict:
            raise InputError(f"{file}, line {last_good + 1}: a quotation mark is stray or never closed") from None


def _shape(text: str, separator: str, file: str) -> _Shape:
    """The header is the first row that fills about as many cells as the rows below it. Titles fill fewer."""
    rows = [[cell.strip() for cell in row] for row in islice(_rows(text, separator, file), _SAMPLE_ROWS)]
    filled = [sum(map(bool, row)) for row in rows]
    widths = Counter(len(row) for row, count in zip(rows, filled, strict=True) if count > 1)
    if not widths:
        first = next((number for number, count in enumerate(filled) if count), 0)
        return _Shape(separator, first, rows[first][:1] if rows else [], 0)
    width, agreeing = widths.most_common(1)[0]
    fullest = max(count for row, count in zip(rows, filled, strict=True) if len(row) == width)
    enough = max(2, fullest - 1, 0) if fullest < 8 else 3 * fullest // 4
    first = next(number for number, row in enumerate(rows) if filled[number] >= enough and not row[0].startswith("# "))
    return _Shape(separator, first, rows[first], agreeing)


def _body(text: str, shape: _Shape, file: str) -> pl.DataFrame:
    width = len(shape.header)
    schema = {str(position): pl.String for position in range(width)}
    # Polars is fast, but pads short rows and is unsure of loose quotes, so it reads only plainly regular files.
    if '"' not in text:
        body = [*text.split("\n", shape.header_row + 1), ""][shape.header_row + 1].encode()
        if body.strip():
            try:
                frame = pl.read_csv(body, has_header=False, separator=shape.separator, schema=schema)
                if body.count(shape.separator.encode()) == frame.height * (width - 1):
                    return frame
            except pl.exceptions.PolarsError:
                pass
    rows = islice(enumerate(_rows(text, shape.separator, file, strict=True), 1), shape.header_row + 1, None)
    parts = [pl.DataFrame(schema=schema)]
    while batch := [_fitted(row, number, width, file) for number, row in islice(rows, 1 + 500_000 // width)]:
        parts.append(pl.DataFrame(dict(zip(schema, zip(*batch, strict=True), strict=True)), schema=schema))
    return pl.concat(parts).select(pl.all().replace("", None))


def _fitted(row: list[str], number: int, width: int, file: str) -> list[str]:
    if len(row) == width:
        return row
    if not any(cell.strip() for cell in row):
        return [""] * width
    if len(row) > width and not any(cell.strip() for cell in row[width:]):
        return row[:width]
    raise InputError(
        f"{file}, row {number} has {len(row)} cells where the header has {width}; "
        "the file may be cut short, or a cell may hold an unquoted separator"
    )
