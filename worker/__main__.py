"""One Celery worker with one slot, for the queue named on the command line. `phenoserve worker` starts these."""

import os
import signal
import socket
import sys
import warnings
from threading import Thread
from typing import cast

from celery.exceptions import SecurityWarning
from kombu.transport.sqlalchemy import Transport

from app.logs import set_up_logs
from app.settings import Queue
from worker.sweeper import sweep_forever
from worker.tasks import broker, celery, database, settings

# Reports yield to training and to lookups, but keep a quarter of a core that they share. At 19 they would get 1%.
_REPORT_NICENESS = 5


def stop_with_parent() -> None:
    """The parent holds the other end of standard input, which closes however it ends."""
    os.read(sys.stdin.fileno(), 1)
    # Celery's cold shutdown hands a running job back. Without it, as on Windows, the job's lease runs out.
    os.kill(os.getpid(), getattr(signal, "SIGQUIT", signal.SIGTERM))


def main(queue: Queue) -> None:
    set_up_logs()
    if queue == "reports" and hasattr(os, "nice"):
        os.nice(_REPORT_NICENESS)
    warnings.simplefilter("ignore", SecurityWarning)  # it is about pickled messages, which are refused
    # A child process frees the pool's semaphores after a cold shutdown, and would warn that it does.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:semaphore_tracker")
    # As an option, this would be passed on to SQLAlchemy, which refuses it.
    Transport.polling_interval = 0.5 if queue == "reports" else 0.1
    Thread(target=stop_with_parent, daemon=True).start()
    Thread(target=sweep_forever, args=(database, broker, queue, settings), daemon=True).start()
    celery.Worker(
        hostname=f"{queue}-{os.getpid()}@{socket.gethostname()}",
        queues=[queue],
        concurrency=1,
        include=["worker.tasks"],
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()


if __name__ == "__main__":
    main(cast(Queue, sys.argv[1]))
