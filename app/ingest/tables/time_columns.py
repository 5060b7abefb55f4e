"""A table's times: numbers, hours and minutes since a start, or dates, perhaps with a column of clock times."""

import re
from functools import partial
from typing import get_args

import numpy as np
import polars as pl

from app.ingest.assembly.source import Notes
from app.ingest.formats.sheet import Sheet
from app.ingest.options import DateOrder, ReadOptions
from app.ingest.tables.visit_labels import listed_times, stated_time, stated_times, stated_unit
from app.ingest.values.cells import CellKind, Cells, is_missing
from app.ingest.values.numbers import plain_numbers, read_numbers
from app.ingest.values.spelling import words
from app.ingest.values.times import (
    COMPACT_DATE,
    DOTTED_MONTH,
    LARGEST_TIME,
    milliseconds_in,
    read_dates,
    read_durations,
    written_dates,
)
from models.data.cohort import DAYS_IN, TimeUnit
from models.numerics.arrays import Bools, Floats

_SPREADSHEET_DAY = r"^1899-12-3[01][ T]"  # a spreadsheet's clock time may come with its day zero
_PLACEHOLDER_DAYS = np.array(["0001-01-01", "1899-12-30", "1900-01-01", "9999-12-31"], "datetime64[D]").astype(int)
_TIMESTAMP_NAME = re.compile(r"stamp|epoch|unix|date|.time|(^|_)(ts|at)$")
_UNIT_WORDS: dict[str, TimeUnit] = {unit.removesuffix("s"): unit for unit in DAYS_IN}
_UNIT_WORDS |= {"min": "minutes", "hr": "hours", "wk": "weeks", "yr": "years"}
_SAMPLE = 200
_DAY = milliseconds_in("days")


def unit_in_name(name: str) -> TimeUnit | None:
    named = (_UNIT_WORDS.get(word.removesuffix("s")) for word in words(name).split("_"))
    return next(filter(None, named), None)


def named_unit(sheet: Sheet, column: str) -> TimeUnit | None:
    """Only numbers have one: a column `week` may hold dates."""
    cells = sheet.columns[column]
    unit = sheet.own.time_unit or stated_unit(cells.labels.head(_SAMPLE)) or unit_in_name(column)
    return unit if unit and _kind_of(cells) == "number" else None


def names_visits(cells: Cells, options: ReadOptions) -> bool:
    """Whether `visit_times` lists its labels, or they state their own times."""
    labels = cells.labels.head(_SAMPLE).filter(_given(cells)[:_SAMPLE])
    if options.visit_times:
        return bool(2 * np.isfinite(listed_times(labels, options)).sum() > len(labels))
    return len(labels) > 0 and all(map(stated_time, labels))


def holds_clock_times(cells: Cells) -> bool:
    """Rather than hours since a start, which may pass 24:00."""
    given = _given(cells)
    are_clocks = cells.labels.str.contains(rf"(?:{_SPREADSHEET_DAY}|^)\d\d?:\d\d")
    return 2 * are_clocks.sum() > given.sum() and not (read_durations(cells) > _DAY).any()


