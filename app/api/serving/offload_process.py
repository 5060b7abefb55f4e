"""The child's side of `offload.py`: tasks come in on standard input, and their outcomes go out on standard output."""

import gc
import logging
import os
import pickle
import select
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from threading import Thread
from typing import IO, Any, NamedTuple

import psutil
from sqlalchemy.exc import SQLAlchemyError

from app.analysis.pipeline import Pipeline
from app.api.serving.caches import Served, new_translator
from app.collector import collect_rarely
from app.ehr.translation import Translator
from app.errors import UserError
from app.logs import request_id, set_up_logs
from app.store import models
from app.store.database import Database
from models.errors import ModelError

_MOST_MODELS = 4
_logger = logging.getLogger(__name__)
_connect = cache(Database)


class DatabaseReference(NamedTuple):
    url: str
    project: str

    @staticmethod
    def of(db: Database) -> "DatabaseReference":
        assert db.project is not None  # a request sees one project
        return DatabaseReference(db.engine.url.render_as_string(hide_password=False), db.project)

    def open(self) -> Database:
        return _connect(self.url).for_project(self.project)


class ModelReference(NamedTuple):
    database: DatabaseReference
    verdict: str | None
    fields: dict[str, Any]  # those of a `Served` that are plain data

    @staticmethod
    def of(served: Served) -> "ModelReference":
        loaded = dict.fromkeys(("db", "pipeline", "translator", "batcher"))
        return ModelReference(DatabaseReference.of(served.db), served.pipeline.verdict, served._asdict() | loaded)

    def open(self) -> Served:
        served = Served(**self.fields)
        pipeline, translator = _load_model(self.database, served.id, served.code_map_id, self.verdict)
        return served._replace(db=self.database.open(), pipeline=pipeline, translator=translator)


@lru_cache(_MOST_MODELS)
def _load_model(
    database: DatabaseReference, model_id: str, code_map_id: str | None, verdict: str | None
) -> tuple[Pipeline, Translator]:
    db = database.open()
    pipeline = replace(models.load(db, models.get(db, model_id)), verdict=verdict)
    return pipeline, new_translator(db, pipeline, code_map_id)


class Task(NamedTuple):
    work: Callable[..., Any]
    arguments: tuple[Any, ...]
    request_id: str | None


class Outcome(NamedTuple):
    value: Any  # a result, or an error's arguments
    error_type: type[Exception] | None
    resident_bytes: int

    def unwrap(self) -> Any:
        if self.error_type:
            # Not by calling the class: its constructor may take other arguments than it stores.
            raise self.error_type.__new__(self.error_type, *self.value)
        return self.value


def send(message: Task | Outcome, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def main() -> None:
    set_up_logs()
    # A signal to the whole process group must leave a request its time to finish.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    outcomes = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints must not get between the outcomes
    Thread(target=_end_with_parent, daemon=True).start()
    gc.freeze()
    collect_rarely()
    try:
        while True:
            send(Outcome(*_perform(pickle.load(sys.stdin.buffer)), psutil.Process().memory_info().rss), outcomes)
    except (EOFError, BrokenPipeError):  # the parent has ended
        os._exit(0)
    except BaseException:  # Python would print the message, which could quote a value
        _logger.exception("A child process failed")
        os._exit(1)


def _end_with_parent() -> None:
    """The parent holds the other end of standard input, which hangs up however it ends."""
    if sys.platform == "linux":
        watch = select.poll()
        watch.register(sys.stdin, select.POLLHUP)
        watch.poll()
    else:  # Windows has no poll, and only on Linux has it been tried
        with suppress(psutil.NoSuchProcess):
            psutil.Process(os.getppid()).wait()
    os._exit(0)


def _perform(task: Task) -> tuple[Any, type[Exception] | None]:
    request_id.set(task.request_id)
    try:
        opened = [one.open() if isinstance(one, DatabaseReference | ModelReference) else one for one in task.arguments]
        return task.work(*opened), None
    except (UserError, ModelError, OSError, SQLAlchemyError) as error:
        return error.args, type(error)
    except Exception:
        _logger.exception("A request failed")
        return (), RuntimeError
