"""Columns that hold the unit of another column's values."""

import numpy as np

from app.errors import InputError
from app.ingest.assembly.source import SourceField
from app.ingest.formats.sheet import Sheet
from app.ingest.options import ReadOptions
from app.ingest.tables.codes import split_by_code
from app.ingest.tables.content import count_varying, has_value, holds_numbers, holds_units, open_columns, some_patients
from app.ingest.tables.keys import KeyColumns
from app.ingest.values.cells import Cells, is_missing
from app.ingest.values.spelling import bare_name, name_key
from app.ingest.values.ucum import line


def find_unit_column(sheet: Sheet, keys: KeyColumns, options: ReadOptions) -> str | None:
    """Of events. Among several, as SDTM has for original and standard results, the one that follows the value."""
    found = _unit_columns(sheet, keys, options)
    names = list(sheet.columns)
    following = [name for name in found if names.index(name) == names.index(keys.value or "") + 1]
    return found[0] if len(found) == 1 else next(iter(following), None)


def check_unit_column(sheet: Sheet, keys: KeyColumns, options: ReadOptions) -> None:
    """Of events for which none was found."""
    sheet = some_patients(sheet, keys.patient or "")
    for name in _unit_columns(sheet, keys, options):
        if count_varying(sheet.columns[keys.code or ""].index, sheet.columns[name]):
            raise InputError(
                f"{sheet.name}: column '{name}' gives a code several units, whose values would be pooled; name the "
                f'units of \'{keys.value}\', as in `"unit_column": "{name}"`, or list this column under `ignore`'
            )


def _unit_columns(sheet: Sheet, keys: KeyColumns, options: ReadOptions) -> list[str]:
    return [name for name in open_columns(sheet, keys, options) if holds_units(sheet.columns[name], name)]


def with_units(fields: list[SourceField], sheet: Sheet, keys: KeyColumns, options: ReadOptions) -> list[SourceField]:
    """A field for each of a column's units, and none for the column that holds them."""
    units = {name_key(name): sheet.find(unit) or unit for name, unit in options.units.items()}
    if options.by_content and not keys.value:
        units = _paired_by_name(sheet, keys, options) | units
    holders = set(units.values()) & sheet.columns.keys()
    split = []
    for field in fields:
        unit = units.get(name_key(field.name))
        if unit in holders:
            split += _split(field, sheet.columns[unit or ""].take(field.rows), sheet.name) or [field]
        elif field.name not in holders:
            split.append(field._replace(unit=field.unit or unit))
    return split


def _split(field: SourceField, units: Cells, file: str) -> list[SourceField]:
    name = Cells(Cells.of([field.name]).distinct, np.zeros(len(units), np.int8))
    parts = split_by_code(np.flatnonzero(has_value(field.cells)), name, field.cells, units, file)
    return [part._replace(rows=field.rows[part.rows]) for part in parts]


def _paired_by_name(sheet: Sheet, keys: KeyColumns, options: ReadOptions) -> dict[str, str]:
    """As `glucose` is with `glucose_unit`. By the name key of the column of values."""
    said = {name_key(name) for name in (*options.units.values(), *options.types, *options.inputs)}
    holders = [name for name in _unit_columns(sheet, keys, options) if name_key(name) not in said]
    others = [name for name in sheet.columns if holders and name not in keys]
    numeric = {bare_name(name): name for name in others if holds_numbers(sheet.columns[name])}
    pairs = {}
    for holder in holders:
        bare = bare_name(holder)
        ends = (part for size in range(len(bare), 0, -1) for part in (bare[:size], bare[-size:]))
        if owner := next((numeric[part] for part in ends if part in numeric and _says_unit(bare, part)), None):
            pairs[name_key(owner)] = holder
        elif numeric and _has_several(sheet.columns[holder]):
            example = next(iter(numeric.values())) if len(numeric) == 1 else "…"
            raise InputError(
                f"{sheet.name}: column '{holder}' holds several units, whose values would be pooled; say whose they "
                f'are, as in `"units": {{"{example}": "{holder}"}}`, or list the column under `inputs` or `ignore`'
            )
    return pairs


def _says_unit(holder: str, owner: str) -> bool:
    """A short name, such as k, begins many others by chance."""
    return len(owner) > 3 or holder.replace(owner, "", 1).startswith("u")


def _has_several(cells: Cells) -> bool:
    first, *others = cells.labels.filter(~is_missing(cells.labels))
    return any(line(unit, first) != (1, 0) for unit in others)
