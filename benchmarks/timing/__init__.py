"""How long each feature takes through HTTP, the command line and the pages, on small and large generated cohorts."""

import subprocess
import time
from collections.abc import Callable, Iterable
from functools import partial
from statistics import median
from typing import Any, TypeVar

from tests.support.service import COMMAND

Result = TypeVar("Result")
Times = dict[str, float]


def timed(work: Callable[[], Result]) -> tuple[float, Result]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def usual_milliseconds(work: Callable[[Any], Any], inputs: Iterable[Any]) -> float:
    return 1000 * median(timed(partial(work, one))[0] for one in inputs)


def command_seconds(*arguments: Any) -> float:
    return timed(lambda: subprocess.run([COMMAND, *arguments], check=True, capture_output=True))[0]
