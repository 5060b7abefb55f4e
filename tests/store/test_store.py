import io
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, select, update

from app.errors import ConflictError
from app.ingest.options import DatasetOptions
from app.ingest.schema.export import to_patients
from app.store import aliases, chunks, datasets, jobs, keys, leases, models, sessions
from app.store.leases import LeaseLostError
from app.store.rows import BaseRow, Chunk, DatasetRow, DraftRow, JobRow, ModelRow
from tests.support.samples import read

EXPIRED = -1


def n_chunks(db):
    with db.transaction() as session:
        return session.scalar(select(func.count()).select_from(Chunk))


@pytest.fixture
def job_id(db):
    return jobs.create(db, "train", "dataset", {}).id


def test_migrations_give_the_tables_that_the_code_expects(db):
    db.migrate()
    with db.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), BaseRow.metadata) == []


def test_a_dataset_comes_back_whole_and_by_page_and_leaves_nothing(db):
    dataset = read("patient_id,time,x\n" + "".join(f"{i},{t},{i + t / 4}\n" for i in range(2100) for t in (0, 1)))
    expected, row = list(to_patients(dataset.cohort)), datasets.create(db, dataset)
    assert list(to_patients(datasets.load(db, row.id).cohort)) == expected
    for start, stop in ((0, 1), (999, 2001), (2099, 5000), (2100, 2200)):
        blocks = datasets.stored(db, row.id).blocks(start, stop)
        assert [one for block in blocks for one in to_patients(block)] == expected[start:stop]
    datasets.delete(db, row.id)
    assert n_chunks(db) == 0


def test_an_unread_upload_comes_back_as_it_came(db):
    contents = [b"", b"0123456789\n" * 1_000_000]
    _, job = datasets.create_unread(db, [("file", io.BytesIO(content)) for content in contents], DatasetOptions())
    assert [file.content for file in datasets.unread_files(db, job)[0]] == contents


def test_a_write_that_fails_leaves_nothing(db):
    def write():
        with chunks.new_folder(db) as folder:
            chunks.write(db, folder, "half", b"x")
            raise OSError("disk")

    with pytest.raises(OSError, match="disk"):
        write()
    assert n_chunks(db) == 0


def test_only_folders_without_an_owner_or_a_living_writer_are_swept(db):
    datasets.create(db.for_project("other"), read("x,y\n1,2\n"))
    with chunks.new_folder(db) as young, chunks.new_folder(db) as stalled:
        chunks.write(db, young, "file", b"x")
        kept = n_chunks(db)
        chunks.write(db, stalled, "file", b"x")
        with db.transaction() as session:
            session.add(Chunk(folder="left by 0.2.0", name="file", position=0, content=b"x"))
            session.execute(update(DraftRow).filter_by(folder=stalled).values(expires_at=0))
        chunks.remove_abandoned(db)
        assert n_chunks(db) == kept
        with pytest.raises(chunks.DraftLostError):
            chunks.add_owner(db, DatasetRow(folder=stalled, status="ready"))


def test_a_model_that_an_alias_can_move_back_to_is_deleted_only_by_force(db):
    fields = {"version": 1, "format_version": 1, "checksum": "", "description": {}, "subtypes": []}
    first, previous, current = (db.add(ModelRow(**fields)).id for _ in range(3))
    for model_id in (first, previous, current):
        aliases.point(db, "live", model_id, None, False)
    models.delete(db, first)
    for model_id, force, cause in ((previous, False, "alias live can be moved back"), (current, True, "points to")):
        with pytest.raises(ConflictError, match=cause):
            models.delete(db, model_id, force)
    assert aliases.get(db, "live").previous_model_id == db.get(ModelRow, previous).id
    models.delete(db, previous, force=True)
    assert (aliases.get(db, "live").previous_model_id, db.all(select(ModelRow.id))) == (None, [current])


def test_one_of_many_workers_claims_a_job(db, job_id):
    with ThreadPoolExecutor(8) as pool:
        claims = list(pool.map(lambda _: leases.claim(db, job_id, 30), range(8)))
    assert sum(claim is not None for claim in claims) == 1


def test_a_held_lease_is_left_alone(db, job_id):
    leases.renew(db, leases.claim(db, job_id, EXPIRED), 30, "training", 0.5)
    leases.recover_lapsed(db)
    assert db.get(JobRow, job_id).status == "running"


def test_a_worker_that_lost_its_lease_can_write_nothing(db, job_id):
    late = leases.claim(db, job_id, EXPIRED)
    leases.recover_lapsed(db)
    assert [job.id for job in leases.overdue_jobs(db)] == [job_id]
    current = leases.claim(db, job_id, 30)
    for write in (lambda: leases.fail(db, late, "late"), lambda: leases.succeeding(db, late).__enter__()):
        with pytest.raises(LeaseLostError):
            write()
    with leases.succeeding(db, current, model_id="right"):
        pass
    assert db.get(JobRow, job_id).model_id == "right"


def test_a_job_that_keeps_killing_its_worker_fails(db, job_id):
    for _ in range(leases.MOST_LAPSES):
        assert leases.claim(db, job_id, EXPIRED)
        leases.recover_lapsed(db)
    job = db.get(JobRow, job_id)
    assert (job.status, "worker died" in job.error) == ("failed", True)


def test_cancelling_and_succeeding_exclude_each_other(db, job_id):
    job = leases.claim(db, job_id, 30)
    jobs.cancel(db, job_id)
    with pytest.raises(LeaseLostError):
        leases.succeeding(db, job).__enter__()
    done = leases.claim(db, jobs.create(db, "train", "dataset", {}).id, 30)
    with leases.succeeding(db, done):
        pass
    with pytest.raises(ConflictError, match="already succeeded"):
        jobs.cancel(db, done.id)


def test_a_session_ends_at_its_time_or_on_signing_out(db):
    person = sessions.Person("analyst (7)", ["research"])
    tokens = [sessions.begin(db, person, seconds) for seconds in (600, 600, -1)]
    sessions.end(db, tokens[1])
    assert [sessions.with_digest(db, keys.digest(token)) for token in tokens] == [person, None, None]
