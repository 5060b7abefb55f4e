"""Excel workbooks, in which each cell has its own type."""

import io
import zipfile
from collections.abc import Callable
from functools import partial
from xml.parsers import expat

import fastexcel
import numpy as np
import polars as pl

from app import limits
from app.errors import InputError, TooLargeError
from app.ingest.formats.archives import File
from app.ingest.formats.sheet import HEADER_SAMPLE, Sheet, column_names, find_header, without_blanks
from app.ingest.values.cells import Cells, as_labels

_DAY = 86_400_000  # milliseconds
_LONGEST_DURATION = 10 * 365 * _DAY


def read_workbook(file: File) -> list[Sheet]:
    """The visible sheets that hold anything."""
    try:
        with zipfile.ZipFile(io.BytesIO(file.content)) as archive:
            for part in map(archive.read, archive.namelist()):
                if b"sheetData" in part:
                    _check_extent(part, file.name)
        book = fastexcel.read_excel(file.content)
        grids = {title: grid for title in book.sheet_names if (grid := _columns(book, title))}
    except (fastexcel.FastExcelError, expat.ExpatError, ValueError):
        raise InputError(f"{file.name} is a workbook that is cut short or corrupt") from None
    if not grids:
        raise InputError(f"{file.name} is empty")
    return [
        _sheet(grid, f"{file.name}, sheet '{title}'" if len(grids) > 1 else file.name) for title, grid in grids.items()
    ]


def _check_extent(xml: bytes, file: str) -> None:
    """fastexcel makes room for every cell up to the farthest, and ends the process if there is none."""
    row = column = height = width = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column, height, width
        tag = tag.rpartition(":")[2]
        if tag == "row":
            row, column = int(attributes.get("r", row + 1)), 0
        elif tag == "c" and (reference := attributes.get("r")):
            letters = reference.rstrip("0123456789")
            row, column = int(reference[len(letters) :]), 0
            for letter in letters.upper():
                column = 26 * column + ord(letter) - ord("A") + 1
        elif tag == "c":
            column += 1
        elif tag in ("v", "is") and (row > height or column > width):
            height, width = max(height, row), max(width, column)
            if height * width > limits.WORKBOOK_CELLS:
                raise TooLargeError(f"{file} has a sheet of more than {limits.WORKBOOK_CELLS:,} cells; save it as CSV")

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    parser.Parse(xml, True)


def _columns(book: fastexcel.ExcelReader, title: str) -> list[Cells]:
    """fastexcel gives a column one type, so the sheet is loaded as each, with null where a cell cannot be that."""
    load = partial(book.load_sheet, title, header_row=None, skip_rows=0)
    sheet = load(dtypes="string")
    if sheet.visible != "visible" or not sheet.width:
        return []
    dtypes: list[fastexcel.DType] = ["boolean", "float", "datetime", "duration"]
    views = [sheet.to_polars(), *(load(dtypes=dtype).to_polars() for dtype in dtypes)]
    columns = [_cells(column, load) for column in zip(*views, strict=True)]
    margin = [Cells.of([""] * sheet.height)] * sheet.selected_columns[0].absolute_index
    return margin + columns if any(cells.filled.any() for cells in columns) else []


def _cells(views: tuple[pl.Series, ...], load: Callable[..., fastexcel.ExcelSheet]) -> Cells:
    """A number can be read as a flag, which a text cannot. Only a time can be read as a duration."""
    texts, flags, floats, dates, durations = views
    numbers = floats.set(flags.is_null() | texts.is_in(["true", "false"]).fill_null(False), None)
    labels = as_labels(numbers).fill_null(texts)
    spans = durations.dt.total_milliseconds().to_numpy()  # since the workbook's day zero
    is_date = np.abs(spans) >= _DAY
    # A duration is stored as an early date, and only its number format tells them apart.
    if is_date.any() and np.nanmax(spans) < _LONGEST_DURATION:
        example = load(skip_rows=int(np.argmax(is_date)), n_rows=1, use_columns=[texts.name])
        is_date &= example.selected_columns[0].dtype != "duration"
    seconds = pl.Series(np.where(is_date, np.nan, np.round(spans / 1000)), nan_to_null=True).cast(pl.Int64)
    if seconds.count():
        minute, second = (part.cast(pl.String).str.zfill(2) for part in (seconds // 60 % 60, seconds % 60))
        labels = ((seconds // 3600).cast(pl.String) + ":" + minute + ":" + second).fill_null(labels)
    dates = dates.dt.epoch("ms").set(pl.Series(~is_date), None)
    return Cells.of(labels, number=numbers, date=dates, duration=seconds.set(seconds.fill_null(0) < 0, None) * 1000)


def _sheet(columns: list[Cells], name: str) -> Sheet:
    heads = (cells.labels.gather(cells.index[:HEADER_SAMPLE]) for cells in columns)
    rows = [list(row) for row in zip(*heads, strict=True)]
    first, _ = find_header(rows)
    names = column_names(rows[first], first + 1, name)
    body = np.arange(first + 1, len(columns[0]))
    sheet = Sheet(name, {name: cells.take(body) for name, cells in zip(names, columns, strict=True)}, body + 1)
    return without_blanks(sheet, rows[first])
