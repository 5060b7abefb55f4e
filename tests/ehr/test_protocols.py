"""A real server, called as an EHR calls it."""

import json
import os
import re
import subprocess
import sys
import time
import uuid
from pathlib import Path

import jwt
import numpy as np
import polars as pl
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from fhir.resources.R4B.observation import Observation

from app.api.serving.bodies import LIGHT_BYTES
from tests.ehr.fhir import LOCAL, bundle, fhir_server, person, result
from tests.support.children import needs_a_child
from tests.support.service import serving

KEY = ec.generate_private_key(ec.SECP384R1())
ISSUER, PUBLIC, ORIGIN = "https://ehr.example.org", "https://subtypes.example.org", "https://app.example.org"
FHIR = "application/fhir+json"
MAP = b"system,code,column,unit\nloinc,1975-2,[bili](x),mg/dL\nloinc,1751-7,albumin,g/dL\n"
RESULTS = [
    result("p", day, code, value, unit)
    for day in range(0, 400, 100)
    for code, value, unit in (("1975-2", 7.9, "mg/dL"), ("1751-7", 30, "g/L"))
]


@pytest.fixture(scope="module")
def ehr():
    with fhir_server() as server:
        server.resources = [person("p"), *RESULTS]
        yield server


def publish(service, alias, model, **more):
    service.report(model)
    return service.put(f"/v1/aliases/{alias}", json={"model_id": model.rpartition("/")[2], "cds_hooks": True} | more)


def labs(apart):
    rng, kind = np.random.default_rng(0), np.repeat(np.arange(150) % 2, 4)
    columns = {"[bili](x)": rng.normal(4 + 4 * apart * kind, 0.4), "albumin": rng.normal(4 - apart * kind, 0.15)}
    return pl.DataFrame({"id": np.repeat(range(150), 4), "time": np.tile(range(0, 400, 100), 150), **columns})


@pytest.fixture(scope="module")
def service(tmp_path_factory, ehr):
    public_key = jwt.algorithms.ECAlgorithm.to_jwk(KEY.public_key(), as_dict=True) | {"kid": "one"}
    settings = {
        "PHENOSERVE_PUBLIC_URL": PUBLIC,
        "PHENOSERVE_CDS_ORIGINS": json.dumps([ORIGIN]),
        "PHENOSERVE_CDS_CLIENTS": json.dumps([{"issuer": ISSUER, "keys": [public_key], "fhir_servers": [ehr.base]}]),
    }
    with serving(tmp_path_factory.mktemp("ehr"), **settings) as running:
        patients = pl.DataFrame({"id": range(150), "age": np.random.default_rng(1).normal(60, 9, 150)})
        dataset = running.upload(labs(apart=1), patients, b"column,label\nalbumin,![Serum albumin](x)\n")
        model = running.train(dataset, method="glrm", n_subtypes=2, frame={"min_age": 18})
        code_map = running.send_files(MAP, path="/v1/code-maps").json()["id"]
        publish(running, "labs", model, code_map_id=code_map).raise_for_status()
        yield running


def token(path, key=KEY, algorithm="ES384", header=None, **changes):
    claims = {"iss": ISSUER, "aud": PUBLIC + path, "iat": int(time.time()), "exp": int(time.time()) + 300}
    claims = {name: value for name, value in (claims | {"jti": str(uuid.uuid4())} | changes).items() if value}
    return {"Authorization": "Bearer " + jwt.encode(claims, key, algorithm, {"kid": "one"} | (header or {}))}


def hook(service, prefetch, alias="labs", patient="p", **more):
    context = {"userId": "Practitioner/1", "patientId": patient}
    body = {"hook": "patient-view", "hookInstance": str(uuid.uuid4()), "context": context, "prefetch": prefetch} | more
    return service.post(f"/cds-services/{alias}", json=body, headers=token(f"/cds-services/{alias}"))


def whole(patient=None, results=RESULTS):
    return {"patient": patient or person("p"), "observation": bundle(results, "searchset")}


def assign_bundle(service, alias, resources, accept="application/json"):
    headers = {"Content-Type": FHIR, "Accept": accept}
    return service.post(f"/v1/models/{alias}/assign", content=json.dumps(bundle(resources)), headers=headers)


def test_discovery_lists_published_aliases_with_their_prefetch(service):
    service.call("PUT", "/v1/aliases/private", {"model_id": "labs"})
    found = {one["id"]: one for one in service.call("GET", "/cds-services", headers=token("/cds-services"))["services"]}
    assert "private" not in found
    assert found["labs"]["prefetch"] == {
        "patient": "Patient/{{context.patientId}}",
        "observation": "Observation?patient={{context.patientId}}",
    }
    assert hook(service, whole(), "private").status_code == 404


