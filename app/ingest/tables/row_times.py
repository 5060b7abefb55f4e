"""Which columns date a table's rows, where no usual name says so, and the rows that none dates."""

import re
from dataclasses import replace

import numpy as np

from app.errors import InputError
from app.ingest.assembly.outcomes import names_death
from app.ingest.formats.sheet import Sheet
from app.ingest.options import ReadOptions
from app.ingest.tables.content import count_varying, groups_of, has_value, holds_dates, holds_numbers, open_columns
from app.ingest.tables.keys import KeyColumns
from app.ingest.tables.time_columns import names_visits, unit_in_name
from app.ingest.values.cells import Cells
from app.ingest.values.spelling import name_key, names_birth, words
from models.numerics.arrays import Bools

_FEWEST_GROUPS = 3
_OFFSET_NAME = re.compile(r"offset|time|(^|_)age($|_)")


def find_time_column(sheet: Sheet, keys: KeyColumns, options: ReadOptions) -> str | None:
    """The one column that dates every row, or else the one that names the visits."""
    ids = sheet.columns[keys.patient or ""]
    repeats = len(ids.labels) < len(sheet)
    if not (repeats or keys.code or options.visit_times or options.layout == "visits"):
        return None
    visits = [name for name in open_columns(sheet, keys, options) if names_visits(sheet.columns[name], options)]
    if options.visit_times and (visits or not (repeats or keys.code)):
        return next(iter(visits), None)
    dates = _date_columns(sheet, keys, options)
    dated = {
        name: has_value(sheet.columns[name])
        for name in dates
        if not repeats or count_varying(ids.index, sheet.columns[name])
    }
    per_row = np.sum(list(dated.values()), axis=0)
    if per_row.max() == 1 and per_row.mean() >= 0.5:
        return next(iter(dated))  # the only one, or each form has a date of its own
    found = [name for name, rows in dated.items() if rows.mean() >= 0.95] if dated else visits
    return found[0] if len(found) == 1 else None


def check_time_column(sheet: Sheet, keys: KeyColumns, options: ReadOptions) -> None:
    """Of a table without one. Its facts would be static, and so pass any study window."""
    ids = sheet.columns[keys.patient or ""]
    dates = _date_columns(sheet, keys, options) if keys.code or len(ids.labels) < len(sheet) else []
    if not keys.code:
        dates = [name for name in dates if count_varying(ids.index, sheet.columns[name])]
    if options.layout == "table" or not (names := dates or _offset_columns(sheet, keys, options)):
        return
    listed = " or ".join(f"'{name}'" for name in names[:5])
    raise InputError(
        f"{sheet.name}: its rows may take their time from column {listed}; "
        f'name the one that says when, as in `"time_column": "{names[0]}"`, or else list them under `ignore`'
    )


def _date_columns(sheet: Sheet, keys: KeyColumns, options: ReadOptions) -> list[str]:
    typed = set(map(name_key, options.types))
    return [
        name
        for name in open_columns(sheet, keys, options)
        if holds_dates(sheet.columns[name]) and not (name_key(name) in typed or names_birth(name) or names_death(name))
    ]


def _offset_columns(sheet: Sheet, keys: KeyColumns, options: ReadOptions) -> list[str]:
    """Numbers that tell a measurement from its repeats, or that are named like a time."""
    if not keys.code:
        return []
    patients = sheet.columns[keys.patient or ""].index
    series = groups_of(patients, sheet.columns[keys.code].index)
    is_repeated = keys.value and count_varying(series, sheet.columns[keys.value]) >= _FEWEST_GROUPS
    return [
        name
        for name in open_columns(sheet, keys, options)
        if (is_repeated or unit_in_name(name) or _OFFSET_NAME.search(words(name)))
        and count_varying(series if is_repeated else patients, sheet.columns[name]) >= _FEWEST_GROUPS
        and holds_numbers(sheet.columns[name])
    ]


def with_fallback_times(sheet: Sheet, keys: KeyColumns, options: ReadOptions) -> Sheet:
    """Where each form has its own date column, these become one."""
    time, patients = keys.time or "", sheet.columns[keys.patient or ""].index
    cells, dated = sheet.columns[time], has_value(sheet.columns[time])
    listed = [sheet.find(name) for name in options.fallback_time_columns]
    names = [name for name in listed if name and name not in keys]
    if not listed and not dated.all() and holds_dates(cells):
        filled = {name: has_value(sheet.columns[name]) for name in _date_columns(sheet, keys, options)}
        apart = [name for name in filled if not (filled[name] & dated).any()]
        names = [name for name in apart if count_varying(patients, sheet.columns[name])]
        names = [
            one for one in names if not any((filled[one] & filled[other]).any() for other in names if other != one)
        ]
    if not names:
        return sheet
    rows = np.arange(len(sheet))
    for name in names:
        cells = Cells.stacked([cells, sheet.columns[name]]).take(rows + len(rows) * ~has_value(cells))
    columns = {name: own for name, own in sheet.columns.items() if name not in names} | {time: cells}
    warnings = [f"{sheet.name}: rows without '{time}' take their time from column '{name}'" for name in names]
    return replace(sheet, columns=columns).noting(*warnings, fallback_time_columns=names)


def static_rows(
    sheet: Sheet, keys: KeyColumns, names: list[str], timed: Bools, options: ReadOptions
) -> dict[str, Bools]:
    """Of the columns that only rows without a time fill, such as an enrolment form's, the rows that hold each. A row
    that also fills a column of the visits is a visit that lost its time."""
    filled = {name: has_value(sheet.columns[name]) for name in names}
    own = [name for name in names if not filled[name][timed].any()]
    is_form = ~timed
    for name in filled.keys() - own:
        if not filled[name].all() or holds_numbers(sheet.columns[name]):  # or else it names the form, or the site
            is_form = is_form & ~filled[name]
    patients = sheet.columns[keys.patient or ""].index
    for name in own:
        is_input = name_key(name) not in options.roles()
        if is_input and count_varying(patients[is_form], sheet.columns[name].take(is_form)):
            raise InputError(
                f"{sheet.name}: column '{name}' has several values for a patient, all in rows without '{keys.time}'; "
                "name the column that dates those rows under `fallback_time_columns`, or list this one under `ignore`"
            )
    return {name: filled[name] & is_form for name in own}
