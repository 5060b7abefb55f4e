"""Dates that only their own file can settle: serial numbers, and texts in the order that its options give."""

from dataclasses import replace
from datetime import date

import numpy as np

from app.errors import InputError
from app.ingest.formats.sheet import Sheet
from app.ingest.options import ReadOptions
from app.ingest.tables.content import holds_dates
from app.ingest.tables.time_columns import unit_in_name
from app.ingest.values.cells import Cells
from app.ingest.values.numbers import plain_numbers
from app.ingest.values.spelling import DATE_NAME, name_key, words
from app.ingest.values.times import milliseconds_in, written_dates
from models.numerics.arrays import Floats

_SPREADSHEET_ORIGIN = date(1899, 12, 30)
# 1990 to 2050 in a spreadsheet. From any other usual origin, these would all lie after 2050.
_SPREADSHEET_DAYS = (32_874, 54_789)
_SERIALS = (10_000, 100_000)  # above years and days of follow-up, and below 202403
_WITH_COMMA = r"^(\d{5}),(\d+)$"
_EPOCH = date(1970, 1, 1)


def with_serial_dates(sheet: Sheet, time: str | None, options: ReadOptions) -> Sheet:
    typed = {name_key(name): kind for name, kind in options.types.items()}
    numbers = {}
    for name, cells in sheet.columns.items():
        is_time = name == time and (options.date_origin or holds_dates(cells))
        if is_time or typed.get(name_key(name), "date" if _names_date(name) else None) == "date":
            numbers[name] = _serials(cells, is_told=options.date_origin is not None)
    numbers = {name: own for name, own in numbers.items() if np.isfinite(own).any()}
    origin, warnings = options.date_origin, []
    if origin is None and any(map(_fit_a_spreadsheet, numbers.values())):
        origin = _SPREADSHEET_ORIGIN
        warnings = [
            f"{sheet.name}: column '{name}' is read as a spreadsheet's dates; if its day 0 is not {origin}, "
            "set `date_origin`"
            for name in numbers
        ]
    if origin is None or not numbers:
        return sheet
    columns = sheet.columns.copy()
    for name, days in numbers.items():
        known = np.isfinite(days)
        seconds = np.round((days[known] + (origin - _EPOCH).days) * milliseconds_in("days") / 1000)
        columns[name] = columns[name].replaced(known, Cells.of_dates(1000 * seconds))
    return replace(sheet, columns=columns).noting(*warnings, date_origin=origin)


def check_serial_dates(sheet: Sheet, time: str, options: ReadOptions) -> None:
    if _names_date(time) and not options.time_unit and np.isfinite(_serials(sheet.columns[time], False)).any():
        raise InputError(
            f"{sheet.name}: column '{time}' holds dates as numbers; give their day 0 as `date_origin`, which is "
            "1899-12-30 in spreadsheets, 1960-01-01 in SAS and Stata and 1970-01-01 in R, or set `time_unit` if they "
            "count from each patient's own start"
        )


def serial_time_warnings(sheet: Sheet, time: str, options: ReadOptions) -> list[str]:
    """Of numeric times whose name says neither that they are dates nor what they count."""
    if options.time_unit or unit_in_name(time) or not _fit_a_spreadsheet(_serials(sheet.columns[time], False)):
        return []
    return [
        f"{sheet.name}: column '{time}' is read as {options.unit} since a start; if it holds a spreadsheet's dates, "
        f"set `date_origin` to {_SPREADSHEET_ORIGIN}"
    ]


def _fit_a_spreadsheet(serials: Floats) -> bool:
    known, (low, high) = serials[np.isfinite(serials)], _SPREADSHEET_DAYS
    return bool(len(known) and low <= known.min() and known.max() <= high)


def _names_date(name: str) -> bool:
    return bool(DATE_NAME.search(words(name))) and not unit_in_name(name)


def _serials(cells: Cells, is_told: bool) -> Floats:
    """For each label, or NaN."""
    labels = cells.labels
    if labels.str.contains(_WITH_COMMA).any():
        labels = labels.str.replace(_WITH_COMMA, "${1}.${2}")
    numbers = plain_numbers(labels)
    known = numbers[np.isfinite(numbers)]
    low, high = _SERIALS
    are_serials = len(known) and np.abs(known).max() < high and (is_told or np.median(known) > low)
    return numbers if are_serials else np.full(len(numbers), np.nan)


def with_own_date_order(sheet: Sheet) -> Sheet:
    """A column that several files share is otherwise read in one order."""
    columns = sheet.columns.copy()
    for name, cells in sheet.columns.items():
        if sheet.own.date_order and holds_dates(cells):
            dates = written_dates(cells.labels, sheet.own.date_order)
            known = np.isfinite(dates) & cells.labels.str.contains(r"\D\d{4}(\D|$)").to_numpy()
            columns[name] = cells.replaced(known, Cells.of_dates(dates[known]))
    return replace(sheet, columns=columns)
