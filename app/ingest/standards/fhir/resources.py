"""The little that is kept of each FHIR resource, before its references can be followed."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct, convert

from app.ingest.codes.labels import qualified_label
from app.ingest.codes.systems import ALLERGY, FAMILY_HISTORY, column_name, qualified
from app.ingest.standards.facts import (
    DEATH_WORDS,
    HISTORY_QUESTIONS,
    NO_CODE,
    NO_VALUE,
    PLAIN_VISIT,
    RELATIVE_WORDS,
    SEXES,
    TELLS_OF_DEATH,
    Concept,
    FactValue,
)
from app.ingest.standards.fhir.elements import (
    Json,
    Span,
    as_json,
    first_span,
    first_time,
    instant,
    read_concept,
    read_value,
    span,
)
from app.ingest.standards.fhir.shapes import Resource

Event = tuple[Concept, FactValue | Concept | None, str | None]  # with its unit
Locate = Callable[[Json], str]  # gives the key of what a Reference points to


class ParsedResource(Struct, gc=False):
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
    alive: bool = False  # in so many words
    death: Span | None = None
    birth_date: str | None = None
    sex: str | None = None


class _Rule(NamedTuple):
    code: str
    times: tuple[str, ...]
    void_statuses: tuple[str, ...] = ()
    recorded: tuple[str, ...] = ()


_EFFECTIVE = ("effective_date_time", "effective_period", "effective_instant")
_DRUG = "medication_codeable_concept"
_PROBLEM = _Rule(
    "code", ("onset_date_time", "onset_period", "recorded_date"), ("refuted", "differential"), ("recorded_date",)
)
_RULES = {
    "Observation": _Rule("code", (*_EFFECTIVE, "issued"), ("cancelled", "registered")),
    "Condition": _PROBLEM,
    "AllergyIntolerance": _PROBLEM,
    "Procedure": _Rule("code", ("performed_date_time", "performed_period"), ("not-done", "preparation")),
    "Encounter": _Rule("type", ("period",), ("cancelled", "planned")),
    "MedicationRequest": _Rule(_DRUG, ("authored_on",), ("cancelled", "draft")),
    "MedicationStatement": _Rule(_DRUG, (*_EFFECTIVE, "date_asserted"), ("not-taken", "intended"), ("date_asserted",)),
    "MedicationAdministration": _Rule(_DRUG, _EFFECTIVE, ("not-done",)),
    "Immunization": _Rule("vaccine_code", ("occurrence_date_time",), ("not-done",)),
    "Medication": _Rule("code", ()),
}
READ_TYPES = frozenset({*_RULES, "Patient"})

DRUG_TYPES = frozenset(kind for kind, rule in _RULES.items() if rule.code == _DRUG)

# HL7's and the uniform bill's discharge codes for death. In another system, 40 may be a prison.
_EXPIRED = frozenset(
    column_name(system, code)
    for systems, codes in (
        (
            "http://terminology.hl7.org/CodeSystem/discharge-disposition http://hl7.org/fhir/discharge-disposition",
            "exp",
        ),
        ("http://terminology.hl7.org/CodeSystem/v2-0112 urn:oid:2.16.840.1.113883.12.112", "20 40 41 42"),
        ("https://www.nubc.org/CodeSystem/PatDischargeStatus urn:oid:2.16.840.1.113883.6.301.5", "20 40 41 42"),
        ("http://www.nubc.org/patient-discharge", "20 40 41 42"),
    )
    for system in systems.split()
    for code in codes.split()
)


def extract(resource: Resource, kind: str, locate: Locate) -> ParsedResource:
    if kind == "Patient":
        return _patient(resource)
    rule = _RULES[kind]
    if void := _void(resource, kind, rule):
        return ParsedResource(kind, void=void)
    found = ParsedResource(kind)
    if subject := resource.subject or resource.patient:
        found.subject = locate(subject)
    found.time = first_time(resource, rule.times)
    if rule.recorded:
        found.recorded = first_time(resource, rule.recorded)
    if found.time is None and (encounter := resource.encounter or resource.context):
        found.encounter = locate(encounter)
    if kind == "Observation":
        _observation(resource, found, locate)
    elif kind == "Encounter":
        _encounter(resource, found)
    elif reference := resource.medication_reference:
        _medication(resource, reference, found, locate)
    elif kind == "Medication":
        _add_code(resource, found, _drug(resource))
    else:
        _add_code(resource, found, read_concept(getattr(resource, rule.code), kind == "Procedure"))
    return found


def _void(resource: Resource, kind: str, rule: _Rule) -> str:
    statuses = [resource.status]
    if rule is _PROBLEM:
        statuses = [coding.get("code") for coding in (resource.verification_status or {}).get("coding", ())]
    for status in statuses:
        if status == "entered-in-error" or status in rule.void_statuses:
            return f"{kind} that is {status}"
    return (
        "MedicationRequest that is no order to give" if kind == "MedicationRequest" and _is_no_order(resource) else ""
    )


def _is_no_order(request: Resource) -> bool:
    """A plan that somebody reported is a drug that the patient takes at home."""
    reported = request.reported_boolean is True or request.reported_reference is not None
    intents = ("proposal", "option") if reported else ("proposal", "option", "plan")
    return bool(request.do_not_perform) or request.intent in intents


def _patient(resource: Resource) -> ParsedResource:
    death = first_span(resource, ("deceased_date_time",))
    return ParsedResource(
        "Patient",
        dead=bool(death) or resource.deceased_boolean is True,
        alive=not death and resource.deceased_boolean is False,
        death=death,
        birth_date=first_time(resource, ("birth_date",)),
        sex=SEXES.get(resource.gender.lower()),
    )


def _tell_of_death(resource: Resource, found: ParsedResource) -> None:
    found.events, found.remarks = (), (TELLS_OF_DEATH,)
    if found.kind != "Condition":  # a diagnosis may be a slip, and is often dated by the admission
        found.dead, found.death = True, first_span(resource, _RULES[found.kind].times)


def _add_code(resource: Resource, found: ParsedResource, concept: Concept | None) -> None:
    if concept is None:
        found.remarks = (NO_CODE,)
    elif found.kind == "AllergyIntolerance":
        found.events = ((_qualified(ALLERGY, concept), None, None),)
    elif concept.tells_of_death:
        _tell_of_death(resource, found)
    else:
        found.events = ((concept, None, None),)


def _qualified(qualifier: str, concept: Concept) -> Concept:
    names = tuple(qualified(qualifier, name) for name in concept.names)
    return Concept(names, qualified_label(qualifier, concept.label))


def _observation(resource: Resource, found: ParsedResource, locate: Locate) -> None:
    if resource.focus:
        found.focus = tuple(map(locate, resource.focus))
    components = resource.component
    of_others = False  # which holds for a panel's components too
    for element in (resource, *components):
        concept = read_concept(element.code)
        value, unit, remark = read_value(element)
        asks_of_death, asks_of_others = _topic(concept) if concept else (False, False)
        of_others = of_others or asks_of_others
        if not of_others and (asks_of_death or (isinstance(value, Concept) and value.tells_of_death)):
            _tell_of_death(resource, found)
            return
        if value is None and components and element is resource and remark == NO_VALUE:
            continue  # a panel, whose values are its components
        if remark or not concept:
            found.remarks += (remark if concept else NO_CODE,)
        if concept and value is not None:
            found.events += ((concept, value, unit),)


@lru_cache(maxsize=4096)
def _topic(question: Concept) -> tuple[bool, bool]:
    """Whether it asks of the patient's death, and whether of other people."""
    if question.tells_of_death:
        return True, False
    listed = any(HISTORY_QUESTIONS.get(name) == FAMILY_HISTORY for name in question.names)
    return False, listed or bool(re.search(RELATIVE_WORDS, question.label or ""))


