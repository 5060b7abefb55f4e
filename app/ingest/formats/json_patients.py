"""Uploaded JSON patients, as a source."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from app import limits
from app.errors import InputError, TooLargeError
from app.ingest.assembly.source import Field, SourceTable
from app.ingest.formats.sheet import Sheet, check_header, check_size
from app.ingest.formats.texts import Texts
from app.ingest.schema.patients import PATIENT, as_text, read_id, read_time
from app.validation import validate
from models.data.cohort import TimeUnit

_RECORD = -1


class _Rows:
    """A row for each patient's record, and one for each visit."""

    def __init__(self, place: str) -> None:
        self.prefix = place
        self.ids: list[str] = []
        self.times: list[float] = []
        self.origins: list[tuple[int, int]] = []
        self.cells: defaultdict[str, tuple[list[int], list[str]]] = defaultdict(lambda: ([], []))
        self.numeric: set[str] = set()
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
            rows, texts = self.cells[name] if value is not None else ([], [])
            try:
                texts.append(as_text(value))
            except ValueError as error:
                raise InputError(f"{self.place(row)}.{name}: {error}") from None
            rows.append(row)
            if type(value) in (int, float):
                self.numeric.add(name)


def read_json_patients(patients: Iterable[Any], unit: TimeUnit, place: str) -> SourceTable:
    rows, first_with, dated, has_ids = _Rows(place), dict[str, int](), None, True
    for number, given in enumerate(patients):
        patient = validate(PATIENT, given, f"{place}[{number}]")
        id_ = (read_id(patient, f"{place}[{number}]") or "").strip()
        id_, has_ids = id_ or str(number + 1), has_ids and bool(id_)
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
        ids=Texts.of(rows.ids),
        times=np.array(rows.times),
        dated=bool(dated),
        fields=[
            Field(name.strip(), np.array(at), Texts.of(texts), name in rows.numeric)
            for name, (at, texts) in rows.cells.items()
        ],
        codes=Field("codes", np.array(rows.code_rows, np.int64), Texts.of(rows.codes)),
        place=rows.place,
        has_ids=has_ids,
        cell_place="{row}.{name}",
    )


def is_flat_row(item: Any) -> bool:
    """Rather than a patient with a record and visits."""
    if not isinstance(item, dict) or item.keys() <= {"id"} or not item.keys().isdisjoint(("record", "visits")):
        return False
    return not any(isinstance(value, (list, dict)) for value in item.values())


def read_json_rows(rows: Iterable[tuple[int, Any]], file: str) -> Sheet:
    """A table, from an object for each numbered row. A field that a row lacks is missing."""
    columns, numbers = dict[str, list[str]](), list[int]()
    for number, row in rows:
        if not isinstance(row, dict):
            raise InputError(f"{file}, row {number}: must be an object, as the first row is")
        for name, value in row.items():
            if name not in columns and len(columns) == limits.COLUMNS:
                raise TooLargeError(f"{file} has more than {limits.COLUMNS:,} columns")
            cells = columns.setdefault(name, [])
            cells += [""] * (len(numbers) - len(cells))
            try:
                cells.append("" if value is None or value != value else as_text(value))
            except ValueError as error:
                raise InputError(f"{file}, row {number}, column '{name}': {error}") from None
            if type(value) is float:
                cells[-1] = cells[-1].removesuffix(".0")
        numbers.append(number)
        check_size(len(columns), len(numbers), file)
    check_header(list(columns), file)
    texts = {name.strip(): Texts.of(cells + [""] * (len(numbers) - len(cells))) for name, cells in columns.items()}
    return Sheet(file, texts, np.array(numbers))
