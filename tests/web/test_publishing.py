"""Publishing a model to an EHR, and trying it with a patient's record."""

import gzip
import json

from playwright.sync_api import expect

from app.api.examples import BUNDLE
from tests.web.steps import as_upload, choose_files, follow, press, section, visit

MAP = "system,code,column,unit\nloinc,1975-2,bili,mg/dL\nloinc,2093-3,cholesterol,mg/dL\n"


def test_a_model_is_published_tried_and_replaced(page, watched, service, pair):
    watched.expected_statuses.add(409)
    for model in pair:
        service.await_verdict(f"/v1/models/{model}")
    visit(page, f"models/{pair[0]}/publish")
    page.get_by_label("Alias", exact=True).fill("bedside")
    page.get_by_label("CDS Hooks").check()
    press(page, "Save the alias")
    expect(page.get_by_role("alert").first).to_contain_text("name a map under “Input map”")

    page.get_by_text("Upload an input map").click()
    choose_files(page, as_upload("map.csv", MAP))
    press(page, "Upload the map")
    filled = section(page, "What a FHIR record can fill")
    expect(filled.get_by_role("row", name="bili")).to_contain_text("loinc:1975-2")
    expect(filled.get_by_role("row", name="albumin")).to_contain_text("Nothing yet")
    expect(filled).to_contain_text("this model lacks: cholesterol")
    press(page, "Save the alias")
    expect(section(page, "Published as")).to_contain_text("POST /cds-services/bedside")
    published = service.call("GET", "/v1/aliases/bedside")

    follow(page, "bedside")
    page.get_by_role("radio", name="FHIR Bundle").check()
    content = gzip.compress(json.dumps(BUNDLE).encode())
    choose_files(page, {"name": "patient.json.gz", "mimeType": "application/gzip", "buffer": content})
    press(page, "Look up")
    answer = service.call(
        "POST", "/v1/models/bedside/assign", BUNDLE, headers={"Content-Type": "application/fhir+json"}
    )
    expect(page.locator(".lead")).to_have_text(f"Subtype {answer['subtype']}")

    # Moving the alias must not take the service or its map away.
    visit(page, f"models/{pair[1]}/publish")
    page.get_by_label("Alias", exact=True).fill("bedside")
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Save the alias")
    expect(section(page, "Published as")).to_contain_text("POST /cds-services/bedside")
    assert service.call("GET", "/v1/aliases/bedside")["code_map_id"] == published["code_map_id"]
    follow(page, "Code maps")
    expect(page.get_by_role("link", name="Used by bedside")).to_be_visible()
    service.call("DELETE", "/v1/aliases/bedside")
