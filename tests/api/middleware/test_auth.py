"""Keys, scopes, projects, the audit trail and erasure."""

import json
import os
import re
import subprocess

import pytest

from app.api.serving.bodies import LIGHT_BYTES
from app.settings import Settings
from app.store import chunks, datasets, erasure_records
from app.store.database import Database
from app.store.rows import DatasetRow
from tests.support.samples import CLINIC_OPTIONS, QUICK, clinic_patients, read
from tests.support.service import COMMAND

FOR_LOOKUP = {"assign_patient", "assign_batch", "impute_patients", "predict_targets", "read_model", "read_inputs"}
FOR_LOOKUP |= {"read_caller"}
FOR_ADMIN = {"create_key", "list_keys", "revoke_key", "read_audit_trail", "search_audit_trail", "erase_patients"}
FOR_ADMIN |= {"export_audit_trail", "list_erasures", "read_erasure"}
GLRM = {"method": "glrm", "n_subtypes": 3, "params": QUICK["glrm"]}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def new_key(service, scope):
    return service.call("POST", "/v1/keys", {"name": "test", "scope": scope})


@pytest.fixture(scope="module")
def stranger(service):
    """An admin of another project."""
    command = [COMMAND, "key", "stranger", "--project", "other", "--scope", "admin"]
    key = subprocess.check_output(
        command, env=os.environ | {"PHENOSERVE_DATA_DIR": str(service.folder / "data")}, text=True
    )
    return bearer(key.strip())


def test_every_route_refuses_a_wrong_scope_and_hides_another_project(service, clinic, model, stranger):
    lookup, train = (new_key(service, scope) for scope in ("lookup", "train"))
    described = service.call("GET", model)
    service.call("PUT", "/v1/aliases/ours", {"model_id": described["id"]})
    code_map = service.send_files(b"code,group\na,b\n", path="/v1/code-maps").json()["id"]
    names = {"dataset_id": clinic["id"], "job_id": described["job_id"], "model": described["id"], "name": "ours"}
    names |= {"code_map_id": code_map, "key_id": lookup["id"], "subtype": 0}
    names["erasure_id"] = service.post("/v1/erasures", json={"patient_ids": ["-"]}).headers["Location"].split("/")[-1]
    bodies = {"point_alias": {"model_id": described["id"]}, "rename_subtype": {"name": "theirs"}}
    bodies["rename_subtypes"] = {"names": {"0": "theirs"}}
    for path, operations in service.call("GET", "/openapi.json")["paths"].items():
        for method, operation in operations.items() if path.startswith("/v1") else ():
            name, nowhere = operation["operationId"], re.sub(r"{.*?}", "0", path)
            refused = [
                service.request(method, nowhere, headers=bearer(one["key"])).status_code == 403
                for one in (lookup, train)
            ]
            assert refused == [
                name not in FOR_LOOKUP and "explain" not in name,
                name in FOR_ADMIN | {"import_model"},
            ], name
            if "{" in path:
                response = service.request(method, path.format(**names), json=bodies.get(name, {}), headers=stranger)
                assert response.status_code == 404, name
    for kind in ("datasets", "jobs", "models", "aliases", "code-maps"):
        assert service.call("GET", f"/v1/{kind}", headers=stranger)[kind.replace("-", "_")] == []
    assert {entry["model_id"] for entry in service.call("GET", "/v1/audit", headers=stranger)["entries"]} == {None}
    assert service.get("/metrics", headers=stranger).status_code == 403
    assert service.call("POST", "/v1/erasures", {"patient_ids": ["p001"]}, headers=stranger)["datasets"] == 0


def test_ids_in_a_body_do_not_cross_projects_either(service, clinic, model, stranger):
    theirs = service.call("POST", "/v1/datasets", {"patients": clinic_patients(9)}, headers=stranger)
    parts = {"dataset_ids": [theirs["id"], clinic["id"]]}
    assert service.post("/v1/datasets/combine", json=parts, headers=stranger).status_code == 404
    model_id = model.rpartition("/")[2]
    for job in ({"dataset_id": clinic["id"]}, {"dataset_id": theirs["id"], "kind": "assign", "model_id": model_id}):
        assert service.post("/v1/jobs", json=job, headers=stranger).status_code == 404
    assert service.post(f"{model}/assign-batch", json={"dataset_id": theirs["id"]}).status_code == 404
    service.call("DELETE", f"/v1/datasets/{theirs['id']}", headers=stranger)


def test_a_lookup_key_cannot_read_training_patients_and_can_be_revoked(service, clinic, model):
    key = new_key(service, "lookup")
    assert service.post(f"{model}/assign", json={}, headers=bearer(key["key"])).status_code == 200
    by_dataset = service.post(f"{model}/assign-batch", json={"dataset_id": clinic["id"]}, headers=bearer(key["key"]))
    assert by_dataset.status_code == 403
    service.call("DELETE", f"/v1/keys/{key['id']}")
    assert service.post(f"{model}/assign", json={}, headers=bearer(key["key"])).status_code == 401
    assert not holds(service, key["key"])


def holds(service, text):
    """Whether the text stands in the log, the metrics, the database or the broker."""
    files = [service.folder / "log.txt", *(service.folder / "data").iterdir()]
    return text in service.call("GET", "/metrics") or any(text.encode() in file.read_bytes() for file in files)