def _encounter(resource: Resource, found: ParsedResource) -> None:
    end = (resource.period or {}).get("end")
    found.end = instant(end) if end else None
    if _left_dead((resource.hospitalization or {}).get("dischargeDisposition", {})):
        found.dead, found.death = True, span(end) if end else None
    types = sorted((one for one in map(read_concept, resource.type) if one), key=_as_code)
    setting = resource.setting or {}
    if resource.part_of is not None:
        found.remarks = ("Encounter within another",)
    elif types:
        _add_code(resource, found, types[0]._replace(names=tuple(name for one in types for name in one.names)))
    elif setting.get("code", "AMB") == "AMB":
        found.remarks = (PLAIN_VISIT,)
    else:
        _add_code(resource, found, read_concept({"coding": [setting | {"system": "encounter"}]}))


def _as_code(concept: Concept) -> list[str]:
    return concept.names[0].split(":", 1)


def _left_dead(status: Json) -> bool:
    codings = status.get("coding", ())
    texts = [status.get("text"), *(one.get(part) for one in codings for part in ("code", "display"))]
    concept = read_concept(status)
    if concept and (concept.tells_of_death or not _EXPIRED.isdisjoint(concept.names)):
        return True
    return any(re.search(DEATH_WORDS, text or "") for text in texts)


def _medication(resource: Resource, reference: Json, found: ParsedResource, locate: Locate) -> None:
    target = reference.get("reference", "")
    contained = [one for one in resource.contained if f"#{one.get('id')}" == target]
    if contained:
        _add_code(resource, found, _drug(convert(contained[0], Resource)))
    else:
        found.medication = locate(reference)


def _drug(medication: Resource) -> Concept | None:
    """A Medication is about no patient, so its text, or an identifier that is a name, may be its label."""
    concept = read_concept(medication.code)
    if concept is None or concept.label:
        return concept
    names = [one.get("value") for one in medication.identifier if one.get("system", "").endswith("name")]
    label = next((text for text in (as_json(medication.code).get("text"), *names) if type(text) is str), None)
    return concept._replace(label=label)
