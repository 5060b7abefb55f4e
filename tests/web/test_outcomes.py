"""Starting outcome models from a model's page, and reading them."""

import json

from playwright.sync_api import expect

from tests.web.steps import JOB_MILLISECONDS, downloaded, follow, press, visit


def test_from_a_model_to_its_outcome_models(page, pair, watched):
    watched.expected_statuses.add(422)
    visit(page, f"models/{pair[0]}/manage")
    follow(page, "Outcomes")
    page.get_by_label("Reference subtype").select_option(label="Subtype 1")
    page.get_by_role("checkbox", name="centre").check()
    page.get_by_label("Treatment", exact=True).select_option(label="centre")
    press(page, "Model the outcomes")
    expect(page.get_by_role("alert")).to_contain_text("among the “Adjust for” too")
    page.get_by_role("checkbox", name="centre").uncheck()
    page.get_by_role("checkbox", name="age", exact=True).check()
    press(page, "Model the outcomes")
    expect(page.locator("iframe")).to_be_visible(timeout=JOB_MILLISECONDS)
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("centre is not known to be randomised")
    result = json.loads(downloaded(page, "Download the result"))
    assert (result["reference"], result["plan"]["covariates"]) == (1, ["age"])
    follow(page, "Ask another question")
    expect(page.get_by_role("cell", name="centre")).to_be_visible()
