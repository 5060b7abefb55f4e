"""The promises that every method keeps."""

import copy
import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from app.analysis.assignment import assign_cohort, assign_each, assign_one
from app.analysis.imputation import impute
from app.analysis.pipeline import Pipeline
from app.errors import InputError
from models.errors import ModelError
from models.methods import METHODS
from tests.support.samples import CLINIC_OPTIONS, clinic_patients, fit, read

PATIENTS = clinic_patients()


@pytest.fixture(scope="module", params=METHODS)
def method(request):
    return request.param


@pytest.fixture(scope="module")
def trained(method):
    return fit(read(PATIENTS, **CLINIC_OPTIONS), method=method, n_subtypes=3, params={})


@pytest.fixture
def assign(trained):
    return lambda patient: assign_one(trained.pipeline, "m", patient)


def test_planted_subtypes_are_found(trained):
    assert adjusted_rand_score(trained.members["subtype"], [number % 3 for number in range(90)]) > 0.9


def test_a_patient_gets_one_answer_alone_in_any_batch_after_a_reload_and_in_members(trained, assign):
    alone = [assign(patient) for patient in PATIENTS]
    assert [(one["patient_id"], one["subtype"], one["confidence"]) for one in alone] == trained.members.rows()
    reloaded = Pipeline.from_bytes(trained.content)
    assert list(assign_each(reloaded, "m", PATIENTS[::-1]))[::-1] == alone
    assert list(assign_each(reloaded, "m", PATIENTS[7:9])) == alone[7:9]
    assert list(assign_cohort(reloaded, "m", [read(PATIENTS, **CLINIC_OPTIONS).cohort])) == alone


def test_members_who_were_not_among_those_clustered_get_a_lookups_answer_too(method, monkeypatch):
    monkeypatch.setattr("models.model._MOST_CLUSTERED", 50)
    monkeypatch.setattr("app.analysis.members.BATCH", 3)
    trained = fit(read(PATIENTS, **CLINIC_OPTIONS), method=method, n_subtypes=3)
    answers = assign_each(trained.pipeline, "m", PATIENTS)
    assert [(one["patient_id"], one["subtype"], one["confidence"]) for one in answers] == trained.members.rows()


def test_the_subtype_is_the_nearest_centroid_and_the_first_is_the_largest(trained, assign):
    for answer in map(assign, PATIENTS):
        assert answer["distances"].index(min(answer["distances"])) == answer["subtype"]
        assert 1 / 3 <= answer["confidence"] <= 1
    sizes = trained.members["subtype"].value_counts().sort("subtype")["count"].to_list()
    assert sizes == sorted(sizes, reverse=True)


def test_the_order_of_visits_does_not_matter_even_at_one_time(assign):
    patient = copy.deepcopy(PATIENTS[4])
    repeats = zip((0.1, 0.7, 30.3), ("none", "marked", "slight"), strict=True)
    patient["visits"] += [{"time": 0, "values": {"bili": bili, "edema": edema}} for bili, edema in repeats]
    expected = assign(patient)
    for seed in range(10):
        random.Random(seed).shuffle(patient["visits"])
        assert assign(patient) == expected


def test_a_seed_repeats_whatever_the_order_of_the_upload(method):
    first, again, other = (
        fit(read(patients, **CLINIC_OPTIONS), method=method, n_subtypes=3, seed=seed).content
        for patients, seed in ((PATIENTS, 1), (PATIENTS[::-1], 1), (PATIENTS[1:], 1))
    )
    assert first == again != other


def test_outcomes_sites_ids_and_ignored_columns_do_not_reach_the_model(method):
    changed = copy.deepcopy(PATIENTS)
    for number, patient in enumerate(changed):
        patient["id"] += "x"
        patient["record"] |= {"died": number % 2 == 0, "centre": f"site {number % 5}", "name": "other"}
        patient["visits"].append({"time": -50 - number, "values": {"score": number}})
    first, second = (fit(read(one, **CLINIC_OPTIONS), method=method, n_subtypes=3) for one in (PATIENTS, changed))
    assert first.content == second.content


