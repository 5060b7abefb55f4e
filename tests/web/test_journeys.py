"""What a user comes to do, in a real browser against a real server."""

import json
import re

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect
from sklearn.metrics import adjusted_rand_score

from tests.support.samples import CLINIC_OPTIONS, clinic_patients
from tests.web.steps import (
    JOB_MILLISECONDS,
    apply_changes,
    as_upload,
    choose_files,
    clinic_tables,
    downloaded,
    fact,
    follow,
    press,
    report,
    section,
    shown_id,
    visit,
)

DROP = """([zone, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], "visits.csv"));
    zone.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


def columns_of(service, dataset_id):
    return {column["name"]: column for column in service.call("GET", f"/v1/datasets/{dataset_id}")["columns"]}


def test_from_upload_to_lookup(page, service):
    records, visits = clinic_tables()
    choose_files(page, as_upload("Liver clinic.csv", records))
    page.evaluate(DROP, [page.locator(".drop").element_handle(), visits.write_csv()])
    press(page, "Upload")
    expect(fact(page, "Visits")).to_have_text(str(len(visits)))
    first_reading = shown_id(page)

    for name, role in {"died": "Outcome", "score": "Outcome", "centre": "Site", "sex": "Covariate"}.items():
        page.get_by_label(f"Role of {name}").select_option(label=role)
    page.get_by_label("Type of edema").select_option("ordinal")
    press(page, "Apply the changes")
    expect(page.get_by_role("alert")).to_contain_text("List the grades of edema in their order")
    page.get_by_label("Text grades").fill("none\nslight\nmarked")
    columns = columns_of(service, apply_changes(page))
    roles = [columns[name]["role"] for name in ("died", "score", "centre", "sex", "age")]
    assert roles == ["outcome", "outcome", "site", "covariate", "input"]
    assert (columns["edema"]["type"], columns["edema"]["levels"]) == ("ordinal", ["none", "slight", "marked"])
    assert service.get(f"/v1/datasets/{first_reading}").status_code == 404

    follow(page, "Continue to training")
    page.get_by_role("radio", name="GLRM").check()
    page.get_by_label("Number of subtypes").fill("3")
    page.get_by_label("Stages").select_option(label="yes")
    page.get_by_text("Study frame").click()
    page.get_by_label("Window closes at").fill("600")
    page.get_by_text("Net of age, sex or site").click()
    page.get_by_role("checkbox", name="sex").check()
    page.get_by_text("Parameters of the method").click()
    page.get_by_label("Rank", exact=True).fill("3")
    press(page, "Train")
    evidence = report(page)
    path = f"/v1/models/{shown_id(page)}"
    model = service.call("GET", path)
    assert (model["method"], model["n_subtypes"], model["params"]["rank"], model["frame"]["end"]) == ("glrm", 3, 3, 600)
    assert (model["adjusted_for"], model["stages"]) == (["sex"], True)
    expect(evidence).to_contain_text(service.call("GET", f"{path}/report")["reasons"][0])
    assert downloaded(page, "Download Table 1") == service.call("GET", f"{path}/report/table.csv").replace("\r", "")

    follow(page, "Names and settings")
    expect(page.get_by_label("Name of subtype 0")).to_be_visible()
    assert downloaded(page, "Download the members") == service.call("GET", f"{path}/members")
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Erase the list")
    expect(page.locator("#news")).to_contain_text("erased")
    assert service.get(f"{path}/members").status_code == 404
    press(page, "Suggest names")
    suggested = service.call("GET", f"{path}/report")["suggested_names"]
    expect(page.get_by_label("Name of subtype 1")).to_have_value(suggested[1])
    for subtype in range(3):
        page.get_by_label(f"Name of subtype {subtype}").fill(f"Course {subtype}")
    press(page, "Save the names")
    expect(page.locator("#news")).to_contain_text("The names are saved")
    follow(page, "Report")
    expect(report(page)).to_contain_text("Course 2")

    follow(page, "Look up a patient")
    page.get_by_label("age", exact=True).fill("70")
    page.get_by_label("Time in days").fill("0")
    page.get_by_label("bili").fill("7.5")
    press(page, "Add a visit")
    page.get_by_label("Time in days").last.fill("200")
    page.get_by_label("edema").last.select_option("marked")
    page.get_by_label("albumin").last.fill("3.8")
    with page.expect_request("**/assign") as sent:
        press(page, "Look up")
    patient = sent.value.post_data_json
    assert patient["record"] == {"age": 70}
    assert [(one["time"], one["values"]) for one in patient["visits"]] == [
        (0, {"bili": 7.5}),
        (200, {"edema": "marked", "albumin": 3.8}),
    ]
    answer = service.call("POST", f"{path}/assign", patient)
    expect(page.locator(".lead")).to_have_text(f"Course {answer['subtype']}")
    stage = fact(page, "At the latest visit").inner_text().removesuffix(" days").replace(",", "")
    assert float(stage) == pytest.approx(answer["stage"], rel=0.01)
    strongest = service.call("POST", f"{path}/explain", patient)["features"][0]["text"]
    expect(section(page, "Why this subtype")).to_contain_text(strongest)
    page.get_by_label("age", exact=True).fill("40")
    expect(page.locator(".lead")).to_have_count(0)


def test_a_refused_upload_points_at_the_option_that_mends_it(page, watched, service):
    watched.expected_statuses.add(422)
    choose_files(page, as_upload("scans.csv", "who,time,size\na,0,1.5\na,3,2.5\nb,0,1.25\n"))
    press(page, "Upload")
    expect(page.get_by_role("alert")).to_contain_text("“Patient column”")
    page.locator(".named").get_by_label("Patient column").fill("who")
    press(page, "Add one to Types")
    page.get_by_label("For", exact=True).fill("size")
    page.get_by_label("Use", exact=True).select_option(label="ordinal")
    press(page, "Upload")
    expect(fact(page, "Patients")).to_have_text("2")
    assert columns_of(service, shown_id(page))["size"]["type"] == "ordinal"


def test_columns_become_survival_and_cease_to_and_a_dropped_one_becomes_an_input(page, service):
    rng = np.random.default_rng(0)
    table = {"id": range(30), "time": rng.integers(1, 900, 30), "dead": rng.integers(0, 2, 30), "age": rng.random(30)}
    choose_files(page, as_upload("trial.csv", pl.DataFrame(table | {"arm_id": rng.integers(2, 5, 30)})))
    press(page, "Upload")
    expect(page.get_by_label("Role of time")).to_have_value("outcome")
    page.get_by_label("Role of time").select_option("survival_time")
    press(page, "Apply the changes")
    expect(page.get_by_role("alert")).to_contain_text("needs both")
    page.get_by_label("Role of dead").select_option("survival_event")
    expect(page.get_by_label("Role of arm_id")).to_have_value("ignored")
    page.get_by_label("Role of arm_id").select_option("input")
    page.get_by_label("Follow-up time counts from").select_option(label="the end of the inputs")
    page.get_by_label("Time unit").select_option(label="weeks")
    dataset = service.call("GET", f"/v1/datasets/{apply_changes(page)}")
    assert (dataset["layout"], dataset["options"]["time_unit"]) == ("table", "weeks")
    assert dataset["options"]["survival"] == {"time": "time", "event": "dead", "origin": "inputs_end"}
    assert columns_of(service, dataset["id"])["arm_id"]["role"] == "input"

    page.get_by_label("Role of time").select_option("ignored")
    page.get_by_label("Role of dead").select_option("input")
    dataset = service.call("GET", f"/v1/datasets/{apply_changes(page)}")
    roles = {column["name"]: column["role"] for column in dataset["columns"]}
    assert (dataset["options"]["survival"], roles["time"], roles["dead"]) == (None, "ignored", "input")


def test_a_column_that_is_no_longer_ignored_gets_its_own_type(page, service):
    visit(page, f"datasets/{service.upload(clinic_tables()[0], ignore=['age'])['id']}")
    page.get_by_label("Role of age").select_option("input")
    choose_files(page, as_upload("records.csv", clinic_tables()[0]))
    age = columns_of(service, apply_changes(page))["age"]
    assert (age["role"], age["type"]) == ("input", "real")


def test_hundreds_of_columns_are_corrected_across_a_reload(page, service):
    values = np.random.default_rng(0).normal(size=(12, 400))
    table = pl.DataFrame(values, [f"{kind}_{n}" for kind in ("gene", "later") for n in range(200)])
    first = service.upload(table)["id"]
    visit(page, f"datasets/{first}")
    expect(page.locator("tbody tr")).to_have_count(50)
    page.get_by_label("Find a column").fill("later")
    page.get_by_label("For all that match").select_option(label="Role: Outcome")
    press(page, "Set for 200 columns")
    page.reload()
    expect(page.get_by_text("200 columns changed")).to_be_visible()
    choose_files(page, as_upload("genes.csv", table))
    columns = columns_of(service, apply_changes(page))
    assert {name for name, column in columns.items() if column["role"] == "outcome"} == set(table.columns[200:])
    assert service.get(f"/v1/datasets/{first}").is_success


def test_a_large_upload_is_awaited_and_a_failed_one_is_not_kept(page, service, tmp_path):
    path = tmp_path / "Large.csv"
    rows = np.arange(9000)
    pl.DataFrame({"who": rows // 3, "time": rows, "size": rows / 7, "text": "x" * 1000}).write_csv(path)
    choose_files(page, path)
    with page.expect_response("**/v1/datasets") as first:
        press(page, "Upload")
    assert first.value.status == 202
    page.locator(".named").get_by_label("Patient column").fill("who", timeout=JOB_MILLISECONDS)
    assert service.get(first.value.headers["location"]).status_code == 404
    page.get_by_label("Ignore").fill("text")
    press(page, "Upload")
    expect(fact(page, "Patients")).to_have_text("3,000", timeout=JOB_MILLISECONDS)


def test_dates_and_codes_go_to_a_model_that_predicts(page, watched, service):
    watched.expected_statuses.add(422)
    patients = clinic_patients()
    for patient in patients:
        sex, age = patient["record"].pop("sex"), patient["record"]["age"]
        patient["record"]["birth_date"] = str(np.datetime64("2020-01-01") - round(365.25 * age))
        for one in patient["visits"]:
            one["time"], one["values"]["sex"] = str(np.datetime64("2020-01-01") + one["time"]), sex
    dataset = service.call("POST", "/v1/datasets", {"patients": patients, **CLINIC_OPTIONS})
    visit(page, f"datasets/{dataset['id']}/train")
    page.get_by_text("Parameters of the method").click()
    page.get_by_label("Epochs").fill("2")
    page.get_by_text("Seed, targets").click()
    page.get_by_label("Targets").fill("died")
    page.get_by_text("Groups of codes").click()
    page.get_by_label("Roll codes up").select_option(label="category")
    press(page, "Train")
    expect(page.get_by_text("has no subtypes to report on")).to_be_visible(timeout=JOB_MILLISECONDS)
    inputs = service.call("GET", f"/v1/models/{shown_id(page)}/inputs")
    assert [one["name"] for one in inputs["visits"] if "K74" in one["name"] and "K74.3" not in one["name"]]
    follow(page, "Look up a patient")
    page.get_by_label("smoker").select_option(label="no")
    page.get_by_label("Codes").fill("K74.3\nI10")
    press(page, "Look up")
    expect(page.get_by_role("alert").last).to_have_text("Visit 1 needs its time.")
    page.get_by_label("Date", exact=True).fill("2024-03-01")
    press(page, "Add a visit")
    press(page, "Add a visit")
    expect(page.locator(".patient label", has_text=re.compile("^(age|sex|birth)"))).to_have_text(["age", "sex"])
    page.get_by_label("Date", exact=True).last.fill("yesterday")
    press(page, "Look up")
    expect(page.get_by_role("alert").last).to_contain_text("Visit 3, time: must be")
    page.get_by_label("Date", exact=True).last.clear()
    press(page, "Look up")
    patient = {"record": {"smoker": False}, "visits": [{"time": "2024-03-01", "codes": ["K74.3", "I10"]}]}
    answer = service.call("POST", f"/v1/models/{shown_id(page)}/predict", {"patients": [patient]})
    assert float(fact(page, "died").inner_text()) == pytest.approx(answer["predictions"][0]["values"]["died"], rel=0.01)


def test_a_running_job_is_cancelled_and_tried_again(page, service, ward):
    endless = {"epochs": 10_000, "validation_share": 0, "batch_size": 1}
    job = service.submit(ward, method="tlstm", n_subtypes=2, params=endless)
    try:
        visit(page, job.removeprefix("/v1/"))
        expect(page.locator("main").get_by_role("status")).to_have_text("Training", timeout=JOB_MILLISECONDS)
        assert page.get_by_label("Progress").evaluate("bar => bar.value") > 0
        left = re.compile(r"(under a minute|about \d+ (minute|hour)s?) left")
        expect(page.locator("main")).to_contain_text(left)
        follow(page, "Jobs")
        expect(page.get_by_role("row", name="Running")).to_contain_text(left)
        page.go_back()
        press(page, "Cancel the job")
        expect(page.get_by_role("alert")).to_contain_text("cancelled")
        assert service.call("GET", job)["status"] == "cancelled"
    finally:
        service.post(f"{job}/cancel")
    follow(page, "Change and train again")
    expect(page.get_by_label("Epochs")).to_have_value("10000")


def test_the_time_left_claims_no_more_than_minutes(stranger):
    words = "seconds => import('./static/words.js').then(({ timeLeft }) => seconds.map(timeLeft))"
    expected = ["under a minute left", "about 1 minute left", "about 119 minutes left", "about 3 hours left"]
    assert stranger.evaluate(words, [59, 89, 7140, 10_000]) == expected


def test_two_models_are_compared_as_scikit_learn_does(page, service, pair):
    visit(page, f"compare/{pair[0]}")
    page.get_by_label("Model B").select_option(pair[1])
    press(page, "Compare")
    first, second = (service.members(f"/v1/models/{model}")["subtype"].to_numpy() for model in pair)
    expect(fact(page, "Adjusted Rand index")).to_have_text(f"{adjusted_rand_score(first, second):.2f}")
    cells = page.locator(".crossing td").evaluate_all("cells => cells.map(cell => Number(cell.firstChild.data))")
    assert cells == np.bincount(2 * first + second, minlength=6).tolist()
    expect(fact(page, "Verdict")).to_have_count(2, timeout=JOB_MILLISECONDS)


def test_members_are_matched_whatever_their_ids_hold(stranger):
    members = pl.DataFrame({"patient_id": ["a,1", 'b"', "c\n2,0,1", "d"], "subtype": [0, 1, 2, None], "confidence": 1})
    read = "csv => import('./static/parts/agreement.js').then(({ readMembers }) => [...readMembers(csv).values()])"
    assert stranger.evaluate(read, members.write_csv()) == [0, 1, 2]


def test_pasted_json_gets_its_flags_in_plain_words(page, watched, pair):
    watched.expected_statuses.add(422)
    visit(page, f"lookup/{pair[0]}")
    page.get_by_role("radio", name="Paste JSON").check()
    for patient, words in [
        (clinic_patients()[0] | {"record": {"height": 170}}, "unknown to the model"),
        ({}, "No subtype can be given"),
        ({"record": {"age": "old"}}, "record.age"),
    ]:
        page.get_by_label("Patient as JSON").fill(json.dumps(patient))
        press(page, "Look up")
        expect(page.locator("main")).to_contain_text(words)


def test_an_alias_is_set_moved_and_moved_back(page, service, pair):
    page.on("dialog", lambda dialog: dialog.accept())
    for model in pair:
        visit(page, f"models/{model}/publish")
        page.get_by_label("Alias", exact=True).fill("ward-live")
        press(page, "Save the alias")
        expect(page.get_by_text("POST /v1/models/ward-live/assign")).to_be_visible()
        assert service.call("GET", "/v1/aliases/ward-live")["model_id"] == model
    follow(page, "Models")
    press(page, "Move back ward-live")
    expect(page.locator("#news")).to_contain_text("again")
    assert service.call("GET", "/v1/aliases/ward-live")["model_id"] == pair[0]
    press(page, "Delete the alias ward-live")
    expect(page.locator("#news")).to_contain_text("Deleted")
    assert service.get("/v1/aliases/ward-live").status_code == 404


def test_another_subtyping_is_offered_and_trained_with_the_same_encoder(page, service):
    patient, month = np.divmod(np.arange(120 * 8), 8)
    rng, is_high, is_rising = np.random.default_rng(0), patient % 2, patient // 2 % 2
    values = 9 * is_high[:, None] + ((is_rising - 0.5) * (month - 3.5))[:, None] * [0, 0, 1, 1]
    visits = pl.DataFrame((values + rng.normal(size=values.shape)).round(2), list("abcd"))
    dataset = service.upload(visits.with_columns(patient_id=1000 + patient, time=30 * month))
    first = service.train(dataset, method="glrm", n_subtypes=2, params={"rank": 4, "penalty": 4})
    visit(page, f"{first.removeprefix('/v1/')}/manage")
    expect(section(page, "Other subtypings")).to_contain_text("change from baseline")
    section(page, "Other subtypings").get_by_role("button").first.click()
    expect(page.get_by_role("link", name="Report", exact=True)).to_have_attribute(
        "aria-current", "page", timeout=JOB_MILLISECONDS
    )
    second = f"/v1/models/{shown_id(page)}"
    visit(page, "models")  # or the page would go on asking for a report that this test does not need
    model = service.call("GET", second)
    assert (model["params"]["view"], model["encoder_from"]) == ("change", first.rpartition("/")[2])
    assert adjusted_rand_score(np.arange(120) // 2 % 2, service.members(second)["subtype"]) > 0.9
