"""Celery, set up alike for those who send and those who work. A message holds only a job's or an erasure's id."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from types import ModuleType
from typing import Any

from celery import Celery
from celery.loaders.app import AppLoader
from sqlalchemy import delete

from app.settings import Queue, Settings
from app.store.rows import JobRow

TASK = "phenoserve.run"
ERASURE_TASK = "phenoserve.erase"

_SOCKET_SECONDS = 2
_logger = logging.getLogger(__name__)


def queue_of(job: JobRow) -> Queue:
    kind = job.request["of"] if job.kind == "part" else job.kind
    if kind in ("report", "validate", "outcomes", "sensitivity"):
        return "reports"
    return "short" if kind in ("read", "assign") else "training"


class Loader(AppLoader):  # type: ignore[misc]
    def import_from_cwd(self, module: str, *_: Any, **__: Any) -> ModuleType:
        """Never from the current folder, which may hold a user's own app.py or models.py."""
        return import_module(module)


class Broker:
    def __init__(self, settings: Settings) -> None:
        url = settings.broker
        timeouts = {"socket_timeout": _SOCKET_SECONDS, "socket_connect_timeout": _SOCKET_SECONDS}
        self.embedded = url.startswith("sqla+")
        self.celery = Celery("phenoserve", broker=url, loader=Loader, set_as_current=False, fixups=[])
        self.celery.conf.update(
            broker_transport_options={} if self.embedded else timeouts,
            broker_password=settings.broker_password and settings.broker_password.get_secret_value(),
            broker_connection_max_retries=None,
            task_publish_retry=False,
            task_ignore_result=True,
            worker_prefetch_multiplier=1,
            worker_pool_start_method="spawn",  # PyTorch hangs after a fork
            worker_proc_alive_timeout=120,
            worker_enable_remote_control=False,
        )

    def send(self, job: JobRow) -> bool:
        """The job's row is the truth, so a message that cannot be sent now is sent later by the sweeper."""
        try:
            with self._connection() as connection:
                if self.embedded:
                    _remove_delivered(connection.default_channel)
                self.celery.send_task(TASK, (job.id,), queue=queue_of(job), connection=connection)
        except Exception:
            _logger.warning("The broker did not take job %s; it will be sent again", job.id)
            return False
        return True

    def send_erasure(self, erasure_id: str) -> None:
        with self._connection() as connection:
            self.celery.send_task(ERASURE_TASK, (erasure_id,), queue="short", connection=connection)

    def waiting(self, queue: Queue) -> int:
        with self._connection() as connection:
            return int(connection.default_channel.queue_declare(queue).message_count)

    def answers(self) -> bool:
        try:
            self.waiting("short")
        except Exception:
            return False
        return True

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        with self.celery.connection_for_write(connect_timeout=_SOCKET_SECONDS) as connection:
            channel = connection.ensure_connection(max_retries=0).default_channel
            # The SQLite transport never closes its session, and would run out of connections.
            with channel.session if self.embedded else nullcontext():
                yield connection


def _remove_delivered(channel: Any) -> None:
    """The SQLite transport only hides a message that it has delivered, so its file would grow for ever."""
    channel.session.execute(delete(channel.message_cls).where(~channel.message_cls.visible))
    channel.session.commit()