def read_times(sheet: Sheet, column: str, clock: str | None, options: ReadOptions, notes: Notes) -> tuple[Floats, bool]:
    """In the dataset's unit, NaN where a row has none, and infinite for a placeholder. Also says if dated."""
    cells = sheet.columns[column]
    place = f"{sheet.name}, column '{column}'"
    step = milliseconds_in(options.unit)
    given = _given(cells)
    kind = _kind_of(cells)
    if (named := _named_times(cells, column, options)) is not None:
        kind, times = "number", named
        cause = 'this visit has no time; give each its own under `visit_times`, as in {"baseline": 0, "V2": 180}'
        sheet.refuse(cells.where(given & np.isnan(times)), column, cause)
    elif kind == "date":
        spaced = cells.distinct.with_columns(pl.col("label").str.replace(r"^(\d{8})(\d{4,6})$", "${1}T${2}"))
        times = read_dates(Cells(spaced, cells.index), given, options, notes, place) / step
    elif kind == "duration":
        times = read_durations(cells) / step
    elif (dates := _unix_times(cells, column, options)) is not None:
        kind = "date"
        times = dates / step
    else:
        numbers, _ = read_numbers(cells, given, lambda: sheet.mark_under(options), place)
        times = _in_dataset_unit(numbers, column, place, options, notes)
    if (unreadable := given & ~(np.abs(times) <= LARGEST_TIME)).any():
        unnamed = "a time; if it names a visit, give each its time under `visit_times`, or name another `time_column`"
        like = unnamed if np.isnan(times).all() else f"a {kind} like the others"
        sheet.refuse(cells.where(unreadable), column, f"this is not {like}")
    milliseconds = (times * step).round()
    if clock is None:
        times = times[cells.index]
    else:
        at_midnight = cells.where(milliseconds % _DAY == 0)  # any other has its clock time already
        times = (milliseconds[cells.index] + np.where(at_midnight, _clock_times(sheet, clock), 0)) / step
    if kind == "date":
        times[cells.where(np.isin(milliseconds // _DAY, _PLACEHOLDER_DAYS))] = np.inf
    return times, kind == "date"


def _named_times(cells: Cells, column: str, options: ReadOptions) -> Floats | None:
    """None unless the visits go by names, which may be the value labels of SPSS or Stata."""
    given, coded = _given(cells), cells.typed("coded")
    if not (names_visits(cells, options) or np.isfinite(coded).any()):
        return None
    unit = stated_unit(cells.labels)
    stated = stated_times(cells.labels, options.unit)
    listed = listed_times(cells.labels, options)
    # Labelled numbers that run 1, 2, 3 count the visits, and say nothing of the time between them.
    steps = np.diff(np.sort(coded[given]))
    if np.isnan(stated[given]).any() and not options.visit_times and (steps > 1).any():
        listed = coded
    listed = listed * milliseconds_in(options.time_unit or unit or unit_in_name(column) or options.unit)
    return np.where(np.isnan(listed), stated, listed / milliseconds_in(options.unit))


def _given(cells: Cells) -> Bools:
    no_time: Bools = cells.labels.str.contains("(?i)^(none|-)$").to_numpy()
    return ~(is_missing(cells.labels) | no_time)


def _clock_times(sheet: Sheet, column: str) -> Floats:
    """In milliseconds since midnight, which is also the time of a row without one."""
    cells = sheet.columns[column]
    times = np.where(_given(cells), read_durations(cells), 0)
    others = np.isnan(times)
    times[others] = written_dates("1970-01-01 " + cells.labels.filter(others).str.replace(_SPREADSHEET_DAY, ""), None)
    sheet.refuse(cells.where(np.isnan(times)), column, "this is not a clock time")
    return times[cells.index]


def _unix_times(cells: Cells, column: str, options: ReadOptions) -> Floats | None:
    """In milliseconds, if these are seconds or milliseconds since 1970 that fall from 1973 to 2286."""
    name = words(column)
    given = _given(cells)
    if not given.any() or not (_TIMESTAMP_NAME.search(name) or (name == "time" and not options.time_unit)):
        return None
    numbers = cells.values("number", plain_numbers)
    middle = np.median(np.nan_to_num(numbers[given]))
    return next((numbers * step for step in (1000, 1) if 1e11 <= middle * step < 1e13), None)


def _in_dataset_unit(numbers: Floats, column: str, place: str, options: ReadOptions, notes: Notes) -> Floats:
    named = unit_in_name(column)
    unit = options.time_unit or named
    if named and named != unit:
        notes.warnings.append(f"{place} is named for {named}, but is read in {unit}, as `time_unit` says")
    if unit is None or unit == options.unit:
        return numbers
    notes.warnings.append(f"{place} is converted from {unit} to {options.unit}")
    return numbers * milliseconds_in(unit) / milliseconds_in(options.unit)


def _kind_of(cells: Cells) -> CellKind:
    """Whichever suits most of the first values, under any options."""
    given = _given(cells)
    if given.any() and np.isfinite(cells.typed("date")[given]).all():
        return "date"
    if given.any() and cells.labels.filter(given).str.contains(f"{COMPACT_DATE}|{DOTTED_MONTH}").all():
        return "date"
    sample = np.flatnonzero(given)[:_SAMPLE]
    head = Cells(cells.distinct[sample], np.arange(len(sample)))
    numbers = np.isfinite(read_numbers(head, head.filled, lambda: ".", "")[0]).sum()
    if numbers == len(head):
        return "number"
    durations = np.isfinite(read_durations(head)).sum()
    readings = (head.values("date", partial(written_dates, order=order)) for order in get_args(DateOrder))
    if max(np.isfinite(dates).sum() for dates in readings) > max(numbers, durations):
        return "date"
    return "duration" if durations > numbers else "number"
