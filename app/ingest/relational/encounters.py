"""In an export that is not known, finding the table of encounters, and dating other tables' rows by it."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from app.errors import InputError
from app.ingest.assembly.source import Notes
from app.ingest.options import ReadOptions
from app.ingest.relational.columns import date_columns, earliest, named_in
from app.ingest.tables.content import has_value
from app.ingest.tables.layouts import KeyedSheet
from app.ingest.tables.structure import find_structure
from app.ingest.tables.time_columns import read_times
from app.ingest.values.cells import Cells
from app.ingest.values.spelling import bare_name, name_key
from models.numerics.arrays import Ints

NO_ENCOUNTER = "row whose encounter is not in the upload"

_ENCOUNTER = r"(enc(ounter)?|visit|stay|h?adm(ission)?|episode|spell|contact)"
_ENCOUNTER_ID = re.compile(rf".*({_ENCOUNTER}(id|no|nr|nbr|num|number|key)|csn(id)?)|encounter")
_ENCOUNTER_OR_ID = re.compile(rf"{_ENCOUNTER_ID.pattern}|{_ENCOUNTER}")
_MEASURED = r"\d[.,:/]\d|^\d+-\d+-\d+$"  # a decimal or a date
_LEAST_FOUND = 0.8  # the share of rows whose encounter must be found, where no name says that a column is one
_LEAST_DISTINCT = 0.9  # keys, as a share of the encounters' rows
_SAMPLE = 2000  # rows


class _Link(NamedTuple):
    encounters: int  # its place among the tables
    key: str  # the encounters' column
    column: str  # the same in the table that they date


def with_encounter_times(tables: list[KeyedSheet], options: ReadOptions, notes: Notes) -> list[KeyedSheet]:
    """A row without a time would be static, and so inside every study's window. Notes a link in the options."""
    if options.relational is False or len(tables) < 2:
        return tables
    keys = [_keys_of(table, options) for table in tables]
    links = {place: _find_link(place, tables, keys, options) for place in range(len(tables))}
    dated = list(tables)
    for place in {link.encounters for link in links.values() if link}:
        dated[place] = _with_start(dated[place], options)
    linked = list(dated)
    for place, link in links.items():
        if link and not (dated[place].keys.time and not tables[place].keys.time):  # it has just found its own
            encounters = dated[link.encounters]
            linked[place] = _dated_by(linked[place], link, encounters, options, notes)
            linked[link.encounters] = _without(linked[link.encounters], link.key, options)
            options.relational = True
    if any(table.keys.time for table in linked):
        for table in linked:
            _check_dated(table, options)
    return linked


def _keys_of(table: KeyedSheet, options: ReadOptions) -> list[str]:
    """The columns by which the table, if it has times, could list encounters."""
    sheet, keys, _ = table
    others = [name for name in sheet.columns if name not in keys]
    if not keys.patient or not (keys.time or date_columns(sheet, others, options)):
        return []
    patients = sheet.columns[keys.patient]
    # Where each patient has one row, a column without repeats is as likely to be another id of the patient.
    goes_by_content = options.relational or len(patients.labels) < len(sheet)

    def is_key(name: str, cells: Cells) -> bool:
        if _names_encounter(name):
            return len(patients.paired(cells)[0]) >= _LEAST_DISTINCT * int(has_value(cells).sum()) > 0
        return goes_by_content and _tells_rows_apart(cells) and not _ids(cells).str.contains(_MEASURED).any()

    return [name for name in others if is_key(name, sheet.columns[name])]


def _tells_rows_apart(cells: Cells) -> bool:
    """A few rows may be blank, or repeated."""
    fewest = _LEAST_DISTINCT * len(cells)
    return len(cells.labels) >= fewest and _ids(cells).drop_nulls().n_unique() >= fewest