def test_names_and_levels_match_whatever_their_case_and_spaces(assign):
    def shout(values):
        return {f" {k.upper()}": f"{v.upper()} " if isinstance(v, str) else v for k, v in values.items()}

    patient = PATIENTS[5]
    visits = [
        {"time": visit["time"], "values": shout(visit["values"]), "codes": [code.lower() for code in visit["codes"]]}
        for visit in patient["visits"]
    ]
    assert assign({"id": patient["id"], "record": shout(patient["record"]), "visits": visits}) == assign(patient)


@pytest.mark.parametrize(("name", "zero"), [("age", 0), ("smoker", False)])
def test_a_missing_value_is_not_zero(assign, name, zero):
    absent, null, nought = ({"record": {"sex": "f"} | more} for more in ({}, {name: None}, {name: zero}))
    assert assign(absent) == assign(null)
    assert assign(absent)["embedding"] != assign(nought)["embedding"]


@pytest.mark.parametrize(
    "patient", [{}, {"record": {"age": None, "died": True}}, {"visits": [{"time": 3}]}, {"codes": [], "visits": None}]
)
def test_no_data_gives_no_subtype(assign, patient):
    answer = assign(patient)
    assert (answer["subtype"], answer["confidence"], answer["flags"]) == (None, None, ["no_data"])


def test_a_lone_no_is_data(assign):
    assert assign({"record": {"smoker": False}})["subtype"] is not None


@pytest.mark.parametrize(
    ("change", "flag"),
    [
        ({"shoe": 44}, "unknown_features"),
        ({"sex": "x"}, "unknown_levels"),
        ({"age": 1e300}, "out_of_distribution"),
        ({"age": -1}, "out_of_distribution"),
    ],
)
def test_oddities_are_flagged_and_answered(assign, change, flag):
    assert flag not in assign(PATIENTS[1])["flags"]
    answer = assign(PATIENTS[1] | {"record": PATIENTS[1]["record"] | change})
    assert flag in answer["flags"]
    assert answer["subtype"] is not None


@pytest.mark.parametrize(
    ("patient", "message"),
    [
        ({"record": {"age": math.nan}}, r"record\.age: must be a finite number"),
        ({"record": {"age": 10**400}}, r"record\.age: must be a finite number"),
        ({"record": {"age": "inf"}}, r"record\.age: must be a finite number"),
        ({"record": {"age": True}}, r"record\.age: must be a finite number"),
        ({"record": {"smoker": 2}}, r"record\.smoker: must be yes or no"),
        ({"record": {"sex": ["f"]}}, r"record\.sex: must be a number, text"),
        ({"visits": [{"time": 0}, {"time": 1, "values": {"bili": "high"}}]}, r"visits\[1\]\.values\.bili: must be"),
        ({"visits": [{"time": "2024-01-02"}]}, r"visits\[0\]\.time: is a date, but times here are numbers"),
        ({"visits": [{"time": math.inf}]}, r"visits\[0\]\.time: must be a number"),
        ({"visits": [{"values": {}}]}, r"visits\[0\]\.time: Field required"),
        ({"visit": []}, "visit: unknown field"),
    ],
)
def test_bad_json_is_refused_by_place_and_does_not_fail_a_batch(trained, assign, patient, message):
    with pytest.raises(InputError, match=message):
        assign(patient)
    bad, good = assign_each(trained.pipeline, "m", [patient, PATIENTS[0]])
    assert (bad["subtype"], bad["flags"], good) == (None, ["invalid"], assign(PATIENTS[0]))


numbers = st.floats(allow_nan=False, allow_infinity=False)
visits = st.fixed_dictionaries(
    {"time": st.floats(-1e15, 1e15), "values": st.dictionaries(st.sampled_from(["bili", "albumin", "stage"]), numbers)}
)


