"""Excel workbooks, in which each cell has its own type."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

import fastexcel
import numpy as np
import polars as pl

from app.errors import InputError
from app.ingest.formats.archives import File
from app.ingest.formats.excel_markup import Place, SheetMarkup, read_markup
from app.ingest.formats.sheet import HEADER_SAMPLE, UNCOMPUTED, Sheet, column_names, find_header, without_blanks
from app.ingest.values.cells import Cells, as_labels, duration_labels
from app.ingest.values.numbers import plain_numbers
from app.ingest.values.spelling import name_key

_DAY = 86_400_000  # milliseconds
_LONGEST_DURATION = 10 * 365 * _DAY


def read_workbook(file: File, by_content: bool) -> list[Sheet]:
    """The visible sheets that hold anything."""
    try:
        markups = read_markup(file)
        book = fastexcel.read_excel(file.content)
        grids = {title: grid for title in book.sheet_names if (grid := _columns(book, title))}
    except (fastexcel.FastExcelError, ExpatError, ParseError, KeyError, ValueError):
        raise InputError(f"{file.name} is a workbook that is cut short or corrupt") from None
    if not grids:
        raise InputError(f"{file.name} is empty")
    sheets = []
    for title, grid in grids.items():
        name = f"{file.name}, sheet '{title}'" if len(grids) > 1 else file.name
        markup = markups.get(title) if by_content else None
        sheets.append(_marked_up_sheet(grid, markup, name) if markup else _sheet(grid, [], name))
    return sheets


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
        labels = duration_labels(seconds * 1000).fill_null(labels)
    dates = dates.dt.epoch("ms").set(pl.Series(~is_date), None)
    return Cells.of(labels, number=numbers, date=dates, duration=seconds * 1000)


def _marked_up_sheet(columns: list[Cells], markup: SheetMarkup, name: str) -> Sheet:
    """As it is shown: 12.5% is 12.5, and a merged cell stands in each of its rows."""
    uncomputed = markup.uncomputed()
    rows_merged: dict[int, list[range]] = {}
    for (top, left), (bottom, _) in markup.merged:
        rows_merged.setdefault(left, []).append(range(top, bottom + 1))
    shown = []
    for position, cells in enumerate(columns):
        if rows := markup.percentages.get(position):
            _check_percentages(cells, rows, f"{name}, column {position + 1}")
            cells = _at_rows(cells, rows, _hundredfold(cells))
        if rows := uncomputed.get(position):
            cells = _at_rows(cells, rows, cells.relabel([UNCOMPUTED] * len(cells.labels)))
        sources = np.arange(len(cells))
        for span in rows_merged.get(position, ()):
            sources[span.start : span.stop] = span.start
        shown.append(cells.take(sources) if position in rows_merged else cells)
    return replace(_sheet(shown, markup.merged, name), has_uncomputed=bool(uncomputed))


def _check_percentages(cells: Cells, rows: list[int], place: str) -> None:
    """A 0.41 among percentages has probably lost its format, and would be a hundredth of the rest."""
    numbers = np.abs(cells.values("number", plain_numbers)[cells.index])
    is_shown = np.isin(np.arange(len(cells)), rows)
    shown, others = numbers[is_shown & (numbers > 0)], numbers[~is_shown & (numbers > 0)]
    if 0 < len(others) <= len(shown) and others.max() <= 1 and others.min() >= shown.min() / 2:
        raise InputError(f"{place}: some numbers are shown as percentages and some as fractions; give all one format")


def _hundredfold(cells: Cells) -> Cells:
    numbers = cells.typed("number")
    known = ~np.isnan(numbers)
    return cells.replaced(
        known, Cells.of_typed(pl.Series([float(f"{100 * one:.15g}") for one in numbers[known]], dtype=pl.Float64))
    )


def _at_rows(cells: Cells, rows: list[int], other: Cells) -> Cells:
    every = np.arange(len(cells))
    return Cells.stacked([cells, other]).take(every + len(cells) * np.isin(every, rows))


def _sheet(columns: list[Cells], merged: list[tuple[Place, Place]], name: str) -> Sheet:
    heads = (cells.labels.gather(cells.index[:HEADER_SAMPLE]) for cells in columns)
    rows = [list(row) for row in zip(*heads, strict=True)]
    first, _ = find_header(rows)
    # Names that are merged downwards end on the header's last row.
    first = max([first, *(bottom for (top, _), (bottom, _) in merged if top <= first < bottom < len(rows))])
    header = _under_bands(rows, first, merged)
    names = column_names(header, first + 1, name)
    body = np.arange(first + 1, len(columns[0]))
    sheet = Sheet(name, {name: cells.take(body) for name, cells in zip(names, columns, strict=True)}, body + 1)
    return without_blanks(sheet, rows[first])


def _under_bands(rows: list[list[str]], first: int, merged: list[tuple[Place, Place]]) -> list[str]:
    """Names that repeat are told apart by the merged cells above them, as `Baseline SBP` and `Month 6 SBP`."""
    header = rows[first].copy()
    for above in reversed(range(first)):
        counts = Counter(name_key(name) for name in header if name)
        for (top, left), (bottom, right) in merged:
            if top <= above == bottom and any(counts[name_key(name)] > 1 for name in header[left : right + 1]):
                header[left : right + 1] = [
                    name and f"{rows[top][left]} {name}".strip() for name in header[left : right + 1]
                ]
    return header
