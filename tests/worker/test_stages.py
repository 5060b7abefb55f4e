"""A worker is killed at each stage of a job in turn, and the job still ends in one whole model."""

import os
import signal
import subprocess
import sys

from app.store import datasets, jobs, leases, models
from app.store.database import Database
from app.store.rows import JobRow, ModelRow
from tests.support.samples import CLINIC_OPTIONS, QUICK, clinic_patients, read

# Some stages last a millisecond, so the worker kills itself as it enters one. It forks, to import only once.
WORKER = """
import os, signal, sys
from app.store import leases
from worker import context, runner, tasks

def die(*_, **__):
    os.kill(os.getpid(), signal.SIGKILL)

for line in sys.stdin:
    job, fatal = line.split()
    if os.fork() == 0:
        context.Heartbeat.announce = lambda _, stage, share: stage == fatal and die()
        if fatal == "loading":
            runner._WORK["train"] = die
        if fatal == "committing":
            runner.models.reports.queue = die
        tasks.run_job(job)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def test_a_job_finishes_after_a_kill_at_any_stage(set_up, tmp_path):
    db = Database(set_up.get("PHENOSERVE_DATABASE_URL", f"sqlite:///{tmp_path / 'phenoserve.db'}"))
    db.migrate()
    db = db.for_project("default")
    dataset = datasets.create(db, read(clinic_patients(), **CLINIC_OPTIONS))
    settings = os.environ | set_up | {"PHENOSERVE_DATA_DIR": str(tmp_path), "PHENOSERVE_LEASE_SECONDS": "600"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    stages = ("loading", "training", "clustering", "assigning", "storing", "committing")
    with subprocess.Popen([sys.executable, "-c", WORKER], env=settings, **pipes) as worker:

        def run(job, fatal):
            print(job.id, fatal, file=worker.stdin)
            return int(worker.stdout.readline())

        for done, stage in enumerate(stages):
            job = jobs.create(db, "train", dataset.id, {"method": "glrm", "n_subtypes": 3, "params": QUICK["glrm"]})
            assert run(job, stage) == -signal.SIGKILL
            assert len(db.page(ModelRow, 99, None)[0]) == done
            leases.renew(db, db.get(JobRow, job.id), -1, stage, 0)
            leases.recover_lapsed(db)
            assert run(job, "never") == 0
            assert len(models.members(db, models.get(db, db.get(JobRow, job.id).model_id))) == 90
    published = db.page(ModelRow, 99, None)[0]
    assert (len(published), len({row.checksum for row in published})) == (len(stages), 1)
