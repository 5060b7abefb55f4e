"""A table in any of the three layouts, as a source."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from app import limits
from app.errors import InputError, TooLargeError
from app.ingest.keys import Keys, find_keys
from app.ingest.numbers import written_numbers
from app.ingest.options import DatasetOptions, DecimalMark
from app.ingest.sheet import Sheet
from app.ingest.source import Field, Layout, Notes, Source, distinct
from app.ingest.spelling import MISSING, name_key
from app.ingest.times import LARGEST_TIME, elapsed_times, written_dates
from models.arrays import Bools, Floats


def read_sheet(sheet: Sheet, options: DatasetOptions, notes: Notes) -> Source:
    if sheet.frame.is_empty():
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

    times, dated = np.full(sheet.frame.height, np.nan), False
    if keys.time:
        times, dated = _read_times(sheet, keys.time, options, mark)
    if layout == "visits" and np.isnan(times).any():
        timed = ~np.isnan(times)
        notes.drop("visit without a time", int((~timed).sum()))
        notes.warnings.append(f"{sheet.place(int(np.argmin(timed)))} is the first visit without a time")
        sheet, times = _keep(sheet, timed), times[timed]
    frame, rows = sheet.frame, np.arange(sheet.frame.height)
    others = [name for name in frame.columns if name not in keys]
    named = {name_key(name) for names in options.named_columns().values() for name in names}
    # Beside a value column, other columns describe the fact, not the patient.
    unread = [name for name in others if keys.value and name_key(name) not in named]
    measures, codes = _read_events(sheet, keys, notes)
    return Source(
        name=sheet.name,
        layout=layout,
        ids=frame[keys.patient] if keys.patient else pl.Series(rows + 1).cast(pl.String),
        times=times,
        dated=dated,
        fields=[Field(name, rows, frame[name]) for name in others if name not in unread] + measures,
        codes=codes,
        place=sheet.place,
        mark=mark,
        key_columns={f"{key}_column": name for key, name in zip(keys._fields, keys[:4], strict=False) if name},
        unread=unread,
        has_ids=keys.patient is not None,
    )


def _keep(sheet: Sheet, kept: Bools) -> Sheet:
    return replace(sheet, frame=sheet.frame.filter(kept), row_numbers=sheet.row_numbers[kept])


def _with_ids(sheet: Sheet, column: str, layout: Layout, notes: Notes) -> Sheet:
    ids = sheet.frame[column].str.strip_chars().fill_null("")
    if (ids == "").any():
        raise InputError(f"{sheet.place((ids == '').arg_true()[0])}, column '{column}': the patient id is empty")
    if (rounded := ids.str.contains(r"^\d[.,]\d+[eE]\+\d+$")).any():
        raise InputError(
            f"{sheet.place(rounded.arg_true()[0])}, column '{column}': the patient id was rounded to scientific "
            "notation, which can merge patients; export the ids as text"
        )
    sheet = replace(sheet, frame=sheet.frame.with_columns(ids))
    if layout != "table" or ids.n_unique() == len(ids):
        return sheet
    first_of_its_kind = sheet.frame.to_struct().is_first_distinct().to_numpy()
    notes.drop("duplicate row", int((~first_of_its_kind).sum()))
    sheet = _keep(sheet, first_of_its_kind)
    if not (new := sheet.frame[column].is_first_distinct()).all():
        raise InputError(
            f"{sheet.place((~new).arg_true()[0])}, column '{column}': this patient already has a row; if rows are "
            "visits, name their time with the option `time_column`, or else name another `patient_column`"
        )
    return sheet


def _read_times(
    sheet: Sheet, column: str, options: DatasetOptions, mark: Callable[[], DecimalMark | None]
) -> tuple[Floats, bool]:
    place, (labels, index) = f"{sheet.name}, column '{column}'", distinct(sheet.frame[column])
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
        raise InputError(f"{sheet.place(int(np.argmax(unreadable)))}, column '{column}': this is not {like}")
    return times[index], dated


def _read_events(sheet: Sheet, keys: Keys, notes: Notes) -> tuple[list[Field], Field]:
    """A code that ever has a value is a measure. The others are plain codes."""
    if keys.code is None:
        return [], Field("codes", np.empty(0, np.int64), pl.Series(dtype=pl.String))
    frame = sheet.frame
    nothing = pl.repeat(None, frame.height, dtype=pl.String, eager=True)
    labels, index = distinct(frame[keys.code])
    events = pl.DataFrame(
        {
            "row": np.arange(frame.height),
            "code": labels.gather(index),
            "key": pl.Series([name_key(label) for label in labels], dtype=pl.String).rank("dense").gather(index),
            "value": frame[keys.value] if keys.value else nothing,
            "unit": frame[keys.unit].str.strip_chars().replace("", None) if keys.unit else nothing,
        }
    ).filter(pl.col("code") != "")
    notes.drop("event without a code", frame.height - events.height)
    values = events["value"].drop_nulls().unique()
    blanks = values.filter(values.str.strip_chars().str.to_lowercase().is_in(list(MISSING)))
    measured = (~pl.col("value").is_in(blanks.implode())).any().over("key")
    codes, measures = events.filter(~measured), events.filter(measured)
    if measures["key"].n_unique() > limits.COLUMNS:
        raise TooLargeError(f"{sheet.name} has more than {limits.COLUMNS:,} codes with values")
    if keys.unit:
        measures = _apart_by_unit(measures, sheet.name, notes)
    fields = [Field(part["code"][0], part["row"].to_numpy(), part["value"]) for part in measures.partition_by("key")]
    return fields, Field("codes", codes["row"].to_numpy(), codes["code"])


def _apart_by_unit(measures: pl.DataFrame, file: str, notes: Notes) -> pl.DataFrame:
    unit = pl.col("unit").str.to_lowercase()
    mixed = (unit.drop_nulls().n_unique().over("key") > 1) & unit.is_not_null()
    if count := measures.filter(mixed)["key"].n_unique():
        notes.warnings.append(f"{file}: {count} codes come in several units; each unit is a column, as `code [unit]`")
    return measures.with_columns(
        code=pl.when(mixed).then(pl.format("{} [{}]", "code", "unit")).otherwise("code"),
        key=pl.struct("key", pl.when(mixed).then(unit)),
    )
