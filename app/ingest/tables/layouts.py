"""A table in any of the three layouts, as a source."""

import re
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from app.errors import InputError
from app.ingest.assembly.source import ROW_ID, Layout, Notes, SourceField, SourceTable
from app.ingest.formats.sheet import Sheet
from app.ingest.options import KEY_OPTIONS, ReadOptions
from app.ingest.tables.codes import read_events
from app.ingest.tables.dates import serial_time_warnings
from app.ingest.tables.keys import PERHAPS_TIME, KeyColumns
from app.ingest.tables.row_times import static_rows
from app.ingest.tables.structure import check_layout, check_structure, find_structure, findings_of, with_own_options
from app.ingest.tables.time_columns import holds_clock_times, read_times
from app.ingest.tables.unit_columns import with_units
from app.ingest.values.cells import ROUNDED_ID, Cells
from app.ingest.values.numbers import decimal_mark
from app.ingest.values.spelling import bare_name, name_key
from app.ingest.values.times import DATE_LIKE
from models.numerics.arrays import Floats

_MARK_SAMPLE = 50
_NUMBER = re.compile(r"[-+]?[\d.,]*\d")
_TOTAL = r"(?i)^((grand )?totals?|sum|mean|average|median):?$"


class KeyedSheet(NamedTuple):
    sheet: Sheet
    keys: KeyColumns
    margins: Counter[str]  # the rows that were taken off, by reason


def with_keys(sheet: Sheet, options: ReadOptions) -> KeyedSheet:
    sheet, margins = without_margins(sheet)
    return KeyedSheet(*find_structure(with_own_options(sheet, options), options), margins)


def share_time_names(tables: list[KeyedSheet], options: ReadOptions) -> list[KeyedSheet]:
    """A name that is the time in one table is the time in the others. Adds these names to the options."""
    options.time_names |= {bare_name(keys.time) for _, keys, _ in tables if keys.patient and keys.time}
    return [
        KeyedSheet(*find_structure(table.sheet, options), table.margins)
        if not table.keys.time and options.time_names.intersection(map(bare_name, table.sheet.columns))
        else table
        for table in tables
    ]


def read_sheet(table: KeyedSheet, options: ReadOptions, notes: Notes) -> SourceTable:
    sheet, keys, margins = table
    if not len(sheet):
        raise InputError(f"{sheet.name} has a header but no rows")
    notes.read[sheet.name] += len(sheet) + margins.total()
    notes.dropped += margins
    notes.warnings += dict.fromkeys(sheet.warnings)
    options, layout = options.under(sheet.own), keys.layout
    check_structure(sheet, keys, options)
    if keys.patient is None and layout != "table":
        raise InputError(
            f"{sheet.name} has the column '{keys.time or keys.code}' but none of patient ids; name that with the "
            "option `patient_column`, or list the other under `outcomes` or `ignore` if each row is one patient"
        )
    check_layout(sheet, keys, options)
    sheet = _with_ids(sheet, keys.patient, layout, notes) if keys.patient else sheet
    if shown := decimal_mark(sheet.marked(_MARK_SAMPLE)):
        notes.decimal_marks.add(shown)
    _check_time(sheet, keys, options, notes)
    times = np.full(len(sheet), np.nan)
    dated = False
    if keys.time:
        times, dated = read_times(sheet, keys.time, keys.clock, options, notes)
        notes.warnings += [] if dated else serial_time_warnings(sheet, keys.time, options)
    # Such a row has a time, but an unknown one, so it is no static fact.
    if (placeholders := np.isinf(times)).any():
        notes.drop("row with a placeholder date", int(placeholders.sum()))
        sheet, times = sheet.keep(~placeholders), times[~placeholders]
    one_row_each = keys.patient and len(sheet.columns[keys.patient].labels) == len(sheet)
    if layout == "visits" and one_row_each and len(sheet) > 9 and not (dated or options.time_column):
        notes.warnings.append(
            f"{sheet.name}: each patient has one row, so column '{keys.time}' may be a follow-up time and not that of "
            "a visit; if so, name it under `survival` or `outcomes`"
        )
    others = [name for name in sheet.columns if name not in keys]
    named = {name_key(name) for names in options.named_columns().values() for name in names}
    # Beside a value or a system, other columns describe the fact, not the patient.
    unread = [name for name in others if (keys.value or keys.system) and name_key(name) not in named]
    names = [name for name in others if name not in unread]
    if layout == "visits" and np.isnan(times).any():
        sheet, times, fields = _without_untimed_visits(sheet, keys, names, times, options, notes)
    else:
        rows = np.arange(len(sheet))
        fields = [SourceField(name, rows, sheet.columns[name]) for name in names]
    measures, codes = read_events(sheet, keys, notes)
    fields = with_units(fields + measures, sheet, keys, options)
    if keys.clock and name_key(keys.clock) == name_key(options.time_column or ""):
        keys = keys._replace(time=keys.clock)
    return SourceTable(
        name=sheet.name,
        layout=layout,
        ids=sheet.columns[keys.patient] if keys.patient else _row_ids(len(sheet)),
        times=times,
        dated=dated,
        fields=fields,
        codes=codes,
        place=sheet.place,
        mark=lambda: sheet.mark_under(options),
        key_columns={option: name for option, name in zip(KEY_OPTIONS, keys, strict=False) if name},
        unread=unread,
        has_ids=keys.patient is not None,
        findings=findings_of(sheet, keys),
    )


