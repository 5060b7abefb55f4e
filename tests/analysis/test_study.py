"""A study's frame does the same in training and at lookup."""

import copy
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest
from scipy.special import softmax

from app.analysis.assignment import assign_one
from app.analysis.study import prepare_study
from app.ingest.codes.rules import CodeRules
from app.ingest.schema.export import to_patients
from models.data.cohort import Conventions
from models.data.study_frame import Frame
from models.errors import ModelError
from tests.support.samples import CLINIC_OPTIONS, clinic_patients, fit, read

EVENTS = """patient_id,time,code,value
a,,start,20
a,0,x,1.25
a,10,E11.9,
a,11,x,2.25
a,12,x,3.25
a,14,x,4.25
a,40,I10,
a,90,E11.65,
b,,start,
b,5,x,5.25
b,7,I10,
"""


def framed(upload=EVENTS, **fields):
    """For each eligible patient, what is left at each time since the window opened."""
    frame = Frame(**fields)
    found = prepare_study(read(upload).cohort, CodeRules(None, frame)).framed
    inputs = replace(found.inputs, conventions=Conventions())  # dates as numbers of days
    return {
        patient["id"]: {
            visit["time"] - origin: [*visit["values"].values(), *visit["codes"]] for visit in patient["visits"]
        }
        for patient, origin, kept in zip(to_patients(inputs), found.origins, found.eligible, strict=True)
        if kept
    }


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        ({"end": 10}, {"a": {0: [1.25], 10: ["E11.9"]}, "b": {0: [5.25], 2: ["I10"]}}),
        ({"zero_codes": ["e11*"], "end": 1}, {"a": {0: ["E11.9"], 1: [2.25]}}),
        ({"zero_codes": ["E119"], "start": -10, "end": 0, "exclude_codes": ["E11*"]}, {"a": {0: [1.25]}}),
        ({"zero_column": "start", "start": -6, "end": 20}, {"a": {0: [4.25], 26: ["I10"]}}),
        ({"start": 10, "end": 14, "merge_within": 2, "min_visits": 1}, {"a": {0: [2.75, "E11.9"], 4: [4.25]}}),
        ({"include_codes": ["I10"]}, {"a": {40: ["I10"]}, "b": {2: ["I10"]}}),
        ({"start": 14, "min_code_patients": 1, "min_values": 4}, {"a": {0: [4.25], 26: ["I10"], 76: ["E11.65"]}}),
        ({"end": 10, "min_code_patients": 2}, {"a": {0: [1.25]}, "b": {0: [5.25]}}),
        ({"required_codes": ["I10"], "end": 2}, {"b": {0: [5.25], 2: ["I10"]}}),
        ({"required_codes": ["E11*"], "min_required_codes": 2, "include_codes": ["I10"]}, {"a": {40: ["I10"]}}),
    ],
)
def test_what_a_frame_leaves(frame, expected):
    assert framed(**frame) == expected


def test_time_zero_changes_its_unit_with_the_visits():
    (patient, _) = to_patients(read(EVENTS, time_unit="weeks").cohort.in_unit("days", "start"))
    assert (patient["record"]["start"], patient["visits"][1]["time"]) == (140, 70)


def test_age_counts_in_completed_years_at_time_zero():
    births = {"17": "2002-06-02", "18": "2002-06-01", "65": "1954-06-02", "66": "1954-06-01", "unknown": ""}
    upload = "id,time,x,DOB\n" + "".join(f"{age},2020-06-01,1.5,{born}\n" for age, born in births.items())
    assert set(framed(upload, min_age=18, max_age=65)) == {"18", "65"}


def test_a_code_that_was_recorded_after_the_window_is_left_out():
    upload = "id,time,code,recorded\n1,2020-01-01,A,\n1,2020-01-05,B,2020-01-09\n1,2020-01-07,C,2021-01-01\n"
    upload += "1,2010-01-01,D,2021-01-01\n"
    assert framed(upload, end=30) == {"1": {0: ["A"], 4: ["B"]}}


