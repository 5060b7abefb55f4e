"""Scoring settings before training."""

import json

import pytest
from playwright.sync_api import expect

from tests.web.steps import JOB_MILLISECONDS, downloaded, fact, follow, press, shown_id, visit


def test_ranks_are_cross_validated_in_the_training_forms_frame_and_the_best_is_handed_on(page, service, ward):
    visit(page, f"datasets/{ward['id']}/train")
    page.get_by_label("Number of subtypes").fill("3")
    page.get_by_text("Study frame").click()
    page.get_by_label("Window closes at").fill("400")
    follow(page, "Try settings first")
    page.get_by_role("radio", name="Cross-validate ranks").check()
    for label, text in {"Ranks": "1\n2", "Penalties": "4", "Folds": "2"}.items():
        page.get_by_label(label, exact=True).fill(text)
    press(page, "Score the settings")
    expect(fact(page, "Folds")).to_have_text("2", timeout=JOB_MILLISECONDS)
    assert service.call("GET", f"/v1/jobs/{shown_id(page)}")["request"]["frame"]["end"] == 400
    best = json.loads(downloaded(page, "Download the result"))["best"]
    expect(page.locator("tbody tr")).to_have_count(4)
    marked = page.locator("tr", has=page.locator("mark"))
    expect(marked.get_by_role("cell").nth(1)).to_contain_text(f"{best['test_error']:.3f}")
    follow(page, "Train with the best")
    expect(page.get_by_role("radio", name="GLRM")).to_be_checked()
    for label, value in {"Rank": best["rank"], "Penalty": 4, "Number of subtypes": 3, "Window closes at": 400}.items():
        expect(page.get_by_label(label, exact=True)).to_have_value(str(value))


def test_cells_are_compared(page, watched, ward):
    watched.expected_statuses.add(422)
    visit(page, f"datasets/{ward['id']}/trials")
    page.get_by_text("How every network is trained").click()
    for label, text in {"Cells": "tlstm", "Repeats": "2", "Epochs": "1"}.items():
        page.get_by_label(label, exact=True).fill(text)
    press(page, "Score the settings")
    expect(page.get_by_role("alert")).to_contain_text("needs “Targets” to predict")
    page.get_by_role("checkbox", name="died").check()
    press(page, "Score the settings")
    expect(fact(page, "Patients to test on")).to_have_text("27", timeout=JOB_MILLISECONDS)
    scores = [one["targets"]["died"] for one in json.loads(downloaded(page, "Download the result"))["methods"]]
    expect(page.get_by_role("columnheader")).to_have_text(["Score", "T-LSTM", "Linear baseline"])
    shown = page.get_by_role("row", name="AUC for died").get_by_role("cell").all_inner_texts()
    assert [[float(one) for one in cell.split("±")] for cell in shown] == [
        pytest.approx([score["mean"], score["std"]], abs=6e-4) for score in scores
    ]
    follow(page, "Change and try again")
    expect(page.get_by_role("checkbox", name="died")).to_be_checked()
    expect(page.get_by_label("Epochs")).to_have_value("1")
    page.go_back()
    follow(page, "Back to training")
    expect(page.get_by_role("heading", level=1)).to_have_text("Train a model")
