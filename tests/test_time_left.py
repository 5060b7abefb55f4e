import time

import pytest

from app import time_left
from app.api.routes.jobs import read_job
from app.settings import Settings
from app.store import jobs, leases
from app.store.database import Database
from app.time_left import TimeLeft
from tests.support.service import wait_for
from worker.context import Heartbeat, JobContext


def test_steady_work_is_told_exactly_once_it_has_been_watched():
    left = TimeLeft()
    told = [left.estimate("training", second / 50, 700 + second) for second in range(50)]
    assert told[:2] == [None, None]
    assert told[2:] == pytest.approx(range(48, 0, -1))


def test_a_stage_has_its_own_pace_and_a_stall_is_not_counted_down():
    left = TimeLeft()
    for second in range(9):
        left.estimate("training", second / 10, second)
    assert left.estimate("clustering", 0.8, 9) is None
    assert left.estimate("clustering", 0.81, 19) == pytest.approx(190)
    assert left.estimate("clustering", 0.81, 24) == pytest.approx(185)
    assert left.estimate("clustering", 0.81, 30) is None
    assert {left.estimate("adjusting", 0.97 + second / 1000, 31 + second) for second in range(9)} == {None}


def test_only_a_running_job_shows_its_time_left(tmp_path, monkeypatch):
    monkeypatch.setattr(time_left, "_LEAST_SECONDS", 0.1)
    settings = Settings(data_dir=tmp_path)
    db = Database(settings.database)
    db.migrate()
    db = db.for_project("test")
    job, began = leases.claim(db, jobs.create(db, "train", "dataset", {}).id, 30), time.monotonic()
    assert read_job(job.id, db).seconds_left is None

    def work():
        heartbeat.announce("training", (time.monotonic() - began) / 1000)
        return read_job(job.id, db).seconds_left

    with Heartbeat(JobContext(settings, db, None), job) as heartbeat:
        assert 100 < wait_for(work, 60) < 10_000
    leases.release(db, job)
    assert read_job(job.id, db).seconds_left is None
    leases.claim(db, job.id, 30)
    assert read_job(job.id, db).seconds_left is None
