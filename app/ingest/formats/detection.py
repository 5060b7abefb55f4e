"""Recognising a file by its content, whatever its name."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from app.errors import InputError
from app.ingest.formats.archives import GZIP, ZIP, File, is_zip
from app.ingest.formats.csv import decode, read_delimited
from app.ingest.formats.excel import read_workbook
from app.ingest.formats.parquet import PARQUET, ParquetFile
from app.ingest.formats.readstat import read_statistics_file, statistics_reader
from app.ingest.formats.sheet import Sheet
from app.validation import parse_json

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_JSON_START = re.compile(rb"\s*(\{|\[(?!\w+\]\s*[,;\t|]))")  # [age],[sex] is a header
_OBJECT_START = re.compile(rb"\s*\{")
_USUAL_COMPRESSION = 10


class JsonFile(NamedTuple):
    name: str
    parsed: Any


class JsonLines(NamedTuple):
    name: str
    content: bytes

    def lines(self) -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(io.BytesIO(self.content), 1):
            try:
                yield number, orjson.loads(line)
            except orjson.JSONDecodeError:
                if not line.isspace():
                    yield number, parse_json(line, f"{self.name}, line {number}")


def likely_size(head: bytes, size: int) -> int:
    """About how large a file is once unpacked."""
    return size * _USUAL_COMPRESSION if head.startswith((GZIP, ZIP, PARQUET)) else size


def open_file(file: File, by_content: bool = True) -> list[Sheet] | JsonFile | JsonLines | ParquetFile:
    """Of a file that is unpacked. A workbook may have several sheets. `by_content` is that of `ReadOptions`."""
    name, content = file
    if content.startswith(PARQUET):
        return ParquetFile(file)
    if is_zip(content):
        return read_workbook(file, by_content)
    if reader := statistics_reader(content):
        return [read_statistics_file(file, reader, by_content)]
    if content.startswith(_OLD_EXCEL):
        raise InputError(f"{name} is an old or a password-protected workbook; save it as xlsx or CSV")
    content = content.removeprefix(codecs.BOM_UTF8)
    # Without its mark and its zeros, the start of UTF-16 reads as that of UTF-8.
    if not _JSON_START.match(content[:4096].translate(None, b"\0\xfe\xff")):
        return [read_delimited(decode(file), name)]
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content = decode(file).encode()
    return JsonLines(name, content) if _has_lines(content) else JsonFile(name, parse_json(content, name))


def _has_lines(content: bytes) -> bool:
    """No single document has a line that ends one object before a line that begins another."""
    start = _OBJECT_START.match(content)
    end = content.find(b"\n", start.end()) if start else -1
    return end > 0 and content[:end].rstrip().endswith(b"}") and bool(_OBJECT_START.match(content, end))
