"""Real servers and workers, embedded and on PostgreSQL with Redis."""

import random

import psutil

from tests.support.samples import CLINIC_OPTIONS, QUICK, clinic_patients
from tests.support.service import ONLY_TRAINING, launched, serving, wait_for

ENDLESS = {"method": "tlstm", "n_subtypes": 3, "params": {"epochs": 10_000, "validation_share": 0, "batch_size": 2}}


def check_lookups(service, dataset, model):
    patients, members = service.patients(dataset), service.members(model).rows()
    batch = service.call("POST", f"{model}/assign-batch", {"patients": patients})["assignments"]
    assert [(one["patient_id"], one["subtype"], one["confidence"]) for one in batch] == members
    assert service.call("POST", f"{model}/assign-batch", {"dataset_id": dataset["id"]})["assignments"] == batch
    for patient, expected in zip(patients[::5], batch[::5], strict=True):
        assert service.call("POST", f"{model}/assign", patient) == expected
        random.Random(0).shuffle(patient["visits"])
        assert service.call("POST", f"{model}/assign", patient) == expected
    return batch


def test_public_cohorts_get_their_members_subtypes_also_after_a_restart(set_up, shared, tmp_path):
    trained = []
    with serving(tmp_path, **set_up, **ONLY_TRAINING) as service:
        for cohort, job in (("pbc", {"n_subtypes": 3, "params": {"epochs": 10}}), ("dermatology", {"n_subtypes": 6})):
            dataset = service.upload(shared / "cohorts" / cohort / "records.csv.gz")
            model, again = (service.train(dataset, seed=5, **job) for _ in range(2))
            first, second = service.call("GET", model), service.call("GET", again)
            assert (second["checksum"], second["encoder_from"]) == (first["checksum"], None)
            service.call("PUT", f"/v1/aliases/{cohort}", {"model_id": first["id"]})
            trained.append((dataset, cohort, check_lookups(service, dataset, model)))
        service.process.terminate()
        assert service.process.wait(60) == 0
    with serving(tmp_path, "--no-worker", **set_up) as service:
        for dataset, alias, before in trained:
            assert check_lookups(service, dataset, f"/v1/models/{alias}") == before


def test_jobs_wait_for_a_worker_and_can_be_cancelled_and_survive_a_stop(set_up, tmp_path):
    def state(job, wanted):
        return wait_for(lambda: (found := service.call("GET", job))["stage"] == wanted and found, 240)

    with serving(tmp_path, "--no-worker", **set_up) as service:
        dataset = service.call("POST", "/v1/datasets", {"patients": clinic_patients(), **CLINIC_OPTIONS})
        never, endless = (service.submit(dataset, **ENDLESS) for _ in range(2))
        assert service.call("POST", f"{never}/cancel")["status"] == "cancelled"
        assert service.delete(f"/v1/datasets/{dataset['id']}").status_code == 409
        with launched(tmp_path, ["worker"], set_up) as worker:
            started = state(endless, "training")["progress"]
            wait_for(lambda: service.call("GET", endless)["progress"] > started)
            # Reading has a slot of its own, so a large upload does not wait for the training.
            large = service.send_files(b"id,x,pad\n" + b"".join(b"%d,1.5,%s\n" % (i, b" " * 999) for i in range(9000)))
            assert (large.status_code, large.json()["status"]) == (202, "reading")
            assert service.ended(large.headers["Location"], "ready")["n_patients"] == 9000
            family = psutil.Process(worker.pid).children(recursive=True)
            # Far lower, and a report would get next to nothing of a busy machine.
            assert max(one.nice() for one in family) == min(psutil.Process().nice() + 5, 19)
            worker.terminate()
            assert worker.wait(60) == 0
            wait_for(lambda: all(not one.is_running() or one.status() == "zombie" for one in family), 30)
        assert service.call("GET", endless)["status"] == "queued"
        with launched(tmp_path, ["worker"], set_up | ONLY_TRAINING):
            assert state(endless, "training")["attempt"] == 2
            service.call("POST", f"{endless}/cancel")
            model = service.train(dataset, method="glrm", n_subtypes=3, params=QUICK["glrm"])
        check_lookups(service, dataset, model)
        assert [f"/v1/models/{one['id']}" for one in service.call("GET", "/v1/models")["models"]] == [model]
        assert [service.call("GET", job)["attempt"] for job in (never, endless)] == [0, 2]
