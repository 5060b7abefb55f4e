"""Killing the doomed server once it answers, and the doomed worker once it is in the middle of a job."""

import os
import random
import re
import signal
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from subprocess import Popen

import psutil

from benchmarks.soak.traffic import Traffic
from tests.support.service import launched, wait_for

_VICTIMS = ("trainer", "API", "worker", "trainer", "API")
# Only a first attempt, since a job that is killed three times rightly fails.
_JOB_STARTED = re.compile(r"Job (\w+) \(train\) started, attempt 1\b")
_PATIENCE_SECONDS = 40
_MOST_WAITING_JOBS = 2  # one for each worker


class Killer:
    def __init__(self, traffic: Traffic, folder: Path) -> None:
        self._traffic, self._folder = traffic, folder
        port = str(traffic.doomed.base_url.port)
        self._commands = {"API": ["serve", "--no-worker", "--port", port], "worker": ["worker"]}
        self._stacks = {name: ExitStack() for name in self._commands}
        self._processes: dict[str, Popen[bytes]] = {}
        self._rng = random.Random(0)
        self.api_killed_at: list[float] = []
        for name in self._commands:
            self._start(name)

    def close(self) -> None:
        """The server is stopped in order, which must lose no audit entry."""
        try:
            self._processes["API"].terminate()
            self._processes["API"].wait(_PATIENCE_SECONDS)
        finally:
            for stack in self._stacks.values():
                stack.close()

    def kill_at_random(self, count: int) -> None:
        """With SIGKILL: the API server, the whole worker, or only the process that trains."""
        for tick in self._traffic.ticks(count):
            victim = _VICTIMS[tick % len(_VICTIMS)]
            with suppress(TimeoutError):  # the counts show a kill that was left out
                wait_for(self._api_answers if victim == "API" else self._is_training, _PATIENCE_SECONDS)
                time.sleep(self._rng.uniform(0.5, 2) if victim == "API" else self._rng.uniform(0, 0.2))
                self._kill(victim)

    def _kill(self, victim: str) -> None:
        if victim == "trainer":
            trainer_of(self._processes["worker"].pid).kill()
        else:
            os.killpg(self._processes[victim].pid, signal.SIGKILL)
            self._stacks[victim].close()
            if victim == "API":
                self.api_killed_at.append(time.monotonic())
            self._start(victim)
        self._traffic.counts["Kills of the API" if victim == "API" else "Kills of a worker or its trainer"] += 1
        if victim != "API":
            os.truncate(self._folder / "log.txt", 0)  # its jobs are no longer running

    def _start(self, name: str) -> None:
        process = launched(self._folder, self._commands[name], self._traffic.steady.settings)
        self._processes[name] = self._stacks[name].enter_context(process)

    def _api_answers(self) -> bool:
        return self._traffic.doomed.get("/readyz").is_success

    def _is_training(self) -> bool:
        """If it is not, this sees to it that there is a job for it to take."""
        active = {job["id"]: job for job in self._traffic.job_states() if job["status"] in ("queued", "running")}
        for job_id in _JOB_STARTED.findall((self._folder / "log.txt").read_text()):
            if (job := active.get(job_id)) and job["attempt"] == 1 and job["progress"] < 0.5:
                return True
        if sum(job["attempt"] == 0 or job["status"] == "running" for job in active.values()) < _MOST_WAITING_JOBS:
            self._traffic.submit(1)
        return False


def trainer_of(pid: int) -> psutil.Process:
    mains = [child for child in psutil.Process(pid).children() if child.cmdline()[-1:] == ["training"]]
    return max((child for main in mains for child in main.children()), key=lambda one: one.memory_info().rss)
