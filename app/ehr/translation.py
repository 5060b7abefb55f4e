"""From one patient's FHIR history to the JSON patient that a model takes."""

from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from app.analysis.assignment import Assignment, assign_one
from app.analysis.pipeline import Pipeline
from app.ehr.input_map import AGE_IN_YEARS, GENDER, InputMap, Rule
from app.ehr.sources import Route, Sources
from app.ingest.patients import Patient, Visit
from app.ingest.spelling import level_key, name_key
from app.ingest.standards.bundles import to_patient
from app.ingest.standards.facts import Fact, History
from app.ingest.times import iso_time
from app.ingest.units import UnitColumns, convert
from models.cohort import DAYS_IN
from models.framing import Framed, apply_frame, count_values, years_between
from models.table import FLAG_TYPES, Column


class Cell(NamedTuple):
    route: Route
    value: Any
    time: float  # on the model's clock
    known_at: float
    moment: str


class Translated(NamedTuple):
    patient: Patient
    lost_units: bool
    has_findings: bool  # more than age and sex


class Translator:
    def __init__(self, pipeline: Pipeline, input_map: InputMap) -> None:
        self._pipeline, self._input_map, self._reading = pipeline, input_map, pipeline.reading

    @cached_property
    def sources(self) -> Sources:
        return Sources(self._reading, self._input_map)

    @cached_property
    def _unit_columns(self) -> UnitColumns:
        return UnitColumns(self._reading.records + self._reading.visits)

    def assign(self, translated: Translated, model_id: str) -> Assignment:
        assignment = assign_one(self._pipeline, model_id, translated.patient)
        if translated.lost_units:
            assignment["flags"].append("unknown_units")
        return assignment

    def has_enough_data(self, translated: Translated) -> bool:
        inputs = self._framed(translated.patient).inputs
        has_findings = len(inputs.visits) > 0 if inputs.visits.columns else translated.has_findings
        return has_findings and bool(count_values(inputs)[0] > self._reading.few_values)

    def translate(self, history: History) -> Translated:
        routes, dated = self.sources.routes, [fact for fact in history.facts if fact.time]
        mapped = [fact for fact in dated if name_key(fact.name) in routes]
        others = [fact for fact in dated if name_key(fact.name) not in routes and self.sources.native]
        clock = _Clock(self._pipeline, min((fact.time for fact in mapped + others if fact.time), default=None))
        found = [_cells(routes[name_key(fact.name)], fact, clock) for fact in mapped]
        lost_units = any(not own and type(fact.value) is float for fact, own in zip(mapped, found, strict=True))
        cells = [cell for own in found for cell in own]

        native = to_patient(replace(history, facts=others), self._unit_columns)["visits"] or []
        for visit in native:
            visit["time"] = clock.show(visit["time"])
        record = {self.sources.birth_date: history.birth_date} if self.sources.birth_date else {}
        record |= _demographics(routes.get(GENDER, []), history.sex)

        def patient(cells: list[Cell]) -> Patient:
            timed = [_visit(cell, clock) for cell in cells if not cell.route.static]
            return Patient(id=history.id, record=record, visits=native + timed)

        # A table describes the patient as last seen. A history's static facts are those at its time zero.
        latest = max((cell.time for cell in cells), default=np.nan)
        zero = float(self._framed(patient(cells)).zeros[0]) if self._reading.visits else latest
        end = self._pipeline.model.frame.end
        cells = [cell for cell in cells if end is None or not cell.time <= zero + end < cell.known_at]
        static = [cell for cell in cells if cell.route.static and (end is None or cell.time <= zero + end)]
        static.sort(key=lambda cell: (-abs(cell.time - np.nan_to_num(zero)), cell.time, str(cell.value)))
        record |= self._unlisted() if cells else {}
        record |= {cell.route.column.name: cell.value for cell in static if cell.route.column.type != "code"}
        record |= _demographics(routes.get(AGE_IN_YEARS, []), clock.age(history.birth_date, zero))
        codes = [cell.route.column.name for cell in static if cell.route.column.type == "code"]
        return Translated(patient(cells) | {"codes": codes}, lost_units, bool(cells))

    def _unlisted(self) -> dict[str, Any]:
        """A record's flag that stands for a diagnosis, procedure or drug is a no where that is not listed."""
        routes = (route for own in self.sources.routes.values() for route in own)
        return {
            column.name: False
            for rule, column, static in routes
            if static and column.type in FLAG_TYPES and rule.resource not in (None, "Observation") and not rule.value
        }

    def _framed(self, patient: Patient) -> Framed:
        reader = self._pipeline.reader
        return apply_frame(reader.cohort([reader.parse(patient, "")])[0], self._pipeline.model.frame)


class _Clock:
    """A model that was trained on numeric times gets the time since the first usable fact."""

    def __init__(self, pipeline: Pipeline, first: str | None) -> None:
        self._unit, self._dated = pipeline.reading.conventions.time_unit, pipeline.reading.conventions.dated
        self._start = "1970-01-01T00:00Z" if self._dated or first is None else first

    def time(self, moment: str) -> float:
        if self._dated:
            return iso_time(moment, self._unit) or 0.0
        return (datetime.fromisoformat(moment) - datetime.fromisoformat(self._start)) / timedelta(DAYS_IN[self._unit])

    def show(self, moment: str) -> str | float:
        return moment if self._dated else self.time(moment)

    def age(self, birth_date: str | None, time: float) -> float | None:
        born = iso_time(birth_date, self._unit) if birth_date else None
        if born is None or np.isnan(time):
            return None
        now = time + (iso_time(self._start, self._unit) or 0.0)
        return float(years_between(np.array([born]), np.array([now]), self._unit)[0])


def _cells(routes: list[Route], fact: Fact, clock: _Clock) -> list[Cell]:
    """For each column, by the first rule that fits."""
    moment, cells = fact.time or "", {}
    for route in reversed(routes):
        if (value := _value(route.rule, route.column, fact.value, fact.unit)) is not None:
            cells[route.column] = Cell(route, value, clock.time(moment), clock.time(fact.recorded or moment), moment)
    return list(cells.values())


def _value(rule: Rule, column: Column, result: Any, unit: str | None) -> Any:
    if rule.answer:
        key = level_key(str(result))
        return (rule.value or True) if level_key(rule.answer) in (key, key.partition(":")[2]) else None
    if rule.value:
        return rule.value
    if result is None or column.type == "code":
        return True if column.type in (*FLAG_TYPES, "code") and result is not False else None
    if type(result) is not float:
        return result if column.levels or (type(result) is bool and column.type in FLAG_TYPES) else None
    wanted = rule.unit or column.unit
    # Without a unit, 20 could be mg/dL as well as µmol/L.
    converted = None if rule.unit and not unit else convert(result, unit, wanted)
    return None if converted is None else converted * rule.factor


def _demographics(routes: list[Route], given: Any) -> dict[str, Any]:
    values = {}
    for rule, column, _ in reversed(routes if given is not None else []):
        if (value := _value(rule, column, given, "a" if rule.unit else None)) is not None:
            values[column.name] = value
    return values


def _visit(cell: Cell, clock: _Clock) -> Visit:
    """One for each cell: visits at one time merge as they do in training."""
    time, column = clock.show(cell.moment), cell.route.column
    return (
        Visit(time=time, codes=[column.name])
        if column.type == "code"
        else Visit(time=time, values={column.name: cell.value})
    )
