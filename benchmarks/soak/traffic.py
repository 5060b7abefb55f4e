"""What the callers send, and what must be true of it afterwards."""

import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import httpx
import orjson
import polars as pl

from benchmarks.simulators import Simulation, simulate
from benchmarks.soak.audit import Answered
from tests.support.service import Json, Service, wait_for

JOB = {"method": "glrm", "n_subtypes": 3, "params": {"rank": 3, "penalty": 1, "max_sweeps": 1500, "tolerance": 0}}

_LOOKUPS_A_SECOND = 50
_SETTLING_SECONDS = 300
_ALL = {"limit": 10_000}


class Traffic:
    """The steady server is never killed. Every other request goes to the doomed one."""

    def __init__(self, steady: Service, doomed_url: str, seconds: float) -> None:
        self.steady, self.seconds = steady, seconds
        self.doomed = Service(base_url=doomed_url, headers=steady.headers, timeout=120, trust_env=False)
        self.counts = Counter[str]()
        self.answered: list[Answered] = []
        self._jobs: list[str] = []
        self._models_of = Counter[str]()
        self._erased: set[str] = set()

        self._cohort = simulate(Simulation(patients=300, features=10)).frame
        dataset = steady.upload(self._cohort)
        self._model, self._patients = steady.train(dataset, **JOB), steady.patients(dataset, 50)
        self._checksum = steady.call("GET", self._model)["checksum"]
        steady.await_verdict(self._model)
        self._answers = [steady.call("POST", f"{self._model}/assign", patient) for patient in self._patients]

        # Erasures have patients of their own, or they would change the jobs' models.
        registry = simulate(Simulation(patients=3000, features=10)).frame
        self._registry_ids = [f"e{number}" for number in range(len(registry))]
        self._registry = steady.upload(registry.with_columns(patient_id=pl.Series(self._registry_ids)))
        self._assignment = steady.submit(self._registry, kind="assign", model_id=self._model.rpartition("/")[2])
        steady.ended(self._assignment, "succeeded")
        self._n_earlier_jobs = len(self.job_states())
        self.started = time.monotonic()

    def ticks(self, count: int) -> Iterator[int]:
        """Evenly over the run. On a machine that cannot keep up, the last ones are left out."""
        for tick in range(count):
            if time.monotonic() > self.started + self.seconds:
                return
            time.sleep(max(self.started + self.seconds * (tick + 0.5) / count - time.monotonic(), 0))
            yield tick

    def look_up(self) -> None:
        for tick in self.ticks(int(self.seconds * _LOOKUPS_A_SECOND)):
            own = tick // 2 % len(self._patients)
            self.counts["Lookups"] += 1
            if response := self._ask(tick, "assign", self._patients[own], 1):
                self.counts["Wrong answers"] += response.json() != self._answers[own]

    def send_batches(self, count: int, size: int) -> None:
        patients = [self._patients[number % len(self._patients)] | {"id": f"b{number}"} for number in range(size)]
        expected = [self._answers[number % len(self._answers)]["subtype"] for number in range(size)]
        for tick in self.ticks(count):
            self.counts["Batches"] += 1
            if response := self._ask(tick, "assign-batch", {"patients": patients}, size):
                assignments = orjson.loads(response.content)["assignments"]
                self.counts["Wrong answers"] += [one["subtype"] for one in assignments] != expected

    def erase(self, count: int) -> None:
        for tick in self.ticks(count):
            self.counts["Erasures"] += 1
            if self._post(tick, "/v1/erasures", {"patient_ids": [self._registry_ids[tick]]}):
                self._erased.add(self._registry_ids[tick])

    def train(self, count: int) -> None:
        for tick in self.ticks(count):
            self.submit(tick)
            self._collect()

    def submit(self, tick: int) -> None:
        """Each job has a new copy of the cohort, or it would reuse the first one's encoder and end at once."""
        body = {"dataset_id": self.steady.upload(self._cohort)["id"], **JOB}
        if response := self._post(tick, "/v1/jobs", body, {"Idempotency-Key": uuid.uuid4().hex}):
            self._jobs.append(response.json()["id"])

    def settle(self) -> None:
        with suppress(TimeoutError):
            wait_for(lambda: not self._n_unfinished(), _SETTLING_SECONDS)
        self._collect()
        jobs = self.job_states()[: -self._n_earlier_jobs]
        self.counts["Jobs"] = len(self._jobs)
        self.counts["Jobs interrupted"] = sum(job["attempt"] > 1 for job in jobs)
        self.counts["Jobs lost"] = sum(self._models_of[job] == 0 for job in self._jobs)
        self.counts["Jobs doubled"] = sum(count > 1 for count in self._models_of.values()) + len(jobs) - len(self._jobs)
        self.counts["Jobs or erasures stuck"] = self._n_unfinished()
        stored = {one["id"] for one in self.steady.patients(self._registry)}
        assigned = {one["patient_id"] for one in self.steady.call("GET", f"{self._assignment}/result")["assignments"]}
        expected = set(self._registry_ids) - self._erased
        self.counts["Patients wrongly kept or erased"] = len((stored ^ expected) | (assigned ^ expected))

    def _post(self, tick: int, path: str, body: Json, headers: Json | None = None) -> httpx.Response | None:
        """As a load balancer would: a request whose server dies goes to the other one."""
        request: dict[str, Any] = {
            "content": orjson.dumps(body),
            "headers": {"Content-Type": "application/json"} | (headers or {}),
        }
        try:
            response = (self.doomed, self.steady)[tick % 2].post(path, **request)
        except httpx.TransportError:
            response = self.steady.post(path, **request)
        self.counts["Requests refused"] += response.is_error
        return None if response.is_error else response

    def _ask(self, tick: int, route: str, body: Json, n_patients: int) -> httpx.Response | None:
        if response := self._post(tick, f"{self._model}/{route}", body):
            received_at, by_doomed = time.monotonic(), response.url.port == self.doomed.base_url.port
            sent_at = received_at - response.elapsed.total_seconds()
            self.answered.append(
                Answered(response.headers["X-Request-ID"], n_patients, sent_at, received_at, by_doomed)
            )
        return response

    def _collect(self) -> None:
        """Every job asks for the same model. Deleting it also spares its report."""
        for model in self.steady.call("GET", "/v1/models", params=_ALL)["models"]:
            if not self._model.endswith(model["id"]):
                self._models_of[model["job_id"]] += 1
                self.counts["Wrong models"] += model["checksum"] != self._checksum
                self.steady.call("DELETE", f"/v1/models/{model['id']}")
                self.steady.call("DELETE", f"/v1/datasets/{model['dataset_id']}")

    def job_states(self) -> list[Json]:
        return list(self.steady.call("GET", "/v1/jobs", params=_ALL)["jobs"])

    def _n_unfinished(self) -> int:
        work = self.job_states() + self.steady.call("GET", "/v1/erasures", params=_ALL)["erasures"]
        return sum(one["status"] in ("queued", "running", "pending") for one in work)
