"""Heavy requests are worked on in child processes, which change no answer and can fail alone."""

import asyncio
import gzip
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait

import psutil
import pytest

from app.api.serving import offload
from app.api.serving.bodies import LIGHT_BYTES
from app.api.serving.offload import Offloader
from app.errors import CrashedError
from tests.support.children import children_of, frozen_children, has_ended, needs_a_child
from tests.support.samples import clinic_patients
from tests.support.service import serving, wait_for

PATIENT = clinic_patients()[4]
PADDING = b" " * LIGHT_BYTES
BUNDLE = {
    "resourceType": "Bundle",
    "type": "collection",
    "entry": [{"resource": {"resourceType": "Patient", "id": "p"}}],
}


@pytest.mark.parametrize(
    ("route", "sent", "status"),
    [
        ("assign", PATIENT, 200),
        ("assign", BUNDLE, 200),
        ("assign", {"visits": [{"time": "soon"}]}, 422),
        ("explain", PATIENT, 200),
        ("assign-batch", {"patients": [PATIENT, 7]}, 200),
        ("impute", {"patients": [PATIENT, {}]}, 200),
        ("predict", {"patients": [PATIENT]}, 409),
    ],
)
def test_a_large_lookup_gets_a_small_ones_answer_from_a_child(service, model, route, sent, status):
    path, body = f"{model}/{route}", json.dumps(sent).encode()
    service.await_verdict(model)
    with frozen_children(service):
        small = service.post(path, content=body)
    large = needs_a_child(service, lambda: service.post(path, content=body + PADDING))
    assert (large.status_code, large.headers["content-type"]) == (status, small.headers["content-type"])
    assert large.content == small.content
    if status == 200 and route.startswith("assign"):
        assert f'"verdict":"{service.call("GET", model)["verdict"]}"' in large.text


def test_a_long_answer_arrives_whole_and_in_order(service, model):
    ids = [f"long-{number}" for number in range(2500)]
    answer = service.post(f"{model}/assign-batch", json={"patients": [PATIENT | {"id": one} for one in ids]})
    assert int(answer.headers["content-length"]) == len(answer.content) > 2 * LIGHT_BYTES
    assert [one["patient_id"] for one in answer.json()["assignments"]] == ids
    assert len(service.call("POST", "/v1/audit/search", {"patient_ids": ids[-1:]})["entries"]) == 1


def test_short_requests_that_ask_for_much_work_go_to_a_child(service, clinic, model):
    for method, path, request in [
        ("POST", f"{model}/assign-batch", {"json": {"dataset_id": clinic["id"]}}),
        ("POST", f"{model}/impute", {"json": {"patients": [{}] * 2001}}),
        ("GET", f"/v1/datasets/{clinic['id']}/patients?limit=10000", {}),
        ("GET", f"{model}/report/table?at=365", {}),
        ("POST", "/v1/datasets", {"content": gzip.compress(b"id,x\n1,1.5\n2,2.5\n")}),
        ("POST", "/v1/code-maps", {"content": gzip.compress(b"code,group\na,b\n")}),
    ]:
        assert needs_a_child(service, lambda: service.request(method, path, **request)).is_success  # noqa: B023


def test_a_childs_error_and_patients_reach_the_caller_and_the_audit_trail(service, model):
    missing = service.post(f"{model}/assign-batch", json={"dataset_id": "0" * 32})
    assert (missing.status_code, missing.json()["detail"]) == (404, "There is no such dataset")
    service.call("POST", f"{model}/assign", content=json.dumps(PATIENT | {"id": "offloaded"}).encode() + PADDING)
    (entry,) = service.call("POST", "/v1/audit/search", {"patient_ids": ["offloaded"]})["entries"]
    assert (entry["action"], entry["status"]) == ("assign_patient", 200)


def test_a_killed_child_costs_its_own_request(service, model):
    body = json.dumps(PATIENT).encode() + PADDING
    service.await_verdict(model)
    with frozen_children(service), ThreadPoolExecutor() as pool:
        doomed = pool.submit(service.post, f"{model}/assign", content=body)
        time.sleep(0.5)
        expected = service.call("POST", f"{model}/assign", PATIENT)
        killed = children_of(service.process.pid)
        for child in killed:
            child.kill()
    assert doomed.result().status_code == 503
    wait_for(lambda: all(map(has_ended, killed)), 30)  # until then, an idle one would be taken for alive
    assert service.call("POST", f"{model}/assign", content=body) == expected


def test_a_server_stops_although_an_upload_would_never_end(tmp_path):
    with serving(tmp_path, "--no-worker") as service, ThreadPoolExecutor() as pool, frozen_children(service):
        (child,) = children_of(service.process.pid)
        upload = pool.submit(service.post, "/v1/datasets", content=b"id,x\n1,1.5\n2,2.5\n")
        assert wait([upload], 1).not_done
        service.process.terminate()
        assert service.process.wait(60) == 0
        assert wait_for(lambda: has_ended(child), 30)
    assert upload.exception() or upload.result().is_server_error


def test_children_fail_alone_leak_no_message_and_end_when_abandoned_or_grown(monkeypatch, capfd):
    async def scenario():
        offloader = Offloader()
        pids = await asyncio.gather(*(offloader.run("lookups", os.getpid) for _ in range(2)))
        first, second = map(psutil.Process, pids)
        beside = asyncio.create_task(offloader.run("lookups", time.sleep, 0.3))
        with pytest.raises(CrashedError):
            await offloader.run("datasets", signal.raise_signal, signal.SIGKILL)
        await beside
        with pytest.raises(RuntimeError):
            await offloader.run("lookups", int, "48213.5")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(offloader.run("lookups", time.sleep, 1000), 0.1)
        monkeypatch.setattr(offload, "_MOST_IDLE_BYTES", 1 << 20)
        return first, second, await offloader.run("lookups", os.getpid)

    *earlier, grown = asyncio.run(scenario())
    wait_for(lambda: all(map(has_ended, earlier)) and not psutil.pid_exists(grown), 30)
    log = capfd.readouterr().err
    assert "ValueError" in log
    assert "48213.5" not in log


PARENT = """
import asyncio, os, time
from app.api.serving.offload import Offloader

async def main():
    offloader = Offloader()
    pid = await offloader.run("lookups", os.getpid)
    asyncio.get_running_loop().call_later(0.2, lambda: print(pid, flush=True))
    await offloader.run("lookups", time.sleep, 1000)

asyncio.run(main())
"""


def test_a_busy_child_ends_with_a_killed_parent():
    with subprocess.Popen([sys.executable, "-c", PARENT], stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    assert wait_for(lambda: has_ended(child), 30)
