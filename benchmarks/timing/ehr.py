"""One patient's lookup as an EHR sends it, with a short record and a long one."""

import json
import time
import uuid
from typing import Any

import jwt
import orjson
from cryptography.hazmat.primitives.asymmetric import ec

from benchmarks.timing import Times, usual_milliseconds
from benchmarks.writers import bundles, generate, one_life
from tests.support.service import Service

TITLE = "One patient, by the length of the record, in milliseconds"

_KEY, _ISSUER, _PUBLIC = ec.generate_private_key(ec.SECP384R1()), "https://ehr.example.org", "https://api.example.org"
_CLIENT = {"issuer": _ISSUER, "keys": [jwt.algorithms.ECAlgorithm.to_jwk(_KEY.public_key(), True) | {"kid": "one"}]}
SETTINGS = {"PHENOSERVE_PUBLIC_URL": _PUBLIC, "PHENOSERVE_CDS_CLIENTS": json.dumps([_CLIENT])}


def measure(service: Service, small: int, _: int) -> dict[str, Times]:
    model = service.train(service.upload(*generate(small)), n_subtypes=3)
    service.report(model)
    service.call("PUT", "/v1/aliases/timed", {"model_id": model.rpartition("/")[2], "cds_hooks": True})
    columns = {}
    for lives in (1, 125, 1250):
        sample = one_life(lives)
        (patient,) = service.patients(service.upload(*sample))
        columns[f"{len(patient['visits']):,} visits"] = _lookups(service, patient, bundles(sample)[0].content)
    return columns


def _lookups(service: Service, patient: dict[str, Any], bundle: bytes) -> Times:
    def each(path: str, body: bytes, headers: list[dict[str, str]]) -> float:
        return usual_milliseconds(lambda own: service.call("POST", path, content=body, headers=own), headers)

    (offered,) = service.call("GET", "/cds-services", headers=_token("/cds-services"))["services"]
    model, hook, repeats = "/v1/models/timed", "/cds-services/timed", 9
    return {
        "JSON": each(f"{model}/assign", orjson.dumps(patient), [{}] * repeats),
        "Explain": each(f"{model}/explain", orjson.dumps(patient), [{}] * repeats),
        "FHIR Bundle": each(f"{model}/assign", bundle, [{"Accept": "application/fhir+json"}] * repeats),
        "CDS Hooks": each(hook, _hook_request(bundle, offered["prefetch"]), [_token(hook) for _ in range(repeats)]),
    }


def _hook_request(bundle: bytes, queries: dict[str, str]) -> bytes:
    person, *others = (entry["resource"] for entry in orjson.loads(bundle)["entry"])
    prefetch, subject = {}, {"subject": {"reference": f"Patient/{person['id']}"}}
    for name, query in queries.items():
        entries = [{"resource": one | subject} for one in others if query.startswith(f"{one['resourceType']}?")]
        prefetch[name] = {"resourceType": "Bundle", "type": "searchset", "entry": entries}
    context = {"userId": "Practitioner/1", "patientId": person["id"]}
    call = {"hook": "patient-view", "hookInstance": str(uuid.uuid4()), "context": context}
    return orjson.dumps(call | {"prefetch": prefetch | {"patient": person}})


def _token(path: str) -> dict[str, str]:
    now = int(time.time())
    claims = {"iss": _ISSUER, "aud": _PUBLIC + path, "iat": now, "exp": now + 300, "jti": str(uuid.uuid4())}
    return {"Authorization": "Bearer " + jwt.encode(claims, _KEY, "ES384", {"kid": "one"})}
