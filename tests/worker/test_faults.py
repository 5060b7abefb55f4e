"""Real processes are killed, frozen and cut off. No accepted work is lost, doubled or stuck."""

import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest
import redis
from sqlalchemy import update

from app.broker import Broker
from app.settings import Settings
from app.store import erasure_records
from app.store.database import Database
from app.store.rows import Chunk, JobRow, ModelRow
from tests.support.samples import CLINIC_OPTIONS, QUICK, clinic_patients
from tests.support.servers import Postgres, Redis
from tests.support.service import NO_REPORTS, ONLY_TRAINING, launched, serving, wait_for

SHORT_LEASE = {"PHENOSERVE_LEASE_SECONDS": "2"} | ONLY_TRAINING
QUICK_JOB = {"method": "glrm", "n_subtypes": 3, "params": QUICK["glrm"]}
SLOW_JOB = {"method": "glrm", "n_subtypes": 3, "params": {"rank": 3, "penalty": 1, "max_sweeps": 1500, "tolerance": 0}}
ENDLESS_JOB = {"n_subtypes": 3, "params": {"epochs": 10_000, "validation_share": 0, "batch_size": 2}}
PATIENT = clinic_patients(1)[0]


def upload(service):
    return service.call("POST", "/v1/datasets", {"patients": clinic_patients(), **CLINIC_OPTIONS})


def running(service, job, attempt=1):
    wait_for(lambda: (state := service.call("GET", job))["status"] == "running" and state["attempt"] == attempt, 120)


def trainer(process):
    """The Celery worker of the training queue, then its children."""
    children = psutil.Process(process.pid).children()
    main = next(child for child in children if child.cmdline()[-1:] == ["training"])
    return [main, *main.children()]


def models_of(service, job):
    return [one for one in service.call("GET", "/v1/models")["models"] if job.endswith(one["job_id"])]


def database_of(service):
    return Database(
        Settings(
            data_dir=service.folder / "data", database_url=service.settings.get("PHENOSERVE_DATABASE_URL")
        ).database
    )


def test_killing_everything_loses_no_upload_job_erasure_or_audited_batch(set_up, tmp_path):
    with serving(tmp_path, **set_up, **(SHORT_LEASE | NO_REPORTS)) as service:
        dataset = upload(service)
        jobs = [service.submit(dataset, **SLOW_JOB), service.submit(dataset, **QUICK_JOB)]
        running(service, jobs[0])
        large = service.send_files(b"id,x,pad\n" + b"".join(b"%d,1.5,%s\n" % (i, b" " * 999) for i in range(9000)))
        last = service.patients(dataset)[-1]  # a batch, from a child process
        os.killpg(service.process.pid, signal.SIGKILL)
    # As the route leaves it, if it is killed before it has erased anything.
    erasure = f"/v1/erasures/{erasure_records.create(database_of(service).for_project('default'), {'8999'}, 0)}"
    with serving(tmp_path, **set_up, **NO_REPORTS) as service:  # a short lease could lapse again when busy
        assert len(service.call("POST", "/v1/audit/search", {"patient_ids": [last["id"]]})["entries"]) == 1
        assert service.ended(erasure, "done", 120)["datasets"] == 1
        assert service.ended(large.headers["Location"], "ready")["n_patients"] == 8999
        assert [service.ended(job, "succeeded")["attempt"] for job in jobs] == [2, 1]
        assert [len(models_of(service, job)) for job in jobs] == [1, 1]


def test_a_worker_that_wakes_after_its_lease_publishes_no_second_model(set_up, tmp_path):
    with serving(tmp_path, **set_up, **SHORT_LEASE) as service:
        job = service.submit(upload(service), **SLOW_JOB)
        running(service, job)
        frozen = trainer(service.process)
        # Between two transactions: a process that is frozen inside one would hold SQLite's only write lock.
        with database_of(service).transaction() as session:
            session.execute(update(JobRow).values(lapses=0))
            for process in frozen:
                process.suspend()
        with launched(tmp_path, ["worker"], set_up | SHORT_LEASE):
            assert service.ended(job, "succeeded")["attempt"] == 2
        for process in frozen:
            process.resume()
        wait_for(lambda: f"{job.rpartition('/')[2]} was cancelled or taken over" in service.log(), 60)
        assert len(models_of(service, job)) == 1


def test_a_job_that_keeps_killing_its_worker_or_passes_a_limit_fails_and_the_queue_goes_on(tmp_path):
    with serving(tmp_path, "--no-worker") as service:
        dataset = upload(service)
        with launched(tmp_path, ["worker"], SHORT_LEASE) as worker:
            doomed = service.submit(dataset, **ENDLESS_JOB)
            for attempt in (1, 2, 3):
                running(service, doomed, attempt)
                max(trainer(worker)[1:], key=lambda child: child.memory_info().rss).kill()
            assert "worker died" in service.ended(doomed, "failed")["error"]
            service.train(dataset, **QUICK_JOB)
        with launched(tmp_path, ["worker"], ONLY_TRAINING | {"PHENOSERVE_JOB_MEGABYTES": "50"}):
            assert "memory limit of 50 MB" in service.ended(service.submit(dataset, **ENDLESS_JOB), "failed")["error"]
        with launched(tmp_path, ["worker"], ONLY_TRAINING | {"PHENOSERVE_JOB_SECONDS": "1"}):
            for job in [service.submit(dataset, **ENDLESS_JOB) for _ in range(2)]:
                assert "time limit of 1 s" in service.ended(job, "failed")["error"]


