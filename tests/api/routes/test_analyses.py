"""The analyses of both papers, through jobs and routes."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from tests.support.samples import clinic_patients

NEW = clinic_patients(12, seed=1)
KINDS = [number % 3 for number in range(12)]


def test_targets_of_every_kind_are_predicted(service):
    patients = clinic_patients(150)
    for number, patient in enumerate(patients):
        patient["record"] |= {"class": "abc"[number % 3], "cost": 1000.5 + 500 * (number % 3) + number / 10}
    targets = ["died", "class", "cost", "score"]
    dataset = service.call("POST", "/v1/datasets", {"patients": patients, "outcomes": targets})
    model = service.train(dataset, targets=["DIED", *targets[1:]])
    *predictions, empty = service.call("POST", f"{model}/predict", {"patients": [*NEW, {}]})["predictions"]
    for patient, kind, prediction in zip(NEW, KINDS, predictions, strict=True):
        values = prediction["values"]
        assert (prediction["patient_id"], values["died"] > 0.5) == (patient["id"], kind == 2)
        assert max(values["class"], key=values["class"].get) == "abc"[kind]
        assert values["cost"] == pytest.approx(1007 + 500 * kind, abs=200)
        assert [one["time"] for one in values["score"]] == [visit["time"] for visit in patient["visits"]]
        assert np.mean([one["value"] for one in values["score"]]) == pytest.approx(10 * kind + 3, abs=5)
    assert (empty["values"], empty["flags"]) == (dict.fromkeys(targets), ["no_data"])
    (odd,) = service.call("POST", f"{model}/predict", {"patients": [{"record": {"agee": 1, "age": 3000}}]})[
        "predictions"
    ]
    assert odd["flags"] == ["out_of_distribution", "unknown_features"]
    shortened = NEW[0] | {"visits": NEW[0]["visits"][:2]}
    (early,) = service.call("POST", f"{model}/predict", {"patients": [shortened]})["predictions"]
    assert early["values"]["score"] == predictions[0]["values"]["score"][:2]
    assert service.post(f"{model}/assign", json=NEW[0]).status_code == 409


@pytest.mark.parametrize(
    "job",
    [
        {"targets": ["score"], "params": {"target_use": "guide", "autoencoder": "paper"}},
        {"params": {"cell": "mf2", "hidden_sizes": [12, 6], "clustering": "ward"}},
        {"method": "glrm", "params": {"rank": 3, "losses": {"bili": "huber"}, "x_regularizer": "non_negative"}},
    ],
    ids=["guided", "another cell", "another loss"],
)
def test_the_papers_options_subtype_new_patients_without_targets(service, clinic, job):
    model = service.train(clinic, n_subtypes=3, **job)
    assert service.call("GET", model)["params"]["clustering"] in ("kmeans", "ward", "mixture")
    answers = service.call("POST", f"{model}/assign-batch", {"patients": NEW})["assignments"]
    assert adjusted_rand_score(KINDS, [answer["subtype"] for answer in answers]) > 0.4


def test_cross_validation_sets_each_rank_beside_pca(service, clinic):
    result = service.result(clinic, kind="cross_validate", params={"ranks": [1, 2], "penalties": [4]})
    scores = {(one["method"], one["rank"]): one for one in result["scores"]}
    assert set(scores) == {(method, rank) for method in ("glrm", "pca") for rank in (1, 2)}
    assert len(scores["glrm", 2]["test_errors"]) == 5
    assert scores["glrm", 2]["test_error"] < 1


def test_centroids_are_readable_in_the_original_columns(service, model):
    factors = service.call("GET", f"{model}/factors")
    ages = next(one["values"] for one in factors["centroids"] if one["column"] == "age")
    assert sorted(ages) == pytest.approx([40, 55, 70], abs=4)
    assert len(factors["tree"]) == len(factors["features"]) - 1


def test_a_model_keeps_its_code_map(service):
    rows = b"".join(b"%d,%d,%s\n" % (i, t, b"A1 B1 A2 B2".split()[i % 2 + 2 * t]) for i in range(40) for t in (0, 1))
    dataset = service.upload(b"patient_id,time,code\n0,0,Z\n" + rows)
    code_map = service.send_files(b"code,group\nA1,a\nA2,a\nA3,a\nB1,b\nB2,b\n", path="/v1/code-maps").json()
    model = service.train(dataset, method="glrm", n_subtypes=2, code_map_id=code_map["id"])
    service.call("DELETE", f"/v1/code-maps/{code_map['id']}")
    assert service.call("GET", model)["code_map"] == {"mapped_codes": 4, "unmapped_codes": 1, "unmapped_events": 1}
    answer = service.call("POST", f"{model}/assign", {"visits": [{"time": t, "codes": ["A3"]} for t in (0, 1)]})
    assert (answer["subtype"], answer["confidence"]) == service.members(model).filter(patient_id="2").row(0)[1:]


def test_a_job_translates_and_rolls_up_codes(service):
    codes = (b"icd9cm:4019", b"icd9cm:25000", b"icd10cm:I10", b"icd10cm:E1122")
    dataset = service.upload(b"patient_id,code\n" + b"".join(b"%d,%s\n" % (i, codes[i % 4]) for i in range(48)))
    gem = service.send_files(b"4019  I10     10000\n25000 E119    10000\n", path="/v1/code-maps").json()
    assert gem["kinds"] == {"icd9cm": {"n_codes": 2, "n_groups": 2}}
    model = service.train(dataset, method="glrm", n_subtypes=2, code_map_id=gem["id"], roll_up="category")
    assert [one["name"] for one in service.call("GET", f"{model}/inputs")["record"]] == ["icd10cm:E11", "icd10cm:I10"]
