"""The little that is kept of each FHIR resource, before its references can be followed."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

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
    first_span,
    first_time,
    instant,
    read_concept,
    read_value,
    span,
)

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
    elif kind == "Medication":
        _add_code(resource, found, _drug(resource))
    else:
        _add_code(resource, found, read_concept(resource.get(rule.code), kind == "Procedure"))
    return found


def _void(resource: Json, kind: str, rule: _Rule) -> str:
    statuses = [resource.get("status")]
    if rule is _PROBLEM:
        statuses = [coding.get("code") for coding in resource.get("verificationStatus", {}).get("coding", ())]
    for status in statuses:
        if status == "entered-in-error" or status in rule.void_statuses:
            return f"{kind} that is {status}"
    return (
        "MedicationRequest that is no order to give" if kind == "MedicationRequest" and _is_no_order(resource) else ""
    )


def _is_no_order(request: Json) -> bool:
    """A plan that somebody reported is a drug that the patient takes at home."""
    reported = request.get("reportedBoolean") is True or "reportedReference" in request
    intents = ("proposal", "option") if reported else ("proposal", "option", "plan")
    return bool(request.get("doNotPerform")) or request.get("intent") in intents


def _patient(resource: Json) -> ParsedResource:
    death = first_span(resource, ("deceasedDateTime",))
    return ParsedResource(
        "Patient",
        dead=bool(death) or resource.get("deceasedBoolean") is True,
        alive=not death and resource.get("deceasedBoolean") is False,
        death=death,
        birth_date=first_time(resource, ("birthDate",)),
        sex=SEXES.get(resource.get("gender", "").lower()),
    )


def _tell_of_death(resource: Json, found: ParsedResource) -> None:
    found.events, found.remarks = (), (TELLS_OF_DEATH,)
    if found.kind != "Condition":  # a diagnosis may be a slip, and is often dated by the admission
        found.dead, found.death = True, first_span(resource, _RULES[found.kind].times)


def _add_code(resource: Json, found: ParsedResource, concept: Concept | None) -> None:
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


def _observation(resource: Json, found: ParsedResource, locate: Locate) -> None:
    if "focus" in resource:
        found.focus = tuple(map(locate, resource["focus"]))
    components = resource.get("component", ())
    of_others = False  # which holds for a panel's components too
    for element in (resource, *components):
        concept = read_concept(element.get("code"))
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


def _encounter(resource: Json, found: ParsedResource) -> None:
    end = resource.get("period", {}).get("end")
    found.end = instant(end) if end else None
    if _left_dead(resource.get("hospitalization", {}).get("dischargeDisposition", {})):
        found.dead, found.death = True, span(end) if end else None
    types = sorted((one for one in map(read_concept, resource.get("type", ())) if one), key=_as_code)
    setting = resource.get("class", {})
    if "partOf" in resource:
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


def _medication(resource: Json, reference: Json, found: ParsedResource, locate: Locate) -> None:
    target = reference.get("reference", "")
    contained = [one for one in resource.get("contained", ()) if f"#{one.get('id')}" == target]
    if contained:
        _add_code(resource, found, _drug(contained[0]))
    else:
        found.medication = locate(reference)


def _drug(medication: Json) -> Concept | None:
    """A Medication is about no patient, so its text, or an identifier that is a name, may be its label."""
    concept = read_concept(medication.get("code"))
    if concept is None or concept.label:
        return concept
    names = [one.get("value") for one in medication.get("identifier", ()) if one.get("system", "").endswith("name")]
    label = next((text for text in (medication["code"].get("text"), *names) if type(text) is str), None)
    return concept._replace(label=label)
