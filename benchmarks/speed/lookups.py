"""Lookups a second, their slowest 1% while a job trains, and the batch of a stored dataset."""

import io
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import httpx

from benchmarks.simulators import Simulation, simulate
from benchmarks.speed import Ratio
from benchmarks.speed.eager_service import FEATURES
from benchmarks.timing import slowest_percent, timed
from tests.support.service import Json, Service, free_port, wait_for

_SECONDS, _VISITS, _STORED = 5, 25, 100_000
_SHARE_OF_NO_MODEL = 0.8


class Lookup(NamedTuple):
    """Of one patient with 25 visits of 16 measures, under a key whose rate is checked."""

    service: Service
    dataset: Json
    body: str
    headers: dict[str, str]

    @classmethod
    def prepare(cls, service: Service) -> "Lookup":
        dataset = upload_visits(service, 1000)
        body = json.dumps(next(patient for patient in service.patients(dataset) if len(patient["visits"]) == _VISITS))
        key = service.call("POST", "/v1/keys", {"name": "benchmark", "scope": "lookup"})["key"]
        return cls(service, dataset, body, {"Authorization": f"Bearer {key}", "Content-Type": "application/json"})

    def train(self, **job: Any) -> str:
        model = self.service.train(self.dataset, n_subtypes=4, **job)
        self.service.report(model)  # so that the worker is idle
        return model

    def rate(self, address: str) -> float:
        """A second, on 16 connections. `address` may be a path of the service."""
        url, script = str(self.service.base_url.join(address)), self.service.folder / "post.lua"
        settings = (f"wrk.headers[{json.dumps(name)}] = {json.dumps(value)}" for name, value in self.headers.items())
        script.write_text("\n".join(['wrk.method = "POST"', f"wrk.body = [==[{self.body}]==]", *settings]))
        wait_for(
            lambda: httpx.post(url, content=self.body, headers=self.headers, trust_env=False).raise_for_status(), 60
        )
        output = subprocess.check_output(["wrk", "-t1", "-c16", f"-d{_SECONDS}", "-s", script, url], text=True)
        if "Non-2xx" in output:
            raise RuntimeError(output)
        return float(re.findall(r"Requests/sec: +([\d.]+)", output)[0])

    def slowest_percent(self, path: str) -> float:
        end = time.monotonic() + 2 * _SECONDS
        return slowest_percent(self.service, path, self.body.encode(), self.headers, lambda: time.monotonic() > end)


def upload_visits(service: Service, n_patients: int) -> Json:
    return service.upload(simulate(Simulation("visits", patients=n_patients, features=FEATURES, visits=_VISITS)).frame)


def batch_seconds(service: Service, model: str, batch: Json) -> float:
    """The faster of two, since the first waits for a child process to start."""
    body, path = json.dumps(batch).encode(), f"{model}/assign-batch"
    return min(timed(lambda: service.post(path, content=io.BytesIO(body)).raise_for_status())[0] for _ in range(2))


def ratios(service: Service) -> Iterator[Ratio]:
    lookup = Lookup.prepare(service)
    plain, with_view = (f"{lookup.train(params={'view': view})}/assign" for view in ("encoder", "change"))
    ours = {"Lookups a second": lookup.rate(plain), "The same, of a model with a view": lookup.rate(with_view)}
    eager, empty = _peer_rates(lookup)
    for work, rate in ours.items():
        beside, share = f"FastAPI with no model {empty:,.0f}", rate / empty
        yield Ratio(work, f"{rate:,.0f}", beside, share, f"{_SHARE_OF_NO_MODEL}", share >= _SHARE_OF_NO_MODEL)
    rate = ours["Lookups a second"]
    yield Ratio("Lookups a second", f"{rate:,.0f}", f"eager PyTorch {eager:,.0f}", rate / eager, "5", rate >= 5 * eager)

    idle = lookup.slowest_percent(plain)
    job = service.submit(lookup.dataset, params={"epochs": 10_000, "validation_share": 0})
    wait_for(lambda: service.call("GET", job)["progress"] > 0.05)
    busy = lookup.slowest_percent(plain)
    service.call("POST", f"{job}/cancel")
    yield Ratio(
        "Slowest 1% while training", f"{busy:.1f} ms", f"idle {idle:.1f} ms", busy / idle, "≤ 3", busy <= 3 * idle
    )


def stored_batch(service: Service) -> Iterator[Ratio]:
    lookup = Lookup.prepare(service)
    model = lookup.train()
    single, many = lookup.rate(f"{model}/assign"), upload_visits(service, _STORED)
    rate = _STORED / batch_seconds(service, model, {"dataset_id": many["id"]})
    service.call("DELETE", f"/v1/datasets/{many['id']}")
    work = f"Batch of {_STORED:,} stored, patients a second"
    yield Ratio(work, f"{rate:,.0f}", f"single {single:,.0f}", rate / single, "5", rate >= 5 * single)


def _peer_rates(lookup: Lookup) -> tuple[float, float]:
    """With its model, and without."""
    port = free_port()
    command = ["-m", "uvicorn", "benchmarks.speed.eager_service:app", "--port", str(port), "--log-level", "error"]
    with subprocess.Popen([sys.executable, *command, "--no-access-log"]) as peer:
        try:
            return lookup.rate(f"http://127.0.0.1:{port}/assign"), lookup.rate(f"http://127.0.0.1:{port}/nothing")
        finally:
            peer.terminate()
