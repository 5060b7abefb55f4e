"""A worker that is told to stop does so, and hands back what it has not finished."""

import signal
import sys
import threading

import pytest

from app.settings import Settings
from app.store import jobs
from app.store.database import Database
from app.store.rows import JobRow
from worker import context, runner
from worker.context import JobContext
from worker.fan_out import fan_out, publish


class NoOtherWorker:
    def send(self, job):
        return False


@pytest.fixture
def services(tmp_path):
    """With a handler that exits, as the pool's does."""
    settings = Settings(data_dir=tmp_path)
    db = Database(settings.database)
    db.migrate()
    usual = signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    yield JobContext(settings, db.for_project("test"), NoOtherWorker())
    signal.signal(signal.SIGTERM, usual)


@pytest.mark.parametrize(("succeeds", "status"), [(True, "succeeded"), (False, "queued")])
def test_a_stop_just_as_a_job_ends_is_not_lost(services, monkeypatch, succeeds, status):
    def work(services, job, _):
        signal.raise_signal(signal.SIGTERM)
        if not succeeds:
            raise OSError
        publish(services.db, job, b"{}")

    monkeypatch.setattr(context, "_BEAT_SECONDS", 600)
    monkeypatch.setitem(runner._WORK, "assign", work)
    job = jobs.create(services.db, "assign", "dataset", {})
    with pytest.raises(SystemExit):
        runner.run(services, job.id)
    assert services.db.get(JobRow, job.id).status == status


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_stop_within_a_part_hands_back_the_whole_job_too(services, monkeypatch):
    job, statuses, exited = jobs.create(services.db, "assign", "dataset", {}), [], threading.Event()

    def note_exit(_):
        statuses.append([one.status for one in (services.db.get(JobRow, job.id), *jobs.parts_of(services.db, job))])
        exited.set()
        sys.exit()

    def compute(*_):
        signal.raise_signal(signal.SIGTERM)
        exited.wait(60)
        raise KeyboardInterrupt

    monkeypatch.setattr(context.os, "_exit", note_exit)
    monkeypatch.setitem(runner._WORK, "assign", lambda *given: fan_out(*given[:2], 2, compute, lambda _: None))
    with pytest.raises(SystemExit):
        runner.run(services, job.id)
    assert statuses[0] == ["queued"] * 3