@settings(max_examples=60)
@given(age=numbers, visits=st.lists(visits, max_size=5))
def test_any_finite_patient_gets_a_finite_answer(trained, age, visits):
    answer = assign_one(trained.pipeline, "m", {"record": {"age": age}, "visits": visits})
    assert all(map(math.isfinite, [answer["confidence"], *answer["distances"], *answer["embedding"]]))


def test_imputing_fills_each_type_and_changes_nothing_that_was_sent(trained):
    for patient, (edema, low, high) in ((PATIENTS[3], ("none", 0.5, 1.8)), (PATIENTS[5], ("marked", 4, 12))):
        sent = copy.deepcopy(patient)
        sent["record"] = {"AGE": patient["record"]["age"], "Smoker": None}
        sent["visits"][1]["values"] = {"albumin": 3.9}
        (filled,) = impute(trained.pipeline, [copy.deepcopy(sent)])
        assert set(filled["record"]) == {"AGE", "Smoker", "sex"}
        assert (filled["record"]["AGE"], filled["record"]["Smoker"]) == (patient["record"]["age"], False)
        values = filled["visits"][1]["values"]
        assert (values["albumin"], values["edema"], type(values["stage"])) == (3.9, edema, int)
        assert low < values["bili"] < high
        assert [visit["codes"] for visit in filled["visits"]] == [visit["codes"] for visit in sent["visits"]]


@pytest.mark.parametrize(
    "upload",
    [
        "a,b,c,d\n" + "".join(f"{i % 2 * 5 + i / 50},7,same,{'1.5' if i == 0 else ''}\n" for i in range(30)),
        "patient_id,time,code\n" + "".join(f"{i},{t},C{i % 2}\n" for i in range(30) for t in range(1 + i % 3)),
        "patient_id,code\n" + "".join(f"{i},C{i % 2}\n{i},D{i % 5}\n" for i in range(30)),
        "patient_id,time,x\n" + "".join(f"{i},2024-01-{i + 1:02},{i % 2 * 5 + i / 50}\n" for i in range(30)),
    ],
    ids=["constant columns", "codes at visits", "static codes", "one dated visit"],
)
def test_a_method_takes_any_layout(method, upload):
    dataset = read(upload)
    trained = fit(dataset, method=method, n_subtypes=2)
    answers = assign_cohort(trained.pipeline, "m", [dataset.cohort])
    assert [answer["subtype"] for answer in answers] == trained.members["subtype"].to_list()
    assert set(trained.members["subtype"]) == {0, 1}


def test_a_value_that_never_changes_between_visits_may_stand_in_the_record(method):
    rows = (f"{i},{t},{'fm'[i % 2]},{i % 2 + t / 9 + i / 99}\n" for i in range(30) for t in range(3))
    pipeline = fit(read("patient_id,time,sex,x\n" + "".join(rows)), method=method, n_subtypes=2).pipeline
    in_record = {"record": {"sex": "m"}, "visits": [{"time": t, "values": {"x": 0.5}} for t in (0, 1)]}
    in_visits = {"visits": [{"time": t, "values": {"x": 0.5, "sex": "m"}} for t in (0, 1)]}
    assert assign_one(pipeline, "m", in_record) == assign_one(pipeline, "m", in_visits)


@pytest.mark.parametrize(("upload", "n_subtypes"), [("a,b\n1.5,2\n2.5,1\n3.5,9\n", 4), ("a,b\n" + "1.5,2\n" * 20, 2)])
def test_an_impossible_number_of_subtypes_is_refused(method, upload, n_subtypes):
    with pytest.raises(ModelError, match=r"subtypes|the same value for all"):
        fit(read(upload), method=method, n_subtypes=n_subtypes, params={})


def test_a_damaged_model_file_is_refused(trained):
    flipped = bytearray(trained.content)
    flipped[-40] ^= 1
    for content in (bytes(flipped), trained.content[:-9], b"", b"patient_id\n1\n"):
        with pytest.raises(InputError, match=r"corrupt|not a phenoserve model"):
            Pipeline.from_bytes(content)
