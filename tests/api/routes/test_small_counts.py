"""A lookup key learns nothing of a few patients, from a new model or from one of format 1."""

import gzip
import json
from pathlib import Path

from tests.support.markers import OPTIONS, marked_patients, markers_in, markers_in_file
from tests.support.samples import QUICK
from tests.support.service import serving

FORMAT_1 = Path(__file__).parents[2] / "store" / "format_1"
ASKED = {"record": {"age": 40}, "visits": [{"time": 1, "values": {"stage": 4}}]}


def lookup_key(service):
    key = service.call("POST", "/v1/keys", {"name": "ehr", "scope": "lookup"})["key"]
    return {"Authorization": f"Bearer {key}"}


def test_no_marker_or_small_size_reaches_a_lookup_key_or_the_export(service):
    patients = [one for number, one in enumerate(marked_patients(1)) if number % 3 < 2 or number < 21]
    dataset = service.call("POST", "/v1/datasets", {"patients": patients, **OPTIONS})
    model, key = service.train(dataset, method="glrm", n_subtypes=3, params=QUICK["glrm"]), lookup_key(service)
    calls = [("GET", "", None), ("GET", "/inputs", None), ("POST", "/impute", {"patients": [ASKED]})]
    calls += [("POST", route, ASKED) for route in ("/assign", "/explain")]
    answers = [service.call(method, model + route, body, headers=key) for method, route, body in calls]
    assert markers_in(json.dumps(answers)) == markers_in_file(service.get(f"{model}/export").content) == []
    assert service.call("GET", model)["subtypes"][2]["size"] == 7
    hidden = answers[0]["subtypes"][2]
    assert (hidden["size"], hidden["size_range"]["at_most"]) == (None, 10)


def test_a_model_of_format_1_shows_what_its_dataset_vouches_for(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "phenoserve.db").write_bytes(gzip.decompress((FORMAT_1 / "database.db.gz").read_bytes()))
    # Of its 150 patients, fewer than 60 have marked edema.
    with serving(tmp_path, "--no-worker", PHENOSERVE_COUNT_FLOOR="60") as service:
        model, key = "/v1/models/glrm", lookup_key(service)

        def edema(**request):
            inputs = service.call("GET", f"{model}/inputs", **request)["visits"]
            return next(one["levels"] for one in inputs if one["name"] == "edema")

        assert (edema(), edema(headers=key)) == (["marked", "none", "slight"], ["none"])
        sick = {"record": {"age": 70}, "visits": [{"time": 0, "values": {"stage": 4, "bili": 8}}]}
        (filled,) = service.call("POST", f"{model}/impute", {"patients": [sick]}, headers=key)["patients"]
        assert set(filled["visits"][0]["values"]) == {"stage", "bili", "albumin"}
        assert "dendrogram" in [one["name"] for one in service.call("GET", f"{model}/report")["pictures"]]
        service.call("DELETE", f"/v1/datasets/{service.call('GET', model)['dataset_id']}")
        assert service.get(f"{model}/inputs", headers=key).status_code == 403
