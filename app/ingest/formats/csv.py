"""CSV and its relatives, as spreadsheets and statistics packages save them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, pairwise
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from bs4.dammit import UnicodeDammit

from app.errors import InputError
from app.ingest.formats.sheet import Sheet, check_header
from app.ingest.formats.texts import Texts
from models.numerics.arrays import Ints

_SEPARATORS = (",", ";", "\t", "|")
_SAMPLE_ROWS = 60
_BATCH_CHARACTERS = 1 << 24
_THREADS = 2
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
_LINE = re.compile(r".*\n|.+")


class _Shape(NamedTuple):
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
    columns: list[Texts]
    row_numbers: Ints
    last_row: int


def decode(content: bytes, file: str) -> str:
    """By its byte-order mark, or else as UTF-8 if it is valid as that."""
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup or ""
    known = (decoded.original_encoding or "utf").startswith(("utf", "windows-1252"))
    if "\0" in text or decoded.contains_replacement_characters or not known:
        raise InputError(f"{file} is neither a known binary format nor text in UTF-8, UTF-16 or Windows-1252")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_delimited(text: str, file: str, separators: tuple[str, ...] = _SEPARATORS) -> Sheet:
    shapes = (_shape(text, separator) for separator in separators)
    shape = max(shapes, key=lambda shape: (len(shape.header) > 1, shape.agreeing_rows, len(shape.header)))
    if not any(shape.header):
        raise InputError(f"{file} is empty")
    if 2 * sum(bool(_NUMBER.fullmatch(name)) for name in shape.header) >= len(shape.header):
        raise InputError(f"{file}: row {shape.header_row} holds numbers where the column names belong")
    names = [name or f"unnamed {position}" for position, name in enumerate(shape.header, 1)]
    check_header(names, file)
    cells, row_numbers = _body(text, shape, file)
    filled = np.zeros(len(cells[0]), bool)
    for texts in cells:
        filled = filled if filled.all() else filled | texts.filled
    header_again = np.all(
        [one.where(one.labels == name) for one, name in zip(cells, shape.header[:3], strict=False)], 0
    )
    columns = {
        name: texts
        for name, texts, given in zip(names, cells, shape.header, strict=True)
        if given or texts.filled.any()
    }
    # Spreadsheets write semicolons where the comma is the decimal mark, so there 1.234 may be a thousand.
    sheet = Sheet(file, columns, row_numbers, None if shape.separator == ";" else ".")
    return sheet.keep(filled & ~header_again)


def _shape(text: str, separator: str) -> _Shape:
    """The header is the first row that fills about as many cells as the rows below it. Titles fill fewer."""
    line_ends = [0]

    def lines() -> Iterator[str]:
        for line in _LINE.finditer(text):
            line_ends.append(line.end())
            yield line[0]

    rows, ends = [], []
    try:
        for row in islice(csv.reader(lines(), delimiter=separator, skipinitialspace=True), _SAMPLE_ROWS):
            rows.append([cell.strip() for cell in row])
            ends.append(line_ends[-1])
    except csv.Error:
        pass  # reading the body names the row
    filled = [sum(map(bool, row)) for row in rows]
    widths = Counter(len(row) for row, count in zip(rows, filled, strict=True) if count > 1)
    if not any(filled):
        return _Shape(separator, [], 0, 0, 0)
    if not widths:
        first = next(number for number, count in enumerate(filled) if count)
        return _Shape(separator, rows[first][:1], first + 1, ends[first], 0)
    width, agreeing = widths.most_common(1)[0]
    fullest = max(count for row, count in zip(rows, filled, strict=True) if len(row) == width)
    enough = max(2, fullest - 1) if fullest < 8 else 3 * fullest // 4
    candidates = [number for number, count in enumerate(filled) if count >= enough]
    first = next((number for number in candidates if not rows[number][0].startswith("# ")), candidates[0])
    return _Shape(separator, rows[first], first + 1, ends[first], agreeing)


def _body(text: str, shape: _Shape, file: str) -> tuple[list[Texts], Ints]:
    """With each row's number. In batches, so that only a few cells are ever held as separate strings."""
    ends = [shape.body_start]
    while ends[-1] < len(text) or len(ends) == 1:
        ends.append(_batch_end(text, ends[-1], shape.quoted))
    spans, batches, row = [slice(*pair) for pair in pairwise(ends)], list[_Batch](), shape.header_row
    with ThreadPoolExecutor(_THREADS) as pool:
        each = pool.map if len(spans) > 1 else map
        for span, regular in zip(spans, each(lambda span: _regular_rows(text[span], shape), spans), strict=True):
            if regular:
                batches.append(_Batch(regular, np.arange(len(regular[0])) + row + 1, row + len(regular[0])))
            else:
                batches.append(_loose_rows(text[span], shape, row, file))
            row = batches[-1].last_row
        columns = list(each(Texts.join, map(list, zip(*(batch.columns for batch in batches), strict=True))))
    return columns, np.concatenate([batch.row_numbers for batch in batches])


def _batch_end(text: str, start: int, quoted: bool) -> int:
    """A line end outside quotation marks."""
    end, quotes = text.find("\n", start + _BATCH_CHARACTERS), 0
    while end >= 0 and quoted and (quotes := quotes + text.count('"', start, end)) % 2:
        start, end = end, text.find("\n", end + 1)
    return end + 1 or len(text)


def _regular_rows(batch: str, shape: _Shape) -> list[Texts] | None:
    """Polars is fast, but pads short rows and is unsure of loose quotes, so it reads only plainly regular rows."""
    separator, width, has_quotes = shape.separator, len(shape.header), shape.quoted and '"' in batch
    cell = f'("([^"]|"")*"|[^"{separator}\n]*)'
    separators = batch.count(separator)
    if batch.isspace() or (width > 16 and batch.count("\n") * (width - 1) > separators):  # empty lines would be padded
        return None
    if has_quotes and not pl.Series([batch]).str.contains(f"^({cell}[{separator}\n])*{cell}$")[0]:
        return None
    schema, quote = {str(position): pl.String for position in range(width)}, '"' if has_quotes else None
    try:
        frame = pl.read_csv(batch.encode(), has_header=False, separator=separator, schema=schema, quote_char=quote)
    except pl.exceptions.PolarsError:
        return None
    inner = frame.select(pl.all().str.count_matches(separator, literal=True).sum()).row(0) if has_quotes else ()
    if separators - sum(inner) != frame.height * (width - 1):
        return None
    return [Texts.of(column) for column in frame]


def _loose_rows(batch: str, shape: _Shape, last_row: int, file: str) -> _Batch:
    width, lines = len(shape.header), (line[0] for line in _LINE.finditer(batch))
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if shape.quoted else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=shape.separator, skipinitialspace=True, strict=True, quoting=quoting)
    rows, numbers, number = [], [], last_row
    try:
        for number, row in enumerate(reader, last_row + 1):
            if len(row) == width or any(map(str.strip, row)):
                rows.append(row if len(row) == width else _fitted(row, number, width, file))
                numbers.append(number)
    except csv.Error:
        raise InputError(f"{file}, row {number + 1}: a quotation mark is stray or never closed") from None
    columns = [Texts.of(column) for column in (zip(*rows, strict=True) if rows else [()] * width)]
    return _Batch(columns, np.array(numbers, np.int64), number)


def _fitted(row: list[str], number: int, width: int, file: str) -> list[str]:
    if len(row) > width and not any(map(str.strip, row[width:])):
        return row[:width]
    raise InputError(
        f"{file}, row {number} has {len(row)} cells where the header has {width}; "
        "the file may be cut short, or a cell may hold an unquoted separator"
    )
