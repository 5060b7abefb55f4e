"""A slip of the hand, or a change behind the page, loses nothing and misleads nobody."""

import os

import numpy as np
import polars as pl
from playwright.sync_api import expect

from tests.support.samples import QUICK
from tests.support.service import wait_for
from tests.web.steps import (
    apply_changes,
    as_upload,
    choose_files,
    clinic_tables,
    fact,
    press,
    section,
    shown_id,
    visit,
)


def is_refused(field):
    return not field.evaluate("field => field.validity.valid")


def sign_in_again(page, key):
    visit(page, "lookup")
    press(page, "Sign out")
    page.get_by_label("API key").fill(key)
    press(page, "Sign in")
    expect(page.get_by_role("heading", level=1)).to_have_text("Look up a patient")


def test_no_file_or_column_is_lost_and_no_change_is_undone(page, watched, service, tmp_path):
    watched.expected_statuses.add(422)
    paths = [tmp_path / folder / "Ann_Lee_17.csv" for folder in ("records", "visits")]
    records, visits = clinic_tables()
    for path, table in zip(paths, (records.drop("died"), visits), strict=True):
        path.parent.mkdir()
        table.write_csv(path)
        os.utime(path, (1e9, 1e9))
        choose_files(page, path)
    press(page, "Upload")
    expect(page.get_by_label("Role of age")).to_be_visible()
    expect(page.get_by_label("Role of bili")).to_be_visible()
    first = shown_id(page)
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Dataset {first[-6:]}")
    expect(page.locator("main .note")).to_contain_text("“Role: Input”")

    page.get_by_label("Role of time").select_option("input")
    press(page, "Apply the changes")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was applied, since time would have the role “Key: time")
    press(page, "Discard")

    page.reload()
    page.get_by_label("Name", exact=True).fill("Clinic")
    first = apply_changes(page)  # with no need to choose the files again
    expect(page.get_by_label("Role of bili")).to_be_visible()

    os.utime(paths[1], (2e9, 2e9))  # as if it had been edited since
    page.reload()
    page.get_by_label("Role of score").select_option("outcome")
    choose_files(page, paths[0])
    press(page, "Apply the changes")
    expect(page.get_by_role("alert")).to_contain_text("Choose all of them")
    press(page, "Remove Ann_Lee_17.csv")
    choose_files(page, paths[1])
    apply_changes(page)
    expect(page.locator("#news")).to_contain_text("the files that you chose lack 5 columns")
    assert service.get(f"/v1/datasets/{first}").is_success


def test_the_options_that_refusals_ask_for_can_be_given(page, watched, service):
    watched.expected_statuses.add(422)
    records = "id,futime,status,cigs,born\na,5,2,77,100\nb,6,1,3,200\nc,7,0,4,300\n"
    labs = "id,visit,change\na,first,(1.5)\na,later,2.5\nb,first,(0.5)\nc,later,n.d.\n"
    choose_files(page, as_upload("records.csv", records), as_upload("labs.csv", labs))
    page.get_by_text("More options").click()

    def option(name, place=page):
        return place.locator(f"[data-option={name}]").first

    def add_pair(place, name, value=None):
        place.get_by_role("button", name="Add one to").last.click()
        page.keyboard.type(name)
        if value is not None:
            place.get_by_label("Use", exact=True).last.fill(value)

    option("survival").get_by_label("Time").fill("futime")
    option("survival").get_by_label("Event").fill("status")
    page.get_by_label("Bracket negatives").select_option(label="yes")
    page.get_by_label("Date origin").fill("1970-01-01")
    page.get_by_label("In every column").fill("n.d.")
    add_pair(option("missing_values"), "cigs", "77")
    add_pair(option("visit_times"), "first", "0")
    add_pair(option("visit_times"), "later", "1.5")
    add_pair(option("files"), "lab*.csv")
    option("files").get_by_label("Time column", exact=True).fill("visit")
    option("files").get_by_label("Layout").select_option(label="visits")
    press(page, "Upload")
    expect(page.get_by_role("alert")).to_contain_text("“Event values”")
    page.locator(".named").get_by_label("Event values").fill("2")
    page.get_by_label("Competing values").fill("1")
    press(page, "Upload")
    page.get_by_label("Role of born").select_option("ignored")  # the same options must survive a second reading
    patients = service.call("GET", f"/v1/datasets/{apply_changes(page)}/patients")["patients"]
    assert [(one["time"], one["values"]["change"]) for one in patients[0]["visits"]] == [(0, -1.5), (1.5, 2.5)]
    assert [one["record"].get("cigs") for one in patients] == [None, 3, 4]


