"""CSV and its relatives, as spreadsheets and statistics packages save them."""

import csv
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, pairwise
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from charset_normalizer import from_bytes

from app.errors import InputError
from app.ingest.formats.archives import File
from app.ingest.formats.sheet import HEADER_SAMPLE, Sheet, column_names, find_header, without_blanks
from app.ingest.values.cells import Cells
from models.numerics.arrays import Ints

_SEPARATORS = (",", ";", "\t", "|")
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_BATCH_CHARACTERS = 1 << 24
_THREADS = 2
_LINE = re.compile(r".*\n|.+")


class _Dialect(NamedTuple):
    separator: str
    header: list[str]
    header_row: int  # from 1
    body_start: int  # in characters
    agreeing_rows: int

    @property
    def quoted(self) -> bool:
        """OMOP's vocabulary comes with tabs, and with quotation marks that quote nothing."""
        return not (self.separator == "\t" and self.header[:2] == ["concept_id", "concept_name"])


class _Batch(NamedTuple):
    columns: list[Cells]
    row_numbers: Ints
    last_row: int


def decode(file: File) -> str:
    """By its byte-order mark, or else as UTF-8 if it is valid as that. A sample of no size leaves nothing to guess."""
    match = from_bytes(file.content, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    if match is None or "\0" in (text := str(match)):
        raise InputError(f"{file.name} is neither a known binary format nor text in UTF-8, UTF-16 or Windows-1252")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_delimited(text: str, file: str) -> Sheet:
    dialects = (_dialect(text, separator) for separator in _SEPARATORS)
    dialect = max(dialects, key=lambda one: (len(one.header) > 1, one.agreeing_rows, len(one.header)))
    names = column_names(dialect.header, dialect.header_row, file)
    columns, row_numbers = _body(text, dialect, file)
    # Spreadsheets write semicolons where the comma is the decimal mark, so there 1.234 may be a thousand.
    sheet = Sheet(file, dict(zip(names, columns, strict=True)), row_numbers, None if dialect.separator == ";" else ".")
    return without_blanks(sheet, dialect.header)


def _dialect(text: str, separator: str) -> _Dialect:
    line_ends = [0]

    def lines() -> Iterator[str]:
        for line in _LINE.finditer(text):
            line_ends.append(line.end())
            yield line[0]

    rows, ends = [], []
    try:
        for row in islice(csv.reader(lines(), delimiter=separator, skipinitialspace=True), HEADER_SAMPLE):
            rows.append([cell.strip() for cell in row])
            ends.append(line_ends[-1])
    except csv.Error:
        pass  # reading the body names the row
    if not any(map(any, rows)):
        return _Dialect(separator, [], 0, 0, 0)
    first, agreeing = find_header(rows)
    return _Dialect(separator, rows[first] if agreeing else rows[first][:1], first + 1, ends[first], agreeing)


def _body(text: str, dialect: _Dialect, file: str) -> tuple[list[Cells], Ints]:
    """With each row's number. In batches, so that only a few cells are ever held as separate strings."""
    ends = [dialect.body_start]
    while ends[-1] < len(text) or len(ends) == 1:
        ends.append(_batch_end(text, ends[-1], dialect.quoted))
    spans = [slice(*pair) for pair in pairwise(ends)]
    batches: list[_Batch] = []
    row = dialect.header_row
    with ThreadPoolExecutor(_THREADS) as pool:
        each = pool.map if len(spans) > 1 else map
        for span, regular in zip(spans, each(lambda span: _regular_rows(text[span], dialect), spans), strict=True):
            if regular:
                batches.append(_Batch(regular, np.arange(len(regular[0])) + row + 1, row + len(regular[0])))
            else:
                batches.append(_loose_rows(text[span], dialect, row, file))
            row = batches[-1].last_row
        columns = list(each(Cells.concat, map(list, zip(*(batch.columns for batch in batches), strict=True))))
    return columns, np.concatenate([batch.row_numbers for batch in batches])


def _batch_end(text: str, start: int, quoted: bool) -> int:
    """A line end outside quotation marks."""
    end = text.find("\n", start + _BATCH_CHARACTERS)
    quotes = 0
    while end >= 0 and quoted:
        quotes += text.count('"', start, end)
        if quotes % 2 == 0:
            break
        start, end = end, text.find("\n", end + 1)
    return end + 1 or len(text)


def _regular_rows(batch: str, dialect: _Dialect) -> list[Cells] | None:
    """Polars is fast, but pads short rows and is unsure of loose quotes, so it reads only plainly regular rows."""
    separator, width = dialect.separator, len(dialect.header)
    has_quotes = dialect.quoted and '"' in batch
    cell = f'("([^"]|"")*"|[^"{separator}\n]*)'
    separators = batch.count(separator)
    if batch.isspace() or (width > 16 and batch.count("\n") * (width - 1) > separators):  # empty lines would be padded
        return None
    if has_quotes and not pl.Series([batch]).str.contains(f"^({cell}[{separator}\n])*{cell}$")[0]:
        return None
    schema = {str(position): pl.String for position in range(width)}
    quote = '"' if has_quotes else None
    try:
        frame = pl.read_csv(batch.encode(), has_header=False, separator=separator, schema=schema, quote_char=quote)
    except pl.exceptions.PolarsError:
        return None
    inner = frame.select(pl.all().str.count_matches(separator, literal=True).sum()).row(0) if has_quotes else ()
    if separators - sum(inner) != frame.height * (width - 1):
        return None
    return [Cells.of(column) for column in frame]


def _loose_rows(batch: str, dialect: _Dialect, last_row: int, file: str) -> _Batch:
    width = len(dialect.header)
    lines = (line[0] for line in _LINE.finditer(batch))
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=dialect.separator, skipinitialspace=True, strict=True, quoting=quoting)
    rows, numbers = [], []
    number = last_row
    try:
        for number, row in enumerate(reader, last_row + 1):
            if len(row) == width or any(map(str.strip, row)):
                rows.append(row if len(row) == width else _fitted(row, number, width, file))
                numbers.append(number)
    except csv.Error:
        raise InputError(f"{file}, row {number + 1}: a quotation mark is stray or never closed") from None
    columns = [Cells.of(column) for column in (zip(*rows, strict=True) if rows else [()] * width)]
    return _Batch(columns, np.array(numbers, np.int64), number)


def _fitted(row: list[str], number: int, width: int, file: str) -> list[str]:
    if len(row) > width and not any(map(str.strip, row[width:])):
        return row[:width]
    raise InputError(
        f"{file}, row {number} has {len(row)} cells where the header has {width}; "
        "the file may be cut short, or a cell may hold an unquoted separator"
    )
