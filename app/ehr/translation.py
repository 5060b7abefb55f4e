"""From one patient's FHIR history to the patient that a model takes. Each result is parsed once."""

import math
from dataclasses import replace
from functools import cached_property
from itertools import chain, compress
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
from models.data.study_frame import Framed, apply_frame, count_values
from models.data.table import FLAG_TYPES


class MappedValue(NamedTuple):
    route: Route
    value: Any
    moment: str
    time: float  # on the model's clock
    known_at: float


class Translated(NamedTuple):
    patient: ParsedPatient
    has_findings: bool  # more than age and sex


class Translator:
    def __init__(self, pipeline: Pipeline, input_map: InputMap) -> None:
        self._pipeline, self._input_map, self._schema = pipeline, input_map, pipeline.schema

    @cached_property
    def sources(self) -> Sources:
        return Sources(self._pipeline, self._input_map)

    def has_enough_data(self, translated: Translated) -> bool:
        inputs = self._framed(translated.patient).inputs
        has_findings = len(inputs.visits) > 0 if inputs.visits.columns else translated.has_findings
        return has_findings and bool(count_values(inputs)[0] > self._schema.few_values)

    def translate(self, history: History) -> Translated:
        routes, reader = self.sources.routes, self._pipeline.reader
        dated = [fact for fact in history.facts if fact.time]
        mapped = [fact for fact in dated if name_key(fact.name) in routes]
        others = [fact for fact in dated if name_key(fact.name) not in routes and self.sources.native]
        clock = TimeOrigin(self._schema.conventions, min((fact.time or "" for fact in mapped + others), default=None))
        found = [_mapped_values(routes[name_key(fact.name)], fact, clock) for fact in mapped]
        values = list(chain.from_iterable(found))
        timed = [value for value in values if not value.route.static]
        native = to_patient(replace(history, facts=others), reader.units)["visits"] or []
        for visit in native:
            visit["time"] = clock.show(visit["time"])
        visits = native + self._visits(history, timed, clock)
        at_visits = reader.parse({"visits": visits}, "")

        # A table describes the patient as last seen. A history's static facts are those at its time zero.
        if self._schema.visits:
            zero = float(self._framed(at_visits).zeros[0])
        else:
            zero = max((value.time for value in values), default=math.nan)
        end = zero + (math.inf if self._pipeline.model.frame.end is None else self._pipeline.model.frame.end)
        known = [value for value in values if not value.known_at > end]
        kept = [True] * len(native) + [not value.known_at > end for value in timed]
        static = [value for value in known if value.route.static]
        facts = Patient(
            id=history.id,
            record=(self._unlisted(history) if known else {}) | self._record(history, static, zero, clock),
            codes=[value.route.column.name for value in static if value.route.column.type == "code"],
            # A constant of the record, such as sex, may have to go to each visit.
            visits=[Visit(time=visit["time"]) for visit in compress(visits, kept)] if reader.constant else [],
        )
        patient = reader.parse(facts, "")
        patient.add_visits(at_visits, kept)
        if any(not own and type(fact.value) is float for fact, own in zip(mapped, found, strict=True)):
            patient.flags.add("unknown_units")
        return Translated(patient, bool(known))

    def _visits(self, history: History, timed: list[MappedValue], clock: TimeOrigin) -> list[Visit]:
        """One for each value: visits at one time merge as they do in training."""
        # A column that training saw constant, such as the age at entry, stands in the record instead.
        routes = self._personal_routes(static=False)
        times = {value.time for value in timed} if routes else set()
        personal = {time: _personal(routes, history, clock.age(history.birth_date, time)) for time in times}
        visits = []
        for (_, column, _), value, moment, time, _ in timed:
            values, codes = ({}, [column.name]) if column.type == "code" else ({column.name: value}, [])
            visits.append(Visit(time=clock.show(moment), values=personal.get(time, {}) | values, codes=codes))
        return visits

    def _record(self, history: History, static: list[MappedValue], zero: float, clock: TimeOrigin) -> dict[str, Any]:
        nearest_last = sorted(
            static, key=lambda cell: (-abs(cell.time - np.nan_to_num(zero)), cell.time, str(cell.value))
        )
        record = {cell.route.column.name: cell.value for cell in nearest_last if cell.route.column.type != "code"}
        record |= _personal(self._personal_routes(static=True), history, clock.age(history.birth_date, zero))
        return record | ({self.sources.birth_date: history.birth_date} if self.sources.birth_date else {})

    def _personal_routes(self, static: bool) -> list[Route]:
        routes = self.sources.routes.get(GENDER, []) + self.sources.routes.get(AGE_IN_YEARS, [])
        return [one for one in routes if (one.static or name_key(one.column.name) in self._schema.constant) == static]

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

    def _framed(self, patient: ParsedPatient) -> Framed:
        return apply_frame(self._pipeline.reader.gather([patient]).cohort, self._pipeline.model.frame)


def _mapped_values(routes: list[Route], fact: Fact, clock: TimeOrigin) -> list[MappedValue]:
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
