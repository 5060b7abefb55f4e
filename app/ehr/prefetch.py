"""A patient's whole record for a CDS Hooks call: what was prefetched, and the rest from a trusted FHIR server."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote

from app.ehr.fhir_server import FETCHED_BYTES, FhirServer, LargeRecordError, RefusedError, connect, entries_of, is_whole
from app.ehr.hooks import HookRequest
from app.ehr.sources import Sources
from app.errors import MissingDataError
from app.ingest.standards.fhir.codings import GROUPING_CODES
from app.ingest.standards.fhir.elements import Json

PATIENT_TOKEN = "{{context.patientId}}"

_MAIN_CATEGORIES = ("laboratory", "vital-signs")
_OTHER_CATEGORIES = ("social-history", "survey", "exam", "imaging", "procedure", "therapy", "activity")
_CODES_AT_ONCE = 50
_MOST_MEDICATIONS = 100
_MEDICATION = re.compile(r"Medication/[A-Za-z0-9-][A-Za-z0-9.-]{0,63}")


class Record(NamedTuple):
    entries: list[Json]  # as those of one Bundle
    lacking: list[str]  # the resource types that the server does not have


def templates(resource_types: Iterable[str]) -> dict[str, str]:
    queries = {"patient": f"Patient/{PATIENT_TOKEN}"}
    for kind in resource_types:
        medicines = f"&_include={kind}:medication" if kind.startswith("Medication") else ""
        queries[_key(kind)] = f"{kind}?patient={PATIENT_TOKEN}{medicines}"
    return queries


async def gather_record(
    request: HookRequest, sources: Sources, trusted: list[str], most_bytes: int = FETCHED_BYTES
) -> Record:
    record, wanted = Record([], []), []
    for kind in ("Patient", *sources.resource_types()):
        given = request.prefetch.get(_key(kind), {})
        if given is None:  # there is no such data
            continue
        is_usable = given.get("resourceType") == "Patient" if kind == "Patient" else is_whole([given])
        if is_usable:
            record.entries.extend(entries_of(given))
        else:
            wanted.append(kind)
    base = str(request.fhir_server or "").rstrip("/")
    is_trusted = base in (server.rstrip("/") for server in trusted)
    if wanted and not is_trusted:
        keys = ", ".join(map(_key, wanted))
        raise MissingDataError(f"prefetch lacks all or part of {keys}, and fhirServer is not allow-listed")
    token = request.fhir_authorization.access_token if request.fhir_authorization else None
    if wanted:
        async with connect(base, token, most_bytes) as server:
            for kind in wanted:
                await _fetch(server, kind, request.context.patient_id, sources, record)
        if set(record.lacking) >= set(sources.resource_types()) - {"Encounter"}:
            raise MissingDataError("The FHIR server has none of the resource types that the model uses")
    if is_trusted and (references := _absent_medications(record.entries, base)):
        await _fetch_medications(base, token, most_bytes, references, record)
    return record


def _key(kind: str) -> str:
    return kind[0].lower() + kind[1:]


async def _fetch(server: FhirServer, kind: str, patient: str, sources: Sources, record: Record) -> None:
    if kind == "Patient":
        record.entries.append({"resource": await server.read(f"Patient/{patient}")})
        return
    query = templates([kind])[_key(kind)].replace(PATIENT_TOKEN, patient)
    plain = query.partition("&")[0]  # not every server knows `_include`
    for attempt in dict.fromkeys((query, plain)):
        try:
            record.entries.extend(await server.search(attempt))
            return
        except RefusedError as error:
            refusal = error
    if kind == "Observation":
        record.entries.extend(await _observations_in_parts(server, plain, sources.observation_codes()))
    elif refusal.unknown_type:
        record.lacking.append(kind)
    else:
        raise refusal


async def _observations_in_parts(server: FhirServer, query: str, codes: list[str]) -> list[Json]:
    """For a server that needs a category or a code. Both are asked for: a result may have no category, and a search
    by code misses components. What comes twice is read once."""
    codes = codes + sorted(name.partition(":")[2] for name in GROUPING_CODES)
    escaped = [quote(re.sub(r"[\\,|$]", r"\\\g<0>", code), safe="") for code in codes]
    by_code = [f"code={','.join(escaped[i : i + _CODES_AT_ONCE])}" for i in range(0, len(codes), _CODES_AT_ONCE)]
    main, others = ([f"category={one}" for one in names] for names in (_MAIN_CATEGORIES, _OTHER_CATEGORIES))
    found = {}
    for part in main + others + by_code:
        with suppress(RefusedError):
            found[part] = await server.search(f"{query}&{part}")
    if not (found.keys() >= set(main) or found.keys() >= set(by_code)):
        raise RefusedError(unknown_type=False)
    return [entry for entries in found.values() for entry in entries]


def _absent_medications(entries: list[Json], base: str) -> list[str]:
    resources = [resource for entry in entries if isinstance(resource := entry.get("resource"), dict)]
    references = (one.get("medicationReference") for one in resources)
    named = {str(one.get("reference")).removeprefix(f"{base}/") for one in references if isinstance(one, dict)}
    present = {f"Medication/{one.get('id')}" for one in resources if one.get("resourceType") == "Medication"}
    return sorted(filter(_MEDICATION.fullmatch, named - present))[:_MOST_MEDICATIONS]


async def _fetch_medications(
    base: str, token: str | None, most_bytes: int, references: list[str], record: Record
) -> None:
    """One that does not come stays unknown, which the card says."""
    try:
        async with connect(base, token, most_bytes) as server:
            for reference in references:
                with suppress(RefusedError):
                    record.entries.append({"resource": await server.read(reference)})
    except LargeRecordError:
        raise
    except MissingDataError:
        return