def test_the_audit_trail_says_who_was_told_what_without_the_patient(service, model):
    key, patient = new_key(service, "lookup"), {"id": "MRN-55107", "record": {"age": 71.3125}}
    response = service.post(f"{model}/assign", json=patient, headers=bearer(key["key"]))
    service.get(f"/v1/models/{patient['id']}")
    (entry,) = service.call("POST", "/v1/audit/search", {"patient_ids": [patient["id"]]})["entries"]
    answer = response.json()
    assert (entry["actor"], entry["action"], entry["request_id"]) == (
        key["id"],
        "assign_patient",
        response.headers["x-request-id"],
    )
    assert (entry["model_id"], entry["subtype"]) == (answer["model_id"], answer["subtype"])
    assert not holds(service, patient["id"])
    assert not holds(service, "71.3125")


def test_deleting_a_dataset_removes_it_from_the_files_and_is_audited(service):
    dataset = service.upload(b"id,kind\n1,level-zq9\n2,other\n")
    assert holds(service, "level-zq9")
    service.call("DELETE", f"/v1/datasets/{dataset['id']}")
    assert not holds(service, "level-zq9")
    entries = service.call("GET", "/v1/audit")["entries"]
    assert [one["action"] for one in entries if one["resource"] == dataset["id"]] == [
        "delete_dataset",
        "upload_dataset",
    ]


def test_a_patient_is_erased_from_datasets_members_and_results(service):
    patients = [patient | {"id": f"e{number:02}"} for number, patient in enumerate(clinic_patients(30))]
    dataset = service.call("POST", "/v1/datasets", {"patients": patients, **CLINIC_OPTIONS})
    model = service.train(dataset, **GLRM)
    job = service.submit(dataset, kind="assign", model_id=model.rpartition("/")[2])
    service.ended(job, "succeeded")
    before, members = service.patients(dataset), service.members(model)
    assert service.call("POST", "/v1/erasures", {"patient_ids": ["e00"]}) == {"datasets": 1, "models": 1, "results": 1}
    assert service.patients(dataset) == before[1:]
    assert service.members(model).equals(members[1:])
    assert [one["patient_id"] for one in service.call("GET", f"{job}/result")["assignments"]] == members["patient_id"][
        1:
    ].to_list()
    assert service.call("GET", service.train(dataset, **GLRM | {"n_subtypes": 2}))["encoder_from"] is None


def test_a_long_id_is_erased_and_only_the_erasures_outcome_is_kept(service):
    long_id = "MRN-77-" * 50
    dataset = service.upload(f"id,kind\n{long_id},level-xk4\nkept,other\n".encode())
    response = service.post("/v1/erasures", json={"patient_ids": [long_id]})
    state = service.call("GET", response.headers["Location"])
    assert (response.status_code, state["status"], state["datasets"]) == (200, "done", 1)
    assert state in service.call("GET", "/v1/erasures")["erasures"]
    assert [one["id"] for one in service.patients(dataset)] == ["kept"]
    assert (holds(service, "MRN-77-"), holds(service, "level-xk4")) == (False, False)
    (entry,) = service.call("POST", "/v1/audit/search", {"patient_ids": [long_id]})["entries"]
    assert (entry["resource"], entry["actor"]) == (state["id"], state["actor"])


def test_an_erasure_that_must_wait_says_so_and_a_worker_finishes_it(service):
    db = Database(Settings(data_dir=service.folder / "data").database).for_project("default")
    with chunks.new_folder(db) as folder:  # an upload that is being stored
        response = service.post("/v1/erasures", json={"patient_ids": ["awaited"]})
        assert (response.status_code, response.json()["waiting_for"]) == (202, erasure_records.UPLOAD)
        fields = datasets.write(db, folder, read("id,x\nawaited,1.5\nkept,2.5\n"))
        dataset = chunks.add_owner(db, DatasetRow(**fields))
    db.engine.dispose()
    assert service.ended(response.headers["Location"], "done", 120)["datasets"] == 1
    assert [one["id"] for one in service.patients({"id": dataset.id})] == ["kept"]


@pytest.mark.parametrize("padding", [0, LIGHT_BYTES], ids=["in a thread", "in a child process"])
def test_each_patient_of_a_batch_is_found_in_the_audit_trail_and_in_its_export(service, model, padding):
    patients = [patient | {"id": f"batch {padding} {number}"} for number, patient in enumerate(clinic_patients(60))]
    body = json.dumps({"patients": patients}) + " " * padding
    answers = service.call("POST", f"{model}/assign-batch", content=body)["assignments"]
    (entry,) = service.call("POST", "/v1/audit/search", {"patient_ids": [f"batch {padding} 41"]})["entries"]
    lines = service.get("/v1/audit/export", params={"since": entry["created_at"]}).text.splitlines()
    exported = [one for one in map(json.loads, lines) if one["request_id"] == entry["request_id"]]
    assert ([one["subtype"] for one in exported], exported[41]) == ([one["subtype"] for one in answers], entry)
    assert entry["request_id"] not in service.get("/v1/audit/export", params={"until": entry["created_at"]}).text
    assert service.get("/v1/audit/export", params={"since": "2026-01-31T00:00"}).status_code == 422


def test_drift_is_seen_when_other_patients_come(service, clinic):
    model = service.train(clinic, seed=77, **GLRM)
    assert service.call("GET", f"{model}/drift")["drifted"] is None
    patients = clinic_patients(360, seed=2)
    for sent, drifted in ((patients[:120], False), (patients[::3], True)):
        service.call("POST", f"{model}/assign-batch", {"patients": sent})
        assert service.call("GET", f"{model}/drift", params={"last": 120})["drifted"] is drifted
