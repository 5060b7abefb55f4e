import re

import httpx
import jsonschema
import psutil
import pytest

SECRET = "zq7731"


@pytest.fixture(scope="module")
def document(service):
    return service.call("GET", "/openapi.json")


def operations(document):
    return [(method, path, one) for path, methods in document["paths"].items() for method, one in methods.items()]


def test_it_listens_on_loopback_alone(service):
    family = [psutil.Process(service.process.pid), *psutil.Process(service.process.pid).children(recursive=True)]
    listening = [one.laddr.ip for process in family for one in process.net_connections() if one.status == "LISTEN"]
    assert listening == ["127.0.0.1"]


def test_every_route_needs_the_key(service, document):
    for method, path, _ in operations(document):
        for header in ("", "Bearer wrong", service.settings["PHENOSERVE_API_KEY"]):
            status = service.request(method, re.sub(r"{.*?}", "x", path), headers={"Authorization": header}).status_code
            assert (status == 401) == path.startswith(("/v1", "/cds-services", "/metrics")), (method, path)


def test_every_route_has_examples_that_fit_its_schemas(document):
    for method, path, operation in operations(document):
        bodies = [operation.get("requestBody", {}), *operation["responses"].values()]
        for media_type, content in (item for body in bodies for item in body.get("content", {}).items()):
            if media_type == "multipart/form-data":
                continue
            schema = content.get("schema", {})
            examples = [one["value"] for one in content.get("examples", {}).values()] + schema.get("examples", [])
            examples += [content["example"]] if "example" in content else []
            assert examples, (method, path, media_type)
            for example in examples:
                jsonschema.validate(example, schema | {"components": document["components"]})


def test_bad_requests_get_a_problem_store_nothing_and_leak_nothing(service, model):
    def stored():
        return len(service.call("GET", "/v1/datasets")["datasets"])

    before, csv = stored(), f"patient_id,time,x\n1,0,1\n1,{SECRET},2\n".encode()
    refusals = [
        (422, service.send_files(csv)),
        (422, service.send_files(b"x,y\n1,2\n", types={"x": "number"})),
        (422, service.post("/v1/datasets", files={"file": ("a.csv", b"x,y\n1,2\n")}, data={"outcomes": "y"})),
        (422, service.post("/v1/datasets", json={"patients": [{"record": {"x": 1.5}}, {"record": {"x": SECRET}}]})),
        (422, service.post("/v1/datasets", json={"patients": SECRET})),
        (422, service.post("/v1/datasets", content=b"")),
        (
            400,
            service.post("/v1/datasets", content=SECRET, headers={"Content-Type": "multipart/form-data; boundary=b"}),
        ),
        (422, service.post(f"{model}/assign", json={"record": {"age": SECRET}})),
        (422, service.post(f"{model}/assign", content=b'{"record": {"age": NaN}}')),
        (422, service.post(f"{model}/assign", content=f'{{"id": "{SECRET}'.encode())),
        (422, service.post(f"{model}/assign", content=b"[" * 100_000)),
        (422, service.post(f"{model}/assign-batch", json={})),
        (422, service.post(f"{model}/impute", json={"patients": [{"visits": [{"time": SECRET}]}]})),
        (409, service.post(f"{model}/predict", json={"patients": [{}]})),
        (413, service.post(f"{model}/explain", content=iter([b" " * (1 << 20)] * 17))),
        (
            422,
            service.post(
                "/v1/jobs", content=b'{"dataset_id": "\\ud800"}', headers={"Content-Type": "application/json"}
            ),
        ),
        (404, service.post("/v1/jobs", json={"dataset_id": SECRET})),
        (404, service.get("/v1/models/%00")),
        (404, service.get("/v1/nothing")),
        (405, service.put("/v1/datasets")),
    ]
    for number, (status, response) in enumerate(refusals):
        assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json"), number
        assert response.json()["detail"]
        assert SECRET not in response.text
    assert stored() == before
    assert SECRET not in service.log()


def test_a_huge_whole_number_comes_back_as_it_was_sent(service, model):
    (filled,) = service.call("POST", f"{model}/impute", {"patients": [{"record": {"age": 10**30}}]})["patients"]
    assert filled["record"]["age"] == 10**30


def test_a_large_bad_upload_fails_with_its_cause(service):
    response = service.send_files(b"patient_id,time,x\n" + b"1,0,1\n" * 1_500_000 + f"1,{SECRET},2\n".encode())
    failed = service.ended(response.headers["Location"], "failed")
    assert failed["error"].startswith("1.csv, row 1500002, column 'time'")
    assert SECRET not in failed["error"] + service.log()
    assert service.post("/v1/jobs", json={"dataset_id": failed["id"]}).status_code == 409


def test_a_body_that_announces_too_much_is_refused_unread(service):
    with httpx.Client(trust_env=False) as client:
        request = client.build_request("POST", service.base_url.join("/v1/jobs"), headers=service.headers)
        request.headers["Content-Length"], request.stream = str(1 << 25), httpx.ByteStream(b" " * (1 << 25))
        assert client.send(request).status_code == 413


def test_stored_files_are_their_owners_alone(service, model):
    data = service.folder / "data"
    assert {
        path.name: path.stat().st_mode & 0o077 for path in (data, *data.iterdir()) if path.stat().st_mode & 0o077
    } == {}
