"""The quick way from a patient's JSON to cells, where visits share a few dozen columns.

msgspec checks each measurement and puts it in its column's place, so Python visits none of them. All else goes to the
`PatientReader`. So does a whole patient who is written in any other way, and only the reader words errors.
"""

import struct
from array import array
from collections.abc import Iterator
from itertools import starmap
from math import nan
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from app import limits
from app.errors import InputError
from app.ingest.schema.input_schema import ParsedPatient, PatientReader
from app.ingest.schema.patients import Patient, Visit, read_time
from app.ingest.values.times import LARGEST_TIME
from app.validation import parse_json

# A visit costs as much as its model has columns. Beyond this, visits fill few of them, and the reader is quicker.
_MOST_COLUMNS = 64
_UNDECODABLE = (ValueError, RecursionError)

_Scalar = str | int | float | bool | None
_NumericTime = Annotated[float, msgspec.Meta(ge=-LARGEST_TIME, le=LARGEST_TIME)]


class _Strict(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    pass


class _Batch(_Strict):
    patients: Annotated[list[msgspec.Raw], msgspec.Meta(max_length=limits.BATCH_PATIENTS)]


class PatientDecoder:
    def __init__(self, reader: PatientReader) -> None:
        self._reader, self._conventions = reader, reader.schema.conventions
        known = reader.visits
        names = list(dict.fromkeys(column.name for column in known.columns if column.type != "code"))
        self._measures = [name for name in names if name in known.reals]
        self._others = [name for name in names if name not in known.reals]
        self._columns = array("i", [known.reals[name] for name in self._measures])
        self._pack_row = struct.Struct(f"{len(self._measures)}d").pack
        is_quicker = bool(self._measures) and len(names) <= _MOST_COLUMNS
        self._json: msgspec.json.Decoder[Any] | None = None
        if is_quicker and all(map(_is_plain, names)):
            self._json = msgspec.json.Decoder(self._patient_type())

    def decode(self, text: bytes | msgspec.Raw) -> ParsedPatient | None:
        """None leaves the patient to the reader, whether valid or not."""
        if self._json is None:
            return None
        try:
            sent = self._json.decode(text)
            # The reader copies a constant to each visit that lacks it, and so must see all of a visit's values.
            return None if sent.record and self._reader.constants_in(sent.record) else self._parse(sent)
        except (*_UNDECODABLE, InputError):
            return None

    def decode_batch(self, body: bytes) -> Iterator[Any] | None:
        """For `read_each`, a patient at a time. None unless the body holds `patients` and nothing else."""
        try:
            texts = msgspec.json.decode(body, type=_Batch).patients
        except _UNDECODABLE:
            return None
        return (self.decode(text) or _parse_part(text, body) for text in texts)

    def _patient_type(self) -> type:
        # A name may be any text, so the fields go by number.
        kinds = [(float | None, nan)] * len(self._measures) + [(_Scalar, None)] * len(self._others)
        names = {f"column{j}": name for j, name in enumerate(self._measures + self._others)}
        fields: Any = [(field, *kind) for field, kind in zip(names, kinds, strict=True)]
        values = msgspec.defstruct("Values", fields, bases=(_Strict,), rename=names, frozen=True)
        time = str if self._conventions.dated else _NumericTime
        fields = [("time", time), ("values", values, values()), ("codes", list[str] | None, None)]
        visit = msgspec.defstruct("Visit", fields, bases=(_Strict,))
        fields = [
            ("id", str | int | None, None),
            ("record", dict[str, _Scalar] | None, None),
            ("codes", list[str] | None, None),
            ("visits", list[visit], []),  # type: ignore[valid-type]
        ]
        return msgspec.defstruct("Patient", fields, bases=(_Strict,))

    def _parse(self, sent: Any) -> ParsedPatient:
        """What a visit has beside measurements becomes a second visit at its time, and the two are merged later."""
        n_measures = len(self._measures)
        rows = [astuple(visit.values) for visit in sent.visits]
        rest = [
            Visit(time=visit.time, values=dict(zip(self._others, row[n_measures:], strict=True)), codes=visit.codes)
            for visit, row in zip(sent.visits, rows, strict=True)
            if visit.codes or self._others
        ]
        parsed = self._reader.parse(Patient(id=sent.id, record=sent.record, codes=sent.codes, visits=rest), "")
        times = [visit.time for visit in sent.visits]
        if self._conventions.dated:
            times = [read_time(time, self._conventions.time_unit, dated=True) for time in times]
        parsed.times.extend(times)
        parsed.visits.lengths += array("q", [n_measures]) * len(times)
        parsed.visits.columns += self._columns * len(times)
        parsed.visits.values.frombytes(self._as_doubles([row[:n_measures] for row in rows] if self._others else rows))
        return parsed

    def _as_doubles(self, rows: list[tuple[float | None, ...]]) -> bytes:
        try:
            return b"".join(starmap(self._pack_row, rows))
        except struct.error:  # NumPy is slower, but takes a null for NaN
            return np.array(rows, float).tobytes()


def _parse_part(text: msgspec.Raw, body: bytes) -> Any:
    try:
        return parse_json(bytes(text), "The body")
    except InputError:  # splitting lets a bad character pass
        parse_json(body, "The body")  # raises with its place in the whole body
        raise


def _is_plain(name: str) -> bool:
    """msgspec takes no field whose name JSON would have to escape."""
    return not any(letter in '"\\' or letter < " " for letter in name)
