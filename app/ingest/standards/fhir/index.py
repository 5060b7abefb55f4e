"""FHIR resources in any order, linked into each patient's history. Uploads and lookups both come through here."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import orjson

from app.errors import InputError
from app.ingest.standards.facts import AFTER_DEATH, NO_CODE, Fact, History
from app.ingest.standards.fhir.elements import BOUND, MALFORMED, Json, instant
from app.ingest.standards.fhir.resources import DRUG_TYPES, READ_TYPES, Locate, ParsedResource, extract
from app.ingest.standards.fhir.skimming import in_full

FAILURES = ("error", "fatal")  # an OperationOutcome may also hold only warnings

_ADDRESS = re.compile(r"(https?://.*/)?([A-Z][A-Za-z]+/[^/?]+)(?:/_history/[^/]+)?")
_TYPE_NAME = re.compile(r"[A-Z][A-Za-z]{1,40}")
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
        """A caller who has asked `may_hold_modifier` of the text can spare the search in each resource."""
        try:
            kind = resource["resourceType"]
            if kind == "Bundle":
                self._add_bundle(resource, may_be_modified, 0)
            else:
                self._add(resource, self._key_of(resource, ""), self._locate_plainly, may_be_modified)
        except MALFORMED:
            raise InputError(f"{place()} is not a FHIR resource, or holds an entry that is none") from None

    def _add_bundle(self, bundle: Json, may_be_modified: bool, depth: int) -> None:
        entries = bundle.get("entry") or ()
        if depth > _DEEPEST_BUNDLE:
            raise ValueError
        if _is_incomplete(bundle):
            self.incomplete += 1
        own: dict[str, str] = {}
        kept = []
        for entry in entries:
            resource, url = entry.get("resource"), entry.get("fullUrl", "")
            if "request" in entry and entry["request"].get("method") == "DELETE":
                self._deleted.add(self._locate_plainly({"reference": entry["request"].get("url", "")}))
            if "response" in entry:
                self.errors += str(entry["response"].get("status", "")).startswith(("4", "5"))
            if not resource:
                self.dropped["Bundle entry without a resource"] += 1
            elif resource["resourceType"] == "Bundle":
                self._add_bundle(resource, may_be_modified, depth + 1)
            else:
                address = None if url.startswith("urn:") else _ADDRESS.fullmatch(url)
                server = (address and address[1]) or ""
                key = self._key_of(resource, server, address[2].partition("/")[2] if address else url)
                if url and not address:
                    own[url] = self._aliases[url] = key
                kept.append((resource, key, server))
        locators = {server: partial(self._locate, server, own, {}) for server in {server for _, _, server in kept}}
        for resource, key, server in kept:
            self._add(in_full(resource), key, locators[server], may_be_modified)

    def _key_of(self, resource: Json, server: str, stand_in: str = "") -> str:
        id_ = resource.get("id") or stand_in.removeprefix("urn:uuid:") or f"(unnamed {next(self._unnamed)})"
        key = f"{resource['resourceType']}/{id_}"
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

    def _add(self, resource: Json, key: str, locate: Locate, may_be_modified: bool) -> None:
        kind = resource["resourceType"]
        if kind not in READ_TYPES:
            self._skip(resource, kind)
            return
        self.read[kind] += 1
        updated = ""
        try:
            updated = resource["meta"].get("lastUpdated", "") if "meta" in resource else ""
            if may_be_modified and b'"modifierExtension":[{' in orjson.dumps(resource):
                found = ParsedResource(kind, void="resource with a modifier extension")
            else:
                found = extract(resource, kind, locate)
            for identifier in resource.get("identifier", ()) if kind == "Patient" else ():
                alias = _identifier_key(identifier)
                self._aliases[alias] = key if self._aliases.get(alias, key) == key else _UNKNOWN
        except MALFORMED:
            found = ParsedResource(kind, void=f"{kind} that is malformed")
        found.updated = updated
        earlier = self._extracts.setdefault(key, found)
        if earlier is not found:
            self.dropped["repeated or earlier version of a resource"] += 1
            if _version(found) > _version(earlier):
                self._extracts[key] = found

    def _skip(self, resource: Json, kind: str) -> None:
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
            if reason := self._not_about(subject, found, subject in patients):
                self.dropped[reason] += 1
                continue
            history = patients.get(subject) or patients.setdefault(subject, History(subject.removeprefix("Patient/")))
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

    def _not_about(self, subject: str, found: ParsedResource, is_known: bool) -> str:
        if not is_known and _type_of(subject) != "Patient":
            return "resource whose subject is missing, or is no patient that can be identified"
        if self._deleted and subject in self._deleted:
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
    """A name may also be spelled with escapes. One byte is found much faster than four."""
    return b"modifierExtension" in text or (b"\\" in text and b"\\u00" in text)


def _tells_of_error(resource: Json) -> bool:
    issues = resource.get("issue", ()) if resource.get("resourceType") == "OperationOutcome" else ()
    return any(issue.get("severity") in FAILURES for issue in issues)


def _is_incomplete(bundle: Json) -> bool:
    if bundle.get("type") != "searchset":
        return False
    matches = sum(entry.get("search", {}).get("mode", "match") == "match" for entry in bundle.get("entry") or ())
    return bundle.get("total", 0) > matches or any(link.get("relation") == "next" for link in bundle.get("link", ()))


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
