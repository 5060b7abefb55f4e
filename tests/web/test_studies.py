"""Setting up a study before training, and taking its model to a second cohort."""

import io

import polars as pl
from playwright.sync_api import expect

from tests.support.samples import CLINIC_OPTIONS, clinic_patients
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
    visit,
)


def test_the_eligible_are_counted_as_the_form_changes(page, ward):
    visit(page, f"datasets/{ward['id']}/train")
    eligible = section(page, "Who is eligible")
    page.get_by_text("Study frame").click()
    page.get_by_label("Youngest age").fill("99")
    expect(eligible).to_contain_text("No patient is eligible", timeout=JOB_MILLISECONDS)
    page.get_by_label("Youngest age").fill("48")
    n_young = sum(one["record"]["age"] < 48 for one in clinic_patients())
    expect(eligible.get_by_role("row", name="Younger than 48").get_by_role("cell")).to_have_text(str(n_young))
    expect(eligible.get_by_role("row", name="To train on").get_by_role("cell")).to_have_text(str(90 - n_young))

    page.get_by_text("Groups of codes").click()
    page.locator("main").get_by_role("link", name="Code maps").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Code maps")
    choose_files(page, as_upload("groups.csv", "code,group\nK74.3,Liver\n"))
    page.get_by_label("Name of the map").fill("<b>Organs")
    press(page, "Upload the map")
    expect(page.get_by_role("row", name="<b>Organs")).to_contain_text("1 code in 1 group")
    page.go_back()
    expect(page.get_by_label("Youngest age")).to_have_value("48")
    page.get_by_text("Groups of codes", exact=True).click()
    page.get_by_label("Code map").select_option(label="<b>Organs")
    expect(eligible).to_contain_text("1 of 2 different codes")


def test_patients_are_added_with_a_datasets_own_options(page, service):
    records = clinic_tables()[0]
    first = service.upload(records[:50], covariates=["sex"], ignore=["name"], name="First wave")
    visit(page, f"datasets/{first['id']}")
    page.get_by_text("Add more patients").click()
    adding = page.locator("details", has_text="Add more patients")
    adding.locator("input[type=file]").set_input_files(as_upload("more.csv", records[49:]))
    press(page, "Add these patients")
    expect(adding.get_by_role("alert")).to_contain_text("patient", timeout=JOB_MILLISECONDS)  # one is in both
    assert service.call("GET", "/v1/datasets")["datasets"][0]["id"] == first["id"]
    press(page, "Remove more.csv")
    adding.locator("input[type=file]").set_input_files(as_upload("more.csv", records[50:]))
    press(page, "Add these patients")
    expect(fact(page, "Patients")).to_have_text("90", timeout=JOB_MILLISECONDS)
    expect(page.get_by_role("row", name="sex")).to_contain_text("Covariate")


def test_a_second_cohort_is_validated_and_assigned(page, service, ward, pair):
    second = service.call("POST", "/v1/datasets", {"patients": clinic_patients(60, seed=1), **CLINIC_OPTIONS})["id"]
    visit(page, f"models/{pair[0]}/validation")
    expect(page.locator(f"option[value='{ward['id']}']")).to_have_count(0)
    page.get_by_label("Second cohort").select_option(second)
    press(page, "Validate")
    expect(fact(page, "Verdict")).to_have_text("✓Replicated", timeout=JOB_MILLISECONDS)
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("Of the 60 patients")
    follow(page, "Back to the model")
    expect(section(page, "Earlier results")).to_contain_text("Replicated")
    page.get_by_label("Patients to assign").select_option(second)
    press(page, "Assign")
    assigned = pl.read_csv(io.StringIO(downloaded(page, "Download as CSV")))
    assert assigned["subtype"].value_counts()["count"].to_list() == [20, 20, 20]


def test_sensitivity_analyses_join_the_report(page, pair):
    visit(page, f"models/{pair[0]}/validation")
    page.get_by_label("Other ends of the window").fill("365")
    press(page, "Check the sensitivity")
    expect(page.get_by_role("row", name="closes at 365")).to_contain_text("of 90", timeout=JOB_MILLISECONDS)
    follow(page, "Read the report")
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("Complete cases", timeout=JOB_MILLISECONDS)
