"""A table's times: numbers, hours and minutes since a start, or dates, perhaps with a column of clock times."""

import re
from typing import Literal, get_args

import numpy as np
import polars as pl

from app.errors import InputError
from app.ingest.assembly.source import Notes
from app.ingest.formats.sheet import Sheet
from app.ingest.formats.texts import Texts, is_missing
from app.ingest.options import DateOrder, ReadOptions
from app.ingest.values.numbers import plain_numbers, written_numbers
from app.ingest.values.spelling import words
from app.ingest.values.times import LARGEST_TIME, date_order, elapsed_times, milliseconds_in, written_dates
from models.data.cohort import DAYS_IN, TimeUnit
from models.numerics.arrays import Bools, Floats

_COMPACT_DATE = r"^(19|2[01])\d\d(0[1-9]|1[0-2])[0-3]\d([0-2]\d([0-5]\d){1,2})?$"
_SPREADSHEET_DAY = r"^1899-12-3[01][ T]"  # a spreadsheet's clock time may come with its day zero
_PLACEHOLDER_DAYS = np.array(["0001-01-01", "1899-12-30", "1900-01-01", "9999-12-31"], "datetime64[D]").astype(int)
_TIMESTAMP_NAME = re.compile(r"stamp|epoch|unix|date|.time|(^|_)(ts|at)$")
_UNIT_WORDS: dict[str, TimeUnit] = {unit.removesuffix("s"): unit for unit in DAYS_IN}
_UNIT_WORDS |= {"min": "minutes", "hr": "hours", "wk": "weeks", "yr": "years"}
_SAMPLE = 200


def unit_in_name(name: str) -> TimeUnit | None:
    named = (_UNIT_WORDS.get(word.removesuffix("s")) for word in words(name).split("_"))
    return next(filter(None, named), None)


def named_unit(sheet: Sheet, column: str) -> TimeUnit | None:
    """Only numbers have one: a column `week` may hold dates."""
    unit = unit_in_name(column)
    return unit if unit and _kind_of(_given(sheet.columns[column])[1]) == "number" else None


def holds_clock_times(cells: Texts) -> bool:
    """Rather than hours since a start, which may pass 24:00."""
    texts = _given(cells)[1].str.replace(_SPREADSHEET_DAY, "")
    if 2 * texts.str.contains(r"^\d\d?:\d\d").sum() <= len(texts):
        return False
    return not (elapsed_times(texts, "hours") > 24).any()


def read_times(sheet: Sheet, column: str, clock: str | None, options: ReadOptions, notes: Notes) -> tuple[Floats, bool]:
    """In the dataset's unit, NaN where a row has none, and infinite for a placeholder. Also says if dated."""
    cells, place = sheet.columns[column], f"{sheet.name}, column '{column}'"
    (given, texts), times = _given(cells), np.full(len(cells.labels), np.nan)
    kind = _kind_of(texts)
    if kind == "date":
        texts = texts.str.replace(r"^(\d{8})(\d{4,6})$", "${1}T${2}")
        times[given] = written_dates(texts, options.unit, date_order(texts, options, notes), place)
    elif kind == "duration":
        times[given] = elapsed_times(texts, options.unit)
    elif milliseconds := _epoch_step(column, texts, options):
        kind, times[given] = "date", plain_numbers(texts).values * milliseconds / milliseconds_in(options.unit)
    else:
        numbers = written_numbers(texts, lambda: sheet.mark_under(options), place).values
        times[given] = _in_dataset_unit(numbers, column, place, options, notes)
    if (unreadable := given & ~(np.abs(times) <= LARGEST_TIME)).any():
        like = "a time" if np.isnan(times).all() else f"a {kind} like the others"
        raise InputError(f"{sheet.first_place(cells.where(unreadable), column)}: this is not {like}")
    days = times * DAYS_IN[options.unit]
    if kind == "date":
        placeholders = np.isin(np.floor(days + 1e-7), _PLACEHOLDER_DAYS)
        times[placeholders] = np.inf
        days[placeholders] = 0
    if clock is None:
        return times[cells.index], kind == "date"
    at_midnight = cells.where(np.abs(days - days.round()) < 1e-7)  # any other has its clock time already
    step = milliseconds_in(options.unit)
    joined = (times[cells.index] * step).round() + at_midnight * _clock_milliseconds(sheet, clock)
    return joined / step, kind == "date"


def _given(cells: Texts) -> tuple[Bools, pl.Series]:
    given = ~is_missing(cells.labels, "none", "-")
    return given, cells.labels.filter(given)


def _clock_milliseconds(sheet: Sheet, column: str) -> Floats:
    """Since midnight, which is also the time of a row without one."""
    cells = sheet.columns[column]
    (given, texts), minutes = _given(cells), np.zeros(len(cells.labels))
    texts = texts.str.replace(_SPREADSHEET_DAY, "")
    plain = elapsed_times(texts, "minutes")
    minutes[given] = np.where(np.isnan(plain), written_dates("1970-01-01 " + texts, "minutes", None, ""), plain)
    if np.isnan(minutes).any():
        raise InputError(f"{sheet.first_place(cells.where(np.isnan(minutes)), column)}: this is not a clock time")
    return (minutes * milliseconds_in("minutes")).round()[cells.index]


def _epoch_step(column: str, texts: pl.Series, options: ReadOptions) -> int | None:
    """The milliseconds in one step, if these are seconds or milliseconds since 1970 that fall from 1973 to 2286."""
    name = words(column)
    if not len(texts) or not (_TIMESTAMP_NAME.search(name) or (name == "time" and not options.time_unit)):
        return None
    middle = np.median(np.nan_to_num(plain_numbers(texts).values))
    return next((step for step in (1000, 1) if 1e11 <= middle * step < 1e13), None)


def _in_dataset_unit(numbers: Floats, column: str, place: str, options: ReadOptions, notes: Notes) -> Floats:
    unit = unit_in_name(column)
    if unit is None or unit == options.unit:
        return numbers
    if options.time_unit:
        notes.warnings.append(f"{place} is named for {unit}, but is read in {options.unit}, as `time_unit` says")
        return numbers
    notes.warnings.append(f"{place} is converted from {unit} to {options.unit}")
    return numbers * milliseconds_in(unit) / milliseconds_in(options.unit)


def _kind_of(texts: pl.Series) -> Literal["number", "duration", "date"]:
    """Whichever suits most of the first texts, under any options."""
    if len(texts) and texts.str.contains(_COMPACT_DATE).all():
        return "date"
    head = texts.head(_SAMPLE)
    numbers = np.isfinite(written_numbers(head, lambda: ".", "").values).sum()
    if numbers == len(head):
        return "number"
    durations = np.isfinite(elapsed_times(head, "days")).sum()
    dates = max(np.isfinite(written_dates(head, "days", order, "")).sum() for order in get_args(DateOrder))
    return "date" if dates > max(numbers, durations) else "duration" if durations > numbers else "number"
