"""Two API servers and two workers, each in a folder of its own, that share only PostgreSQL and Redis."""

import json
import re
import socket
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

from benchmarks.simulators import Simulation, simulate
from tests.support.samples import CLINIC_OPTIONS, QUICK, clinic_patients
from tests.support.servers import Redis
from tests.support.service import free_port, launched, serving, wait_for

GLRM = {"method": "glrm", "params": QUICK["glrm"]}


@pytest.fixture(scope="module")
def machines(need, postgres, tmp_path_factory):
    need("redis-server")
    with ExitStack() as stack:
        settings = {
            "PHENOSERVE_DATABASE_URL": postgres.new_database(),
            "PHENOSERVE_BROKER_URL": stack.enter_context(Redis()).url,
            "PHENOSERVE_API_KEY": "shared by both",
            "PHENOSERVE_RATE_LIMIT": "3",
        }
        first = stack.enter_context(serving(tmp_path_factory.mktemp("api"), **settings))
        yield first, stack.enter_context(serving(tmp_path_factory.mktemp("api"), "--no-worker", **settings))


def test_parts_spread_over_two_workers_and_give_the_same_result(machines, tmp_path):
    service = machines[0]
    table = service.upload(simulate(Simulation(patients=21_000, features=4)).frame)
    clinic = service.call("POST", "/v1/datasets", {"patients": clinic_patients(), **CLINIC_OPTIONS})
    model = service.train(service.upload(simulate(Simulation(patients=200, features=4)).frame), n_subtypes=2, **GLRM)
    service.await_verdict(model)
    jobs = [
        (clinic, {"kind": "cross_validate", "params": {"ranks": [2], "penalties": [4], "folds": 8}}),
        (
            clinic,
            {
                "kind": "compare",
                "targets": ["died"],
                "params": {"repeats": 3, "cells": ["tlstm"], "training": {"epochs": 3}},
            },
        ),
        (table, {"kind": "assign", "model_id": model.rpartition("/")[2]}),
    ]
    alone = [service.result(dataset, **job) for dataset, job in jobs]
    assert [method["method"] for method in alone[1]["methods"]] == ["tlstm", "linear"]
    assert len(alone[2]["assignments"]) == 21_000
    with launched(tmp_path, ["worker"], service.settings):

        def both_took_part():
            assert [service.result(dataset, **job) for dataset, job in jobs] == alone
            return all(
                "(part) started" in log or "(cross_validate) started" in log
                for log in (service.log(), (tmp_path / "log.txt").read_text())
            )

        wait_for(both_took_part, 200)


def test_an_alias_moves_under_load_reaches_both_servers_and_can_be_undone(machines):
    first, second = machines
    dataset = first.call("POST", "/v1/datasets", {"patients": clinic_patients(), **CLINIC_OPTIONS})
    old, new = (first.train(dataset, n_subtypes=number, **GLRM).rpartition("/")[2] for number in (2, 3))
    first.call("PUT", "/v1/aliases/live", {"model_id": old})
    done = threading.Event()

    def answered_by(service):
        return service.call("POST", "/v1/models/live/assign", {"record": {"age": 50}})["model_id"]

    def load(service):
        return {answered_by(service) for _ in range(20_000) if not done.is_set()}

    with ThreadPoolExecutor(4) as pool:
        loads = pool.map(load, machines * 2)
        try:
            previous = first.call("PUT", "/v1/aliases/live", {"model_id": new})["previous_model_id"]
            assert answered_by(second) == new
            second.call("PUT", "/v1/aliases/live", {"model_id": previous})
            assert answered_by(first) == old
        finally:
            done.set()
    assert set().union(*loads) <= {old, new}


def test_a_key_has_a_rate_limit_and_the_operators_has_none(machines):
    first, second = machines
    headers = {"Authorization": f"Bearer {first.call('POST', '/v1/keys', {'name': 'busy', 'scope': 'train'})['key']}"}
    refusal = wait_for(lambda: (answer := second.get("/v1/aliases", headers=headers)).status_code == 429 and answer, 60)
    assert refusal.headers["Retry-After"] == "1"
    assert {second.get("/v1/aliases").status_code for _ in range(20)} == {200}


def test_metrics_count_requests_and_the_log_is_json_with_request_ids(machines):
    service = machines[1]
    request_id = service.get("/v1/models/absent").headers["X-Request-ID"]
    assert re.search(r'phenoserve_requests_total{route="read_model",status="404"} 1', service.call("GET", "/metrics"))
    lines = [json.loads(line) for line in service.log().splitlines()]
    assert [line["message"][:23] for line in lines if line.get("request_id") == request_id] == [
        "read_model answered 404"
    ]


def test_over_tls_a_request_in_flight_is_finished_after_sigterm(need, tmp_path):
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key", "-out", "cert"]
    subprocess.run(
        [need("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject],
        cwd=tmp_path,
        check=True,
        capture_output=True,
    )
    port, trust = free_port(), ssl.create_default_context(cafile=tmp_path / "cert")
    flags = ["serve", "--no-worker", "--workers", "2", "--port", str(port), "--tls-cert", "cert", "--tls-key", "key"]
    with launched(tmp_path, flags, {"PHENOSERVE_API_KEY": "key"}) as process:
        wait_for(lambda: httpx.get(f"https://127.0.0.1:{port}/readyz", verify=trust, trust_env=False).is_success, 120)
        with trust.wrap_socket(
            socket.create_connection(("127.0.0.1", port)), server_hostname="127.0.0.1"
        ) as connection:
            head = "Host: test\r\nAuthorization: Bearer key\r\nContent-Length: 8\r\nExpect: 100-continue"
            connection.sendall(f"POST /v1/datasets HTTP/1.1\r\n{head}\r\n\r\n".encode())
            assert connection.recv(99).startswith(b"HTTP/1.1 100")
            process.terminate()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(1.5)
            connection.sendall(b"x,y\n1,2\n")
            assert connection.recv(99).startswith(b"HTTP/1.1 201")
        assert process.wait(30) == 0
