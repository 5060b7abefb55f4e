"""What fastexcel does not tell of a workbook: merged cells, percentages, and formulas that have no saved result."""

import io
import re
import zipfile
from collections import defaultdict
from pathlib import PurePosixPath
from xml.etree import ElementTree
from xml.parsers import expat

from app import limits
from app.errors import TooLargeError
from app.ingest.formats.archives import File

Place = tuple[int, int]  # row and column, from 0

_BUILT_IN_PERCENTAGES = {"9", "10"}
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')


class SheetMarkup:
    """It also checks the sheet's extent: fastexcel makes room for every cell up to the farthest, and ends the process
    if there is none."""

    def __init__(self, xml: bytes, percent_styles: set[str], recalculates: bool, file: str) -> None:
        self.merged: list[tuple[Place, Place]] = []  # first and last
        self.percentages = defaultdict[int, list[int]](list)  # rows, by column
        self._results: dict[Place, str | None] = {}  # of formulas
        self._percent_styles, self._recalculates, self._file = percent_styles, recalculates, file
        self._row = self._column = -1
        self._height = self._width = 0
        self._cell: dict[str, str] = {}
        self._parser = expat.ParserCreate()
        self._parser.StartElementHandler = self._start
        self._parser.Parse(xml, True)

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
            self._parser.CharacterDataHandler = None
            reference = attributes.get("r")
            self._row, self._column = _place(reference) if reference else (self._row, self._column + 1)
            if attributes.get("s") in self._percent_styles:
                self.percentages[self._column].append(self._row)
        elif tag in ("v", "is"):
            if self._row >= self._height or self._column >= self._width:
                self._grow()
            if self._results and (self._row, self._column) in self._results:
                self._parser.CharacterDataHandler = self._keep_result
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

    def _grow(self) -> None:
        self._height, self._width = max(self._height, self._row + 1), max(self._width, self._column + 1)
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
        styles = enumerate(elements("styles.xml", "{*}cellXfs/{*}xf"))
        percent_styles = {str(number) for number, style in styles if style.get("numFmtId") in percent}
        recalculates = any(one.get("fullCalcOnLoad") in ("1", "true") for one in elements("workbook.xml", "{*}calcPr"))
        markups = {
            PurePosixPath(path).name: SheetMarkup(part, percent_styles, recalculates, file.name)
            for path in archive.namelist()
            if b"sheetData" in (part := archive.read(path))
        }
        targets = {one["Id"]: PurePosixPath(one["Target"]).name for one in elements("workbook.xml.rels", "*")}
        parts = {one["name"]: targets.get(one["id"]) for one in elements("workbook.xml", "{*}sheets/{*}sheet")}
    return {title: markups[part] for title, part in parts.items() if part in markups}


def _place(reference: str) -> Place:
    letters = reference.rstrip("0123456789")
    column = 0
    for letter in letters.upper():
        column = 26 * column + ord(letter) - ord("A") + 1
    return int(reference[len(letters) :]) - 1, column - 1
