"""Reading new patients into the columns that a model was trained on."""

from array import array
from collections.abc import Iterable
from itertools import chain, compress
from math import inf
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from app.errors import InputError
from app.ingest.codes.maps import CodeMap
from app.ingest.codes.rules import CodeRules
from app.ingest.options import DatasetOptions, TableFindings
from app.ingest.schema.memo import Memo
from app.ingest.schema.name_digests import NameDigests
from app.ingest.schema.patients import Patient, as_text, path, read_id, read_time
from app.ingest.schema.vocabulary import Vocabulary
from app.ingest.tables.codes import is_code
from app.ingest.values.spelling import name_key
from app.ingest.values.units import UnitColumns
from app.validation import validate
from models.data.cohort import Cohort, Conventions, Timeline
from models.data.study_frame import Frame
from models.data.table import Column, Table
from models.numerics.arrays import Ints

ReadingFlag = Literal["unknown_features", "unknown_levels"]


class InputSchema(BaseModel):
    """What lookups need to know of the training data."""

    records: tuple[Column, ...]  # inputs and anchors
    visits: tuple[Column, ...]
    conventions: Conventions
    options: DatasetOptions
    tables: list[TableFindings] | None = None  # None if 0.2.0 read the training files
    has_ids: bool
    few_values: int  # a patient with no more values and codes than this has far less than the training patients
    skipped: list[str]  # name keys of the dataset's other common columns, which may be sent and are not read
    withheld: list[str] = []  # digests of the name keys of outcomes, sites and ignored columns, which are no records
    constant: list[str]  # name keys of visit columns that never changed for a patient, and so may stand in a record
    from_visits: list[str] = []  # the reverse: name keys of facts of the record that may stand at visits
    code_map: CodeMap | None = None
    count_floor: int = 1  # the fewest patients behind anything that the model holds
    labels: dict[str, str] = {}  # by name, of these columns and their levels alone


class CellLists:
    """Python's own arrays, which are quick to append to, and which NumPy reads as they are."""

    def __init__(self) -> None:
        self.lengths = array("q")  # of each row
        self.columns = array("i")
        self.values = array("d")  # NaN stands for no cell
        self.unused: set[tuple[str, float]] = set()  # the name keys and times of fields that are no inputs
        self.facts: list[tuple[float, str, Any]] = []  # the time, name key and value of what belongs in the record


class ParsedPatient(NamedTuple):
    id: str | None
    record: CellLists
    visits: CellLists
    times: list[float]
    flags: set[str]

    def add_visits(self, other: "ParsedPatient", kept: list[bool]) -> None:
        cells = np.repeat(np.array(kept, bool), other.visits.lengths).tolist()
        self.visits.lengths.extend(compress(other.visits.lengths, kept))
        self.visits.columns.extend(compress(other.visits.columns, cells))
        self.visits.values.extend(compress(other.visits.values, cells))
        self.times.extend(compress(other.times, kept))
        self.flags.update(other.flags)
        for column, value in zip(other.record.columns, other.record.values, strict=True):
            if column not in self.record.columns:  # a fact that stood at a visit
                self.record.columns.append(column)
                self.record.values.append(value)
                self.record.lengths[0] += 1


class PatientBatch(NamedTuple):
    """Some patients, as a model takes them. One who could not be read keeps a place, without data."""

    cohort: Cohort
    ids: list[str | None]
    flags: list[set[str]]
    errors: dict[int, str]  # by place


class _FieldError(ValueError):
    pass