def test_a_card_gives_the_subtype_and_its_reasons_as_text(service):
    answer = assign_bundle(service, "labs", [person("p"), *RESULTS]).json()
    service.call("PUT", f"/v1/models/labs/subtypes/{answer['subtype']}", {"name": "Jaundiced " * 25})
    (card,) = hook(service, whole()).json()["cards"]
    assert card["summary"].startswith("Nearest subtype: Jaundiced")
    assert len(card["summary"]) < 140
    assert r"\[bili\]\(x\)" in card["detail"]
    assert r"\!\[Serum albumin\]\(x\)\: " in card["detail"]


@pytest.mark.parametrize(
    "prefetch",
    [
        whole(person("p", born="2015-01-01")),
        whole(results=RESULTS[:1]),
        whole() | {"observation": None},
        {"patient": None},
    ],
    ids=["not eligible", "too little data", "no results", "no patient"],
)
def test_nothing_to_say_is_no_card(service, prefetch):
    assert hook(service, prefetch).json() == {"cards": []}


def test_another_patients_data_is_refused(service):
    assert hook(service, whole(), patient="q").status_code == 422
    assert hook(service, whole(results=[*RESULTS, result("q", 0, "1975-2", 1, "mg/dL")])).status_code == 422


@pytest.mark.parametrize(
    "partial",
    [
        {},
        whole() | {"observation": {"resourceType": "OperationOutcome"}},
        whole() | {"observation": bundle([{"resourceType": "OperationOutcome", "issue": [{"severity": "error"}]}])},
        whole() | {"observation": bundle(RESULTS[:1], "searchset", total=8)},
        whole() | {"observation": bundle(RESULTS[:1], "searchset", link=[{"relation": "next", "url": "more"}])},
    ],
)
def test_partial_prefetch_is_completed_only_from_the_allow_listed_server(service, ehr, partial):
    access = {"fhirAuthorization": {"access_token": "access"}}
    assert hook(service, partial, fhirServer=ehr.base, **access).json() == hook(service, whole()).json()
    assert ehr.requests[-1] == ("/r4/Observation?patient=p&from=5", "Bearer access")
    assert hook(service, partial, fhirServer=ehr.base).status_code == 412
    ehr.requests.clear()
    assert hook(service, partial).status_code == 412
    assert hook(service, partial, fhirServer=f"{ehr.base}-other", **access).status_code == 412
    assert ehr.requests == []


def test_a_long_record_gets_the_same_card_from_a_child_process_whether_sent_or_fetched(service, ehr, monkeypatch):
    expected, long = hook(service, whole()).json(), person("p") | {"text": {"div": "x" * LIGHT_BYTES}}
    assert needs_a_child(service, lambda: hook(service, whole(long))).json() == expected
    monkeypatch.setattr(ehr, "resources", [long, *RESULTS])
    server = {"fhirServer": ehr.base, "fhirAuthorization": {"access_token": "access"}}
    assert needs_a_child(service, lambda: hook(service, {}, **server)).json() == expected


def test_a_server_that_needs_a_code_gives_the_same_card(service, ehr, monkeypatch):
    monkeypatch.setattr(ehr, "refusal", lambda kind, query: 400 * (kind == "Observation" and "code" not in query))
    answer = hook(service, {}, fhirServer=ehr.base, fhirAuthorization={"access_token": "access"})
    assert answer.json()["cards"] == hook(service, whole()).json()["cards"] != []


def test_a_next_page_elsewhere_is_not_followed(service, ehr, monkeypatch):
    with fhir_server() as other:
        for elsewhere in (other.base, f"{ehr.base}/../admin"):
            monkeypatch.setattr(ehr, "next_base", elsewhere)
            assert (
                hook(service, {}, fhirServer=ehr.base, fhirAuthorization={"access_token": "access"}).status_code == 412
            )
            assert "from=" not in ehr.requests[-1][0]
        assert other.requests == []


