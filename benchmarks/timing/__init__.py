"""How long each feature takes through HTTP, Python, the command line and the pages, on generated and public cohorts."""

import http.client
import os
import subprocess
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from statistics import median
from typing import Any, TypeVar

import numpy as np

from app.collector import collection_paused
from tests.support.service import COMMAND, Service

Result = TypeVar("Result")
Times = dict[str, float]

_STEADY_RATE = 200


def timed(work: Callable[[], Result]) -> tuple[float, Result]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def usual_milliseconds(work: Callable[[Any], Any], inputs: Iterable[Any]) -> float:
    return 1000 * median(timed(partial(work, one))[0] for one in inputs)


@collection_paused()  # or a collection over this process's own cohorts would count as the server's delay
def slowest_percent(
    service: Service, path: str, body: bytes, headers: dict[str, str], is_over: Callable[[], bool]
) -> float:
    """In milliseconds from when each request was due, so that a stall counts for all that it holds up."""
    delays: list[float] = []
    started = time.perf_counter()
    with closing(http.client.HTTPConnection("127.0.0.1", service.base_url.port)) as connection:
        while not is_over():
            due = started + len(delays) / _STEADY_RATE
            time.sleep(max(due - time.perf_counter(), 0))
            connection.request("POST", path, body, headers)
            response = connection.getresponse()
            response.read()
            delays.append(time.perf_counter() - due)
            if response.status != 200:
                raise RuntimeError(f"A lookup was answered with {response.status}")
    return 1000 * float(np.quantile(delays, 0.99))


def command_seconds(*arguments: Any, **environment: str) -> float:
    run = partial(subprocess.run, env=os.environ | environment, check=True, capture_output=True)
    return timed(partial(run, [COMMAND, *arguments]))[0]
