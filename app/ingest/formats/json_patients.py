"""Uploaded JSON patients, as a source."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from app import limits
from app.errors import InputError, TooLargeError
from app.ingest.assembly.source import ROW_ID, SourceField, SourceTable
from app.ingest.formats.sheet import Sheet, check_header, check_size
from app.ingest.schema.patients import Patient, as_text, read_id, read_time
from app.ingest.values.cells import Cells, as_labels
from app.validation import validate
from models.data.cohort import TimeUnit

_RECORD = -1


class _Column:
    """The cells that are given under one name."""

    def __init__(self) -> None:
        self.rows: list[int] = []
        self.labels: list[str] = []
        self.numbers: list[float | None] = []

    def add(self, row: int, value: Any) -> None:
        """Raises ValueError with the cause."""
        self.labels.append(as_text(value))
        self.numbers.append(value if type(value) in (int, float) and abs(value) < 1e308 else None)
        self.rows.append(row)

    def field(self, name: str) -> SourceField:
        numbers = pl.Series(self.numbers, dtype=pl.Float64)
        return SourceField(
            name.strip(), np.array(self.rows), Cells.of(self.labels, number=numbers), numbers.count() > 0
        )

    def cells(self, n_rows: int) -> Cells:
        """With an empty cell in each other row. Only an integer keeps its own digits."""
        rows = pl.Series(self.rows, dtype=pl.Int64)
        labels = pl.Series(self.labels, dtype=pl.String)
        labels = labels.clear(n_rows).scatter(rows, labels)
        numbers = pl.Series(self.numbers, dtype=pl.Float64)
        numbers = numbers.clear(n_rows).scatter(rows, numbers)
        floats = numbers.set(labels.str.contains(r"^-?\d+$").fill_null(False), None)
        return Cells.of(as_labels(floats).fill_null(labels), number=numbers)


class _Rows:
    """A row for each patient's record, and one for each visit."""

    def __init__(self, place: str) -> None:
        self.prefix = place
        self.ids: list[str] = []
        self.times: list[float] = []
        self.origins: list[tuple[int, int]] = []
        self.columns = defaultdict[str, _Column](_Column)
        self.code_rows: list[int] = []
        self.codes: list[str] = []

    def place(self, row: int) -> str:
        patient, visit = self.origins[row]
        return f"{self.prefix}[{patient}]" + (".record" if visit == _RECORD else f".visits[{visit}].values")

    def add(self, id_: str, origin: tuple[int, int], time: float, values: Any, codes: list[str] | None) -> None:
        row = len(self.ids)
        self.ids.append(id_)
        self.origins.append(origin)
        self.times.append(time)
        self.codes += codes or ()
        self.code_rows += [row] * len(codes or ())
        for name, value in (values or {}).items():
            try:
                if value is not None:
                    self.columns[name].add(row, value)
            except ValueError as error:
                raise InputError(f"{self.place(row)}.{name}: {error}") from None


def read_json_patients(patients: Iterable[Any], unit: TimeUnit, place: str) -> SourceTable:
    rows = _Rows(place)
    first_with: dict[str, int] = {}
    dated = None
    numbered = []
    for number, given in enumerate(patients):
        patient = validate(Patient, given, f"{place}[{number}]")
        id_ = (read_id(patient, f"{place}[{number}]") or "").strip()
        if not id_:
            id_ = f"{ROW_ID}{number + 1}"
            numbered.append(id_)
        if first_with.setdefault(id_, number) != number:
            raise InputError(f"{place}[{number}].id: is the same as that of {place}[{first_with[id_]}]")
        rows.add(id_, (number, _RECORD), math.nan, patient.get("record"), patient.get("codes"))
        for position, visit in enumerate(patient.get("visits") or ()):
            dated = isinstance(visit["time"], str) if dated is None else dated
            try:
                time = read_time(visit["time"], unit, dated)
            except ValueError as error:
                raise InputError(f"{place}[{number}].visits[{position}].time: {error}") from None
            rows.add(id_, (number, position), time, visit.get("values"), visit.get("codes"))
    return SourceTable(
        name=place,
        layout="table" if dated is None else "visits",
        ids=Cells.of(rows.ids),
        times=np.array(rows.times),
        dated=bool(dated),
        fields=[column.field(name) for name, column in rows.columns.items()],
        codes=SourceField("codes", np.array(rows.code_rows, np.int64), Cells.of(rows.codes)),
        place=rows.place,
        has_ids=not numbered,
        numbered_ids=numbered if 0 < len(numbered) < len(first_with) else None,
        cell_place="{row}.{name}",
    )


def is_flat_row(item: Any) -> bool:
    """Rather than a patient with a record and visits."""
    if not isinstance(item, dict) or item.keys() <= {"id"} or not item.keys().isdisjoint(("record", "visits")):
        return False
    return not any(isinstance(value, (list, dict)) for value in item.values())


def read_json_rows(rows: Iterable[tuple[int, Any]], file: str) -> Sheet:
    """A table, from an object for each numbered row. A field that a row lacks is missing."""
    columns = defaultdict[str, _Column](_Column)
    numbers: list[int] = []
    for number, row in rows:
        if not isinstance(row, dict):
            raise InputError(f"{file}, row {number}: must be an object, as the first row is")
        for name, value in row.items():
            if name not in columns and len(columns) == limits.COLUMNS:
                raise TooLargeError(f"{file} has more than {limits.COLUMNS:,} columns")
            column = columns[name]
            try:
                if value is not None and value == value:
                    column.add(len(numbers), value)
            except ValueError as error:
                raise InputError(f"{file}, row {number}, column '{name}': {error}") from None
        numbers.append(number)
        check_size(len(columns), len(numbers), file)
    check_header(list(columns), file)
    cells = {name.strip(): column.cells(len(numbers)) for name, column in columns.items()}
    return Sheet(file, cells, np.array(numbers))
