"""The elements of a FHIR resource that are read. Parsing a Bundle straight into these skips all the rest."""

from collections.abc import Container, Sequence
from typing import Any

import msgspec
import orjson
from msgspec import Struct

UCUM = "http://unitsofmeasure.org"

_ABSENT: Any = None


class _Element(Struct, rename="camel", gc=False):
    pass


class Meta(_Element):
    last_updated: Any = ""


class Quantity(_Element):
    value: Any = None
    unit: Any = None
    system: Any = UCUM
    code: Any = None
    comparator: Any = None


class Resource(_Element):
    """Of any type, or an Observation's component. Since types differ in an element's shape, most stay plain JSON."""

    resource_type: str = ""
    id: Any = None
    meta: Meta | None = None
    status: Any = None
    code: Any = None
    subject: Any = None
    patient: Any = None
    encounter: Any = None
    context: Any = None
    identifier: Any = ()
    # Observation
    effective_date_time: Any = None
    effective_period: Any = None
    effective_instant: Any = None
    issued: Any = None
    value_quantity: Quantity | None = None
    value_integer: Any = None
    value_codeable_concept: Any = None
    value_boolean: Any = None
    value_string: Any = None
    value_range: Any = None
    value_ratio: Any = None
    value_sampled_data: Any = None
    value_time: Any = None
    value_date_time: Any = None
    value_period: Any = None
    data_absent_reason: Any = None
    focus: Any = ()
    component: Sequence["Resource"] = ()
    # Condition, AllergyIntolerance, Procedure and Immunization
    verification_status: Any = None
    onset_date_time: Any = None
    onset_period: Any = None
    recorded_date: Any = None
    performed_date_time: Any = None
    performed_period: Any = None
    vaccine_code: Any = None
    occurrence_date_time: Any = None
    # Encounter
    type: Any = ()
    setting: Any = msgspec.field(default=None, name="class")
    period: Any = None
    part_of: Any = None
    hospitalization: Any = None
    # Drugs
    medication_codeable_concept: Any = None
    medication_reference: Any = None
    contained: Any = ()
    authored_on: Any = None
    date_asserted: Any = None
    intent: Any = None
    do_not_perform: Any = None
    reported_boolean: Any = None
    reported_reference: Any = None
    # Patient
    birth_date: Any = None
    gender: Any = ""
    deceased_boolean: Any = None
    deceased_date_time: Any = None
    # OperationOutcome and Bundle
    issue: Any = ()
    total: Any = 0
    link: Any = ()
    entry: Sequence["Entry"] = ()


class Entry(_Element):
    full_url: str = ""
    resource: Any = None  # a Resource
    search: Any = None
    request: Any = None
    response: Any = None


class Unreadable(Resource):
    reason: str = ""


class _WrittenResource(Resource):
    code: msgspec.Raw = _ABSENT  # a record repeats a few, and `read_concept` parses each once
    entry: Sequence["_WrittenEntry"] = ()


class _WrittenEntry(Entry):
    resource: _WrittenResource | None = None


_DECODER = msgspec.json.Decoder(_WrittenResource)


def from_text(text: bytes) -> Resource:
    """Raises ValueError if any element has the wrong shape. It does not look for modifiers."""
    return _DECODER.decode(text if text.isascii() else text.decode())  # what is skipped must be UTF-8 too


def from_json(parsed: Any, searched: Container[str]) -> Resource:
    """Those of the types `searched` are unreadable if they hold a modifier. So is any of the wrong shape."""
    kind = parsed["resourceType"]
    if kind == "Bundle":
        bundle = msgspec.convert(parsed | {"meta": None, "entry": parsed.get("entry") or ()}, Resource)
        for entry in bundle.entry:
            entry.resource = from_json(entry.resource, searched) if entry.resource else None
        return bundle
    try:
        if kind in searched and b'"modifierExtension":[{' in orjson.dumps(parsed):
            return _unreadable(parsed, "resource with a modifier extension")
        return msgspec.convert(parsed, Resource)
    except (msgspec.ValidationError, orjson.JSONEncodeError):
        return _unreadable(parsed, malformed(kind))


def malformed(kind: str) -> str:
    """The reason for which such a resource is dropped."""
    return f"{kind} that is malformed"


def _unreadable(parsed: Any, reason: str) -> Unreadable:
    """With what names it, since it may replace an earlier version."""
    meta = Meta(parsed["meta"].get("lastUpdated", "")) if isinstance(parsed.get("meta"), dict) else None
    identifier, issue = parsed.get("identifier", ()), parsed.get("issue", ())
    return Unreadable(parsed["resourceType"], parsed.get("id"), meta, identifier=identifier, issue=issue, reason=reason)
