"""The files of SAS, SPSS and Stata. Their library can crash on a corrupt one, so it runs in a process of its own."""

import io
import pickle
import re
import subprocess
import sys
from typing import Any

import numpy as np
import polars as pl

from app import limits
from app.errors import InputError, TooLargeError
from app.ingest.formats import readstat_process
from app.ingest.formats.archives import File
from app.ingest.formats.sheet import Sheet, check_header, without_blanks
from app.ingest.formats.stat_times import as_times, is_business_date
from app.ingest.values.cells import Cells

_XPORT_RECORD = 80
_READERS = {
    "read_sas7bdat": re.compile(rb"\0{12}\xc2\xea\x81\x60"),
    "read_xport": re.compile(rb"HEADER RECORD\*{7}LIB"),
    "read_sav": re.compile(rb"\$FL[23]"),
    "read_dta": re.compile(rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01"),
}
_NO_ANSWER = re.compile(
    r"(?i)\W*(refused|declined|missing|unknown|no (answer|response|data)|(do not|don.?t) know"
    r"|not (measured|done|asked|answered|assessed|ascertained|recorded|reported|available|applicable|known|stated))"
    r"( to answer| (value|data)|\s*/.*)?\W*"
)


def statistics_reader(content: bytes) -> str | None:
    return next((name for name, start in _READERS.items() if start.match(content)), None)


def read_statistics_file(file: File, reader: str, by_content: bool) -> Sheet:
    damaged = InputError(f"{file.name} is a SAS, SPSS or Stata file that is cut short or corrupt")
    # A transport file does not state its number of rows, but is made of whole records.
    if reader == "read_xport" and len(file.content) % _XPORT_RECORD:
        raise damaged
    command = [sys.executable, "-P", "-m", readstat_process.__name__, reader, *["--raw-times"] * by_content]
    try:
        seconds = 60 + 10 * len(file.content) / limits.MEGABYTE
        ended = subprocess.run(command, input=file.content, capture_output=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        raise damaged from None
    if ended.returncode == readstat_process.TOO_LARGE:
        raise TooLargeError(f"{file.name} has more than {limits.STATISTICS_CELLS:,} cells; save it as CSV or Parquet")
    if ended.returncode or not ended.stdout:
        raise damaged
    output = io.BytesIO(ended.stdout)
    variable_labels = pickle.load(output)
    columns, warnings = {}, []
    while output.tell() < len(ended.stdout):
        name, cells, display, labels = pickle.load(output)
        if not by_content:
            columns[name] = _labelled(pl.Series(cells, strict=False), labels)
            continue
        if is_business_date(display):
            raise InputError(f"{file.name}, column '{name}': convert the dates of a business calendar with dofb()")
        unanswered = {value for value, label in labels.items() if _NO_ANSWER.fullmatch(label)}
        if unanswered and (count := sum(cell in unanswered for cell in cells)):
            cells = [None if cell in unanswered else cell for cell in cells]
            warnings.append(f"{file.name}, column '{name}': {count} values are labelled as no answer, and are missing")
        columns[name] = _read_column(cells, display, labels, reader)
    heights = {len(cells) for cells in columns.values()}
    if len(heights) > 1 or None in columns:
        raise damaged
    check_header(list(columns), file.name)
    rows = np.arange(1, heights.pop() + 1)
    sheet = Sheet(file.name, columns, rows, variable_labels=variable_labels, warnings=tuple(warnings))
    return without_blanks(sheet, list(columns)) if by_content else sheet


def _read_column(cells: list[Any], display: str, labels: dict[Any, str], reader: str) -> Cells:
    column = pl.Series(cells, strict=False)
    times = as_times(column.cast(pl.Float64).to_numpy(), display, reader) if column.dtype.is_numeric() else None
    return _labelled(column, labels) if times is None else times


def _labelled(column: pl.Series, labels: dict[Any, str]) -> Cells:
    """Numbers that all have labels stand for categories. Where only some have, such as a scale's ends, they stay."""
    if not labels or not {cell for cell in column.unique() if cell == cell and cell not in (None, "")} <= labels.keys():
        return Cells.of_typed(column)
    texts = [labels.get(cell) for cell in column]
    return Cells.of(texts, coded=column) if column.dtype.is_numeric() else Cells.of(texts)
