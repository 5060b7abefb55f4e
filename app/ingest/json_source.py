"""Uploaded JSON patients, as a source."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
import polars as pl

from app.errors import InputError
from app.ingest.patients import PATIENT, as_text, read_id, read_time
from app.ingest.source import Field, Source
from app.validation import validate
from models.cohort import TimeUnit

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


def read_json_patients(patients: Any, unit: TimeUnit, place: str) -> Source:
    if not isinstance(patients, list) or not patients:
        raise InputError(f"{place}: must be a list of at least one patient")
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
    return Source(
        name=place,
        layout="table" if dated is None else "visits",
        ids=pl.Series(rows.ids, dtype=pl.String),
        times=np.array(rows.times),
        dated=bool(dated),
        fields=[
            Field(name.strip(), np.array(at), pl.Series(texts, dtype=pl.String), name in rows.numeric)
            for name, (at, texts) in rows.cells.items()
        ],
        codes=Field("codes", np.array(rows.code_rows, np.int64), pl.Series(rows.codes, dtype=pl.String)),
        place=rows.place,
        has_ids=has_ids,
    )