@pytest.fixture(scope="module")
def cluster(need, tmp_path_factory):
    need("postgres")
    need("redis-server")
    with ExitStack() as stack:
        database, broker = stack.enter_context(Postgres()), stack.enter_context(Redis())
        settings = {"PHENOSERVE_DATABASE_URL": database.new_database(), "PHENOSERVE_BROKER_URL": broker.url}
        service = stack.enter_context(serving(tmp_path_factory.mktemp("cluster"), **settings, **SHORT_LEASE))
        dataset = upload(service)
        yield service, dataset, service.train(dataset, **QUICK_JOB), database, broker


@pytest.mark.parametrize("fault", ["stop", "pause"])
def test_without_redis_lookups_go_on_and_jobs_wait(cluster, fault):
    service, dataset, model, _, broker = cluster
    broker.stop() if fault == "stop" else broker.process.send_signal(signal.SIGSTOP)
    job = service.call("POST", "/v1/jobs", {"dataset_id": dataset["id"], **QUICK_JOB}, timeout=30)
    assert service.call("GET", "/readyz", timeout=30) == {"status": "degraded", "broker": False}
    assert service.call("POST", f"{model}/assign", PATIENT)["subtype"] is not None
    broker.start() if fault == "stop" else broker.process.send_signal(signal.SIGCONT)
    service.ended(f"/v1/jobs/{job['id']}", "succeeded", 120)
    assert service.call("GET", "/readyz")["status"] == "ok"


def test_flushed_and_repeated_messages_do_no_harm_and_hold_only_an_id(cluster):
    service, dataset, _, _, broker = cluster
    blocker = service.submit(dataset, **ENDLESS_JOB)
    running(service, blocker)
    jobs = [service.submit(dataset, seed=seed, **QUICK_JOB) for seed in (1, 2, 3)]
    with redis.Redis.from_url(broker.url) as client:
        assert dataset["id"].encode() not in b"".join(client.lrange("training", 0, -1))
        client.flushall()
    for _ in range(2):
        assert Broker(Settings(broker_url=broker.url)).send(
            database_of(service).get(JobRow, jobs[0].rpartition("/")[2])
        )
    service.call("POST", f"{blocker}/cancel")
    assert [(service.ended(job, "succeeded", 120)["attempt"], len(models_of(service, job))) for job in jobs] == [
        (1, 1)
    ] * 3


def test_a_job_survives_a_restart_of_postgres(cluster):
    service, dataset, model, database, _ = cluster
    job = service.submit(dataset, **SLOW_JOB)
    running(service, job)
    database.stop()
    time.sleep(0.5)
    assert [service.get(path, timeout=30).status_code for path in ("/readyz", job, "/healthz")] == [503, 503, 200]
    database.start()
    service.ended(job, "succeeded", 120)
    assert len(models_of(service, job)) == 1
    assert service.call("POST", f"{model}/assign", PATIENT)["subtype"] is not None


def test_a_corrupt_model_is_refused_and_replaces_no_good_one(cluster):
    service, dataset, model, *_ = cluster
    bad, db = service.train(dataset, seed=9, **QUICK_JOB).rpartition("/")[2], database_of(service)
    with db.transaction() as session:
        chunk = session.get_one(Chunk, (db.get(ModelRow, bad).folder, "model", 0))
        chunk.content = chunk.content[:-99] + bytes([chunk.content[-99] ^ 1]) + chunk.content[-98:]
    service.call("PUT", "/v1/aliases/live", {"model_id": model.rpartition("/")[2]})
    for refusal in (
        service.post(f"/v1/models/{bad}/assign", json=PATIENT),
        service.put("/v1/aliases/live", json={"model_id": bad}),
    ):
        assert (refusal.status_code, "checksum" in refusal.json()["detail"]) == (503, True)
    assert service.call("POST", "/v1/models/live/assign", PATIENT)["subtype"] is not None


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "data"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=8m,mode=700", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("mounting a small disk needs the right to mount")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_refuses_uploads_whole_and_answers_no_lookup_that_it_cannot_audit(small_disk):
    with serving(small_disk.parent, **ONLY_TRAINING) as service:
        dataset = upload(service)
        model, filler = service.train(dataset, **QUICK_JOB), small_disk / "filler"
        with pytest.raises(OSError, match="No space"):
            filler.write_bytes(bytes(9 << 20))
        rows = b"".join(b"%d,%s\n" % (i, str(i**0.5).encode()) for i in range(250_000))
        assert service.send_files(b"id,x\n" + rows).status_code == 503
        statuses = []
        wait_for(
            lambda: statuses.append(service.post(f"{model}/assign", json=PATIENT).status_code) or 503 in statuses, 120
        )
        filler.unlink()
        wait_for(lambda: service.post(f"{model}/assign", json=PATIENT).is_success, 30)
        entries = service.call("POST", "/v1/audit/search?limit=10000", {"patient_ids": [PATIENT["id"]]})["entries"]
        assert len(entries) == statuses.count(200) + 1
        assert [one["id"] for one in service.call("GET", "/v1/datasets")["datasets"]] == [dataset["id"]]
        service.train(dataset, seed=1, **QUICK_JOB)


def test_several_processes_migrate_at_once(set_up, tmp_path):
    def migrate(_):
        with launched(tmp_path, ["migrate"], set_up) as process:
            return process.wait()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(migrate, range(3))) == [0] * 3
