"""Rows that each hold one fact, as a field for each code."""

from collections.abc import Container

import numpy as np

from app import limits
from app.errors import TooLargeError
from app.ingest.assembly.source import Field, Notes
from app.ingest.codes.systems import column_name
from app.ingest.formats.sheet import Sheet
from app.ingest.tables.keys import KeyColumns
from app.ingest.values.cells import Cells, is_missing
from app.ingest.values.spelling import MISSING, name_key
from models.numerics.arrays import Ints

_ICD_DIAGNOSES = {"9": "icd9cm", "10": "icd10cm"}
_ICD_PROCEDURES = {"9": "icd9proc", "10": "icd10pcs"}


def read_events(sheet: Sheet, keys: KeyColumns, notes: Notes) -> tuple[list[Field], Field]:
    """A code that ever has a value is a measure. The others are plain codes."""
    if keys.code is None:
        return [], Field("codes", np.empty(0, np.int64), Cells.of([]))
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
    return fields, Field("codes", plain, codes.take(plain))


def split_by_code(
    rows: Ints, codes: Cells, values: Cells, units: Cells | None, file: str, numeric: Container[str] = ()
) -> list[Field]:
    """Of these rows, a field for each code in each of its units."""
    codes = codes.take(rows)
    pairs, index = codes.paired(units.take(rows)) if units else ([(code, "") for code in codes.labels], codes.index)
    if len(pairs) > limits.COLUMNS:
        raise TooLargeError(f"{file} has more than {limits.COLUMNS:,} codes with values")
    parts = np.split(rows[np.argsort(index, kind="stable")], np.cumsum(np.bincount(index)))
    return [
        Field(code, own, values.take(own), code in numeric, None if unit.lower() in MISSING else unit)
        for (code, unit), own in zip(pairs, parts, strict=False)
    ]


def _with_systems(codes: Cells, systems: Cells, procedures: bool) -> Cells:
    icd = _ICD_PROCEDURES if procedures else _ICD_DIAGNOSES
    pairs, index = systems.paired(codes)
    names = Cells.of(column_name(icd.get(system, system), code) if system and code else code for system, code in pairs)
    return Cells(names.distinct, names.index[index])
