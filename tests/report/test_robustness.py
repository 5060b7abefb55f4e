"""The usual evidence and the transitions of whole models, and what is said where they do not apply."""

import json
from collections import Counter

import numpy as np
import polars as pl
import pytest
from scipy.stats import entropy

from app.analysis.plan import Plan, settle
from app.errors import InputError
from app.report.assembly import build_report
from app.report.page import report_page
from app.report.robustness.methods import add_sensitivity
from app.report.robustness.sensitivity import analyse_sensitivity
from app.report.schemas import Report
from app.report.subjects import read_subjects
from tests.support.samples import QUICK, fit, read

JOB = {"method": "glrm", "n_subtypes": 3, "params": QUICK["glrm"]}
KINDS = np.arange(180) % 3


def quietly(*_):
    pass


def parting_patients(until=np.inf):
    """One kind differs from the start, and the other two part after day 150. One patient in five leaves on day 200."""
    rng, patients = np.random.default_rng(0), []
    for number, kind in enumerate(KINDS.tolist()):
        visits = []
        for day in range(0, 401 if number % 5 else 201, 100):
            means = 4.0 * np.repeat([kind == 0, kind == 1 and day > 150], 2)
            visits.append({"time": day, "values": dict(zip("abcd", rng.normal(means).round(2).tolist(), strict=True))})
        patients.append({"id": f"p{number:03}", "visits": [one for one in visits if one["time"] <= until]})
    return patients


class Study:
    def __init__(self, upload, floor=11, **job):
        self.dataset, self.floor = read(upload), floor
        self.pipeline = fit(self.dataset, **JOB | job).pipeline
        self.plan = settle(Plan(**JOB | job), self.dataset.summary)

    def report(self):
        return build_report(self.pipeline, "m", self.dataset, self.plan, self.floor, quietly)

    def sensitivity(self, *ends):
        return analyse_sensitivity(self.pipeline, self.plan, self.dataset, ends, self.floor, quietly)

    def subjects(self, upload):
        return read_subjects(self.pipeline, read(upload), self.floor, quietly)


@pytest.fixture(scope="module")
def parting():
    study = Study(parting_patients(), floor=1, frame={"end": 400})
    return study, study.report()


def table(missing):
    rng = np.random.default_rng(0)
    values = 4 * np.tile(np.eye(3), 2)[KINDS] + rng.normal(size=(180, 6))
    return pl.DataFrame(np.where(rng.random(values.shape) < missing, np.nan, values)).fill_nan(None)


def test_moves_are_those_between_lookups_of_shorter_histories(parting):
    study, report = parting
    steps = report.transitions.steps
    assert [step.time for step in steps] == [0, 100, 200, 300]
    before, after, last = (study.subjects(parting_patients(until)).subtypes.tolist() for until in (100, 200, 300))
    moves = [{(flow.source, flow.target): flow.patients.exact for flow in step.flows} for step in steps]
    assert moves[1] == Counter(zip(before, after, strict=True))
    assert moves[2] == Counter((one, last[i] if i % 5 else "ended") for i, one in enumerate(after))
    final = study.subjects(parting_patients()).subtypes
    from_start, *parted = (report.transitions.told_by[np.bincount(final[k == KINDS]).argmax()] for k in range(3))
    assert (from_start, min(parted) > 150) == (0, True)


def test_each_number_is_classified_and_the_models_own_as_lookups_answer(parting):
    study, report = parting
    by_number = {one.n_subtypes: one for one in report.classifications}
    assert list(by_number) == [trial.n_subtypes for trial in report.choice.trials[1:]]
    answers = study.pipeline.model.assign(study.subjects(parting_patients()).cohort)
    assert by_number[3].mean_probability == round(answers.confidence.mean(), 2)
    assert by_number[3].entropy == round(1 - entropy(np.exp(-(answers.distances**2) / 2), base=3, axis=1).mean(), 2)
    assert by_number[3].entropy > by_number[5].entropy


def test_planted_subtypes_come_back_in_every_analysis_but_too_short_a_window(parting):
    study, report = parting
    assert [(one.comparison, one.lost) for one in (*report.rivals, report.refit)] == [
        *(("latent_classes", []), ("kmeans", []), ("refit", []))
    ]
    assert min(report.consensus.within.values()) > 0.9
    *seeds, short, long, same, complete = study.sensitivity(100, 300, 900).refits
    assert [(one.seed, one.kappa > 0.9) for one in seeds] == [(1, True), (2, True), (3, True)]
    assert (len(short.lost) >= 2, long.lost) == (True, [])
    assert "same visits" in same.not_compared
    assert complete.not_compared == "Every patient has every input"
    with pytest.raises(InputError, match="windows"):
        study.sensitivity(-1)


def test_a_table_has_no_transitions_or_windows_and_may_have_complete_cases():
    upload = table(missing=0.1)
    study = Study(upload)
    report = study.report()
    add_sensitivity(report, study.sensitivity())
    assert 0 <= len(upload.drop_nulls()) - report.sensitivity.refits[-1].n_patients < 11
    page = report_page(report)
    assert all(words in page for words in ("Transitions do not apply", "A table without visits has no window"))
    assert ("had every input" in report.methods.text, "window closed" in report.methods.text) == (True, False)
    assert Study(table(missing=0.3)).sensitivity().refits[-1].not_compared == "Fewer than 60 patients have every input"


def test_one_subtype_has_nothing_to_compare():
    study = Study(table(missing=0), n_subtypes=1)
    report = study.report()
    assert (report.rivals, report.consensus, report.transitions, study.sensitivity().refits) == ([], None, None, [])
    assert report.classifications[1].entropy > 0.9
    assert "nothing to classify" in report_page(report)
    assert "latent class" not in report.methods.text


def test_a_report_that_was_stored_without_this_evidence_has_none_of_its_sections(parting):
    stored = json.loads(parting[1].model_dump_json())
    for field in ("classifications", "rivals", "transitions", "sensitivity", "refit", "consensus"):
        del stored[field]
    older, newer = report_page(Report.model_validate(stored)), report_page(parting[1])
    titles = ("How surely patients are classified", "Agreement with other analyses", "Transitions as histories grow")
    assert [(title in newer, title in older) for title in titles] == [(True, False)] * 3
