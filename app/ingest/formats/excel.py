"""Excel workbooks, in which each cell has its own type."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple
from xml.etree.ElementTree import ParseError

import numpy as np
import polars as pl

from app import limits
from app.errors import InputError, TooLargeError
from app.ingest.formats.archives import DAMAGE, File
from app.ingest.formats.excel_book import Workbook
from app.ingest.formats.excel_scan import PERCENTAGE, TEXT, Place, Scan
from app.ingest.formats.sheet import HEADER_SAMPLE, UNCOMPUTED, Sheet, column_names, find_header, without_blanks
from app.ingest.values.cells import Cells
from app.ingest.values.numbers import plain_numbers
from app.ingest.values.spelling import name_key
from models.numerics.arrays import Bools


class _Grid(NamedTuple):
    columns: list[Cells]
    percentages: Bools  # (columns, rows)
    uncomputed: Bools  # likewise
    merged: list[tuple[Place, Place]]


def read_workbook(file: File, by_content: bool) -> list[Sheet]:
    """The visible sheets that hold anything."""
    try:
        book = Workbook(file.content)
        grids = {title: grid for title, found in book.visible_sheets() if (grid := _grid(book, found))}
    except OverflowError:
        most = f"{limits.WORKBOOK_CELLS:,}"
        raise TooLargeError(f"{file.name} has a sheet of more than {most} cells; save it as CSV") from None
    except (*DAMAGE, ParseError, LookupError, pl.exceptions.PolarsError):
        raise InputError(f"{file.name} is a workbook that is cut short or corrupt") from None
    if not grids:
        raise InputError(f"{file.name} is empty")
    sheets = []
    for title, grid in grids.items():
        name = f"{file.name}, sheet '{title}'" if len(grids) > 1 else file.name
        sheets.append(_sheet_as_shown(grid, name) if by_content else _sheet(grid.columns, [], name))
    return sheets


def _grid(book: Workbook, found: Scan) -> _Grid | None:
    """From A1 to the farthest value. Each distinct entry is read once."""
    entries = Cells.of(found.entries)
    values = book.values_of(entries.labels.clone().append(pl.Series([TEXT])))  # the last is an empty cell
    if not values.filled.any():
        return None
    stored = entries.where(entries.labels.str.len_bytes() > 1)
    width, height = int(found.columns[stored].max()) + 1, int(found.rows[stored].max()) + 1
    if width * height > limits.WORKBOOK_CELLS:
        raise OverflowError
    if min(found.columns.min(), found.rows.min()) < 0 or width > limits.COLUMNS:  # more than a sheet can have
        raise ValueError
    inside = (found.columns < width) & (found.rows < height)
    places = (found.columns.astype(np.int64) * height + found.rows)[inside]
    index, uncomputed = np.full((width, height), -1, np.int32), np.zeros((width, height), bool)
    index.put(places, entries.index[inside])
    uncomputed.put(places, _uncomputed(entries, found.has_formula, book.recalculates)[inside])
    percentages = np.append(entries.labels.str.starts_with(PERCENTAGE), False)[index]
    return _Grid(list(map(values.take, index)), percentages, uncomputed, found.merged)


def _uncomputed(entries: Cells, has_formula: Bools, recalculates: bool) -> Bools:
    """Some programs save 0 for every formula, and ask that the workbook be calculated. An empty text is a result."""
    results = entries.labels.str.slice(1)
    if recalculates and entries.where(results == "0")[has_formula].all():
        return has_formula
    return has_formula & entries.where((results == "") & (entries.labels != TEXT))


def _sheet_as_shown(grid: _Grid, name: str) -> Sheet:
    """12.5% is 12.5, and a merged cell stands in each of its rows."""
    rows_merged: dict[int, list[range]] = {}
    for (top, left), (bottom, _) in grid.merged:
        rows_merged.setdefault(left, []).append(range(top, bottom + 1))
    shown = []
    for position, cells in enumerate(grid.columns):
        if (rows := grid.percentages[position]).any():
            _check_percentages(cells, rows, f"{name}, column {position + 1}")
            cells = _at_rows(cells, rows, _hundredfold(cells))
        if (rows := grid.uncomputed[position]).any():
            cells = _at_rows(cells, rows, cells.relabel([UNCOMPUTED] * len(cells.labels)))
        sources = np.arange(len(cells))
        for span in rows_merged.get(position, ()):
            sources[span.start : span.stop] = span.start
        shown.append(cells.take(sources) if position in rows_merged else cells)
    return replace(_sheet(shown, grid.merged, name), has_uncomputed=bool(grid.uncomputed.any()))


def _check_percentages(cells: Cells, is_shown: Bools, place: str) -> None:
    """A 0.41 among percentages has probably lost its format, and would be a hundredth of the rest."""
    numbers = np.abs(cells.values("number", plain_numbers)[cells.index])
    shown, others = numbers[is_shown & (numbers > 0)], numbers[~is_shown & (numbers > 0)]
    if 0 < len(others) <= len(shown) and others.max() <= 1 and others.min() >= shown.min() / 2:
        raise InputError(f"{place}: some numbers are shown as percentages and some as fractions; give all one format")


def _hundredfold(cells: Cells) -> Cells:
    numbers = cells.typed("number")
    known = ~np.isnan(numbers)
    return cells.replaced(
        known, Cells.of_typed(pl.Series([float(f"{100 * one:.15g}") for one in numbers[known]], dtype=pl.Float64))
    )


def _at_rows(cells: Cells, rows: Bools, other: Cells) -> Cells:
    return Cells.stacked([cells, other]).take(np.arange(len(cells)) + len(cells) * rows)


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