def test_an_answer_is_the_apis_and_about_what_is_in_the_form(page, watched, service, pair):
    watched.expected_statuses.add(404)
    service.call("PUT", "/v1/aliases/moving", {"model_id": pair[0]})
    visit(page, "lookup/moving")
    page.get_by_label("Time in days").fill("0")
    page.get_by_label("bili").fill("1,1")
    assert is_refused(page.get_by_label("bili"))
    page.get_by_label("bili").fill("7.5")
    press(page, "Look up")
    expect(section(page, "Answer")).to_contain_text(pair[0][-6:])
    expect(section(page, "Why this subtype")).to_contain_text("relative to the patients")
    visit(page, "models")
    visit(page, "lookup/moving")
    expect(page.get_by_label("bili")).to_have_value("7.5")

    service.call("PUT", "/v1/aliases/moving", {"model_id": pair[1]})
    press(page, "Look up")
    expect(section(page, "Answer")).to_contain_text(pair[1][-6:])
    press(page, "Remove this visit")
    expect(section(page, "Answer")).to_have_count(0)
    service.call("DELETE", "/v1/aliases/moving")
    press(page, "Look up")
    expect(page.get_by_role("alert").last).to_contain_text("alias")
    expect(section(page, "Answer")).to_have_count(0)


def test_names_are_saved_all_or_none(page, service, pair):
    path = f"/v1/models/{pair[1]}"
    before = service.call("GET", path)["subtypes"]
    visit(page, f"models/{pair[1]}/manage")
    page.get_by_label("Name of subtype 0").fill("Mild")
    page.get_by_label("Name of subtype 1").fill("  ")
    press(page, "Save the names")
    assert is_refused(page.get_by_label("Name of subtype 1"))
    visit(page, f"models/{pair[1]}/publish")
    visit(page, f"models/{pair[1]}/manage")
    expect(page.get_by_label("Name of subtype 0")).to_have_value("Mild")
    assert service.patch(f"{path}/subtypes", json={"names": {"0": "Mild", "2": "Unknown"}}).status_code == 404
    assert service.call("GET", path)["subtypes"] == before


def test_models_of_noise_without_ids_until_they_are_deleted(page, watched, service):
    watched.expected_statuses.add(403)
    noise = pl.DataFrame(np.random.default_rng(0).normal(size=(80, 4)), list("abcd")).with_columns(
        age=pl.int_range(80) + 0.37
    )
    datasets = [service.upload(noise, name=name) for name in ("Spare", "Other")]
    plan = {"method": "glrm", "n_subtypes": 3, "params": QUICK["glrm"], "frame": {"min_age": 20}}
    model, other = (service.call("GET", service.train(dataset, **plan)) for dataset in datasets)
    assert wait_for(lambda: service.call("GET", f"/v1/models/{model['id']}")["verdict"]) == "none"

    def delete(kind, id_, name=None):
        what = f"the {kind} {name or id_[-6:]}"
        visit(page, f"{kind}s")
        page.once("dialog", lambda dialog: dialog.dismiss())
        press(page, f"Delete {what}")
        assert service.get(f"/v1/{kind}s/{id_}").is_success
        page.once("dialog", lambda dialog: dialog.accept())
        press(page, f"Delete {what}")
        expect(page.locator("#news")).to_contain_text(f"Deleted {what}")
        assert service.get(f"/v1/{kind}s/{id_}").status_code == 404

    visit(page, f"models/{model['id']}/manage")
    expect(page.locator(".heading")).to_contain_text("60 patients")
    sign_in_again(page, service.call("POST", "/v1/keys", {"name": "Desk", "scope": "lookup"})["key"])
    visit(page, f"lookup/{model['id']}")
    page.get_by_label("age", exact=True).fill("12")
    press(page, "Look up")
    expect(section(page, "Answer")).to_contain_text("unknown or below 20")
    page.get_by_label("age", exact=True).fill("70")
    press(page, "Look up")
    expect(fact(page, "Evidence for these subtypes")).to_contain_text("No support")
    expect(page.locator(".result")).not_to_contain_text("Confidence")

    sign_in_again(page, service.settings["PHENOSERVE_API_KEY"])
    delete("dataset", datasets[0]["id"], "Spare")
    service.call("DELETE", f"/v1/datasets/{datasets[1]['id']}")
    visit(page, f"compare/{model['id']}/{other['id']}")
    expect(page.locator("main")).to_contain_text("cannot be matched")
    delete("model", model["id"])
    visit(page, f"jobs/{model['job_id']}")
    expect(page.locator("main")).to_contain_text("its model has been deleted")
    expect(page.locator("main a")).to_have_count(0)
    visit(page, "jobs")
    expect(page.locator(f"a[href$='{model['id']}']")).to_have_count(0)
    delete("job", model["job_id"])
