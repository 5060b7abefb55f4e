"""The time and the peak memory of a command, or of work that a service does."""

import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from subprocess import DEVNULL
from typing import Any

import psutil

from benchmarks.timing import timed
from tests.support.service import COMMAND

_PEAK = (
    "import resource, subprocess, sys; subprocess.check_call(sys.argv[1:]);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def fit_file(folder: Path, file: Path, n_subtypes: int) -> tuple[float, float]:
    """The seconds and gigabytes of `phenoserve fit`."""
    command = [COMMAND, "fit", str(file), "--out", str(folder / "model"), "--n-subtypes", str(n_subtypes)]
    # A child's peak would start at that of this process, so a small one stands between them.
    seconds, peak = timed(lambda: subprocess.check_output([sys.executable, "-c", _PEAK, *command], stderr=DEVNULL))
    return seconds, int(peak) * 1024 / 1e9


def with_peak(work: Callable[[], Any], *commands: subprocess.Popen[bytes]) -> tuple[float, float, Any]:
    """Seconds, and the gigabytes of the largest process that these commands had meanwhile."""
    peak = [0]
    done = threading.Event()
    roots = [psutil.Process(command.pid) for command in commands]

    def watch() -> None:
        for turn in count():
            with suppress(psutil.NoSuchProcess):
                if turn % 20 == 0:  # looking for children costs far more than asking their size
                    processes = [one for root in roots for one in (root, *root.children(recursive=True))]
                peak[0] = max(peak[0], *(process.memory_info().rss for process in processes))
            if done.wait(0.05):
                return

    (watcher := threading.Thread(target=watch)).start()
    try:
        seconds, result = timed(work)
    finally:
        done.set()
        watcher.join()
    return seconds, peak[0] / 1e9, result


def verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"
