"""The files of SAS, SPSS and Stata. Their library can crash on a corrupt one, so it runs in a process of its own."""

import io
import pickle
import re
import subprocess
import sys

import numpy as np
import polars as pl

from app import limits
from app.errors import InputError, TooLargeError
from app.ingest.formats import readstat_process
from app.ingest.formats.archives import File
from app.ingest.formats.sheet import Sheet, check_header
from app.ingest.values.cells import Cells

_XPORT_RECORD = 80
_READERS = {
    "read_sas7bdat": re.compile(rb"\0{12}\xc2\xea\x81\x60"),
    "read_xport": re.compile(rb"HEADER RECORD\*{7}LIB"),
    "read_sav": re.compile(rb"\$FL[23]"),
    "read_dta": re.compile(rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01"),
}


def statistics_reader(content: bytes) -> str | None:
    return next((name for name, start in _READERS.items() if start.match(content)), None)


def read_statistics_file(file: File, reader: str) -> Sheet:
    damaged = InputError(f"{file.name} is a SAS, SPSS or Stata file that is cut short or corrupt")
    # A transport file does not state its number of rows, but is made of whole records.
    if reader == "read_xport" and len(file.content) % _XPORT_RECORD:
        raise damaged
    command = [sys.executable, "-P", "-m", readstat_process.__name__, reader]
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
    columns = {}
    while output.tell() < len(ended.stdout):
        name, cells = pickle.load(output)
        columns[name] = Cells.of_typed(pl.Series(cells, strict=False))
    heights = {len(cells) for cells in columns.values()}
    if len(heights) > 1 or None in columns:
        raise damaged
    check_header(list(columns), file.name)
    return Sheet(file.name, columns, np.arange(1, heights.pop() + 1), variable_labels=variable_labels)
