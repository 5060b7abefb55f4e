"""Codes in a table: in rows that each hold one fact, or in columns such as dx1 to dx25."""

import re
from collections import defaultdict
from collections.abc import Container

import numpy as np

from app import limits
from app.errors import TooLargeError
from app.ingest.assembly.source import Notes, SourceField
from app.ingest.codes.systems import column_name
from app.ingest.formats.sheet import Sheet
from app.ingest.tables.keys import KeyColumns
from app.ingest.values.cells import Cells, is_missing
from app.ingest.values.spelling import FLAGS, MISSING, level_key, name_key, words
from models.data.table import ColumnType
from models.numerics.arrays import Ints

_ICD_DIAGNOSES = {"9": "icd9cm", "10": "icd10cm"}
_ICD_PROCEDURES = {"9": "icd9proc", "10": "icd10pcs"}
_NUMBERED = re.compile(r"(.*?)_?\d*")
_KINDS = {
    "dx": re.compile(r"(i10_|icd_?\d*_)?(dx|diag|diagnosis|dgns)(_?(code|cd))?"),
    "pr": re.compile(r"(i10_|icd_?\d*_)?(pr|proc|procedure|prcdr)(_?(code|cd))?"),
}


def read_events(sheet: Sheet, keys: KeyColumns, notes: Notes) -> tuple[list[SourceField], SourceField]:
    """A code that ever has a value is a measure. The others are plain codes."""
    if keys.code is None:
        return [], SourceField("codes", np.empty(0, np.int64), Cells.of([]))
    codes = sheet.columns[keys.code]
    if keys.system:
        codes = _with_systems(codes, sheet.columns[keys.system], "proc" in f"{sheet.name} {keys.code}".lower())
    notes.drop("event without a code", int((~codes.filled).sum()))
    fields = []
    measured = np.zeros(len(sheet), bool)
    if keys.value:
        values = sheet.columns[keys.value]
        alike = codes.relabel(map(name_key, codes.labels))
        given = values.where(~is_missing(values.labels)) & codes.filled
        measured = alike.where(np.bincount(alike.index[given], minlength=len(alike.labels)) > 0)
        notes.drop("measurement without a value", int((measured & ~given).sum()))
        fields = split_by_code(np.flatnonzero(given), codes, values, sheet.columns.get(keys.unit or ""), sheet.name)
    plain = np.flatnonzero(codes.filled & ~measured)
    return fields, SourceField("codes", plain, codes.take(plain))


def split_by_code(
    rows: Ints, codes: Cells, values: Cells, units: Cells | None, file: str, numeric: Container[str] = ()
) -> list[SourceField]:
    """Of these rows, a field for each code in each of its units."""
    codes = codes.take(rows)
    pairs, index = codes.paired(units.take(rows)) if units else ([(code, "") for code in codes.labels], codes.index)
    if len(pairs) > limits.COLUMNS:
        raise TooLargeError(f"{file} has more than {limits.COLUMNS:,} codes with values")
    parts = np.split(rows[np.argsort(index, kind="stable")], np.cumsum(np.bincount(index)))
    return [
        SourceField(code, own, values.take(own), code in numeric, None if unit.lower() in MISSING else unit)
        for (code, unit), own in zip(pairs, parts, strict=False)
    ]


def _with_systems(codes: Cells, systems: Cells, procedures: bool) -> Cells:
    icd = _ICD_PROCEDURES if procedures else _ICD_DIAGNOSES
    pairs, index = systems.paired(codes)
    names = Cells.of(column_name(icd.get(system, system), code) if system and code else code for system, code in pairs)
    return Cells(names.distinct, names.index[index])


def find_code_columns(fields: list[SourceField], types: dict[str, ColumnType]) -> dict[str, str]:
    """The prefix for each code column's codes, by name key. `types` is by name key too."""
    found = {}
    numbered = defaultdict[str, list[SourceField]](list)
    for field in fields:
        key, prefix = name_key(field.name), _prefix(field.name)
        if types.get(key) == "code":
            found[key] = prefix
        elif key not in types and prefix in _KINDS and key[-1].isdigit():
            numbered[prefix].append(field)
    # Without diagnoses beside them, pr1 and pr2 are as likely to be pulse rates.
    for prefix in _KINDS:
        group = numbered[prefix]
        if len(group) > 1 and (prefix == "dx" or "dx" in found.values()) and any(map(_holds_codes, group)):
            found |= {name_key(field.name): prefix for field in group}
    return found


def is_code(text: str) -> bool:
    return name_key(text) not in MISSING


def _prefix(name: str) -> str:
    match = _NUMBERED.fullmatch(words(name))
    stem = (match and match[1]) or name_key(name)
    return next((kind for kind, pattern in _KINDS.items() if pattern.fullmatch(stem)), stem)


def _holds_codes(field: SourceField) -> bool:
    """Rather than flags, counts or grades."""
    keys = {level_key(text) for text in field.cells.labels if is_code(text)}
    return any(len(key) >= 3 and key not in FLAGS and any(map(str.isdigit, key)) for key in keys)
