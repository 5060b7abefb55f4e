"""The parts of a workbook, and what its cells store."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

import numpy as np
import polars as pl

from app import limits
from app.ingest.formats import excel_scan as kinds
from app.ingest.formats.excel_scan import Scan, scan
from app.ingest.values.cells import Cells, as_labels, duration_labels
from app.ingest.values.numbers import plain_numbers
from models.numerics.arrays import Bools, Floats

_DAY = 86_400_000  # milliseconds
_DAYS_TO_1970 = {1900: 25_569, 1904: 24_107}  # by the year from which a workbook counts
_LATEST = 2_957_000  # days, to about the year 9999
_TRUE = ("1", "true")

_BUILT_IN_FORMATS = {
    **dict.fromkeys((9, 10), kinds.PERCENTAGE),
    **dict.fromkeys((*range(14, 23), *range(27, 37), 45, 47, *range(50, 59)), kinds.DATE),
    46: kinds.DURATION,
}
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[(?!(?:h+|m+|s+)\])[^\]]*\]')
_ESCAPE = re.compile(r"_x((?![dD][89a-fA-F])[0-9a-fA-F]{4})_")  # of any character but half a surrogate pair


class Workbook:
    def __init__(self, content: bytes) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(content))
        self._parts = {part.filename.lower(): part for part in self._archive.infolist()}
        self._book = self._tree("xl/workbook.xml")
        self._relations = _elements(self._tree("xl/_rels/workbook.xml.rels"), "*")
        self.recalculates = any(one.get("fullCalcOnLoad") in _TRUE for one in _elements(self._book, "{*}calcPr"))
        is_1904 = any(one.get("date1904") in _TRUE for one in _elements(self._book, "{*}workbookPr"))
        self._first_year = 1904 if is_1904 else 1900
        self._style_kinds = "".join(_style_kinds(self._tree(path)) for path in self._optional("styles"))
        self._shared_texts = pl.Series(dtype=pl.String)
        for path in self._optional("sharedStrings"):
            self._shared_texts = _unescaped(self._scan(path).entries.str.slice(1))

    def visible_sheets(self) -> Iterator[tuple[str, Scan]]:
        """With their titles."""
        paths = self._paths("worksheet")
        for sheet in _elements(self._book, "{*}sheets/{*}sheet"):
            if sheet.get("state", "visible") == "visible" and sheet["id"] in paths:
                yield sheet["name"], self._scan(paths[sheet["id"]])

    def values_of(self, entries: pl.Series) -> Cells:
        kind, texts = entries.str.head(1), entries.str.slice(1).str.strip_chars()

        def are(*some: str) -> Bools:
            return np.asarray(np.any([(kind == one).to_numpy() for one in some], axis=0))

        numbers = np.where(are(kinds.TEXT, kinds.SHARED_TEXT, kinds.FLAG), np.nan, plain_numbers(texts))
        is_time = are(kinds.DATE, kinds.DURATION) & (np.abs(numbers) < _LATEST)
        # Less than a day is a clock time, whatever its format.
        is_date = is_time & are(kinds.DATE) & (np.abs(np.round(numbers * is_time * _DAY)) >= _DAY)
        dates = _only(is_date, self._since_1970(numbers * is_date)).cast(pl.Int64)
        durations = _only(is_time & ~is_date, 1000 * np.round(numbers * is_time * _DAY / 1000)).cast(pl.Int64)
        plain = _only(~is_time, numbers)

        labels = as_labels(plain).fill_null(_unescaped(texts))
        if is_date.any():
            labels = dates.cast(pl.Datetime("ms")).cast(pl.String).str.strip_suffix(".000").fill_null(labels)
        if durations.count():
            labels = duration_labels(durations).fill_null(labels)
        given = (texts != "").to_numpy()
        shared, flags = np.flatnonzero(are(kinds.SHARED_TEXT) & given), np.flatnonzero(are(kinds.FLAG) & given)
        labels.scatter(shared, self._shared_texts.gather(texts.gather(shared).cast(pl.UInt32)))
        labels.scatter(flags, pl.Series(np.isin(texts.gather(flags), _TRUE)).cast(pl.String))
        labels.scatter(np.flatnonzero(are(kinds.ERROR)), "")
        return Cells.of(labels, number=plain, date=dates, duration=durations)

    def _since_1970(self, days: Floats) -> Floats:
        """In milliseconds. Excel counts a 29 February 1900, which never was."""
        before_leap_day = (self._first_year == 1900) & (days > 0) & (days < 60)
        return np.asarray(np.round((days + before_leap_day) * _DAY) - _DAYS_TO_1970[self._first_year] * _DAY)

    def _paths(self, relation: str) -> dict[str, str]:
        """Of the parts of one type, by their id."""
        targets = {one["Id"]: one["Target"] for one in self._relations if one["Type"].endswith(f"/{relation}")}
        return {id_: posixpath.normpath(posixpath.join("/xl", target))[1:].lower() for id_, target in targets.items()}

    def _optional(self, relation: str) -> list[str]:
        """The path of the one part of this type, if there is one."""
        return [path for path in self._paths(relation).values() if path in self._parts][:1]

    def _read(self, path: str) -> bytes:
        """No more than the zip declares, which is what the upload's limit has counted."""
        part = self._parts[path]
        with self._archive.open(part) as stream:
            return stream.read(part.file_size)

    def _tree(self, path: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._read(path))

    def _scan(self, path: str) -> Scan:
        return scan(self._read(path), self._style_kinds, limits.WORKBOOK_CELLS)


def _elements(tree: ElementTree.Element, query: str) -> list[dict[str, str]]:
    """Their attributes, without namespaces."""
    return [{key.rpartition("}")[2]: value for key, value in one.attrib.items()} for one in tree.iterfind(query)]


def _style_kinds(styles: ElementTree.Element) -> str:
    own = {int(one["numFmtId"]): _kind_of(one["formatCode"]) for one in _elements(styles, "{*}numFmts/{*}numFmt")}
    formats = _BUILT_IN_FORMATS | own
    used = (int(style.get("numFmtId", 0)) for style in _elements(styles, "{*}cellXfs/{*}xf"))
    return "".join(formats.get(number, kinds.NUMBER) for number in used)


def _kind_of(code: str) -> str:
    """A format has a section for positive numbers, and perhaps others. Only elapsed time keeps its brackets."""
    symbols = _LITERAL.sub("", code.lower())
    positive = symbols.partition(";")[0]
    if "[" in positive:
        return kinds.DURATION
    if re.search("[dmyhs]", positive):
        return kinds.DATE
    return kinds.PERCENTAGE if "%" in symbols else kinds.NUMBER


def _unescaped(texts: pl.Series) -> pl.Series:
    """XML writes `&lt;`, and Excel adds `_x000D_` for what XML cannot hold."""
    marked = texts.str.contains("[&\r]|_x").arg_true()
    plain = (ElementTree.fromstring(f"<t>{text}</t>").text or "" for text in texts.gather(marked))
    plain = (_ESCAPE.sub(lambda found: chr(int(found[1], 16)), text) for text in plain)
    return texts.clone().scatter(marked, pl.Series(list(plain), dtype=pl.String))


def _only(kept: Bools, values: Floats) -> pl.Series:
    return pl.Series(np.where(kept, values, np.nan), nan_to_null=True)
