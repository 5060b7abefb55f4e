"""A table in any of the three layouts, as a source."""

from collections.abc import Callable

import numpy as np
import polars as pl

from app.errors import InputError
from app.ingest.events import read_events
from app.ingest.keys import find_keys
from app.ingest.numbers import written_numbers
from app.ingest.options import DatasetOptions, DecimalMark
from app.ingest.sheet import Sheet
from app.ingest.source import Field, Layout, Notes, Source
from app.ingest.spelling import MISSING, name_key
from app.ingest.texts import Texts
from app.ingest.times import LARGEST_TIME, elapsed_times, written_dates
from models.arrays import Floats


def read_sheet(sheet: Sheet, options: DatasetOptions, notes: Notes) -> Source:
    if not len(sheet):
        raise InputError(f"{sheet.name} has a header but no rows")
    keys = find_keys(sheet, options)
    layout: Layout = "events" if keys.code else "visits" if keys.time else "table"
    if keys.patient is None and layout != "table":
        raise InputError(
            f"{sheet.name} has the column '{keys.time or keys.code}' but none of patient ids; name that with the "
            "option `patient_column`, or list the other under `outcomes` or `ignore` if each row is one patient"
        )
    sheet = _with_ids(sheet, keys.patient, layout, notes) if keys.patient else sheet

    def mark() -> DecimalMark | None:
        return options.decimal_mark or sheet.mark

    times, dated = np.full(len(sheet), np.nan), False
    if keys.time:
        times, dated = _read_times(sheet, keys.time, options, mark)
    if layout == "visits" and np.isnan(times).any():
        timed = ~np.isnan(times)
        notes.drop("visit without a time", int((~timed).sum()))
        notes.warnings.append(f"{sheet.place(int(np.argmin(timed)))} is the first visit without a time")
        sheet, times = sheet.keep(timed), times[timed]
    columns, rows = sheet.columns, np.arange(len(sheet))
    others = [name for name in columns if name not in keys]
    named = {name_key(name) for names in options.named_columns().values() for name in names}
    # Beside a value or a system, other columns describe the fact, not the patient.
    unread = [name for name in others if (keys.value or keys.system) and name_key(name) not in named]
    measures, codes = read_events(sheet, keys, notes)
    return Source(
        name=sheet.name,
        layout=layout,
        ids=columns[keys.patient] if keys.patient else Texts(pl.Series(rows + 1).cast(pl.String), rows),
        times=times,
        dated=dated,
        fields=[Field(name, rows, columns[name]) for name in others if name not in unread] + measures,
        codes=codes,
        place=sheet.place,
        mark=mark,
        key_columns={f"{key}_column": name for key, name in zip(keys._fields, keys[:4], strict=False) if name},
        unread=unread,
        has_ids=keys.patient is not None,
    )


def _with_ids(sheet: Sheet, column: str, layout: Layout, notes: Notes) -> Sheet:
    ids = checked_ids(sheet, column)
    if layout != "table" or len(ids.labels) == len(ids):
        return sheet
    rows = pl.DataFrame([texts.index for texts in sheet.columns.values()], orient="col")
    first_of_its_kind = rows.to_struct().is_first_distinct().to_numpy()
    notes.drop("duplicate row", int((~first_of_its_kind).sum()))
    sheet = sheet.keep(first_of_its_kind)
    if not (new := pl.Series(sheet.columns[column].index).is_first_distinct().to_numpy()).all():
        raise InputError(
            f"{sheet.first_place(~new, column)}: this patient already has a row; if rows are visits, name their time "
            "with the option `time_column`, or else name another `patient_column`"
        )
    return sheet


def checked_ids(sheet: Sheet, column: str) -> Texts:
    ids = sheet.columns[column]
    if not ids.filled.all():
        raise InputError(f"{sheet.first_place(~ids.filled, column)}: the patient id is empty")
    if (rounded := ids.labels.str.contains(r"^-?\d[.,]\d+[eE]\+\d+$")).any():
        raise InputError(
            f"{sheet.first_place(ids.where(rounded), column)}: the patient id was rounded to scientific notation, "
            "which can merge patients; export the ids as text"
        )
    return ids


def _read_times(
    sheet: Sheet, column: str, options: DatasetOptions, mark: Callable[[], DecimalMark | None]
) -> tuple[Floats, bool]:
    place, labels, index = f"{sheet.name}, column '{column}'", sheet.columns[column].labels, sheet.columns[column].index
    given = ~labels.str.to_lowercase().is_in([*MISSING, "none", "-"]).to_numpy()
    texts = labels.filter(given)
    compact_dates = len(texts) > 0 and texts.str.contains(r"^(19|2[01])\d\d(0[1-9]|1[0-2])[0-3]\d$").all()
    readings: tuple[tuple[bool, Callable[[], Floats]], ...] = (
        (False, lambda: written_numbers(texts, mark, place).values),
        (False, lambda: elapsed_times(texts.to_list(), options.time_unit)),
        (True, lambda: written_dates(texts.to_list(), options.time_unit, options.date_order, place)),
    )
    dated, best = False, np.full(len(texts), np.nan)
    for is_date, read in readings[2:] if compact_dates else readings:
        reading = read()
        if np.isnan(reading).sum() < np.isnan(best).sum():
            dated, best = is_date, reading
        if not np.isnan(best).any():
            break
    times = np.full(len(labels), np.nan)
    times[given] = best
    if (unreadable := (given & ~(np.abs(times) <= LARGEST_TIME))[index]).any():
        like = "a date like the others" if dated else "a number like the others" if (best == best).any() else "a time"
        raise InputError(f"{sheet.first_place(unreadable, column)}: this is not {like}")
    return times[index], dated