class PatientReader:
    def __init__(self, schema: InputSchema, frame: Frame) -> None:
        self.schema, self.frame = schema, frame
        self.constant, self.from_visits = set(schema.constant), set(schema.from_visits)
        self._skipped, self._withheld = set(schema.skipped), NameDigests(schema.withheld)
        self._keys = Memo(name_key)
        self.units = UnitColumns(schema.records + schema.visits)
        rules = CodeRules(schema.code_map, frame)
        missing = schema.options.missing_by_column()
        self.records = Vocabulary(schema.records, rules, schema.conventions, self._skipped, self._withheld, missing)
        self.visits = Vocabulary(schema.visits, rules, schema.conventions, self._skipped, self._withheld, missing)

    def read_each(self, numbered: Iterable[tuple[int, Any]]) -> PatientBatch:
        """A patient who cannot be read gets the reason, and does not fail the rest. Some may be parsed already."""
        parsed: list[ParsedPatient] = []
        errors = {}
        for number, patient in numbered:
            if isinstance(patient, ParsedPatient):
                parsed.append(patient)
                continue
            try:
                parsed.append(self.parse_sent(patient, f"patients[{number}]"))
            except InputError as error:
                errors[len(parsed)], id_ = str(error), patient.get("id") if isinstance(patient, dict) else None
                parsed.append(self.parse({"id": id_ if type(id_) in (str, int) else None}, ""))
        return self.gather(parsed)._replace(errors=errors)

    def gather(self, patients: list[ParsedPatient]) -> PatientBatch:
        return PatientBatch(self.cohort(patients)[0], [one.id for one in patients], [one.flags for one in patients], {})

    def parse_sent(self, patient: Any, place: str = "") -> ParsedPatient:
        return self.parse(validate(Patient, patient, place), place)

    def parse_all(self, patients: list[Patient]) -> list[ParsedPatient]:
        return [self.parse(patient, f"patients[{number}]") for number, patient in enumerate(patients)]

    def parse(self, patient: Patient, place: str) -> ParsedPatient:
        parsed = ParsedPatient(read_id(patient, place), CellLists(), CellLists(), [], set())
        conventions, record, visits = self.schema.conventions, patient.get("record") or {}, patient.get("visits") or ()
        constants = {}
        if visits and self.constant:
            constants = self.constants_in(record)
            record = {name: value for name, value in record.items() if name not in constants}
        for position, visit in enumerate(visits):
            values = visit.get("values") or {}
            try:
                time = read_time(visit["time"], conventions.time_unit, conventions.dated)
                parsed.times.append(time)
                values = constants | values if constants else values
                self.read_row(self.visits, parsed.visits, values, visit.get("codes"), parsed.flags, "values", time)
            except ValueError as error:
                cause = error if isinstance(error, _FieldError) else f"time: {error}"
                raise InputError(path(place, f"visits[{position}].{cause}")) from None
        try:
            record = _with_facts(record, parsed.visits.facts) if parsed.visits.facts else record
            self.read_row(self.records, parsed.record, record, patient.get("codes"), parsed.flags, "record")
        except _FieldError as error:
            raise InputError(path(place, str(error))) from None
        return parsed

    def constants_in(self, record: dict[str, Any]) -> dict[str, Any]:
        """Those of a record's values that the model reads at each visit."""
        return {name: value for name, value in record.items() if self._keys[name] in self.constant}

    def read_row(
        self,
        known: Vocabulary,
        cells: CellLists,
        values: dict[str, Any],
        codes: list[str] | None,
        flags: set[str],
        part: str,
        time: float = 0,
    ) -> None:
        reals, columns, numbers, before = known.reals, cells.columns, cells.values, len(cells.columns)
        listed = list(codes) if codes else []
        for name, value in values.items():
            if type(value) is float and name in reals and -inf < value < inf:  # most cells: a finite measurement
                columns.append(reals[name])
                numbers.append(value)
                continue
            if value is None:
                continue
            feature = known.features.get(name) or known.features.get(self._keys[name])
            try:
                if feature is None:
                    key, text = self._keys[name], as_text(value)
                    if prefix := self.schema.conventions.code_columns.get(key):
                        listed += [f"{prefix}:{text.strip()}"] if is_code(text) else []
                    elif known is self.visits and key in self.from_visits:
                        cells.facts.append((time, key, value))
                    else:
                        self._skip_field(known, cells, key, time, flags)
                    continue
                number = feature.read(value)
            except ValueError as error:
                raise _FieldError(f"{part}.{name}: {error}") from None
            if number is None:
                flags.add("unknown_levels")
                _count_unused(known, cells, self._keys[name], time)
            else:
                columns.append(feature.column)
                numbers.append(number)
        for position, code in enumerate(listed):
            try:
                found = known.find_code(code)
            except ValueError as error:
                raise _FieldError(f"codes[{position}]: {error}") from None
            for column in found.columns:
                columns.append(column)
                numbers.append(1.0)
            if found.unknown:
                flags.add("unknown_features")
        cells.lengths.append(len(columns) - before)

    def _skip_field(self, known: Vocabulary, cells: CellLists, key: str, time: float, flags: set[str]) -> None:
        if key in self._withheld:
            return
        if key not in self._skipped:
            flags.add("unknown_features")
        _count_unused(known, cells, key, time)

    def cohort(self, patients: list[ParsedPatient]) -> tuple[Cohort, Ints]:
        """Also gives the row of the visits table that each visit went to."""
        everyone = np.arange(len(patients))
        times = np.fromiter(chain.from_iterable(patient.times for patient in patients), float)
        owners = everyone.repeat([len(patient.times) for patient in patients])
        timeline, visit_rows = Timeline.of(owners, times, len(patients))
        records = _table(self.records, [patient.record for patient in patients], everyone, len(patients))
        visits = _table(self.visits, [patient.visits for patient in patients], visit_rows, len(timeline.times))
        ids = [patient.id or "" for patient in patients]
        return Cohort(ids, records, visits, timeline, self.schema.conventions), visit_rows


def _with_facts(record: dict[str, Any], facts: list[tuple[float, str, Any]]) -> dict[str, Any]:
    """What the record lacks comes from the earliest visit that has it."""
    given = {name_key(name) for name, value in record.items() if value is not None}
    latest_first = sorted(facts, key=lambda fact: (fact[0], str(fact[2])), reverse=True)
    return record | {key: value for _, key, value in latest_first if key not in given}


def _count_unused(known: Vocabulary, cells: CellLists, key: str, time: float) -> None:
    """A field counts as a record once, however many visits share its time."""
    if (key, time) not in cells.unused:
        cells.unused.add((key, time))
        for column in known.unused_values:
            cells.columns.append(column)
            cells.values.append(1.0)


def _table(known: Vocabulary, parts: list[CellLists], rows: Ints, n_rows: int) -> Table:
    every = CellLists()
    for part in parts:
        every.lengths += part.lengths
        every.columns += part.columns
        every.values += part.values
    columns, values = np.frombuffer(every.columns, np.int32), np.frombuffer(every.values, float)
    rows = rows.repeat(np.frombuffer(every.lengths, np.int64))
    if (absent := np.isnan(values)).any():
        rows, columns, values = rows[~absent], columns[~absent], values[~absent]
    return known.table(rows, columns, values, n_rows)