def _find_link(place: int, tables: list[KeyedSheet], keys: list[list[str]], options: ReadOptions) -> _Link | None:
    table = tables[place]
    sheet, own, _ = table
    if own.time and has_value(sheet.columns[own.time]).all():
        return None
    sample = table._replace(sheet=sheet.keep(np.arange(len(sheet)) % (len(sheet) // _SAMPLE + 1) == 0))
    scores = {
        _Link(other, key, column): _share_found(sample, column, tables[other], key)
        for other in range(len(tables))
        if other != place
        for key in keys[other]
        for column in sheet.columns
        if column not in own and _may_link(table, column, tables[other], key, options)
    }
    likely = [
        link for link, share in scores.items() if share >= _LEAST_FOUND or (share and _names_encounter(link.column))
    ]
    # Whatever the order of the files.
    return max(likely, key=lambda link: (scores[link], tables[link.encounters].sheet.name, link[1:]), default=None)


def _may_link(table: KeyedSheet, column: str, encounters: KeyedSheet, key: str, options: ReadOptions) -> bool:
    """Small numbers match by chance, so the less the patients can confirm, the more the names must."""
    same_name = bare_name(column) == bare_name(key)
    is_unique = _tells_rows_apart(encounters.sheet.columns[key])
    patient = _patient_of(table, encounters)
    if patient is None:
        return is_unique and (same_name or _names_encounter(column))
    if len(table.sheet.columns[patient].labels) == len(table.sheet):
        return same_name and (_names_encounter(column) or bool(options.relational))
    return same_name or is_unique


def _patient_of(table: KeyedSheet, encounters: KeyedSheet) -> str | None:
    """A column `id` numbers the table's own rows, unless the encounters call their patient so too."""
    patient = table.keys.patient
    return None if patient and bare_name(patient) == "id" != bare_name(encounters.keys.patient or "") else patient


def _encounter_rows(table: KeyedSheet, column: str, encounters: KeyedSheet, key: str) -> Ints:
    """For each row, that of its encounter, or -1. The encounter must be its own patient's."""
    own = {"key": _ids(table.sheet.columns[column])}
    theirs = {"key": _ids(encounters.sheet.columns[key])}
    if (patient := _patient_of(table, encounters)) and encounters.keys.patient:
        own["patient"] = _ids(table.sheet.columns[patient])
        theirs["patient"] = _ids(encounters.sheet.columns[encounters.keys.patient])
    listed = pl.DataFrame(theirs).with_row_index().unique(list(own), keep="first")
    joined = pl.DataFrame(own).join(listed, list(own), "left", maintain_order="left")
    return joined["index"].cast(pl.Int64).fill_null(-1).to_numpy()


def _share_found(table: KeyedSheet, column: str, encounters: KeyedSheet, key: str) -> float:
    found = _encounter_rows(table, column, encounters, key) >= 0
    return float(found.sum() / max(has_value(table.sheet.columns[column]).sum(), 1))


def _with_start(encounters: KeyedSheet, options: ReadOptions) -> KeyedSheet:
    sheet, keys, _ = encounters
    if keys.time:
        return encounters
    names = date_columns(sheet, sheet.columns, options)
    start = earliest({name: read_times(sheet, name, None, options, Notes())[0] for name in names})
    if start is None:
        raise InputError(
            f"{sheet.name} lists encounters, but it is not clear which of the columns {', '.join(names)} says when "
            "they began; name it with the option `time_column`"
        )
    return encounters._replace(keys=keys._replace(time=start))


def _dated_by(table: KeyedSheet, link: _Link, encounters: KeyedSheet, options: ReadOptions, notes: Notes) -> KeyedSheet:
    rows = _encounter_rows(table, link.column, encounters, link.key)
    has_patient = _patient_of(table, encounters)
    sheet, keys, margins = _without(table, link.column, options)
    theirs, time = encounters.sheet.columns, encounters.keys.time or ""
    _check_one_start_each(encounters, link.key, bool(has_patient))
    columns = dict(sheet.columns)
    has_time = has_value(columns[keys.time]) if keys.time else np.zeros(len(sheet), bool)
    kept = (rows >= 0) | (has_time & bool(has_patient))
    if not has_patient and (patient := encounters.keys.patient):
        columns.pop(keys.patient or "", None)
        columns[patient] = theirs[patient].take(rows)
    if keys.time:
        columns[keys.time] = _filled_in(columns[keys.time], theirs[time].take(rows))
    else:
        columns |= {name: theirs[name].take(rows) for name in (time, encounters.keys.clock) if name}
    notes.warnings.append(
        f"{sheet.name}: rows without a time take '{time}' from {encounters.sheet.name}, by column '{link.column}'"
    )
    margins = margins.copy()
    margins[NO_ENCOUNTER] += int((~kept).sum())
    sheet = replace(sheet, columns=columns).keep(kept)
    unit = (sheet if keys.time else encounters.sheet).own.time_unit
    sheet = sheet.noting(
        patient_column=has_patient or encounters.keys.patient, time_column=keys.time or time, time_unit=unit
    )
    return KeyedSheet(*find_structure(sheet, options), +margins)


def _check_one_start_each(encounters: KeyedSheet, key: str, by_patient: bool) -> None:
    sheet, keys, _ = encounters
    named = pl.DataFrame({name: _ids(sheet.columns[name]) for name in (key, keys.patient, keys.time) if name})
    identity = pl.struct(key, keys.patient) if by_patient and keys.patient else pl.col(key)
    starts = pl.struct(pl.all()).n_unique().over(identity)
    twice = named.select(pl.col(key).is_not_null() & (starts > 1)).to_series().to_numpy()
    cause = "this encounter has several rows that differ in time or patient, so it cannot date other files' rows"
    sheet.refuse(twice, key, f"{cause}; keep one row for each")


def _filled_in(own: Cells, others: Cells) -> Cells:
    index = np.where(has_value(own), own.index, others.index.astype(np.int64) + len(own.labels))
    return Cells(pl.concat([own.distinct, others.distinct], how="diagonal"), index).take(np.arange(len(index)))


def _without(table: KeyedSheet, column: str, options: ReadOptions) -> KeyedSheet:
    if name_key(column) in named_in(options):
        return table
    columns = {name: cells for name, cells in table.sheet.columns.items() if name != column}
    return table._replace(sheet=replace(table.sheet, columns=columns))


def _check_dated(table: KeyedSheet, options: ReadOptions) -> None:
    sheet, keys, _ = table
    if keys.time or not keys.patient or len(sheet.columns[keys.patient].labels) == len(sheet):
        return
    for name in sheet.columns:
        if name not in keys and _ENCOUNTER_ID.fullmatch(bare_name(name)):
            raise InputError(
                f"{sheet.name} has no times, and no file dates the encounters of its column '{name}'; add a table "
                "with one row for each, with its patient and date, or set the option `relational` to false to read "
                "these rows as static"
            )


def _names_encounter(name: str) -> bool:
    return bool(_ENCOUNTER_OR_ID.fullmatch(bare_name(name)))


def _ids(cells: Cells) -> pl.Series:
    return cells.to_series().str.strip_suffix(".0")
