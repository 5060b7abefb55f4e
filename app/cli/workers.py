"""Keeps a Celery worker running for each queue, so that short work never waits behind training."""

import logging
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from subprocess import DEVNULL, PIPE

from app.cli.administration import prepare
from app.errors import UserError
from app.settings import Queue, Settings

_STOP_SECONDS = 10
_SILENT_SECONDS = 30
_logger = logging.getLogger(__name__)


def exit_on_sigterm() -> None:
    """By unwinding, so that the workers are stopped too."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))


def run_worker() -> None:
    exit_on_sigterm()
    prepare()
    with running_workers():
        threading.Event().wait()


def check_workers() -> None:
    for queue in set(Settings().queues):
        pulse = Settings().pulse_file(queue)
        if not pulse.exists() or time.time() - pulse.stat().st_mtime > _SILENT_SECONDS:
            raise UserError(f"The {queue} worker has not reached the database and the broker for {_SILENT_SECONDS} s")


@contextmanager
def running_workers() -> Iterator[None]:
    stopping = threading.Event()
    keepers = [threading.Thread(target=_keep, args=(queue, stopping)) for queue in set(Settings().queues)]
    for keeper in keepers:
        keeper.start()
    try:
        yield
    finally:
        stopping.set()
        for keeper in keepers:
            keeper.join()


def _keep(queue: Queue, stopping: threading.Event) -> None:
    while not stopping.is_set():
        with subprocess.Popen([sys.executable, "-P", "-m", "worker", queue], stdin=PIPE, stdout=DEVNULL) as process:
            while process.poll() is None and not stopping.wait(0.5):
                pass
            try:
                process.communicate(timeout=_STOP_SECONDS)  # closing its input asks it to stop
            except subprocess.TimeoutExpired:
                process.kill()
        if not stopping.wait(1):
            _logger.warning("The %s worker ended with status %d; starting another", queue, process.returncode)
