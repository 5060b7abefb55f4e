"""The key, the security policy, and users' text."""

import json
import re

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import Error, expect

from app.api.examples import BUNDLE
from tests.support.samples import QUICK
from tests.support.service import wait_for
from tests.web.steps import apply_changes, as_upload, choose_files, fact, press, report, section, shown_id, visit

COLUMN, LEVEL, LABEL = '<img src=x id="planted">', "</option><b id=planted>x", '"><script id=planted></script>'
TITLE = "<i id=planted>Bilirubin"


def test_only_a_known_key_signs_in_and_nothing_outlasts_signing_out(stranger, watched, service):
    watched.expected_statuses.add(401)
    expect(stranger.get_by_label("API key")).to_have_accessible_description(re.compile("file api-key of its data"))
    stranger.get_by_label("API key").fill("a wrong key")
    press(stranger, "Sign in")
    expect(stranger.get_by_role("alert")).to_contain_text("does not know this key")
    stranger.get_by_label("API key").fill(service.settings["PHENOSERVE_API_KEY"])
    press(stranger, "Sign in")
    expect(stranger.get_by_role("heading", level=1)).to_have_text("Datasets")
    # What a request forged by another site could carry is what this one does: all but the header.
    assert stranger.evaluate("fetch('v1/models', { credentials: 'include' }).then(answer => answer.status)") == 401
    assert stranger.context.storage_state() == {"cookies": [], "origins": []}
    press(stranger, "Sign out")
    expect(stranger.get_by_label("API key")).to_be_visible()
    assert stranger.evaluate("sessionStorage.length") == 0


def test_a_lookup_key_looks_up_until_it_is_revoked(stranger, watched, service, pair):
    page, key = stranger, service.call("POST", "/v1/keys", {"name": "Ward", "scope": "lookup"})
    watched.expected_statuses.add(401)
    page.get_by_label("API key").fill(key["key"])
    press(page, "Sign in")
    page.get_by_label("alias or id").fill(pair[0])
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["Look up", "API"])
    press(page, "Use this model")
    page.get_by_label("age", exact=True).fill("70")
    press(page, "Look up")
    expect(section(page, "Why this subtype")).to_contain_text("age")
    expect(page.locator("main")).not_to_contain_text("scope")
    service.call("DELETE", f"/v1/keys/{key['id']}")
    wait_for(lambda: service.get("/v1/models", headers={"Authorization": f"Bearer {key['key']}"}).status_code == 401)
    press(page, "Look up")
    expect(page.get_by_label("API key")).to_be_visible()


def test_a_bundle_does_not_lend_its_patients_name_to_the_dataset(page, service):
    choose_files(page, as_upload("Ann_Lee_17.json", json.dumps(BUNDLE)))
    press(page, "Upload")
    expect(page.get_by_role("heading", level=1)).to_have_text(re.compile(r"FHIR dataset [0-9a-f]{6}$"))
    assert "Ann_Lee" not in service.get(f"/v1/datasets/{shown_id(page)}").text


def test_names_levels_and_labels_stay_text(page, service):
    rng, kind = np.random.default_rng(0), np.arange(80) % 2
    table = {COLUMN: 6 * kind + rng.normal(size=80), "__proto__": kind + 1, "colour": np.array(["red", LEVEL])[kind]}

    def shows(*texts):
        for text in texts:
            expect(page.locator("main")).to_contain_text(text)
        assert not any(frame.locator("#planted").count() for frame in page.frames)

    names = pl.DataFrame({"column": [COLUMN], "label": [TITLE]})
    choose_files(page, as_upload(f"{LABEL}.csv", pl.DataFrame(table)), as_upload("names.csv", names))
    shows(LABEL)
    page.get_by_label("Name", exact=True).fill(LABEL)
    press(page, "Upload")
    shows(LABEL, COLUMN, LEVEL, TITLE)
    page.get_by_label("Type of __proto__").select_option("count")
    dataset = service.call("GET", f"/v1/datasets/{apply_changes(page)}")
    assert dataset["options"]["types"] == {"__proto__": "count"}
    plan = {"method": "glrm", "n_subtypes": 2, "params": QUICK["glrm"] | {"rank": 1}}
    model = service.train(dataset, **plan).rsplit("/", 1)[1]
    for subtype in range(2):
        service.call("PUT", f"/v1/models/{model}/subtypes/{subtype}", {"name": f"{LEVEL} {subtype}"})
    visit(page, f"models/{model}")
    expect(report(page)).to_contain_text(f"{TITLE} ({COLUMN})")
    visit(page, f"models/{model}/publish")
    shows(COLUMN)
    visit(page, f"datasets/{dataset['id']}/train")
    shows(COLUMN)
    for path in (f"models/{model}", "datasets", "jobs", "models", f"models/{model}/manage", f"lookup/{model}"):
        visit(page, path)
        shows(LABEL)
    expect(page.get_by_label(TITLE)).to_have_accessible_description(COLUMN)
    page.get_by_label(TITLE).fill("6")
    page.get_by_label("colour").select_option(label=LEVEL)
    press(page, "Look up")
    expect(section(page, "Why this subtype").locator("table")).to_be_visible()
    shows(f"{LEVEL} 0", f"{LEVEL} 1")


def test_the_policy_stops_markup_and_inline_code(stranger, watched):
    with pytest.raises(Error, match="TrustedHTML"):
        stranger.evaluate("document.body.innerHTML = '<b>bold</b>'")
    stranger.evaluate("document.body.setAttribute('style', 'display: none')")
    expect(stranger.get_by_label("API key")).to_be_visible()
    assert any("Content Security Policy" in fault for fault in watched.faults)
    watched.faults.clear()


def test_the_report_keeps_its_styles_but_can_run_nothing(page, watched, pair):
    visit(page, f"models/{pair[0]}")
    body = report(page)
    assert body.evaluate("body => body.ownerDocument.styleSheets.length") > 0
    assert watched.faults == []
    body.evaluate("""body => body.innerHTML = '<button onclick="top.ran = true">Run</button>'""")
    body.get_by_role("button").click()
    assert page.evaluate("window.ran") is None
    watched.faults.clear()


@pytest.mark.parametrize("path", ["/", "/docs", "/report-frame"])
def test_documents_have_a_strict_policy_and_are_no_part_of_the_api(service, path):
    policy = service.get(path).headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "frame-ancestors" in policy
    assert "unsafe" not in policy or "script-src" not in policy
    assert path not in service.call("GET", "/openapi.json")["paths"]


def test_the_docs_work_offline_with_the_key_of_the_tab(page, pair):
    visit(page, f"models/{pair[0]}/manage")
    expect(fact(page, "Id")).to_have_text(pair[0])
    page.get_by_role("link", name="API", exact=True).click()
    page.locator("#operations-Models-list_models button").first.click()
    press(page, "Try it out")
    press(page, "Execute")
    expect(page.locator(".live-responses-table")).to_contain_text(pair[0])
