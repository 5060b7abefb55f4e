"""Keys, the audit trail, erasures and importing a model."""

import json
from datetime import datetime, timedelta

import polars as pl
from playwright.sync_api import expect

from app.api.examples import PENDING_ERASURE
from tests.web.steps import (
    JOB_MILLISECONDS,
    as_upload,
    choose_files,
    clinic_tables,
    downloaded,
    fact,
    follow,
    press,
    section,
    shown_id,
    visit,
)

NAME = "<b>Night shift"


def test_a_key_is_shown_once_limits_the_pages_and_is_revoked(page, context, service):
    follow(page, "Administration")
    page.get_by_label("Name", exact=True).fill(NAME)
    page.get_by_role("radio", name="Train Also").check()
    press(page, "Make the key")
    secret = page.get_by_label(f"The key for {NAME}").input_value()
    headers = {"Authorization": f"Bearer {secret}"}
    assert service.call("GET", "/v1/caller", headers=headers)["scope"] == "train"
    visit(page, "admin")
    expect(page.get_by_role("row", name=NAME)).to_contain_text("Active")
    expect(page.get_by_label("The key for")).to_have_count(0)

    with context.new_page() as other:
        other.goto("/#/models")
        other.get_by_label("API key").fill(secret)
        press(other, "Sign in")
        expect(other.get_by_role("heading", level=1)).to_have_text("Models")
        expect(other.get_by_role("link", name="Administration")).to_have_count(0)
        expect(other.get_by_text("Import a model")).to_have_count(0)
        other.goto("/#/admin/audit")
        expect(other.locator("main")).to_contain_text("needs a key of the scope admin")

    page.once("dialog", lambda dialog: dialog.accept())
    press(page, f"Revoke {NAME}")
    expect(page.get_by_role("row", name=NAME)).to_contain_text("Revoked")
    assert service.get("/v1/caller", headers=headers).status_code == 401


def test_a_patients_entries_are_found_paged_and_exported(page, service, pair):
    key, addresses = service.call("POST", "/v1/keys", {"name": "<i>Bedside", "scope": "lookup"}), []
    patients = [{"id": "sought-17", "record": {"age": 70}}] * 52
    headers = {"Authorization": f"Bearer {key['key']}"}
    answers = service.call("POST", f"/v1/models/{pair[0]}/assign-batch", {"patients": patients}, headers=headers)
    page.on("request", lambda request: addresses.append(request.url))
    visit(page, "admin/audit")
    page.get_by_label("Patient ids").fill(" sought-17\n")
    press(page, "Search")
    entries = section(page, "Entries")
    expect(entries.get_by_role("status")).to_contain_text("about 1 patient")
    press(page, "Older")
    expect(entries.locator("tbody tr")).to_have_count(2)
    for text in ("<i>Bedside", "Assign batch", f"Subtype {answers['assignments'][0]['subtype']}"):
        expect(entries.locator("tbody tr").last).to_contain_text(text)
    press(page, "Newer")
    expect(entries.locator("tbody tr")).to_have_count(50)
    assert not [address for address in (*addresses, page.url) if "sought" in address]

    def exported_on(day):
        for label in ("First day", "Last day"):
            page.get_by_label(label).fill(day.isoformat())
        return [json.loads(line) for line in downloaded(page, "Download").splitlines()]

    day = datetime.fromisoformat(key["created_at"]).astimezone().date()
    assert key["id"] in {entry["actor"] for entry in exported_on(day) + exported_on(day + timedelta(1))}
    assert exported_on(day - timedelta(2)) == []


def test_patients_are_erased_only_once_that_is_confirmed(page, service):
    dataset = service.upload(clinic_tables()[0].with_columns(patient_id="leaving-" + pl.col("patient_id")))
    visit(page, "admin/erasures")
    outcome = section(page, "Erase patients").get_by_role("status")
    page.get_by_label("Patient ids").fill("leaving-p003")
    page.once("dialog", lambda dialog: dialog.dismiss())
    press(page, "Erase")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_label("Patient ids").fill("leaving-p001, leaving-p002")
    press(page, "Erase")
    expect(outcome).to_contain_text("Nothing was erased")
    page.get_by_label("Patient ids").fill("leaving-p001\nleaving-p002")
    press(page, "Erase")
    expect(outcome).to_contain_text("Erased from 1 dataset, 0 member lists")
    expect(page.get_by_label("Patient ids")).to_have_value("")
    expect(section(page, "Erasures").locator("tbody tr").first).to_contain_text("1 dataset")
    assert service.call("GET", f"/v1/datasets/{dataset['id']}")["n_patients"] == 88


def test_a_pending_erasure_says_what_it_waits_for_until_it_is_done(page):
    state = dict(PENDING_ERASURE)
    page.route("**/v1/erasures", lambda route: route.fulfill(json={"erasures": [state], "next": None}))
    page.route("**/v1/erasures/*", lambda route: route.fulfill(json=state))
    visit(page, "admin/erasures")
    expect(page.get_by_role("row", name="Pending")).to_contain_text(state["waiting_for"])
    state |= {"status": "done", "waiting_for": None, "finished_at": state["created_at"]}
    expect(page.get_by_role("row", name="Done")).to_contain_text("1 dataset, 2 member lists and 0 results")


def test_a_downloaded_model_is_imported(page, watched, service, pair):
    watched.expected_statuses.add(422)
    service.await_verdict(f"/v1/models/{pair[0]}")
    visit(page, f"models/{pair[0]}/manage")
    with page.expect_download() as download:
        press(page, "Download the model")
    follow(page, "Models")
    page.get_by_text("Import a model").click()
    choose_files(page, as_upload("members.csv", "patient_id,subtype\n"))
    press(page, "Import")
    expect(page.get_by_role("alert")).to_contain_text("The file is not a phenoserve model")
    press(page, "Remove members.csv")
    choose_files(page, download.value.path())
    press(page, "Import")
    expect(fact(page, "Dataset")).to_have_text("None, as it was imported", timeout=JOB_MILLISECONDS)
    expect(page.get_by_role("button", name="Download the members")).to_have_count(0)
    patient = {"record": {"age": 70}}
    first, second = (service.call("POST", f"/v1/models/{one}/assign", patient) for one in (pair[0], shown_id(page)))
    assert first["distances"] == second["distances"]
    follow(page, "Report")
    expect(fact(page, "Verdict")).to_contain_text(first["verdict"], ignore_case=True)
