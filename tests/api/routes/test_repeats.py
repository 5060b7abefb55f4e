"""Repeated requests, and models that move between services."""

from concurrent.futures import ThreadPoolExecutor

from app.analysis.assignment import assign_one
from app.analysis.pipeline import Pipeline
from tests.support.samples import QUICK, clinic_patients


def test_an_idempotency_key_makes_one_upload_and_one_job(service):
    def eight_at_once(path, key, **request):
        with ThreadPoolExecutor(8) as pool:
            answers = pool.map(
                lambda _: service.call("POST", path, headers={"Idempotency-Key": key}, **request), range(8)
            )
        (id_,) = {answer["id"] for answer in answers}
        return id_

    dataset_id = eight_at_once("/v1/datasets", "upload", files={"file": ("a.csv", b"x,y\n1.5,2\n2.5,1\n4.5,7\n")})
    job = {"dataset_id": dataset_id, "n_subtypes": 2, "params": QUICK["glrm"]}
    eight_at_once("/v1/jobs", "job", body=job)
    assert [one["dataset_id"] for one in service.call("GET", "/v1/jobs")["jobs"]].count(dataset_id) == 1
    assert service.post("/v1/jobs", json=job | {"seed": 1}, headers={"Idempotency-Key": "job"}).status_code == 422
    assert service.post("/v1/datasets", content=b"x,y\n1,2\n", headers={"Idempotency-Key": "upload"}).status_code == 422


def test_an_exported_model_holds_no_patient_and_answers_alike_when_imported(service, model):
    service.await_verdict(model)
    service.call("PUT", f"{model}/subtypes/1", {"name": "Named"})
    file, patient = service.get(f"{model}/export").content, clinic_patients(1)[0]
    assert not any(one["id"].encode() in file for one in clinic_patients())
    original, imported = service.call("GET", model), service.call("POST", "/v1/models", content=file)
    assert (imported["checksum"], imported["subtypes"]) == (original["checksum"], original["subtypes"])
    expected = service.call("POST", f"{model}/assign", patient) | {"model_id": imported["id"]}
    assert service.call("POST", f"/v1/models/{imported['id']}/assign", patient) == expected
    assert assign_one(Pipeline.from_bytes(file), imported["id"], patient) == expected | {"verdict": None}
    assert service.post("/v1/models", content=file[:-1]).status_code == 422
