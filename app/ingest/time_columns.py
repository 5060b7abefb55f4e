"""A table's column of times: numbers, hours and minutes since a start, or dates."""

from collections.abc import Callable
from typing import Literal, get_args

import numpy as np
import polars as pl

from app.errors import InputError
from app.ingest.numbers import written_numbers
from app.ingest.options import DatasetOptions, DateOrder, DecimalMark
from app.ingest.sheet import Sheet
from app.ingest.texts import is_missing
from app.ingest.times import LARGEST_TIME, elapsed_times, written_dates
from models.arrays import Floats

_COMPACT_DATE = r"^(19|2[01])\d\d(0[1-9]|1[0-2])[0-3]\d$"
_SAMPLE = 200


def read_times(
    sheet: Sheet, column: str, options: DatasetOptions, mark: Callable[[], DecimalMark | None]
) -> tuple[Floats, bool]:
    """NaN where a row has none. Also says whether they are dates."""
    cells, place = sheet.columns[column], f"{sheet.name}, column '{column}'"
    given, times = ~is_missing(cells.labels, "none", "-"), np.full(len(cells.labels), np.nan)
    texts = cells.labels.filter(given)
    kind = _kind_of(texts)
    if kind == "date":
        times[given] = written_dates(texts, options.time_unit, options.date_order, place)
    elif kind == "number":
        times[given] = written_numbers(texts, mark, place).values
    else:
        times[given] = elapsed_times(texts, options.time_unit)
    if (unreadable := given & ~(np.abs(times) <= LARGEST_TIME)).any():
        like = "a time" if np.isnan(times).all() else f"a {kind} like the others"
        raise InputError(f"{sheet.first_place(cells.where(unreadable), column)}: this is not {like}")
    return times[cells.index], kind == "date"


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
