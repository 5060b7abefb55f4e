"""Reports, validation and explanations through the service."""

import io
import zipfile

import pytest

import phenoserve
from tests.support.samples import QUICK, followed_patients


@pytest.fixture(scope="module")
def reported(service):
    patients, options = followed_patients()
    dataset = service.call("POST", "/v1/datasets", {"patients": patients, **options})
    model = service.train(dataset, method="glrm", n_subtypes=3, params=QUICK["glrm"], frame={"end": 700})
    service.report(model)
    return dataset, model


def unzipped(answer):
    assert (answer.status_code, answer.headers["content-type"]) == (200, "application/zip")
    with zipfile.ZipFile(io.BytesIO(answer.content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_the_page_and_the_table_show_the_current_names(service, reported):
    _, model = reported
    service.call("PUT", f"{model}/subtypes/1", {"name": "Late <flare>"})
    report, page = service.call("GET", f"{model}/report"), service.get(f"{model}/report.html")
    assert (report["verdict"], report["names"][1]) == ("supported", "Late <flare>")
    assert "Dataset: an upload without a name (id " in page.text
    assert report["survival"]["logrank_p"] < 0.001
    assert "Late &lt;flare&gt;" in page.text
    assert page.headers["content-security-policy"].startswith("default-src 'none'")
    assert "1 Late <flare>: count" in service.call("GET", f"{model}/report/table.csv")
    assert "last value, by day 365" in service.call("GET", f"{model}/report/table.csv?at=365")
    assert service.call("GET", f"{model}/report/table")["table"] == report["table"]
    assert b"1 Late &lt;flare&gt;" in unzipped(service.get(f"{model}/report.zip"))["figures/survival.svg"]
    assert service.get(f"{model}/report/table?at=nan").status_code == 422


def test_exact_tables_hide_nothing_and_the_report_still_does(service, reported):
    _, model = reported

    def hidden(table):
        cells = [cell for row in table["table"] for cell in row["subtypes"]]
        return sum(count["exact"] is None for cell in cells for count in (cell["count"], cell["missing"]) if count)

    exact = service.call("GET", f"{model}/report/table?exact=true")
    assert (hidden(exact), exact["count_floor"], len(exact["survival"]["subtypes"])) == (0, 1, 3)
    assert hidden(service.call("GET", f"{model}/report")) > 0
    assert "<11" not in service.call("GET", f"{model}/report/table.csv?exact=true")


def test_a_patient_is_explained(service, reported):
    patient = followed_patients(3, seed=2)[0][2]
    explained, assigned = (service.call("POST", f"{reported[1]}/{route}", patient) for route in ("explain", "assign"))
    assert (explained["subtype"], len(explained["history"])) == (assigned["subtype"], len(patient["visits"]))
    assert service.post(f"{reported[1]}/explain", json={"record": {"age": "old"}}).status_code == 422


def test_outcome_models_come_as_json_and_as_a_page(service, reported):
    dataset, model = reported
    asked = {"kind": "outcomes", "model_id": model.split("/")[-1], "covariates": ["age"]}
    job = service.submit(dataset, **asked, reference=1, treatment="centre")
    service.ended(job, "succeeded")
    result, page = service.call("GET", f"{job}/result"), service.get(f"{job}/result.html")
    assert [one["subtype"] for one in result["hazard_ratios"]] == [0, 2]
    assert all(one["low"] < one["estimate"] < one["high"] for one in result["hazard_ratios"])
    assert 0 < result["interaction"]["p"] < 1
    assert {"figures/forest_0.pdf", "tables.docx"} <= unzipped(service.get(f"{job}/result.zip")).keys()
    assert "<h1>Outcome models</h1>" in page.text
    assert page.headers["content-security-policy"].startswith("default-src 'none'")
    assert service.get(f"/v1/jobs/{service.call('GET', model)['job_id']}/result.html").status_code == 409
    for wrong in ({"reference": 3}, {"covariates": ["died"]}, {"n_subtypes": 2}):
        assert service.post("/v1/jobs", json=asked | wrong | {"dataset_id": dataset["id"]}).status_code == 422


def test_a_sensitivity_job_joins_the_report_and_its_methods(service, reported):
    dataset, model = reported
    asked = {"kind": "sensitivity", "model_id": model.split("/")[-1], "windows": [350]}
    assert service.call("GET", f"{model}/report")["sensitivity"] is None
    result, report = service.result(dataset, **asked), service.call("GET", f"{model}/report")
    assert [one["comparison"] for one in result["refits"]] == ["seed"] * 3 + ["window", "complete_cases"]
    assert report["sensitivity"] == result
    assert "with the window closed at 350 days" in report["methods"]["text"]
    assert "Window to day 350" in service.call("GET", f"{model}/report.html")
    other = service.call("POST", "/v1/datasets", {"patients": followed_patients(20)[0]})
    assert "training dataset" in service.post("/v1/jobs", json=asked | {"dataset_id": other["id"]}).json()["detail"]


def test_the_client_saves_a_result(service, reported, tmp_path):
    dataset, model = reported
    with phenoserve.Client(str(service.base_url), service.settings["PHENOSERVE_API_KEY"], trust_env=False) as client:
        asked = {"outcomes": [], "save": tmp_path / "outcomes.zip"}
        client.model(model.split("/")[-1]).run("outcomes", client.dataset(dataset["id"]), **asked)
    with zipfile.ZipFile(tmp_path / "outcomes.zip") as archive:
        assert b"Cox" in archive.read("methods.txt")


def test_validation_outlives_the_training_dataset_and_joins_the_report(service, reported):
    (dataset, model), (patients, options) = reported, followed_patients(120, seed=1)
    second = service.call("POST", "/v1/datasets", {"patients": patients, "name": "Other clinic", **options})
    service.call("DELETE", f"/v1/datasets/{dataset['id']}")
    job = service.submit(second, kind="validate", model_id=model.split("/")[-1])
    service.ended(job, "succeeded")
    result = service.call("GET", f"{job}/result")
    assert b"Other clinic" in unzipped(service.get(f"{job}/result.zip"))["methods.txt"]
    assert [one["second"]["share"] for one in result["subtypes"]] == pytest.approx([1 / 3] * 3, abs=0.03)
    assert (result["replication"]["verdict"], result["replication"]["agreement"] > 0.9) == ("replicated", True)
    assert service.call("GET", f"{model}/report")["validations"] == [result]
    assert "Replicated in Other clinic" in service.call("GET", f"{model}/report.html")
    assert service.get(f"{model}/report/table?at=365").status_code == 409


def test_the_model_and_its_assignments_carry_the_verdict(service, reported):
    _, model = reported
    patient = followed_patients(3, seed=2)[0][2]
    assert service.call("GET", model)["verdict"] == "supported"
    service.await_verdict(model)
    assert service.call("POST", f"{model}/assign", patient)["verdict"] == "supported"
    (in_batch,) = service.call("POST", f"{model}/assign-batch", {"patients": [patient]})["assignments"]
    assert in_batch["verdict"] == "supported"
