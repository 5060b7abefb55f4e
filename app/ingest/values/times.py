"""Visit times: numbers in the dataset's unit, or dates, which count from 1970 in that unit."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import get_args

import numpy as np
import polars as pl

from app.errors import InputError
from app.ingest.assembly.source import Notes
from app.ingest.options import DateOrder, ReadOptions
from app.ingest.values.cells import Cells
from models.data.cohort import DAYS_IN, Conventions, TimeUnit
from models.numerics.arrays import Bools, Floats

# Differences between larger times would overflow the models' single-precision arithmetic.
LARGEST_TIME = 1e15

_YEAR, _MONTH = r"(?:19|2[01])\d\d", r"(?:0[1-9]|1[0-2])"
_MONTH_NAME = r"(?i:(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)"
DATE_LIKE = (
    r"^(\d{1,4}[-/.](\d{1,2}|[A-Za-z]{3})[-/.]\d{2,4}|\d{1,2} ?[A-Za-z]{3,9} ?\d{4}|[A-Za-z]{3,9} \d\d?, \d{4}"
    rf"|({_MONTH}/|{_MONTH_NAME}[- ]?){_YEAR}$|{_YEAR}-{_MONTH}$)"
)
# These could as well be numbers.
COMPACT_DATE = rf"^{_YEAR}{_MONTH}[0-3]\d([0-2]\d([0-5]\d){{1,2}})?$"
DOTTED_MONTH = rf"^{_MONTH}\.{_YEAR}$"

_SHOWS_ORDER: dict[DateOrder, str] = {
    "day_first": r"^(1[3-9]|[23]\d)[-/. ]\d\d?[-/. ]\d\d",
    "month_first": r"^\d\d?[-/. ](1[3-9]|[23]\d)[-/. ]\d\d",
}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_PLAIN_ISO = r"^[12]\d{3}-\d\d-\d\d([ T]\d\d:\d\d(:[0-5]\d(\.\d{1,6})?)?Z?)?$"
_DURATION = r"^(\d{1,9}):([0-5]\d)(?::([0-5]\d))?$"
_DATE_AND_CLOCK = re.compile(r"(.*?\d)(?:,?[ T:_]+(\d{1,2}:\d{2}.*))?")
_DATE_PARTS = re.compile(r"\d+|[A-Za-z]{3,}")
_NAMED_DATES = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%a %b %d %Y", "%a %d %b %Y")
_MONTHS = ("%Y %m", "%m %Y", "%b %Y", "%Y %b")
_QUARTER = re.compile(r"(?i)(?P<year>\d{4})[- ]?q(?P<quarter>[1-4])|q(?P<first>[1-4])[-/ ]?(?P<last>\d{4})")
_ORDERED_DATES = {"day_first": ("%d %m %Y", "%d %m %y"), "month_first": ("%m %d %Y", "%m %d %y")}
_CLOCKS = tuple(
    f"{clock}{zone}"
    for clock in ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M:%S%p", "%I:%M%p")
    for zone in ("", "%z", "UTC")
)


def iso_time(text: str, unit: TimeUnit) -> float | None:
    try:
        return _milliseconds(datetime.fromisoformat(text.strip())) / milliseconds_in(unit)
    except ValueError:
        return None


def show_time(time: float, conventions: Conventions) -> float | str:
    if conventions.dated:
        return show_date(time, conventions.time_unit)
    return int(time) if time.is_integer() else time


def show_date(time: float, unit: TimeUnit) -> str:
    moment = _EPOCH + round(time * milliseconds_in(unit)) * _MILLISECOND
    return moment.isoformat().removesuffix("T00:00:00+00:00").replace("+00:00", "Z")


def read_durations(cells: Cells) -> Floats:
    """For each label, the milliseconds in a time since a start, such as 47:30. NaN for any other."""
    return cells.values("duration", _written_durations)


def _written_durations(texts: pl.Series) -> Floats:
    hours, minutes, seconds = texts.str.extract_groups(_DURATION).struct.unnest().cast(pl.Float64, strict=False)
    return (1000 * (3600 * hours + 60 * minutes + seconds.fill_null(0))).to_numpy()


def read_dates(cells: Cells, given: Bools, options: ReadOptions, notes: Notes, place: str) -> Floats:
    """For each label, its milliseconds since 1970. NaN if it is no date, or is not among those `given`."""
    dates = cells.typed("date")
    dates[~given] = np.nan
    if (written := given & np.isnan(dates)).any():
        texts = cells.labels.filter(written)
        shown = {order for order, pattern in _SHOWS_ORDER.items() if texts.str.contains(pattern).any()}
        notes.date_orders |= shown
        dates[written] = written_dates(texts, options.date_order or (None if shown else options.usual_order), place)
    return dates


def written_dates(texts: pl.Series, order: DateOrder | None, place: str = "") -> Floats:
    """NaN where a text is no date. Day-first and month-first are told apart by which reads more of them."""
    dates = _plain_iso_dates(texts)
    others = np.flatnonzero(np.isnan(dates))
    for position, text in zip(others, texts.gather(others), strict=True):
        with suppress(ValueError):
            dates[position] = _milliseconds(datetime.fromisoformat(text))
    others = np.flatnonzero(np.isnan(dates))
    orders = [order] if order else get_args(DateOrder)
    readings = [np.array(_dates_in_order(texts.gather(others).to_list(), one), float) for one in orders]
    readings.sort(key=lambda reading: int(np.isnan(reading).sum()))
    if not np.isnan(readings[-1]).any() and not np.array_equal(readings[0], readings[-1]):
        raise InputError(
            f"{place}: its dates fit both day-first and month-first; "
            "set the option `date_order` to day_first or month_first"
        )
    dates[others] = readings[0]
    return dates


def _plain_iso_dates(texts: pl.Series) -> Floats:
    """The commonest forms, read all at once. Polars is much quicker with a format of fixed width."""
    text = pl.first().str.strip_suffix("Z").str.replace("T", " ", literal=True)
    rest = pl.lit("0000-00-00 00:00:00.000").str.slice(text.str.len_bytes())
    padded = texts.to_frame().select((text + rest).str.head(23)).to_series()
    moments = padded.str.to_datetime("%Y-%m-%d %H:%M:%S.%3f", time_unit="ms", strict=False, cache=False)
    plain = texts.str.contains(_PLAIN_ISO).to_numpy()
    return np.where(plain, moments.cast(pl.Int64).to_numpy(), np.nan)


def _dates_in_order(texts: list[str], order: DateOrder) -> list[float | None]:
    parse = cache(_first_fit)  # dates repeat, and so do clock times
    times: list[float | None] = []
    for text in texts:
        match = _DATE_AND_CLOCK.fullmatch(_QUARTER.sub(_first_month, text))
        parts = _DATE_PARTS.findall(match[1]) if match else []
        spaced = " ".join(part if part.isdigit() else part[:3] for part in parts)
        day = parse(spaced, _NAMED_DATES + _MONTHS + _ORDERED_DATES[order])
        clock = parse(((match and match[2]) or "0:00").replace(" ", ""), _CLOCKS)
        moment = datetime.combine(day, clock.timetz()) if day and clock else None
        times.append(_milliseconds(moment) if moment else None)
        if len(times) == 100 and not any(times):
            return [None] * len(texts)  # a column of other text is not worth trying to its end
    return times


def _first_month(quarter: re.Match[str]) -> str:
    return f"{quarter['year'] or quarter['last']}-{3 * int(quarter['quarter'] or quarter['first']) - 2}"


def _first_fit(text: str, formats: tuple[str, ...]) -> datetime | None:
    for candidate in formats:
        with suppress(ValueError):
            return datetime.strptime(text, candidate)
    return None


def _milliseconds(moment: datetime) -> int:
    """A time without a zone is in UTC, never in the host's zone."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (aware - _EPOCH) // _MILLISECOND


@cache
def milliseconds_in(unit: TimeUnit) -> int:
    return round(DAYS_IN[unit] * 86_400_000)
