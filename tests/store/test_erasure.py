"""An erasure leaves no byte of its patients, or says that it is pending."""

import io
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count

import orjson
import polars as pl
import pytest
from sqlalchemy import delete, event, select, update

from app.broker import Broker
from app.errors import NotFoundError
from app.ingest.dataset import read_dataset
from app.ingest.formats.archives import File
from app.ingest.options import DatasetOptions
from app.ingest.removal import without_patients
from app.ingest.schema.export import to_patients
from app.settings import Settings
from app.store import backup, chunks, database, datasets, erasure, erasure_records, jobs, leases, models
from app.store.database import Database
from app.store.rows import Chunk, DatasetRow, DraftRow, ErasureRow, JobRow, ModelRow
from models.data.cohort import Cohort
from tests.support.samples import read
from tests.support.stored_bytes import backed_up, everything_stored
from worker import runner
from worker.context import JobContext
from worker.fan_out import publish

ID = "MRN-zq-4471"
MARKED = {
    "id": ID,
    "record": {"age": 50.5, "job": "zq-falconer", "zq_titre": 1.5},
    "codes": ["zq-static-code"],
    "visits": [{"time": 1, "values": {"load": 48213.5, "ward": "zq-isolation"}, "codes": ["zq-visit-code"]}],
}
OTHERS = [
    {
        "id": f"p{number}",
        "record": {"age": 30.5 + number, "job": ("baker", "zzz-tailor")[number % 2]},
        "visits": [{"time": 1, "values": {"load": number + 0.5, "ward": "east"}, "codes": ["I10"]}],
    }
    for number in range(4)
]
OTHER_IDS = [patient["id"] for patient in OTHERS]
MARKERS = (b"zq-", b"zq_", b"48213.5")
NO_WRITES = ("SELECT", "PRAGMA", "SET")


class Killed(BaseException):
    pass


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(erasure, "_UPLOAD_SECONDS", 0)


def erase(db, *ids):
    return erasure.erase(db, erasure_records.create(db, set(ids), 30))


def resume_overdue(db):
    with db.transaction() as session:
        session.execute(update(ErasureRow).values(due_at=0))
    return [erasure.resume(db, row) for row in erasure_records.take_overdue(db, 30)]


def outcome(row):
    return row.status, row.datasets, row.models, row.results


def markers_in(db):
    stored = everything_stored(db)
    return [marker for marker in MARKERS if marker in stored]


def store(db, *contents):
    """A dataset, with a member list and an assignment result as workers would leave them."""
    dataset = read(*contents)
    row, ids = datasets.create(db, dataset), dataset.cohort.ids
    fields = {"version": 1, "format_version": 1, "checksum": "", "subtypes": [], "dataset_id": row.id}
    description = {"has_ids": dataset.summary.has_ids, "n_patients": len(ids)}
    with chunks.new_folder(db) as folder:
        chunks.write(db, folder, "members", models.members_file(pl.DataFrame({"patient_id": ids})))
        model = chunks.add_owner(db, ModelRow(folder=folder, description=description, **fields))
    job = leases.claim(db, jobs.create(db, "assign", row.id, {}).id, 30)
    publish(db, job, orjson.dumps({"assignments": [{"patient_id": id_} for id_ in ids]}))
    return row, model, job


def ids_in(db, dataset, model, job):
    """The same in all three."""
    ids = datasets.load(db, dataset.id).cohort.ids
    assert models.members(db, model)["patient_id"].to_list() == ids
    assert [one["patient_id"] for one in orjson.loads(jobs.result(db, job.id))["assignments"]] == ids
    return ids


