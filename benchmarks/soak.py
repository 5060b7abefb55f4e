"""Lookups and jobs without pause while processes are killed at random. It exits with 1 if anything went wrong.

python -m benchmarks.soak
"""

import os
import random
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import httpx
import psutil
import typer

from benchmarks.simulators import Simulation, simulate
from benchmarks.tables import print_table
from tests.support.servers import Postgres, Redis
from tests.support.service import Json, Service, free_port, launched, serving, wait_for

JOB = {"method": "glrm", "n_subtypes": 3, "params": {"rank": 3, "penalty": 1, "max_sweeps": 300, "tolerance": 0}}

_LOOKUPS_A_SECOND = 50
_SETTLING_SECONDS = 300


class Soak:
    """One API server and one worker are never killed, so that their memory can be watched."""

    def __init__(self, steady: Service, doomed_url: str, seconds: float) -> None:
        self.steady = steady
        self.seconds = seconds
        self.counts = Counter[str]()
        self.doomed = Service(base_url=doomed_url, headers=steady.headers, timeout=30, trust_env=False)
        self.dataset = steady.upload(simulate(Simulation(patients=300, features=10)).frame)
        self.model, self.patients = steady.train(self.dataset, **JOB), steady.patients(self.dataset, 50)
        self.checksum = steady.call("GET", self.model)["checksum"]
        steady.await_verdict(self.model)
        self.answers = [steady.call("POST", f"{self.model}/assign", patient) for patient in self.patients]
        self.started, self.jobs, self.models_of = time.monotonic(), list[str](), Counter[str]()

    def ticks(self, count: int) -> Iterator[int]:
        for tick in range(count):
            time.sleep(max(self.started + self.seconds * (tick + 0.5) / count - time.monotonic(), 0))
            yield tick

    def call_either(self, tick: int, path: str, body: Json, **request: Any) -> Any:
        """As a load balancer would: a request whose server dies goes to the other one."""
        with suppress(httpx.TransportError):
            return (self.doomed, self.steady)[tick % 2].call("POST", path, body, **request)
        return self.steady.call("POST", path, body, **request)

    def look_up(self) -> None:
        for tick in self.ticks(int(self.seconds * _LOOKUPS_A_SECOND)):
            own = tick // 2 % len(self.patients)
            self.counts["Lookups"] += 1
            self.counts["Wrong answers"] += (
                self.call_either(tick, f"{self.model}/assign", self.patients[own]) != self.answers[own]
            )

    def submit(self, count: int) -> None:
        for tick in self.ticks(count):
            body = {"dataset_id": self.dataset["id"], **JOB}
            self.jobs.append(self.call_either(tick, "/v1/jobs", body, headers={"Idempotency-Key": str(tick)})["id"])
            self.collect()

    def collect(self) -> None:
        """Every job asks for the same model. Deleting it also spares its report."""
        for model in self.steady.call("GET", "/v1/models")["models"]:
            if not self.model.endswith(model["id"]):
                self.models_of[model["job_id"]] += 1
                self.counts["Wrong models"] += model["checksum"] != self.checksum
                self.steady.call("DELETE", f"/v1/models/{model['id']}")

    def settle(self) -> None:
        def states() -> list[Json]:
            return list(self.steady.call("GET", "/v1/jobs", params={"limit": 10_000})["jobs"][:-1])

        with suppress(TimeoutError):
            wait_for(lambda: all(job["status"] not in ("queued", "running") for job in states()), _SETTLING_SECONDS)
        while len(self.steady.call("GET", "/v1/models")["models"]) > 1:
            self.collect()
        self.counts["Jobs"], jobs = len(self.jobs), states()
        self.counts["Jobs that were interrupted"] = sum(job["attempt"] > 1 for job in jobs)
        self.counts["Lost"] = sum(self.models_of[job] == 0 for job in self.jobs)
        self.counts["Doubled"] = sum(count > 1 for count in self.models_of.values()) + len(jobs) - len(self.jobs)
        self.counts["Stuck"] = sum(job["status"] in ("queued", "running") for job in jobs)


def kill_at_random(soak: Soak, count: int, starts: Mapping[str, Callable[[ExitStack], Any]]) -> None:
    """With SIGKILL: the API server, the whole worker, or only the process that trains."""
    rng = random.Random(0)
    stacks = {name: ExitStack() for name in starts}
    processes = {name: start(stacks[name]) for name, start in starts.items()}
    try:
        for _ in soak.ticks(count):
            time.sleep(rng.random() * soak.seconds / count / 2)
            victim = rng.choice(["API", "worker", "trainer", "trainer"])
            if victim == "trainer" and (trainer := _trainer(processes["worker"].pid)):
                trainer.kill()
            else:
                victim = "API" if victim == "API" else "worker"
                os.killpg(processes[victim].pid, signal.SIGKILL)
                stacks[victim].close()
                processes[victim] = starts[victim](stacks[victim])
            soak.counts["Kills"] += 1
    finally:
        for stack in stacks.values():
            stack.close()


def _trainer(pid: int) -> psutil.Process | None:
    mains = [child for child in psutil.Process(pid).children() if child.cmdline()[-1:] == ["training"]]
    return max(
        (child for main in mains for child in main.children()), key=lambda one: one.memory_info().rss, default=None
    )


def watch_memory(soak: Soak) -> list[tuple[float, float]]:
    """Megabytes of the steady API process, and of the steady process that trains."""
    api = psutil.Process(soak.steady.process.pid)
    processes = api, _trainer(api.pid) or api
    return [(processes[0].memory_info().rss / 1e6, processes[1].memory_info().rss / 1e6) for _ in soak.ticks(100)]


def main(seconds: float = 600, jobs: int = 200, kills: int = 50) -> None:
    with ExitStack() as stack:
        folder, port = Path(stack.enter_context(tempfile.TemporaryDirectory())), free_port()
        settings = {
            "PHENOSERVE_DATABASE_URL": stack.enter_context(Postgres()).new_database(),
            "PHENOSERVE_BROKER_URL": stack.enter_context(Redis()).url,
            "PHENOSERVE_LEASE_SECONDS": "5",
        }
        steady = stack.enter_context(serving(folder, **settings))
        commands = {"API": ["serve", "--no-worker", "--port", str(port)], "worker": ["worker"]}
        starts = {name: partial(_start, folder, command, steady.settings) for name, command in commands.items()}
        soak = Soak(steady, f"http://127.0.0.1:{port}", seconds)
        with ThreadPoolExecutor(4) as pool:
            memory = pool.submit(watch_memory, soak)
            work = [
                pool.submit(soak.look_up),
                pool.submit(soak.submit, jobs),
                pool.submit(kill_at_random, soak, kills, starts),
            ]
        for one in work:
            one.result()
        soak.settle()
    print_table(f"{seconds:.0f} seconds", ["", "Count"], sorted(soak.counts.items()))
    fifths = [
        [median(sample[process] for sample in memory.result()[i : i + 20]) for i in range(0, 100, 20)]
        for process in (0, 1)
    ]
    print_table("Memory in each fifth of the run, MB", ["", *"12345"], [["API", *fifths[0]], ["Trainer", *fifths[1]]])
    grew = any(own[-1] > 1.1 * own[1] for own in fifths)
    raise typer.Exit(
        grew or any(soak.counts[name] for name in ("Wrong answers", "Wrong models", "Lost", "Doubled", "Stuck"))
    )


def _start(folder: Path, command: list[str], settings: dict[str, str], stack: ExitStack) -> Any:
    return stack.enter_context(launched(folder, command, settings))


if __name__ == "__main__":
    typer.run(main)
