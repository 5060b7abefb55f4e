"""From one patient's FHIR history to the patient that a model takes. Each result is parsed once."""

import math
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np

from app.analysis.pipeline import Pipeline
from app.ehr.input_map import AGE_IN_YEARS, GENDER, InputMap
from app.ehr.sources import Route, Sources
from app.ehr.values import TimeOrigin, route_values
from app.ingest.codes.systems import ALLERGY, system_of, unqualified
from app.ingest.schema.input_schema import ParsedPatient
from app.ingest.schema.patients import Patient, Visit
from app.ingest.standards.facts import Concept, Fact, History
from app.ingest.standards.fhir.bundles import to_patient
from app.ingest.standards.fhir.codings import CodingChooser
from app.ingest.values.spelling import name_key
from models.data.study_frame import Framed, apply_frame, count_values
from models.data.table import FLAG_TYPES, Column

# A server that lacks these has its drugs as MedicationRequests.
_OPTIONAL_TYPES = {"MedicationStatement", "MedicationAdministration"}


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
        reader = self._pipeline.reader
        routes = {concept: self.sources.routes_of(concept) for concept in {fact.concept for fact in history.facts}}
        dated = [fact for fact in history.facts if fact.time]
        mapped = [fact for fact in dated if routes[fact.concept]] if any(routes.values()) else []
        others = self._as_trained(dated, routes) if self.sources.native else []
        clock = TimeOrigin(self._schema.conventions, min((fact.time or "" for fact in mapped + others), default=None))
        found = [_mapped_values(routes[fact.concept], fact, clock) for fact in mapped]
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
        record = (self._unlisted(history) if known else {}) | self._record(history, static, zero, clock)
        facts = Patient(
            id=history.id,
            record=record,
            codes=[value.route.column.name for value in static if value.route.column.type == "code"],
            # A constant of the record, such as sex, may have to go to each visit.
            visits=[Visit(time=visit["time"]) for visit in compress(visits, kept)] if reader.constant else [],
        )
        patient = reader.parse(facts, "")
        patient.add_visits(at_visits, kept)
        if any(not own and type(fact.value) is float for fact, own in zip(mapped, found, strict=True)):
            patient.flags.add("unknown_units")
        if history.has_malformed or self._misses_records(history, record):
            patient.flags.add("unread_records")
        return Translated(patient, bool(known))

    def _as_trained(self, facts: list[Fact], routes: dict[Concept, list[Route]]) -> list[Fact]:
        """Each under the coding that the model knows, unless the map takes that coding or fills its column."""
        chooser, chosen = CodingChooser(self._schema.options.code_systems, self._knows), {}
        for concept, own in routes.items():
            taken = {key for route in own for key in (route.rule.source, name_key(route.column.name))}
            name = chooser.choose(concept)
            if name and (not own or (self._knows(name) and name_key(name) not in taken)):
                chosen[concept] = Concept((name,))
        return [
            Fact(fact.time, known, fact.result, fact.unit, fact.recorded, fact.kind)
            for fact in facts
            if (known := chosen.get(fact.concept))
        ]

    def _knows(self, name: str) -> bool:
        reader = self._pipeline.reader
        return reader.units.has(name) or reader.visits.has_met(name)

    def _visits(self, history: History, timed: list[MappedValue], clock: TimeOrigin) -> list[Visit]:
        """One for each value: visits at one time merge as they do in training."""
        # A column that training saw constant, such as the age at entry, stands in the record instead.
        routes = self._personal_routes(static=False)
        times = {value.time for value in timed} if routes else set()
        personal = {time: _personal(routes, history, clock.age(history.birth_date, time)) for time in times}
        visits = []
        for (_, column, *_), value, moment, time, _ in timed:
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
        """A record's flag for a diagnosis, procedure or drug is a no, unless that is listed without a date, or may
        be among what could not be read."""
        undated = {
            one.column for fact in history.facts if not fact.time for one in self.sources.routes_of(fact.concept)
        }
        unknown = undated | self._in_doubt(history)
        return {
            column.name: False
            for column, routes in self._listed.items()
            if column.type in FLAG_TYPES and column not in unknown and any(route.static for route in routes)
        }

    @cached_property
    def _listed(self) -> dict[Column, list[Route]]:
        """The columns that a list of diagnoses, procedures, drugs or the like fills."""
        listed = defaultdict[Column, list[Route]](list)
        for route in chain.from_iterable(self.sources.routes.values()):
            if route.rule.resource not in (None, "Observation") and not route.rule.value:
                listed[route.column].append(route)
        return listed

    def _in_doubt(self, history: History) -> set[Column]:
        """Those whose list has an entry without a code, or with none in a system that the column's rules use."""
        distinct = {(fact.kind, fact.concept.names) for fact in history.facts} if self._listed else set()
        entries = {(kind, frozenset(map(_system, names))) for kind, names in distinct}
        doubtful = set()
        for column, routes in self._listed.items():
            kinds, systems = {one.rule.resource for one in routes}, {_system(one.rule.source) for one in routes}
            if kinds & history.unread or any(kind in kinds and systems.isdisjoint(own) for kind, own in entries):
                doubtful.add(column)
        return doubtful

    def _misses_records(self, history: History, record: dict[str, Any]) -> bool:
        if self.sources.native and history.unread - _OPTIONAL_TYPES - {"Observation"}:
            return True
        return any(column.name not in record for column in self._in_doubt(history))

    def _framed(self, patient: ParsedPatient) -> Framed:
        return apply_frame(self._pipeline.reader.gather([patient]).cohort, self._pipeline.model.frame)


def _system(name: str) -> str:
    return system_of(unqualified(ALLERGY, name))


def _mapped_values(routes: list[Route], fact: Fact, clock: TimeOrigin) -> list[MappedValue]:
    moment = fact.time or ""
    times = clock.time(moment), clock.time(fact.recorded or moment)
    return [MappedValue(route, value, moment, *times) for route, value in route_values(routes, fact.values, fact.unit)]


def _personal(routes: list[Route], history: History, age: float | None) -> dict[str, Any]:
    return {
        route.column.name: value
        for source, given in ((GENDER, history.sex), (AGE_IN_YEARS, age))
        if given is not None
        for route, value in route_values([route for route in routes if route.rule.source == source], (given,), "a")
    }
