"""The little that is kept of each FHIR resource, before its references can be followed."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from app.ingest.codes.systems import Code
from app.ingest.standards.facts import (
    DEATH_CODES,
    DEATH_WORDS,
    NO_CODE,
    NO_VALUE,
    PLAIN_VISIT,
    SEXES,
    TELLS_OF_DEATH,
    FactValue,
)
from app.ingest.standards.fhir.elements import Json, concept_code, first_time, instant, read_value

Event = tuple[Code, FactValue | None, str | None]  # with its unit
Locate = Callable[[Json], str]  # gives the key of what a Reference points to


@dataclass(slots=True)
class ParsedResource:
    kind: str
    updated: str = ""
    void: str = ""  # why none of it counts
    subject: str = ""
    focus: tuple[str, ...] = ()
    encounter: str = ""
    medication: str = ""
    time: str | None = None
    recorded: str | None = None
    end: str | None = None
    events: tuple[Event, ...] = ()
    remarks: tuple[str, ...] = ()  # why each other event is left out, and which values are bounds
    dead: bool = False
    death_time: str | None = None
    birth_date: str | None = None
    sex: str | None = None


class _Rule(NamedTuple):
    code: str
    times: tuple[str, ...]
    void_statuses: tuple[str, ...] = ()
    recorded: tuple[str, ...] = ()


_EFFECTIVE = ("effectiveDateTime", "effectivePeriod", "effectiveInstant")
_DRUG = "medicationCodeableConcept"
_PROBLEM = _Rule(
    "code", ("onsetDateTime", "onsetPeriod", "recordedDate"), ("refuted", "differential"), ("recordedDate",)
)
_RULES = {
    "Observation": _Rule("code", (*_EFFECTIVE, "issued"), ("cancelled", "registered")),
    "Condition": _PROBLEM,
    "AllergyIntolerance": _PROBLEM,
    "Procedure": _Rule("code", ("performedDateTime", "performedPeriod"), ("not-done", "preparation")),
    "Encounter": _Rule("type", ("period",), ("cancelled", "planned")),
    "MedicationRequest": _Rule(_DRUG, ("authoredOn",), ("cancelled", "draft")),
    "MedicationStatement": _Rule(_DRUG, (*_EFFECTIVE, "dateAsserted"), ("not-taken", "intended"), ("dateAsserted",)),
    "MedicationAdministration": _Rule(_DRUG, _EFFECTIVE, ("not-done",)),
    "Immunization": _Rule("vaccineCode", ("occurrenceDateTime",), ("not-done",)),
    "Medication": _Rule("code", ()),
}
READ_TYPES = frozenset({*_RULES, "Patient"})

_EXPIRED = ("exp", "20", "40", "41", "42")  # HL7's and the uniform bill's discharge codes


def extract(resource: Json, kind: str, locate: Locate) -> ParsedResource:
    if kind == "Patient":
        return _patient(resource)
    rule = _RULES[kind]
    if void := _void(resource, kind, rule):
        return ParsedResource(kind, void=void)
    found = ParsedResource(kind)
    if subject := resource.get("subject") or resource.get("patient"):
        found.subject = locate(subject)
    found.time = first_time(resource, rule.times)
    if rule.recorded:
        found.recorded = first_time(resource, rule.recorded)
    if found.time is None and (encounter := resource.get("encounter") or resource.get("context")):
        found.encounter = locate(encounter)
    if kind == "Observation":
        _observation(resource, found, locate)
    elif kind == "Encounter":
        _encounter(resource, found)
    elif reference := resource.get("medicationReference"):
        _medication(resource, reference, found, locate)
    else:
        _add_code(found, concept_code(resource.get(rule.code), kind == "Procedure"))
    return found


def _void(resource: Json, kind: str, rule: _Rule) -> str:
    statuses = [resource.get("status")]
    if rule is _PROBLEM:
        statuses = [coding.get("code") for coding in resource.get("verificationStatus", {}).get("coding", ())]
    for status in statuses:
        if status == "entered-in-error" or status in rule.void_statuses:
            return f"{kind} that is {status}"
    if kind == "MedicationRequest" and (
        resource.get("doNotPerform") or resource.get("intent") in ("proposal", "plan", "option")
    ):
        return "MedicationRequest that is no order to give"
    return ""


def _patient(resource: Json) -> ParsedResource:
    death_time = first_time(resource, ("deceasedDateTime",))
    return ParsedResource(
        "Patient",
        dead=bool(death_time) or resource.get("deceasedBoolean") is True,
        death_time=death_time,
        birth_date=first_time(resource, ("birthDate",)),
        sex=SEXES.get(resource.get("gender", "").lower()),
    )


def _tell_of_death(found: ParsedResource) -> None:
    found.events, found.remarks = (), (TELLS_OF_DEATH,)
    if found.kind != "Condition":  # a diagnosis may be a slip, and is often dated by the admission
        found.dead, found.death_time = True, found.time


def _add_code(found: ParsedResource, code: Code | None) -> None:
    if code in DEATH_CODES:
        _tell_of_death(found)
    elif code:
        found.events = ((code, None, None),)
    else:
        found.remarks = (NO_CODE,)


def _observation(resource: Json, found: ParsedResource, locate: Locate) -> None:
    if "focus" in resource:
        found.focus = tuple(map(locate, resource["focus"]))
    components = resource.get("component", ())
    for element in (resource, *components):
        code = concept_code(element.get("code"))
        value, unit, remark = read_value(element)
        if code in DEATH_CODES or value in DEATH_CODES:
            _tell_of_death(found)
            return
        if value is None and components and element is resource and remark == NO_VALUE:
            continue  # a panel, whose values are its components
        if remark or not code:
            found.remarks += (remark if code else NO_CODE,)
        if code and value is not None:
            found.events += ((code, ":".join(value) if isinstance(value, tuple) else value, unit),)


def _encounter(resource: Json, found: ParsedResource) -> None:
    end = resource.get("period", {}).get("end")
    found.end = instant(end) if end else None
    status = resource.get("hospitalization", {}).get("dischargeDisposition", {})
    texts = [status.get("text"), *(one.get(part) for one in status.get("coding", ()) for part in ("code", "display"))]
    if concept_code(status) in DEATH_CODES or any(
        text in _EXPIRED or re.search(DEATH_WORDS, text or "") for text in texts
    ):
        found.dead, found.death_time = True, found.end
    types = [code for concept in resource.get("type", ()) if (code := concept_code(concept))]
    setting = resource.get("class", {}).get("code", "AMB")
    if "partOf" in resource:
        found.remarks = ("Encounter within another",)
    elif types:
        _add_code(found, min(DEATH_CODES.intersection(types) or types))
    elif setting == "AMB":
        found.remarks = (PLAIN_VISIT,)
    else:
        _add_code(found, concept_code({"coding": [{"system": "encounter", "code": setting}]}))


def _medication(resource: Json, reference: Json, found: ParsedResource, locate: Locate) -> None:
    target = reference.get("reference", "")
    contained = [one for one in resource.get("contained", ()) if f"#{one.get('id')}" == target]
    if contained:
        _add_code(found, concept_code(contained[0].get("code")))
    else:
        found.medication = locate(reference)