@contextmanager
def dying(db, commits):
    """As a killed process: after so many commits that change something none succeeds, not even to tidy up."""
    left = count(commits, -1)

    def note(connection, _, statement, *__):
        connection.info["wrote"] = connection.info.get("wrote") or not statement.startswith(NO_WRITES)

    def refuse(connection):
        if connection.info.pop("wrote", False) and next(left) <= 0:
            connection.connection.rollback()
            raise Killed

    listeners = {"before_cursor_execute": note, "commit": refuse}
    for name, listener in listeners.items():
        event.listen(db.engine, name, listener)
    with suppress(Killed):
        yield
    for name, listener in listeners.items():
        event.remove(db.engine, name, listener)


def expire_drafts(db):
    with db.transaction() as session:
        session.execute(update(DraftRow).values(expires_at=0))


def test_no_byte_of_an_erased_patient_stays_and_the_rest_are_as_if_uploaded_alone(db):
    stored = store(db, [MARKED, *OTHERS])
    assert markers_in(db) == list(MARKERS)
    assert outcome(erase(db, ID, "nobody")) == ("done", 1, 1, 1)
    assert markers_in(db) == []
    assert ids_in(db, *stored) == OTHER_IDS
    left, expected = datasets.load(db, stored[0].id), read(OTHERS)
    assert list(to_patients(left.cohort)) == list(to_patients(expected.cohort))
    assert left.summary == expected.summary


@pytest.mark.parametrize("seed", range(10))
def test_removing_patients_changes_no_value_of_the_rest(seed):
    rng = random.Random(seed)

    def values():
        return {f"c{j}": rng.choice(["aa", "bb", "cc", "dd", "ee", None]) for j in range(3)} | {"x": rng.random()}

    patients = [{"id": f"p{i}", "record": values(), "visits": [{"time": 1, "values": values()}]} for i in range(6)]
    dataset, gone = read(patients, outcomes=["c1"]), {f"p{i}" for i in rng.sample(range(6), rng.randint(1, 5))}
    rest = Cohort.stack(without_patients(lambda: dataset.cohort.batches(2), dataset.summary, gone)[0])
    assert list(to_patients(rest)) == [one for one in to_patients(dataset.cohort) if one["id"] not in gone]
    for table in (rest.records, rest.visits):
        for j, column in enumerate(table.columns):
            assert column.type != "categorical" or set(table.stored(j)[1]) == set(range(len(column.levels)))


def test_a_file_that_is_named_for_an_erased_patient_is_no_longer_named():
    files = [File(f"Ann_Lee_{ID}.csv", f"id,x\n{ID},1.5\n".encode()), File("rest.csv", b"id,x\na,2.5\nb,3.5\n")]
    dataset = read_dataset(files, DatasetOptions())
    assert "Ann_Lee" in dataset.summary.model_dump_json()
    shown = without_patients(lambda: [dataset.cohort], dataset.summary, {ID})[1].model_dump_json()
    assert ("Ann_Lee" in shown, "rest.csv" in shown) == (False, True)


def test_ids_are_erased_beside_patients_without_one_and_row_numbers_are_not(db):
    mixed = store(db, [{"id": "1", "record": {"x": 1.5}}, {"record": {"x": 2.5}}, {"id": "3", "record": {"x": 3.5}}])
    unnamed = store(db, "x\n1.5\n2.5\n3.5\n")
    assert outcome(erase(db, "1", "2", "row-2")) == ("done", 1, 1, 1)
    assert (ids_in(db, *mixed), ids_in(db, *unnamed)) == (["3", "row-2"], ["row-1", "row-2", "row-3"])


@pytest.mark.parametrize("dataset_is_deleted", [False, True])
def test_so_they_are_in_what_0_2_0_stored(db, dataset_is_deleted):
    """It gave bare numbers, and stored only that some patient had no id."""
    mixed, unnamed = store(db, [MARKED, {"id": "2", "record": {"age": 2.5}}]), store(db, "id,x\n1,1.5\n2,2.5\n")
    with db.transaction() as session:
        for dataset, model, _ in (mixed, unnamed):
            summary = {key: value for key, value in dataset.summary.items() if key != "numbered_ids"}
            session.get(DatasetRow, dataset.id).summary = summary | {"has_ids": False}
            session.get(ModelRow, model.id).description = model.description | {"has_ids": False}
        session.flush()
        for kind in (JobRow, DatasetRow) if dataset_is_deleted else ():
            chunks.delete_owners(session, kind)
    assert (erase(db, ID, "1").models, markers_in(db)) == (1, [])
    assert [models.members(db, one[1])["patient_id"].to_list() for one in (mixed, unnamed)] == [["2"], ["1", "2"]]