def _row_ids(n_rows: int) -> Cells:
    rows = np.arange(n_rows)
    return Cells((ROW_ID + pl.Series(rows + 1).cast(pl.String)).to_frame("label"), rows)


def _without_untimed_visits(
    sheet: Sheet, keys: KeyColumns, names: list[str], times: Floats, options: ReadOptions, notes: Notes
) -> tuple[Sheet, Floats, list[SourceField]]:
    """Rows that hold a patient's static columns stay, for those columns."""
    timed = ~np.isnan(times)
    static = static_rows(sheet, keys, names, timed, options) if options.by_content else {}
    kept = np.any([timed, *static.values()], axis=0)
    if not kept.all():
        notes.drop("visit without a time", int((~kept).sum()))
        notes.warnings.append(f"{sheet.place(int(np.argmin(kept)))} is the first visit without a time")
    sheet = sheet.keep(kept)
    rows = {name: np.flatnonzero(static.get(name, timed)[kept]) for name in names}
    return sheet, times[kept], [SourceField(name, own, sheet.columns[name].take(own)) for name, own in rows.items()]


def _check_time(sheet: Sheet, keys: KeyColumns, options: ReadOptions, notes: Notes) -> None:
    """Whether another column holds the time, or a part of it."""
    roles = options.roles()
    others = [name for name in sheet.columns if name not in keys and name_key(name) not in roles]
    if keys.time is None and options.time_names and not options.model_typed:
        notes.warnings += [
            f"{sheet.name} is read as static; if column '{name}' says when it was measured, name it as `time_column`"
            for name in others
            if bare_name(name) in PERHAPS_TIME
        ]
    if keys.patient and keys.time and not keys.clock and holds_clock_times(sheet.columns[keys.time]):
        ids = sheet.columns[keys.patient]
        for name in others:
            cells = sheet.columns[name]
            dated = cells.where(cells.labels.str.contains(DATE_LIKE))
            if dated.any() and len(ids.take(dated).paired(cells.take(dated))[0]) > len(ids.take(dated).labels):
                raise InputError(
                    f"{sheet.name}: column '{keys.time}' holds clock times, whose dates may be in column '{name}'; "
                    "name that with the option `time_column`, or list it under `ignore`"
                )


def without_margins(sheet: Sheet) -> tuple[Sheet, Counter[str]]:
    """A row of units below the header, and rows of totals at the foot."""
    columns = list(sheet.columns.values())
    kept = np.ones(len(sheet), bool)
    margins = Counter[str]()
    if len(sheet) > 2 and not columns[0].filled[0] and columns[0].filled[1:].all():
        tops = [cells.labels.gather(cells.index[:2]).to_list() for cells in columns]
        word_above_number = any(first and _NUMBER.fullmatch(second) for first, second in tops)
        if word_above_number and not any(_NUMBER.fullmatch(first) for first, _ in tops):
            kept[0] = False
            margins["row of units"] = 1
    totals = columns[0].where(columns[0].labels.str.contains(_TOTAL))
    count = int(totals.sum())
    if 0 < count < len(sheet) and totals[-count:].all():
        kept[-count:] = False
        margins["row of totals"] = count
    return sheet.keep(kept), margins


def _with_ids(sheet: Sheet, column: str, layout: Layout, notes: Notes) -> Sheet:
    ids = checked_ids(sheet, column)
    sheet = replace(sheet, columns=sheet.columns | {column: ids})
    if layout != "table" or len(ids.labels) == len(ids):
        return sheet
    rows = pl.DataFrame([cells.index for cells in sheet.columns.values()], orient="col")
    first_of_its_kind = rows.to_struct().is_first_distinct().to_numpy()
    notes.drop("duplicate row", int((~first_of_its_kind).sum()))
    sheet = sheet.keep(first_of_its_kind)
    repeated = ~pl.Series(sheet.columns[column].index).is_first_distinct().to_numpy()
    fix = (
        "if rows are visits, name their time with the option `time_column`; if they are tests or codes, name "
        "`code_column` and `value_column`; or else name another `patient_column`"
    )
    sheet.refuse(repeated, column, f"this patient already has a row; {fix}")
    return sheet


def checked_ids(sheet: Sheet, column: str) -> Cells:
    ids = sheet.columns[column]
    sheet.refuse(~ids.filled, column, "the patient id is empty")
    if (rounded := ids.labels.str.contains(ROUNDED_ID)).any():
        cause = "the patient id was rounded to scientific notation, which can merge patients; export the ids as text"
        sheet.refuse(ids.where(rounded), column, cause)
    # pandas writes whole numbers as 12.0 once one is missing, and ids must still join.
    if ids.labels.str.contains(r"^-?\d+\.0$").all():
        return ids.relabel(ids.labels.str.strip_suffix(".0"))
    return Cells.concat([ids])  # the number 7 and the text 7 are one patient