@pytest.mark.parametrize(
    ("frame", "reason"),
    [
        ({"zero_codes": ["Z*"]}, "No visit has any"),
        ({"zero_column": "x"}, "must name a column of the record"),
        ({"min_age": 18}, "An age range needs"),
        ({"exclude_codes": ["x", "E11"]}, "`exclude_codes`: no code or column of the dataset matches 'E11'"),
        ({"include_codes": ["E11*", "J*"]}, "`include_codes`: no code or column of the dataset matches 'J"),
        ({"min_visits": 99}, "No patient is eligible"),
    ],
)
def test_a_frame_that_cannot_work_says_why(frame, reason):
    with pytest.raises(ModelError, match=reason):
        framed(**frame)


FRAME = {"zero_codes": ["K74*"], "start": -100, "end": 300, "merge_within": 30, "min_age": 45, "min_visits": 2}


def dated_patients():
    patients = clinic_patients()
    for patient in patients:
        born = date(2020, 1, 1) - timedelta(365 * patient["record"].pop("age"))
        patient["record"]["birth_date"] = born.isoformat()
        for visit in patient["visits"]:
            visit["time"] = (date(2020, 1, 1) + timedelta(visit["time"])).isoformat()
    return patients


@pytest.mark.parametrize("method", ["tlstm", "glrm"])
def test_lookups_are_framed_as_training_was_and_nothing_later_leaks_in(method):
    patients = dated_patients()
    longer = copy.deepcopy(patients)
    for number, patient in enumerate(longer):
        values = {"bili": 90.5 + number, "edema": "gross", "ammonia": 1.5}
        patient["visits"].append({"time": "2030-01-01", "values": values, "codes": ["K72.9"]})
    trained, with_future = (
        fit(read(one, **CLINIC_OPTIONS), method=method, n_subtypes=2, frame=FRAME) for one in (patients, longer)
    )
    assert trained.members.equals(with_future.members)
    assert 20 < trained.members["subtype"].count() < 60
    for patient, later, (_, subtype, confidence) in zip(patients, longer, trained.members.rows(), strict=True):
        answer = assign_one(trained.pipeline, "m", patient)
        assert (answer["subtype"], answer["confidence"]) == (subtype, confidence)
        assert ("not_eligible" in answer["flags"]) == (subtype is None)
        assert assign_one(trained.pipeline, "m", later)["distances"] == answer["distances"]


def test_a_code_that_training_never_saw_can_set_time_zero():
    patients = dated_patients()
    trained = fit(read(patients, **CLINIC_OPTIONS), method="glrm", n_subtypes=2, frame=FRAME)
    patient = patients[trained.members["subtype"].is_not_null().arg_true()[0]]
    for visit in patient["visits"]:
        visit["codes"] = [code.replace("K74.3", "K74.60") for code in visit["codes"]]
    assert assign_one(trained.pipeline, "m", patient)["subtype"] is not None


@pytest.fixture(scope="module")
def framed_model():
    return fit(read(dated_patients(), **CLINIC_OPTIONS), method="glrm", n_subtypes=3, frame=FRAME).pipeline


@pytest.mark.parametrize(
    ("born", "visits", "failed", "outside"),
    [
        ("1950", {"2019-01-01": [], "2020-01-01": ["K74.3"], "2020-06-01": [], "2022-01-01": []}, [], 2),
        ("1990", {"2020-01-01": ["K74.3"], "2020-06-01": []}, ["min_age"], 0),
        ("1990", {"2020-01-01": ["K74.3"], "2020-01-09": [], "2021-06-01": []}, ["min_age", "min_visits"], 1),
        ("1950", {"2020-01-01": [], "2020-06-01": []}, ["time_zero"], 0),
    ],
)
def test_an_assignment_names_failed_criteria_and_counts_visits_left_out(framed_model, born, visits, failed, outside):
    sent = [{"time": time, "values": {"bili": 2.5}, "codes": codes} for time, codes in visits.items()]
    answer = assign_one(framed_model, "m", {"record": {"birth_date": f"{born}-01-01"}, "visits": sent})
    assert (answer["failed_criteria"], answer["visits_outside_window"]) == (failed, outside)
    assert (answer["subtype"] is None) == bool(failed)


def test_probabilities_follow_from_the_distances(framed_model):
    answers = [assign_one(framed_model, "m", patient) for patient in dated_patients()]
    assigned = [answer for answer in answers if answer["subtype"] is not None]
    assert len(assigned) > 20
    for answer in assigned:
        assert answer["probabilities"] == pytest.approx(softmax(-np.square(answer["distances"]) / 2))
        assert answer["probabilities"][answer["subtype"]] == answer["confidence"]