def test_a_patient_who_is_alone_in_a_dataset_with_a_queued_job_is_erased_everywhere(db):
    (alone, *_), shared = store(db, [MARKED]), store(db, [MARKED, *OTHERS])
    job = jobs.create(db, "train", alone.id, {})
    assert outcome(erase(db, ID)) == ("done", 2, 2, 2)
    assert (markers_in(db), ids_in(db, *shared)) == ([], OTHER_IDS)
    assert (jobs.get(db, job.id).status, db.first(select(DatasetRow).filter_by(id=alone.id))) == ("failed", None)


def test_a_running_job_starts_again_and_what_it_was_storing_goes(db, tmp_path):
    dataset = datasets.create(db, read([MARKED, *OTHERS]))
    job = leases.claim(db, jobs.create(db, "train", dataset.id, {}).id, 30)
    with leases.new_folder(db, job) as folder:  # whether its worker is alive or was killed
        chunks.write(db, folder, "members", b"half of " + ID.encode())
        assert b"half of" not in backed_up(db, tmp_path / "backup")
        assert (erase(db, ID).status, markers_in(db)) == ("done", [])
        with pytest.raises(chunks.DraftLostError):
            chunks.write(db, folder, "more", ID.encode())
    with pytest.raises(leases.LeaseLostError):
        publish(db, job, ID.encode())
    assert (jobs.get(db, job.id).status, markers_in(db)) == ("queued", [])


def test_an_upload_that_was_killed_halfway_holds_an_erasure_up_until_it_is_swept(db):
    with dying(db, commits=3):
        datasets.create(db, read([MARKED]))
    pending = erase(db, ID)
    assert (pending.status, pending.waiting_for, resume_overdue(db)) == ("pending", erasure_records.UPLOAD, [])
    expire_drafts(db)
    chunks.remove_abandoned(db)
    assert ([row.status for row in resume_overdue(db)], markers_in(db)) == (["done"], [])


def test_an_unread_upload_is_erased_from_once_it_is_read_and_a_later_one_is_not_waited_for(db, tmp_path):
    def upload(patients, name):
        return datasets.create_unread(db, [(name, io.BytesIO(orjson.dumps(patients)))], DatasetOptions())

    stored, (unread, job) = store(db, [MARKED, *OTHERS]), upload([MARKED, *OTHERS], f"{ID}.json")
    assert (outcome(erase(db, ID)), ids_in(db, *stored)) == (("pending", 1, 1, 1), OTHER_IDS)
    upload(OTHERS, "later.json")
    settings = Settings(data_dir=tmp_path / "worker")
    runner.run(JobContext(settings, db, Broker(settings)), job.id)
    assert [outcome(row) for row in resume_overdue(db)] == [("done", 2, 1, 1)]
    assert (datasets.load(db, unread.id).cohort.ids, markers_in(db)) == (OTHER_IDS, [])


def test_an_erasure_that_is_killed_at_any_commit_is_finished_by_another_process(db):
    for commits in count():
        own = db.for_project(f"killed after {commits}")
        stored = store(own, [MARKED, *OTHERS])
        erasure_id, first = erasure_records.create(own, {ID}, 30), None
        with dying(own, commits):
            first = erasure.erase(own, erasure_id)
        resume_overdue(own)
        assert (outcome(own.get(ErasureRow, erasure_id)), ids_in(own, *stored)) == (("done", 1, 1, 1), OTHER_IDS)
        assert not own.all(select(DraftRow))
        if first:
            break
    assert (commits >= 8, markers_in(db)) == (True, [])


