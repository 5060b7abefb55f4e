"""An explanation agrees with the lookups that it stands for."""

import copy

import pytest

from app.analysis.assignment import assign_one
from app.report.explanation import MOST_STEPS, explain, top_reasons
from tests.support.samples import CLINIC_OPTIONS, clinic_patients, fit, read

PATIENTS = clinic_patients()
PATIENT = PATIENTS[4]


@pytest.fixture(scope="module", params=["tlstm", "glrm"])
def pipeline(request):
    return fit(read(PATIENTS, **CLINIC_OPTIONS), method=request.param, n_subtypes=3).pipeline


def log_odds(pipeline, patient, explained):
    distances = assign_one(pipeline, "m", patient)["distances"]
    return (distances[explained.runner_up] ** 2 - distances[explained.subtype] ** 2) / 2


def test_a_weight_is_what_a_lookup_loses_without_that_feature_or_visit(pipeline):
    explained = explain(pipeline, "m", PATIENT)
    assert explained.log_odds == pytest.approx(log_odds(pipeline, PATIENT, explained))
    assert len(explained.features) > 1
    for reason in explained.features:
        without = copy.deepcopy(PATIENT)
        for values in (without["record"], *(visit["values"] for visit in without["visits"])):
            values.pop(reason.feature, None)
        for visit in without["visits"]:
            visit["codes"] = [code for code in visit["codes"] if code != reason.feature]
        assert reason.weight == pytest.approx(explained.log_odds - log_odds(pipeline, without, explained), abs=1e-5)
    later = next(stretch for stretch in explained.visits if stretch.time > 0)
    without = PATIENT | {"visits": [visit for visit in PATIENT["visits"] if visit["time"] != later.time]}
    assert later.weight == pytest.approx(explained.log_odds - log_odds(pipeline, without, explained), abs=1e-5)
    assert top_reasons(pipeline, pipeline.reader.parse_sent(PATIENT), 2) == [
        reason.text for reason in explained.features[:2]
    ]


def test_the_history_is_what_lookups_would_have_answered(pipeline):
    visits = PATIENT["visits"]
    answers = [assign_one(pipeline, "m", PATIENT | {"visits": visits[: n + 1]}) for n in range(len(visits))]
    expected = [(visit["time"], one["subtype"], one["confidence"]) for visit, one in zip(visits, answers, strict=True)]
    assert [(step.time, step.subtype, step.confidence) for step in explain(pipeline, "m", PATIENT).history] == expected


def test_a_long_history_is_cut_into_stretches(pipeline):
    patient = {"visits": [PATIENT["visits"][day % 2] | {"time": day} for day in range(1500)]}
    explained = explain(pipeline, "m", patient)
    assert (explained.complete, explained.history[-1].time) == (False, 1499)
    assert len(explained.history) <= MOST_STEPS
    assert explained.history[-1].subtype == explained.subtype == assign_one(pipeline, "m", patient)["subtype"]


def test_a_patient_without_data_has_no_reasons(pipeline):
    assert (explain(pipeline, "m", {}).unassigned, top_reasons(pipeline, pipeline.reader.parse_sent({}))) == (
        "no_data",
        [],
    )