def test_only_a_fresh_signed_token_for_this_very_address_passes(service):
    path, used = "/cds-services", token("/cds-services")
    assert service.get(path, headers=used).status_code == 200
    assert service.get(path, headers=token(path, aud=["other", PUBLIC + path])).status_code == 200
    wrong = [
        used,
        {},
        token(f"{path}/labs"),
        token(path, ec.generate_private_key(ec.SECP384R1())),
        token(path, "s" * 48, "HS384"),
        token(path, None, "none"),
        token(path, iss="https://other.example.org"),
        token(path, exp=int(time.time()) - 300),
        token(path, header={"kid": "two"}),
        token(path, header={"jku": "https://other.example.org/keys"}),
        token(path, header={"typ": None}),
        *(token(path, **{claim: None}) for claim in ("iss", "aud", "exp", "iat", "jti")),
    ]
    refusals = [service.get(path, headers=headers) for headers in wrong]
    assert {(one.status_code, one.json()["detail"]) for one in refusals} == {(401, "Unauthorized")}
    assert used["Authorization"][7:] not in service.log()


def test_browsers_of_configured_origins_may_call_the_hooks_alone(service):
    def allowed(path, origin):
        headers = {"Origin": origin, "Access-Control-Request-Method": "POST", "Authorization": ""}
        return service.options(path, headers=headers).headers.get("access-control-allow-origin")

    assert allowed("/cds-services/labs", ORIGIN) == ORIGIN
    assert allowed("/cds-services/labs", "https://other.example.org") is allowed("/v1/jobs", ORIGIN) is None


def test_a_model_without_subtypes_cannot_be_published_nor_moved_under_a_published_alias(service):
    noise = service.train(service.upload(labs(apart=0)), method="glrm", n_subtypes=2)
    assert "finds no subtypes" in publish(service, "noise", noise).json()["detail"]
    assert service.put("/v1/aliases/labs", json={"model_id": noise.rpartition("/")[2]}).status_code == 409
    assert "code_map_id" in publish(service, "unmapped", "/v1/models/labs").json()["detail"]


def test_observations_are_valid_fhir(service):
    assigned, child = (
        assign_bundle(service, "labs", [one, *RESULTS], FHIR) for one in (person("p"), person("p", born="2015"))
    )
    assert assigned.headers["content-type"] == FHIR
    assigned, child = (Observation.model_validate(answer.json()) for answer in (assigned, child))
    assert (assigned.subject.reference, assigned.dataAbsentReason) == ("Patient/p", None)
    assert assigned.valueCodeableConcept.coding[0].code in "01"
    assert (child.valueCodeableConcept, child.dataAbsentReason.coding[0].code) == (None, "not-applicable")


def test_a_model_of_the_pbc_table_answers_a_bundle_and_a_hook_as_it_answers_json(service, shared):
    dataset = service.upload(shared / "cohorts/pbc/records.csv.gz")
    model = service.train(dataset, n_subtypes=3)
    columns = service.call("GET", f"{model}/inputs")["unmapped"]
    rows = [f"{LOCAL},{name},{name},,Observation\n" for name in columns if name != "bili"]
    rules = "system,code,column,unit,resource\nloinc,1975-2,bili,mg/dL,\n" + "".join(rows)
    code_map = service.send_files(rules.encode(), path="/v1/code-maps").json()["id"]
    publish(service, "pbc", model, code_map_id=code_map).raise_for_status()
    assert (len(columns), service.call("GET", "/v1/models/pbc/inputs")["unmapped"]) == (12, [])
    for patient in service.patients(dataset, 25):
        id_, cells = (
            patient["id"],
            [(one["time"], *cell) for one in patient["visits"] for cell in one["values"].items()],
        )
        results = [
            result(id_, day, "1975-2", value, "mg/dL")
            if name == "bili"
            else result(id_, day, name, value, system=LOCAL)
            for day, name, value in cells
        ]
        expected = service.call("POST", f"{model}/assign", patient)
        assert assign_bundle(service, "pbc", [person(id_), *results]).json() == expected
        cards = hook(service, whole(person(id_), results), "pbc", id_).json()["cards"]
        assert cards[0]["summary"].startswith(f"Nearest subtype: Subtype {expected['subtype']} (confidence")


def test_the_integrators_guide_works_as_written(service, tmp_path, need):
    need("curl")
    need("jq")
    guide = (Path(__file__).parents[2] / "docs/ehr.md").read_text()
    script = "\n".join(re.findall(r"```bash\n(.*?)```", guide, re.DOTALL))
    private = KEY.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (tmp_path / "ehr.pem").write_bytes(private)
    given = {"URL": str(service.base_url).rstrip("/"), "KEY": service.settings["PHENOSERVE_API_KEY"], "no_proxy": "*"}
    given["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    run = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script], cwd=tmp_path, env=given, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert '"resourceType": "Observation"' in run.stdout
    assert '"summary": "Nearest subtype: ' in run.stdout
