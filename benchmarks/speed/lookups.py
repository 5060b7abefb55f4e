"""Lookups a second, their slowest 1% while a job trains, and batches."""

import io
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial

import httpx

from benchmarks.simulators import Simulation, simulate
from benchmarks.speed import Ratio
from benchmarks.timing import slowest_percent, timed
from tests.support.service import Service, free_port, wait_for

_SECONDS, _BATCH = 6, 100_000


def ratios(service: Service) -> Iterator[Ratio]:
    dataset = service.upload(simulate(Simulation("visits", patients=1000, features=16, visits=25)).frame)
    model = service.train(dataset, n_subtypes=4)
    service.report(model)
    body = json.dumps(next(patient for patient in service.patients(dataset) if len(patient["visits"]) == 25))
    key = service.call("POST", "/v1/keys", {"name": "benchmark", "scope": "lookup"})["key"]
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    settings = (f"wrk.headers[{json.dumps(name)}] = {json.dumps(value)}" for name, value in headers.items())
    script = service.folder / "post.lua"
    script.write_text("\n".join(['wrk.method = "POST"', f"wrk.body = [==[{body}]==]", *settings]))

    def rate(url: str) -> float:
        wait_for(lambda: httpx.post(url, content=body, headers=headers, trust_env=False).raise_for_status(), 60)
        output = subprocess.check_output(["wrk", "-t1", "-c16", f"-d{_SECONDS}", "-s", script, url], text=True)
        if "Non-2xx" in output:
            raise RuntimeError(output)
        return float(re.findall(r"Requests/sec: +([\d.]+)", output)[0])

    ours, port = rate(str(service.base_url.join(f"{model}/assign"))), free_port()
    command = ["-m", "uvicorn", "benchmarks.speed.eager_service:app", "--port", str(port), "--log-level", "error"]
    with subprocess.Popen([sys.executable, *command, "--no-access-log"]) as peer:
        try:
            eager, empty = (rate(f"http://127.0.0.1:{port}/{route}") for route in ("assign", "nothing"))
        finally:
            peer.terminate()
    beside = f"eager PyTorch {eager:,.0f} (no model: {empty:,.0f})"
    yield Ratio("Lookups a second", f"{ours:,.0f}", beside, ours / eager, "5", ours >= 5 * eager)

    idle = _slowest_percent(service, f"{model}/assign", body, headers)
    job = service.submit(dataset, params={"epochs": 10_000, "validation_share": 0})
    wait_for(lambda: service.call("GET", job)["progress"] > 0.05)
    busy = _slowest_percent(service, f"{model}/assign", body, headers)
    service.call("POST", f"{job}/cancel")
    yield Ratio(
        "Slowest 1% while training", f"{busy:.1f} ms", f"idle {idle:.1f} ms", busy / idle, "≤ 3", busy <= 3 * idle
    )

    many = service.upload(simulate(Simulation("visits", patients=_BATCH, features=16, visits=25)).frame)
    # As JSON, all of them would be over the limit on a request's size.
    some = json.dumps({"patients": service.patients(many, _BATCH // 10)})
    for work, size, sent in (
        (f"Batch of {_BATCH:,} stored", _BATCH, json.dumps({"dataset_id": many["id"]})),
        (f"Batch of {_BATCH // 10:,} sent as JSON", _BATCH // 10, some),
    ):
        seconds, answer = timed(partial(service.post, f"{model}/assign-batch", content=io.BytesIO(sent.encode())))
        answer.raise_for_status()
        gain = size / seconds / ours
        yield Ratio(f"{work}, patients a second", f"{size / seconds:,.0f}", f"single {ours:,.0f}", gain, "5", gain >= 5)
    service.call("DELETE", f"/v1/datasets/{many['id']}")


def _slowest_percent(service: Service, path: str, body: str, headers: dict[str, str]) -> float:
    end = time.monotonic() + 2 * _SECONDS
    return slowest_percent(service, path, body.encode(), headers, lambda: time.monotonic() > end)