def test_a_pending_erasure_is_finished_from_a_backup(db, tmp_path):
    source = Database(f"sqlite:///{tmp_path / 'source'}")
    source.migrate()
    store(source.for_project(db.project), [MARKED, *OTHERS])
    erasure_records.create(source.for_project(db.project), {ID}, 30)
    backup.back_up(source, tmp_path / "backup")
    backup.restore(db, tmp_path / "backup", tmp_path)
    assert ([outcome(row) for row in resume_overdue(db)], markers_in(db)) == ([("done", 1, 1, 1)], [])


def test_a_process_that_wakes_after_the_erasure_is_done_leaves_a_new_upload_alone(db):
    late = db.get(ErasureRow, erasure_records.create(db, {ID}, 30))
    assert erasure.erase(db, late.id).status == "done"
    stored = store(db, [MARKED, *OTHERS])
    assert (outcome(erasure.resume(db, late)), ID in ids_in(db, *stored)) == (("done", 0, 0, 0), True)


def test_erasures_at_once_all_finish_while_datasets_come_and_go(db):
    patients = [{"id": f"zq-{number}", "record": {"x": number + 0.5}} for number in range(8)] + OTHERS
    stored, stop = store(db, patients), threading.Event()

    def come_and_go():
        while not stop.is_set():
            datasets.delete(db, datasets.create(db, read(OTHERS)).id)

    with ThreadPoolExecutor(9) as pool:
        churn = pool.submit(come_and_go)
        try:
            list(pool.map(lambda patient: erase(db, patient["id"]), patients[:8]))
        finally:
            stop.set()
        churn.result()
    resume_overdue(db)
    assert [outcome(row) for row in db.all(select(ErasureRow))] == [("done", 1, 1, 1)] * 8
    assert (ids_in(db, *stored), markers_in(db)) == (OTHER_IDS, [])


def test_a_damaged_dataset_keeps_an_erasure_pending_until_it_is_deleted(db):
    (damaged, *_), whole = store(db, [MARKED, *OTHERS]), store(db, [MARKED, *OTHERS])
    with db.transaction() as session:
        session.execute(delete(Chunk).filter_by(folder=damaged.folder, name="patients/0"))
    pending = erase(db, ID)
    assert (pending.status, damaged.id in pending.waiting_for, ids_in(db, *whole)) == ("pending", True, OTHER_IDS)
    datasets.delete(db, damaged.id)
    assert ([row.status for row in resume_overdue(db)], markers_in(db)) == (["done"], [])


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_a_running_backup_keeps_an_erasure_pending(db, monkeypatch):
    monkeypatch.setattr(database, "_CHECKPOINT_TRIES", 1)
    store(db, [MARKED, *OTHERS])
    with db.snapshot() as reading:
        reading.execute(select(Chunk.name)).all()
        assert erase(db, ID).waiting_for == erasure_records.BACKUP
    assert ([row.status for row in resume_overdue(db)], markers_in(db)) == (["done"], [])


def test_another_projects_patient_of_the_same_id_stays(db):
    other = db.for_project("other")
    stored = store(other, [MARKED, *OTHERS])
    with chunks.new_folder(other) as folder:
        assert outcome(erase(db, ID)) == ("done", 0, 0, 0)
        chunks.write(other, folder, "goes on", b"")
    assert ID in ids_in(other, *stored)


def test_deleting_a_dataset_takes_its_patients_out_of_member_lists(db):
    (dataset, model, _), other = store(db, [MARKED, *OTHERS]), store(db, OTHERS)
    datasets.delete(db, dataset.id)
    assert (markers_in(db), ids_in(db, *other)) == ([], OTHER_IDS)
    with pytest.raises(NotFoundError, match="went with its dataset"):
        models.members(db, model)
