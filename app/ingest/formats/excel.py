"""Excel workbooks. Each sheet is read as the CSV that it would be saved as, so title rows and the like are alike."""

import csv
import io
import warnings
from datetime import timedelta
from typing import Any

from app import limits
from app.errors import InputError, TooLargeError, UserError
from app.ingest.formats.archives import File
from app.ingest.formats.csv import read_delimited
from app.ingest.formats.sheet import Sheet

warnings.filterwarnings("ignore", module="openpyxl")  # about styles, and some quote a cell


def read_workbook(file: File) -> list[Sheet]:
    """The visible sheets that hold anything."""
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(file.content), read_only=True, data_only=True, keep_links=False)
        texts = {sheet.title: _as_csv(sheet, file.name) for sheet in book.worksheets if sheet.sheet_state == "visible"}
    except UserError:
        raise
    except Exception:  # openpyxl has no one class for what it cannot read
        raise InputError(f"{file.name} is a workbook that is cut short or corrupt") from None
    texts = {title: text for title, text in texts.items() if text.strip(',"\n ')}
    if not texts:
        raise InputError(f"{file.name} is empty")
    names = [f"{file.name}, sheet '{title}'" if len(texts) > 1 else file.name for title in texts]
    return [read_delimited(text, name, (",",)) for name, text in zip(names, texts.values(), strict=True)]


def _as_csv(sheet: Any, file: str) -> str:
    sheet.reset_dimensions()  # writers often state them wrongly
    rows, width = [], 0
    for row in sheet.iter_rows(values_only=True):
        cells = [_as_text(cell) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        rows.append(cells)
        width = max(width, len(cells))
        if width * len(rows) > limits.WORKBOOK_CELLS:
            raise TooLargeError(f"{file} has a sheet of more than {limits.WORKBOOK_CELLS:,} cells; save it as CSV")
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(cells and cells + [""] * (width - len(cells)) for cells in rows)
    return text.getvalue()


def _as_text(cell: Any) -> str:
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    return "" if cell is None else str(cell).replace("\r", " ")
