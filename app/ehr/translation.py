"""From one patient's FHIR history to the JSON patient that a model takes."""

import math
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from app.analysis.pipeline import Pipeline
from app.ehr.input_map import AGE_IN_YEARS, GENDER, InputMap
from app.ehr.sources import Route, Sources
from app.ehr.values import TimeOrigin, route_values
from app.ingest.schema.input_schema import ParsedPatient
from app.ingest.schema.patients import Patient, Visit
from app.ingest.standards.facts import Fact, History
from app.ingest.standards.fhir.bundles import to_patient
from app.ingest.values.spelling import name_key
from app.ingest.values.units import UnitColumns
from models.data.study_frame import Framed, apply_frame, count_values
from models.data.table import FLAG_TYPES


class MappedValue(NamedTuple):
    route: Route
    value: Any
    moment: str
    time: float  # on the model's clock
    known_at: float


class Translated(NamedTuple):
    patient: Patient
    lost_units: bool
    has_findings: bool  # more than age and sex


class Translator:
    def __init__(self, pipeline: Pipeline, input_map: InputMap) -> None:
        self._pipeline, self._input_map, self._reading = pipeline, input_map, pipeline.reading

    @cached_property
    def sources(self) -> Sources:
        return Sources(self._pipeline, self._input_map)

    @cached_property
    def _unit_columns(self) -> UnitColumns:
        return UnitColumns(self._reading.records + self._reading.visits)

    def parse(self, translated: Translated) -> ParsedPatient:
        parsed = self._pipeline.reader.parse_sent(translated.patient)
        if translated.lost_units:
            parsed.flags.add("unknown_units")
        return parsed

    def has_enough_data(self, translated: Translated) -> bool:
        inputs = self._framed(translated.patient).inputs
        has_findings = len(inputs.visits) > 0 if inputs.visits.columns else translated.has_findings
        return has_findings and bool(count_values(inputs)[0] > self._reading.few_values)

    def translate(self, history: History) -> Translated:
        routes, dated = self.sources.routes, [fact for fact in history.facts if fact.time]
        mapped = [fact for fact in dated if name_key(fact.name) in routes]
        others = [fact for fact in dated if name_key(fact.name) not in routes and self.sources.native]
        clock = TimeOrigin(self._reading.conventions, min((fact.time or "" for fact in mapped + others), default=None))
        found = [_cells(routes[name_key(fact.name)], fact, clock) for fact in mapped]
        lost_units = any(not own and type(fact.value) is float for fact, own in zip(mapped, found, strict=True))
        cells = [cell for own in found for cell in own]
        native = to_patient(replace(history, facts=others), self._unit_columns)["visits"] or []
        for visit in native:
            visit["time"] = clock.show(visit["time"])

        # A table describes the patient as last seen. A history's static facts are those at its time zero.
        if self._reading.visits:
            zero = float(self._framed({"visits": native + self._visits(history, cells, clock)}).zeros[0])
        else:
            zero = max((cell.time for cell in cells), default=math.nan)
        end = zero + (math.inf if self._pipeline.model.frame.end is None else self._pipeline.model.frame.end)
        cells = [cell for cell in cells if not cell.known_at > end]
        static = [cell for cell in cells if cell.route.static]
        patient = Patient(
            id=history.id,
            record=(self._unlisted(history) if cells else {}) | self._record(history, static, zero, clock),
            codes=[cell.route.column.name for cell in static if cell.route.column.type == "code"],
            visits=native + self._visits(history, cells, clock),
        )
        return Translated(patient, lost_units, bool(cells))

    def _visits(self, history: History, cells: list[MappedValue], clock: TimeOrigin) -> list[Visit]:
        """One for each cell: visits at one time merge as they do in training."""
        timed = [cell for cell in cells if not cell.route.static]
        visits = [
            Visit(time=clock.show(moment), codes=[column.name])
            if column.type == "code"
            else Visit(time=clock.show(moment), values={column.name: value})
            for (_, column, _), value, moment, _, _ in timed
        ]
        # A column that training saw constant, such as the age at entry, stands in the record instead.
        if routes := [route for route in self._personal_routes() if not self._is_static(route)]:
            moments = {cell.moment: cell.time for cell in timed}
            visits += [
                Visit(time=clock.show(moment), values=_personal(routes, history, clock.age(history.birth_date, time)))
                for moment, time in moments.items()
            ]
        return visits

    def _record(self, history: History, static: list[MappedValue], zero: float, clock: TimeOrigin) -> dict[str, Any]:
        nearest_last = sorted(
            static, key=lambda cell: (-abs(cell.time - np.nan_to_num(zero)), cell.time, str(cell.value))
        )
        record = {cell.route.column.name: cell.value for cell in nearest_last if cell.route.column.type != "code"}
        routes = [route for route in self._personal_routes() if self._is_static(route)]
        record |= _personal(routes, history, clock.age(history.birth_date, zero))
        return record | ({self.sources.birth_date: history.birth_date} if self.sources.birth_date else {})

    def _personal_routes(self) -> list[Route]:
        return self.sources.routes.get(GENDER, []) + self.sources.routes.get(AGE_IN_YEARS, [])

    def _is_static(self, route: Route) -> bool:
        return route.static or name_key(route.column.name) in self._reading.constant

    def _unlisted(self, history: History) -> dict[str, Any]:
        """A record's flag for a diagnosis, procedure or drug is a no, unless that is listed without a date."""
        routes = self.sources.routes
        undated = {one.column for fact in history.facts if not fact.time for one in routes.get(name_key(fact.name), ())}
        return {
            column.name: False
            for rule, column, static in chain.from_iterable(routes.values())
            if static and column.type in FLAG_TYPES and column not in undated
            if rule.resource not in (None, "Observation") and not rule.value
        }

    def _framed(self, patient: Patient) -> Framed:
        reader = self._pipeline.reader
        return apply_frame(reader.cohort([reader.parse(patient, "")])[0], self._pipeline.model.frame)


def _cells(routes: list[Route], fact: Fact, clock: TimeOrigin) -> list[MappedValue]:
    moment = fact.time or ""
    times = clock.time(moment), clock.time(fact.recorded or moment)
    return [MappedValue(route, value, moment, *times) for route, value in route_values(routes, fact.value, fact.unit)]


def _personal(routes: list[Route], history: History, age: float | None) -> dict[str, Any]:
    return {
        route.column.name: value
        for source, given in ((GENDER, history.sex), (AGE_IN_YEARS, age))
        if given is not None
        for route, value in route_values([route for route in routes if route.rule.source == source], given, "a")
    }
