"""FHIR resources in any order, linked into each patient's history. Uploads and lookups both come through here."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

from app.errors import InputError
from app.ingest.standards.facts import AFTER_DEATH, NO_CODE, Fact, History
from app.ingest.standards.fhir.elements import BOUND, MALFORMED, Json, instant
from app.ingest.standards.fhir.resources import DRUG_TYPES, READ_TYPES, Locate, ParsedResource, extract
from app.ingest.standards.fhir.shapes import Resource, Unreadable, from_json, malformed

FAILURES = ("error", "fatal")  # an OperationOutcome may also hold only warnings

_ADDRESS = re.compile(r"(https?://.*/)?([A-Z][A-Za-z]+/[^/?]+)(?:/_history/[^/]+)?")
_TYPE_NAME = re.compile(r"[A-Z][A-Za-z]{1,40}")
_ESCAPED_LETTER = re.compile(rb"\\u00[4-7]")
_PEOPLE = ("Patient", "RelatedPerson", "Person", "Practitioner", "Group")
_UNKNOWN = "?"  # the key of what a reference does not name in a way that can be followed
_DEEPEST_BUNDLE = 4


class Index:
    """A resource's key is `Type/id`. On a second server with that same id, it is the whole address."""

    def __init__(self) -> None:
        self.read, self.dropped = Counter[str](), Counter[str]()
        self.bounds = self.errors = self.incomplete = 0
        self._extracts: dict[str, ParsedResource] = {}
        self._servers: dict[str, str] = {}  # the first that was seen with each `Type/id`
        self._aliases: dict[str, str] = {}  # URNs and patients' identifiers
        self._deleted: set[str] = set()
        self._unnamed = count(1)
        self._locate_plainly = partial(self._locate, "", {}, {})

    def add(self, resource: Any, place: Callable[[], str], may_be_modified: bool = True) -> None:
        """As a Resource or as parsed JSON. A caller who has asked `may_hold_modifier` can spare the search in it."""
        try:
            if not isinstance(resource, Resource):
                resource = from_json(resource, READ_TYPES if may_be_modified else ())
            if resource.resource_type == "Bundle":
                self._add_bundle(resource, 0)
            else:
                self._add(resource, self._key_of(resource, ""), self._locate_plainly)
        except MALFORMED:
            raise InputError(f"{place()} is not a FHIR resource, or holds an entry that is none") from None

    def _add_bundle(self, bundle: Resource, depth: int) -> None:
        if depth > _DEEPEST_BUNDLE:
            raise ValueError
        if _is_incomplete(bundle):
            self.incomplete += 1
        own: dict[str, str] = {}
        kept = []
        for entry in bundle.entry:
            resource, url = entry.resource, entry.full_url
            if entry.request and entry.request.get("method") == "DELETE":
                self._deleted.add(self._locate_plainly({"reference": entry.request.get("url", "")}))
            if entry.response:
                self.errors += str(entry.response.get("status", "")).startswith(("4", "5"))
            if resource is None:
                self.dropped["Bundle entry without a resource"] += 1
            elif resource.resource_type == "Bundle":
                self._add_bundle(resource, depth + 1)
            else:
                address = None if url.startswith("urn:") else _ADDRESS.fullmatch(url)
                server = (address and address[1]) or ""
                key = self._key_of(resource, server, address[2].partition("/")[2] if address else url)
                if url and not address:
                    own[url] = self._aliases[url] = key
                kept.append((resource, key, server))
        locators = {server: partial(self._locate, server, own, {}) for server in {server for _, _, server in kept}}
        for resource, key, server in kept:
            self._add(resource, key, locators[server])

    def _key_of(self, resource: Resource, server: str, stand_in: str = "") -> str:
        id_ = resource.id or stand_in.removeprefix("urn:uuid:") or f"(unnamed {next(self._unnamed)})"
        key = f"{resource.resource_type}/{id_}"
        return self._on_server(server, key) if server else key

    def _on_server(self, server: str, key: str) -> str:
        return key if not server or self._servers.setdefault(key, server) == server else server + key

    def _locate(self, server: str, own: dict[str, str], located: dict[str, str], reference: Json) -> str:
        target = reference.get("reference", "")
        if key := located.get(target) or own.get(target):
            return key
        if not target:
            return _identifier_key(reference["identifier"]) if "value" in reference.get("identifier", ()) else _UNKNOWN
        if address := _ADDRESS.fullmatch(target):
            located[target] = self._on_server(address[1] or server, address[2])
            return located[target]
        return target if target.startswith(("urn:", "Patient?identifier=")) else _UNKNOWN

    def _add(self, resource: Resource, key: str, locate: Locate) -> None:
        kind = resource.resource_type
        if kind not in READ_TYPES:
            self._skip(resource, kind)
            return
        self.read[kind] += 1
        try:
            if type(resource) is Unreadable:
                found = ParsedResource(kind, void=resource.reason)
            else:
                found = extract(resource, kind, locate)
            for identifier in resource.identifier if kind == "Patient" else ():
                alias = _identifier_key(identifier)
                self._aliases[alias] = key if self._aliases.get(alias, key) == key else _UNKNOWN
        except MALFORMED:
            found = ParsedResource(kind, void=malformed(kind))
        found.updated = resource.meta.last_updated if resource.meta else ""
        earlier = self._extracts.setdefault(key, found)
        if earlier is not found:
            self.dropped["repeated or earlier version of a resource"] += 1
            if _version(found) > _version(earlier):
                self._extracts[key] = found

    def _skip(self, resource: Resource, kind: str) -> None:
        if not _TYPE_NAME.fullmatch(kind) or len(self.read) > 200:  # FHIR R4 has 146 types
            raise ValueError
        self.read[kind] += 1
        self.dropped[f"{kind}, a type that is not read"] += 1
        self.errors += _tells_of_error(resource)

    def histories(self) -> list[History]:
        """Call it once, when all resources are in. A fact without a time is kept, with None."""
        for key in self._deleted & self._extracts.keys():
            self._extracts[key].void = "resource that was deleted"
        patients: dict[str, History] = {}
        linked: list[tuple[History, ParsedResource]] = []
        for key, found in self._extracts.items():
            if found.void or found.kind == "Medication":
                self.dropped[found.void] += 1
                continue
            subject = key if found.kind == "Patient" else self._aliases.get(found.subject, found.subject)
            history = patients.get(subject)
            if (history is None or found.focus) and (reason := self._not_about(subject, found)):
                self.dropped[reason] += 1
                continue
            if history is None:
                history = patients[subject] = History(subject.removeprefix("Patient/"))
            if found.kind == "Patient":
                history.birth_date, history.sex = found.birth_date, found.sex
            if found.dead:
                self._note_death(history, found, self._extracts.get(subject))
            linked.append((history, found))
        for history, found in linked:
            self._add_facts(history, found)
        self.bounds = self.dropped.pop(BOUND, 0)
        self.dropped.pop("", None)
        self._extracts.clear()
        return list(patients.values())

    def _not_about(self, subject: str, found: ParsedResource) -> str:
        if _type_of(subject) != "Patient":
            return "resource whose subject is missing, or is no patient that can be identified"
        if subject in self._deleted:
            return "resource of a patient who was deleted"
        for focus in found.focus:
            key = self._aliases.get(focus, focus)
            if key != subject and _type_of(key) in (*_PEOPLE, ""):
                return "Observation about another person"
        return ""

    def _note_death(self, history: History, found: ParsedResource, patient: ParsedResource | None) -> None:
        """The Patient's own word counts, or else the earliest sign. A sign may date a death within its year."""
        if patient and patient.alive:
            self.dropped["sign of death where the Patient is said to be alive"] += 1
            return
        history.dead = True
        stated, sign = patient.death if patient else None, found.death
        if sign is None or (stated and not stated.start <= sign.start <= sign.end <= stated.end):
            return
        if history.dead_by is None or sign.end < history.dead_by:
            history.death_time, history.dead_by = sign

    def _add_facts(self, history: History, found: ParsedResource) -> None:
        time, events, death = found.time, found.events, history.dead_by
        for remark in found.remarks:
            self.dropped[remark] += 1
        if found.encounter and (encounter := self._follow(found.encounter, "Encounter")):
            time = encounter.time
        if found.medication:
            medication = self._follow(found.medication, "Medication")
            events = medication.events if medication else ()
            if not events:
                self.dropped["reference to a Medication that is absent or has no code"] += 1
        if (found.medication and not events) or NO_CODE in found.remarks:
            history.unread |= DRUG_TYPES if found.kind in DRUG_TYPES else {found.kind}
        recorded = found.recorded if time and found.recorded and found.recorded > time else None
        if time and (seen := found.end or time) > history.last_seen:
            history.last_seen = seen
        if death and time and (recorded or time) >= death:
            self.dropped.update(AFTER_DEATH for _ in events)
            return
        if history.death_time and time and events:  # within the year of a death, the patient lived at least until now
            history.death_time = max(history.death_time, time)
        for concept, result, unit in events:
            history.facts.append(Fact(time, concept, result, unit, recorded, found.kind))

    def _follow(self, key: str, kind: str) -> ParsedResource | None:
        found = self._extracts.get(self._aliases.get(key, key))
        return found if found and found.kind == kind and not found.void else None


