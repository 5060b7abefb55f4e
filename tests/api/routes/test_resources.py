import polars as pl
import pytest

from tests.support.samples import CLINIC_OPTIONS, QUICK, clinic_patients

GLRM = {"method": "glrm", "params": QUICK["glrm"]}


def test_a_model_describes_itself_and_its_inputs(service, model):
    described, inputs = service.call("GET", model), service.call("GET", f"{model}/inputs")
    assert (described["method"], described["n_subtypes"], described["params"]["rank"]) == ("glrm", 3, 3)
    assert [subtype["size"] for subtype in described["subtypes"]] == [30, 30, 30]
    assert [one["name"] for one in inputs["record"]] == ["age", "sex", "smoker"]
    assert {one["name"]: one["levels"] for one in inputs["visits"]}["edema"] == ["marked", "none", "slight"]


@pytest.mark.parametrize(
    ("job", "reason"),
    [
        (GLRM | {"n_subtypes": 91}, "91 subtypes cannot be found among 90 patients"),
        ({"method": "glrm", "params": {"losses": {"shoe": "huber"}}}, "shoe"),
    ],
)
def test_a_job_that_cannot_succeed_says_why_and_publishes_nothing(service, clinic, job, reason):
    failed = service.ended(service.submit(clinic, **job), "failed")
    assert reason in failed["error"]
    assert failed["model_id"] is None
    assert failed["id"] not in [one["job_id"] for one in service.call("GET", "/v1/models")["models"]]


@pytest.mark.parametrize(
    ("job", "place"),
    [
        ({"n_subtypes": 0}, "n_subtypes"),
        ({"n_subtype": 3}, "n_subtype: unknown field"),
        ({"method": "glrm", "params": {"epochs": 3}}, "params.epochs: unknown field"),
        ({"params": {"epochs": -3}}, "params.epochs"),
        ({"targets": ["bili"]}, "targets: 'bili' is no outcome"),
        ({"method": "glrm", "targets": ["died"]}, "targets: only the method tlstm"),
        ({"kind": "cross_validate", "n_subtypes": 2}, "n_subtypes: a job of the kind cross_validate has no use"),
    ],
)
def test_a_bad_job_is_refused_at_once(service, clinic, job, place):
    response = service.post("/v1/jobs", json={"dataset_id": clinic["id"], **job})
    assert (response.status_code, place in response.json()["detail"]) == (422, True)


def test_an_alias_moves_and_protects_its_model(service, clinic, model):
    other = service.train(clinic, n_subtypes=2, **GLRM)
    old, new = (path.rpartition("/")[2] for path in (model, other))
    for target in (old, new):
        alias = service.call("PUT", "/v1/aliases/live", {"model_id": target})
        assert service.call("POST", "/v1/models/live/assign", {"record": {"age": 50}})["model_id"] == target
    assert (alias["model_id"], alias["previous_model_id"], alias["version"]) == (new, old, 2)
    assert [service.delete(path).status_code for path in (other, model)] == [409, 409]
    service.call("DELETE", "/v1/aliases/live")
    service.call("POST", f"{other}/assign", {})
    service.call("DELETE", other)
    for gone in (other, "/v1/models/live"):
        assert service.post(f"{gone}/assign", json={}).status_code == 404


def test_a_model_outlives_its_dataset_job_and_members(service):
    dataset = service.call("POST", "/v1/datasets", {"patients": clinic_patients(30), **CLINIC_OPTIONS})
    model = service.train(dataset, n_subtypes=3, **GLRM)
    service.await_verdict(model)
    before = service.call("POST", f"{model}/assign", clinic_patients(1)[0])
    for path in (
        f"/v1/datasets/{dataset['id']}",
        f"/v1/jobs/{service.call('GET', model)['job_id']}",
        f"{model}/members",
    ):
        assert [service.delete(path).status_code, service.get(path).status_code] == [204, 404]
    assert service.call("POST", f"{model}/assign", clinic_patients(1)[0]) == before
    assert service.get(f"{model}/report").status_code == 200


def test_lists_come_in_pages(service):
    made = [service.upload(b"x,y\n1,2\n", name=f"page {number}")["id"] for number in range(3)]
    first = service.call("GET", "/v1/datasets", params={"limit": 2})
    second = service.call("GET", "/v1/datasets", params={"limit": 1, "cursor": first["next"]})
    assert [one["id"] for one in first["datasets"] + second["datasets"]] == made[::-1]


def test_members_stay_text_in_a_spreadsheet(service):
    ids = ["-5", "=1+1", "@a", "a,b", "empty"]
    ids += [f"p{number}" for number in range(28)]
    dataset = service.upload(pl.DataFrame({"patient_id": ids, "x": [1.25, 1.5, 7.25, 7.5, None] + [1.25, 7.5] * 14}))
    members = service.members(service.train(dataset, method="glrm", n_subtypes=2))[:5]
    assert members["patient_id"].to_list() == ["-5", "'=1+1", "'@a", "a,b", "empty"]
    assert members["subtype"].is_null().to_list() == [False] * 4 + [True]


def test_another_number_reuses_the_encoder_and_gives_what_a_fresh_fit_gives(service, clinic, model):
    reused, fresh = (service.call("GET", service.train(clinic, n_subtypes=4, adjust_for=[], **GLRM)) for _ in range(2))
    assert (f"/v1/models/{reused['encoder_from']}", fresh["encoder_from"]) == (model, None)
    assert reused["checksum"] == fresh["checksum"]


def test_a_refit_keeps_numbers_and_names_and_reports_moves(service, model):
    service.call("PUT", f"{model}/subtypes/1", {"name": "Severe"})
    service.call("PUT", f"{model}/subtypes/2", {"name": "Mild"})
    earlier = dict(service.members(model).select("patient_id", "subtype").rows())
    # The earlier subtype 2 is now by far the largest, and one of its patients has become another kind.
    patients = clinic_patients(210)
    patients = [one for number, one in enumerate(patients) if number < 90 or earlier[f"p{number % 3:03}"] == 2]
    mover, target = (next(i for i in range(3) if earlier[f"p{i:03}"] == subtype) for subtype in (2, 0))
    patients[mover] = patients[target] | {"id": patients[mover]["id"]}
    newer = service.call("POST", "/v1/datasets", {"patients": patients, **CLINIC_OPTIONS})
    refit = service.call("GET", service.train(newer, n_subtypes=3, earlier_model=model.rpartition("/")[2], **GLRM))
    assert [(one["name"], one["size"]) for one in refit["subtypes"]] == [
        ("Subtype 0", 31),
        ("Severe", 30),
        ("Mild", 69),
    ]
    moved = {(move["earlier"], move["now"]): move["patients"] for move in refit["refit"]["moved"]}
    assert (refit["version"], moved) == (2, {(0, 0): 30, (1, 1): 30, (2, 0): 1, (2, 2): 29})


def test_an_assign_job_converts_the_time_unit(service, clinic, model):
    patients = service.patients(clinic)
    expected = service.call("POST", f"{model}/assign-batch", {"patients": patients})["assignments"]
    for visit in (visit for patient in patients for visit in patient["visits"]):
        visit["time"] *= 24
    in_hours = service.call("POST", "/v1/datasets", {"patients": patients, "time_unit": "hours"})
    answers = service.result(in_hours, kind="assign", model_id=expected[0]["model_id"])["assignments"]
    for answer, wanted in zip(answers, expected, strict=True):
        assert answer["distances"] == pytest.approx(wanted["distances"])
