"""What fastexcel does not tell of a workbook: merged cells, percentages, and formulas that have no saved result."""

import io
import re
import zipfile
from collections import defaultdict
from pathlib import PurePosixPath
from string import ascii_uppercase, digits
from xml.etree import ElementTree
from xml.parsers import expat

import polars as pl

from app import limits
from app.errors import TooLargeError
from app.ingest.formats.archives import File

Place = tuple[int, int]  # row and column, from 0

_BUILT_IN_PERCENTAGES = {"9", "10"}
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')
_MOST_STYLES = 1000  # that a pattern lists; a row with a later one goes to the parser
_UNNUMBERED_ROW = re.compile(r'[<:]row\b(?! r=")')
_CELL = r'<c r="[A-Z]{1,3}[0-9]{1,7}"'


class SheetMarkup:
    """It also checks the sheet's extent: fastexcel makes room for every cell up to the farthest, and ends the process
    if there is none."""

    def __init__(self, xml: bytes, plain_row: str, percent_styles: set[str], recalculates: bool, file: str) -> None:
        self.merged: list[tuple[Place, Place]] = []  # first and last
        self.percentages = defaultdict[int, list[int]](list)  # rows, by column
        self._results: dict[Place, str | None] = {}  # of formulas
        self._percent_styles, self._recalculates, self._file = percent_styles, recalculates, file
        self._row = self._column = -1
        self._height = self._width = 0
        self._cell: dict[str, str] = {}
        self._parser = expat.ParserCreate()
        self._parser.StartElementHandler = self._start
        text = pl.Series([xml.decode("latin-1")])  # which keeps every byte, whatever the encoding
        rest = text.str.replace_all(plain_row, "").item()
        if _UNNUMBERED_ROW.search(rest):  # its place follows from the rows before it
            self._parser.Parse(xml, True)
        else:
            self._grow(*_farthest(text))
            self._parser.Parse(rest.encode("latin-1"), True)

    def uncomputed(self) -> dict[int, list[int]]:
        """Rows, by column. Some programs save 0 for every formula, and ask that the workbook be calculated."""
        stand_ins = self._recalculates and set(self._results.values()) == {"0"}
        rows = defaultdict[int, list[int]](list)
        for (row, column), result in self._results.items():
            if result is None or stand_ins:
                rows[column].append(row)
        return rows

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if tag == "c":
            self._cell = attributes
            reference = attributes.get("r")
            self._row, self._column = _place(reference) if reference else (self._row, self._column + 1)
            if attributes.get("s") in self._percent_styles:
                self.percentages[self._column].append(self._row)
        elif tag in ("v", "is"):
            if self._row >= self._height or self._column >= self._width:
                self._grow(self._row, self._column)
            if self._results and (self._row, self._column) in self._results:
                self._parser.CharacterDataHandler = self._keep_result
                self._parser.EndElementHandler = self._end_result
        elif tag == "row":
            self._row, self._column = int(attributes.get("r", self._row + 2)) - 1, -1
        elif tag == "f" and self._cell:
            self._results[self._row, self._column] = "" if self._cell.get("t") == "str" else None
        elif tag == "mergeCell":
            first, _, last = attributes.get("ref", "").partition(":")
            self.merged.append((_place(first), _place(last or first)))
        elif tag == "extLst":  # its formulas belong to no cell
            self._cell = {}

    def _keep_result(self, text: str) -> None:
        if text.strip():
            self._results[self._row, self._column] = text
            self._parser.CharacterDataHandler = None

    def _end_result(self, tag: str) -> None:
        if tag.rpartition(":")[2] == "c":
            self._parser.CharacterDataHandler = self._parser.EndElementHandler = None

    def _grow(self, row: int, column: int) -> None:
        self._height, self._width = max(self._height, row + 1), max(self._width, column + 1)
        if self._height * self._width > limits.WORKBOOK_CELLS:
            most = f"{limits.WORKBOOK_CELLS:,}"
            raise TooLargeError(f"{self._file} has a sheet of more than {most} cells; save it as CSV")


def read_markup(file: File) -> dict[str, SheetMarkup]:
    """By the title of the sheet."""
    with zipfile.ZipFile(io.BytesIO(file.content)) as archive:
        paths = {PurePosixPath(path).name.lower(): path for path in archive.namelist()}

        def elements(part: str, query: str) -> list[dict[str, str]]:
            found = ElementTree.fromstring(archive.read(paths[part])).iterfind(query) if part in paths else ()
            return [{key.rpartition("}")[2]: value for key, value in one.attrib.items()} for one in found]

        codes = {one["numFmtId"]: one["formatCode"] for one in elements("styles.xml", "{*}numFmts/{*}numFmt")}
        percent = _BUILT_IN_PERCENTAGES | {key for key, code in codes.items() if "%" in _LITERAL.sub("", code)}
        styles = list(enumerate(elements("styles.xml", "{*}cellXfs/{*}xf")))
        percent_styles = {str(number) for number, style in styles if style.get("numFmtId") in percent}
        plain_row = _plain_row(len(styles), percent_styles)
        recalculates = any(one.get("fullCalcOnLoad") in ("1", "true") for one in elements("workbook.xml", "{*}calcPr"))
        markups = {
            PurePosixPath(path).name: SheetMarkup(part, plain_row, percent_styles, recalculates, file.name)
            for path in archive.namelist()
            if b"sheetData" in (part := archive.read(path))
        }
        targets = {one["Id"]: PurePosixPath(one["Target"]).name for one in elements("workbook.xml.rels", "*")}
        parts = {one["name"]: targets.get(one["id"]) for one in elements("workbook.xml", "{*}sheets/{*}sheet")}
    return {title: markups[part] for title, part in parts.items() if part in markups}


def _plain_row(n_styles: int, percent_styles: set[str]) -> str:
    """A pattern for a row with nothing to note. Most are such, and the parser would call Python for each tag."""
    style = "|".join(style for style in map(str, range(min(n_styles, _MOST_STYLES))) if style not in percent_styles)
    value = r'<v>[^<]*</v>|<is><t(?: xml:space="preserve")?>[^<]*</t></is>'
    cell = rf'{_CELL}(?: s="(?:{style})")?(?: t="[A-Za-z]+")?(?: ?/>|>(?:{value})?</c>)'
    return rf'<row r="[0-9]+"[^<>]*>(?:{cell})*</row>'


def _farthest(text: pl.Series) -> Place:
    """The last row and the last column in which a plain cell has a value."""
    tags = text.str.extract_all(rf"{_CELL}[^<>/]*><[vi]").explode().drop_nulls()
    references = tags.str.split('"').list.get(1)
    rows = references.str.strip_chars_start(ascii_uppercase).cast(pl.Int64)
    columns = references.str.strip_chars_end(digits).unique()
    return int(rows.to_numpy().max(initial=0)) - 1, max((_place(f"{name}1")[1] for name in columns), default=-1)


def _place(reference: str) -> Place:
    letters = reference.rstrip("0123456789")
    column = 0
    for letter in letters.upper():
        column = 26 * column + ord(letter) - ord("A") + 1
    return int(reference[len(letters) :]) - 1, column - 1
