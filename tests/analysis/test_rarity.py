"""Nothing that rests on a few patients reaches a new model."""

import json

import numpy as np
import pytest

from app.analysis.assignment import assign_each
from app.analysis.description import describe, describe_inputs
from app.analysis.disclosure import Disclosure
from app.analysis.imputation import impute
from app.analysis.plan import Plan
from app.analysis.prediction import predict
from app.ingest.dataset import read_dataset
from app.ingest.options import DatasetOptions
from models.errors import ModelError
from tests.support.markers import OPTIONS, marked_patients, markers_in, markers_in_file
from tests.support.samples import CLINIC_OPTIONS, QUICK, as_file, clinic_patients, fit, read

JOBS = {
    "glrm": {"method": "glrm"},
    "standard": {"method": "glrm", "params": QUICK["glrm"] | {"scaling": "standard"}},
    "merged": {"method": "glrm", "frame": {"merge_within": 40, "end": 400, "min_values": 12, "min_visits": 2}},
    "tlstm": {"method": "tlstm", "targets": ["job"], "params": {"epochs": 2}},
}


@pytest.mark.parametrize(("job", "n_marked"), [("glrm", 1), ("standard", 10), ("merged", 10), ("tlstm", 10)])
def test_no_marker_is_in_the_file_or_in_an_answer_and_members_are_what_lookups_give(job, n_marked):
    patients = marked_patients(n_marked)
    trained = fit(read(patients, **OPTIONS), n_subtypes=3, **JOBS[job])
    pipeline, answers = trained.pipeline, list(assign_each(trained.pipeline, "m", patients))
    assert trained.members.rows() == [(one["patient_id"], one["subtype"], one["confidence"]) for one in answers]
    assert markers_in_file(trained.content) == []
    asked = [{"record": {"age": age}, "visits": [{"time": 1, "values": {"stage": 4}}]} for age in (0, 40, 99)]
    said = [impute(pipeline, asked), predict(pipeline, asked) if job == "tlstm" else None]
    assert markers_in(json.dumps(said) + describe_inputs(pipeline).model_dump_json()) == []


def test_what_the_floors_patients_share_is_kept():
    trained = fit(read(marked_patients(11), **OPTIONS), method="glrm", n_subtypes=3)
    found = set(markers_in_file(trained.content))
    assert {"marker diver", "marker swelling", "MARKER.1", "MARKER.2", "marker_lab", "marker_test"} <= found
    assert any("given" in name for name in found)


@pytest.mark.parametrize(("n_yes", "kept"), [(0, False), (10, False), (11, True), (79, True), (80, False)])
def test_a_flag_needs_the_floors_patients_on_each_side_that_has_any(n_yes, kept):
    upload = "x,flag\n" + "".join(f"{i / 7},{int(i < n_yes)}\n" for i in range(90))
    pipeline = fit(read(upload), method="glrm", n_subtypes=1, params={"rank": 1}).pipeline
    assert ("flag" in [column.name for column in pipeline.schema.records]) == kept
    assert next(assign_each(pipeline, "m", [{"record": {"x": 6, "flag": True}}]))["flags"] == []


def test_a_rare_code_is_not_taken_for_a_common_one_of_another_system():
    patients = [{"id": str(i), "record": {"x": i / 7}, "codes": ["icd9:250"] * (i % 2)} for i in range(40)]
    patients[0]["codes"] = ["250"]
    trained = fit(read(patients), method="glrm", n_subtypes=2, params={"rank": 2})
    assert next(assign_each(trained.pipeline, "m", patients[:1]))["confidence"] == trained.members["confidence"][0]


def test_a_small_cohort_trains_and_its_file_hides_the_sizes():
    trained = fit(read(clinic_patients(28), **CLINIC_OPTIONS), method="glrm", n_subtypes=3)
    subtypes = trained.members["subtype"].to_numpy()
    assert len(set(zip(subtypes, np.arange(28) % 3, strict=True))) == 3
    about = describe(trained, Plan(method="glrm"))
    assert [one.size for one in about.subtypes] == [10, 9, 9]
    assert [one.size for one in about.for_sharing(11).subtypes] == [None] * 3
    assert not {9, 10} & set(trained.pipeline.model.subtypes.sizes)


def test_too_few_patients_are_refused_with_the_cause():
    with pytest.raises(ModelError, match=r"that 11 eligible patients share.*PHENOSERVE_COUNT_FLOOR"):
        fit(read(clinic_patients(10)), method="glrm", n_subtypes=2)
    with pytest.raises(ModelError, match="fewer than 11 patients have a value of the target 'marker_outcome'"):
        fit(read(marked_patients(), **OPTIONS), method="tlstm", targets=["marker_outcome"])


@pytest.mark.parametrize("job", ["standard", "tlstm"])
def test_a_model_from_before_the_floor_answers_without_its_markers(job):
    dataset = read(marked_patients(10), **OPTIONS)
    pipeline = fit(dataset, floor=1, n_subtypes=3, **JOBS[job]).pipeline

    def said(disclosure):
        asked = [{"record": {"age": age}, "visits": [{"time": 1, "values": {"stage": 4}}]} for age in (0, 40, 99)]
        asked[0]["codes"] = ["MARKER.1"]
        inputs, filled = describe_inputs(pipeline), impute(pipeline, asked, disclosure)
        predicted = predict(pipeline, asked, disclosure) if job == "tlstm" else None
        shown = disclosure.limit_inputs(inputs) if disclosure else inputs
        return json.dumps([[one | {"codes": []} for one in filled], predicted, shown.model_dump()])

    limited = said(Disclosure.of(pipeline, dataset.cohort, 11))
    assert markers_in(said(None))
    assert markers_in(limited) == []
    assert all(common in limited for common in ("nurse", "K74.3", '"albumin": '))


@pytest.mark.parametrize("method", ["glrm", "tlstm"])
def test_a_few_late_visits_do_not_show_in_the_scale_of_time(method):
    patients = clinic_patients()
    for patient in patients[:10]:
        patient["visits"] += [{"time": 48_213 + day, "values": {"bili": 1.0}} for day in range(30)]
    params = {"epochs": 1} if method == "tlstm" else QUICK["glrm"]
    assert (
        markers_in_file(fit(read(patients, **CLINIC_OPTIONS), method=method, n_subtypes=2, params=params).content) == []
    )


def test_a_rare_column_is_not_named_in_how_new_files_are_to_be_read():
    header = "who,day,x,marker_lab\n"
    rows = "".join(f"p{i},{t},{i % 2 * 5 + i / 50 + t},{'' if i else 2.5}\n" for i in range(40) for t in (0, 1))
    options = {"patient_column": "who", "units": {"marker_lab": "mg/dL"}, "missing_values": {"marker_lab": ["-9"]}}
    trained = fit(read(header + rows, **options), method="glrm", n_subtypes=2)
    assert markers_in_file(trained.content) == []
    new = read_dataset([as_file(header + "q,0,1.5,2\n")], DatasetOptions(), trained.pipeline.options_for_new_files())
    assert "x" in [column.name for column in new.cohort.visits.columns]
