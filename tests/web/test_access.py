"""Using the pages by keyboard, with a screen reader, and on a phone."""

import json

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from app.report.formatting import colour
from tests.support.samples import clinic_patients
from tests.web.steps import JOB_MILLISECONDS, as_upload, clinic_tables, fact, press, report, section, shown_id, visit

MOST_TABS = 120
ADMIN_PAGES = ("admin", "admin/audit", "admin/erasures")


def tab_to(page, target):
    expect(target).to_be_attached()
    element = target.element_handle()
    for _ in range(MOST_TABS):
        if element.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"The keyboard does not reach {target}")


def test_by_keyboard_alone(stranger, service):
    page, keys = stranger, stranger.keyboard

    def enter(role, name):
        tab_to(page, page.get_by_role(role, name=name, exact=True))
        keys.press("Enter")

    expect(page.get_by_label("API key")).to_be_focused()
    keys.type(service.settings["PHENOSERVE_API_KEY"] + "\n")
    expect(page.get_by_role("heading", name="Datasets")).to_be_focused()
    with page.expect_file_chooser() as chooser:
        tab_to(page, page.locator("input[type=file]"))
        keys.press("Space")
    chooser.value.set_files(as_upload("Records.csv", clinic_tables()[0]))
    enter("button", "Upload")
    tab_to(page, page.get_by_label("Role of smoker"))
    keys.press("ArrowDown")
    expect(page.get_by_label("Role of smoker")).to_be_focused()
    enter("button", "Apply the changes")
    expect(fact(page, "Outcomes")).to_have_text("2")
    enter("link", "Continue to training")
    tab_to(page, page.get_by_label("Number of subtypes"))
    keys.type("2\n")
    expect(page.get_by_role("link", name="Look up a patient")).to_be_visible(timeout=JOB_MILLISECONDS)
    model = f"/v1/models/{shown_id(page)}"
    enter("link", "Look up a patient")
    tab_to(page, page.get_by_label("age", exact=True))
    keys.type("70\n")
    subtype = service.call("POST", f"{model}/assign", {"record": {"age": 70}})["subtype"]
    expect(page.locator(":focus .lead")).to_have_text(service.call("GET", model)["subtypes"][subtype]["name"])


def test_a_subtype_has_its_colour_in_the_report(stranger):
    colour_of = """async subtype => {
        const { subtypeLabel } = await import("./static/parts/table.js");
        const swatch = document.body.appendChild(subtypeLabel({ subtype })).firstChild;
        return getComputedStyle(swatch).getPropertyValue("--colour");
    }"""
    assert [stranger.evaluate(colour_of, subtype) for subtype in range(12)] == [colour(n) for n in range(12)]


def test_every_page_fits_a_phone_and_passes_axe(page, service, ward, pair):
    page.set_viewport_size({"width": 375, "height": 700})
    axe, problems = Axe(), []

    def check():
        expect(page.locator(".waiting")).to_have_count(0, timeout=JOB_MILLISECONDS)
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        place = page.evaluate("location.hash")
        if (width := page.evaluate("document.documentElement.scrollWidth")) > 375:
            problems.append((place, f"{width} px wide"))
        # No script can run in the report's frame, so neither can axe.
        found = axe.run(page, options={"resultTypes": ["violations"], "iframes": False, "preload": False})
        problems.extend((place, one["id"], one["nodes"][0]["html"]) for one in found.response["violations"])

    job = service.call("GET", f"/v1/models/{pair[0]}")["job_id"]
    datasets = ["datasets", f"datasets/{ward['id']}", f"datasets/{ward['id']}/train/{job}"]
    others = [f"datasets/{ward['id']}/trials", "code-maps", "jobs", f"jobs/{job}", "models"]
    tabs = ("manage", "outcomes", "validation", "publish")
    for path in (*datasets, *others, *(f"models/{pair[0]}/{tab}" for tab in tabs), *ADMIN_PAGES):
        visit(page, path)
        check()
    visit(page, f"models/{pair[0]}")
    assert report(page).evaluate("body => body.parentNode.scrollWidth - body.parentNode.clientWidth") == 0
    check()
    visit(page, f"compare/{pair[0]}/{pair[1]}")
    expect(page.locator(".crossing")).to_be_visible()
    check()
    visit(page, f"lookup/{pair[0]}")
    check()
    page.get_by_role("radio", name="Paste JSON").check()
    page.get_by_label("Patient as JSON").fill(json.dumps(clinic_patients()[0]))
    press(page, "Look up")
    expect(section(page, "Why this subtype").locator("table").first).to_be_visible()
    check()
    press(page, "Sign out")
    expect(page.get_by_label("API key")).to_be_visible()
    check()
    assert problems == []