def may_hold_modifier(text: bytes) -> bool:
    """A name may also be spelled with escapes. One byte is found much faster than a pattern."""
    return b"modifierExtension" in text or (b"\\" in text and bool(_ESCAPED_LETTER.search(text)))


def _tells_of_error(resource: Resource) -> bool:
    issues = resource.issue if resource.resource_type == "OperationOutcome" else ()
    return any(issue.get("severity") in FAILURES for issue in issues)


def _is_incomplete(bundle: Resource) -> bool:
    if bundle.type != "searchset":
        return False
    matches = sum((entry.search or {}).get("mode", "match") == "match" for entry in bundle.entry)
    return bundle.total > matches or any(link.get("relation") == "next" for link in bundle.link)


def _identifier_key(identifier: Json) -> str:
    return f"Patient?identifier={identifier.get('system', '')}|{identifier.get('value')}"


def _type_of(key: str) -> str:
    kind = key.partition("/")[0]
    if kind.isalpha():
        return kind
    address = _ADDRESS.fullmatch(key)
    return address[2].partition("/")[0] if address else ""


def _version(found: ParsedResource) -> tuple[str, bool]:
    """Of two that are equally new, one that withdraws the resource wins."""
    try:
        return instant(found.updated), bool(found.void)
    except MALFORMED:
        return "", bool(found.void)
