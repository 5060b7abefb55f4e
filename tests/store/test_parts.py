"""Parts that are combined give what one upload would, or are refused with the cause."""

import random
from pathlib import Path

import orjson
import polars as pl
import pytest
from sqlalchemy import select

from app import limits
from app.analysis.assignment_table import tabulate_assignments
from app.ingest.dataset import read_dataset
from app.ingest.options import DatasetOptions
from app.ingest.schema.export import to_patients
from app.local import files_at
from app.report.methods import data_checksum
from app.settings import Settings
from app.store import datasets, erasure, erasure_records, jobs, leases, models
from app.store.database import Database
from app.store.rows import Chunk, DatasetRow, JobRow
from tests.store.test_erasure import ID, MARKED, OTHER_IDS, OTHERS, erase, markers_in, outcome, resume_overdue
from tests.support.samples import CLINIC_OPTIONS, QUICK, clinic_patients, followed_patients, read
from worker import results, runner
from worker.context import JobContext
from worker.fan_out import publish


class NoOtherWorker:
    def send(self, job):
        return False


@pytest.fixture
def embedded(tmp_path):
    """For what does not depend on the kind of database."""
    database = Database(f"sqlite:///{tmp_path / 'test.db'}")
    database.migrate()
    yield database.for_project("test")
    database.engine.dispose()


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(erasure, "_UPLOAD_SECONDS", 0)


def run(db, job):
    runner.run(JobContext(Settings(), db, NoOtherWorker()), job.id)
    return db.get(JobRow, job.id)


def begin(db, *parts):
    return datasets.create_combined(db, [datasets.create(db, part).id for part in parts], None)


def combine(db, *parts):
    row, job = begin(db, *parts)
    run(db, job)
    return db.get(DatasetRow, row.id)


def combined(db, *parts):
    row = combine(db, *parts)
    assert (row.status, row.error) == ("ready", None)
    return datasets.load(db, row.id)


@pytest.mark.parametrize("seed", range(4))
def test_any_division_gives_the_dataset_of_one_upload(embedded, monkeypatch, seed):
    monkeypatch.setattr(datasets, "_BLOCK_PATIENTS", 7)
    patients, rng = clinic_patients(60), random.Random(seed)
    whole = read(patients, **CLINIC_OPTIONS)
    rng.shuffle(patients)
    cut = rng.randint(20, 30)
    parts = [read(some, **CLINIC_OPTIONS) for some in (patients[:cut], patients[cut:57], patients[57:])]
    joined = combined(embedded, *parts)
    assert list(to_patients(joined.cohort)) == list(to_patients(whole.cohort))
    assert joined.summary.columns == whole.summary.columns
    assert (joined.summary.n_patients, joined.summary.n_visits) == (60, whole.summary.n_visits)


def events(*rows):
    return "patient_id,time,code,value,unit\n" + "".join(f"{row}\n" for row in rows)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("id,x,ward\na,1.2,east\nb,2.2,west\n", "id,x,ward\nc,3.2,north\nd,4.2,west\n"),
        ("id,x,ill\na,1.2,0\nb,2.2,1\nc,2.3,0\ne,2.4,0\n", "id,x,ill\nd,3.2,\n"),
        ("id,x,ill\na,1.2,No\nb,2.2,Yes\n", "id,x,ill\nc,3.2,Unsure\nd,4.2,No\ne,4.3,Yes\n"),
        (events("a,1,hb,131.5,g/L", "a,2,hb,121.5,g/L", "a,2,I10,,"), events("b,1,hb,9.1,g/dL", "b,3,E11,,")),
        (events("a,1,crp,3.3,", "a,2,hb,1,"), events("b,1,crp,,", "b,1,hb,9.1,", "b,2,hb,9.2,")),
    ],
    ids=["levels", "an empty flag", "a flag and levels", "units and codes", "rare measures"],
)
def test_what_parts_read_differently_is_settled_as_in_one_upload(embedded, first, second):
    joined, whole = combined(embedded, read(first), read(second)), read(first + second.partition("\n")[2])
    assert list(to_patients(joined.cohort)) == list(to_patients(whole.cohort))
    assert joined.summary.columns == whole.summary.columns


def test_a_code_for_a_missing_value_holds_in_every_part(embedded):
    first = read("id,x\na,1.2\nb,999\n", missing_values={"x": ["999"]})
    joined = combined(embedded, first, read("id,x\nc,3.2\nd,999\n"))
    assert joined.cohort.records.cells.values.tolist() == [1.2, 3.2]


def test_levels_that_two_parts_spell_differently_are_named(embedded):
    parts = [
        read("id,sex\n" + "".join(f"{sex}{number},{sex}\n" for number in range(10) for sex in spellings))
        for spellings in (("M", "F"), ("male", "female"))
    ]
    assert "'sex' has no level in common in parts 1 and 2" in combined(embedded, *parts).summary.warnings[0]


TABLE = "id,x,y\na,1.2,5.1\nb,2.2,6.1\n"
GLUCOSE = [f"a,{day},glucose,{day}.1,mg/dL" for day in range(30)]


@pytest.mark.parametrize(
    ("first", "second", "options", "cause"),
    [
        (TABLE, "id,x,y\nb,1.2,5.1\nc,2.2,6.1\n", {}, "Parts 1 and 2 share patients (1 are"),
        (TABLE, "id,x,z\nc,1.2,5.1\nd,2.2,6.1\n", {}, "'y' is present in part 1, but absent in part 2"),
        (TABLE, "id,x,y\nc,1.2,low\nd,2.2,high\n", {}, "'y' is categorical in part 2, but real in part 1"),
        (TABLE, "id,x,y\nc,1.2,yes\nd,2.2,no\n", {}, "'y' is boolean in part 2, but real in part 1"),
        (TABLE, "id,x,y\nc,1.2,5.1\n", {"outcomes": ["y"]}, "'y' is an input in part 1, but an outcome in part 2"),
        (TABLE, "id,x,y\nc,1.2,5.1\n", {"ignore": ["y"]}, "'y' is an input in part 1, but ignored in part 2"),
        ("id,x\n01,1.2\n02,2.2\n03,3.2\n", "id,x\n1,1.2\n2,2.2\n3,3.2\n", {}, "ids of part 1 have leading zeros"),
        (TABLE, "id,x,y\nc,1.2,5.1\n", {"units": {"y": "mg"}}, "'y' is in mg in part 2, but has no unit in part 1"),
        (TABLE, "x,y\n1.2,5.1\n", {}, "Part 2 has patients without ids"),
        (TABLE, "id,time,x,y\nc,1,1.2,5.1\nc,2,1.3,5.2\n", {}, "'x' is a value in the record in part 1, but not in"),
        (events(*GLUCOSE), events("b,2024-01-01,glucose,1.1,"), {}, "one has dates, and the other numbers"),
        (events(*GLUCOSE), events("b,1,glucose,1.1,"), {"time_unit": "hours"}, "count time in days and in hours"),
        (
            events(*GLUCOSE),
            events(*(f"b,{day},glucose,{day}.1,mmol/L" for day in range(25))),
            {},
            "'glucose' is in mg/dL in part 1, but in mmol/L in part 2",
        ),
    ],
)
def test_parts_that_disagree_are_refused_and_stay(embedded, first, second, options, cause):
    row = combine(embedded, read(first), read(second, **options))
    assert row.status == "failed"
    assert cause in row.error
    assert set(embedded.all(select(Chunk.folder))) == {datasets.ready_row(embedded, one).folder for one in row.parts}


def test_the_shards_of_real_records_combine(embedded, shared):
    shards = [shared / "data/mimic_iv_demo_meds/data" / name for name in ("held_out", "tuning")]
    files = [files_at(Path(shard)) for shard in shards]
    joined = combined(embedded, *(read_dataset(own, DatasetOptions()) for own in files))
    whole = read_dataset([*files[0], *files[1]], DatasetOptions())
    assert joined.cohort.ids == whole.cohort.ids
    assert len(joined.cohort.visits.cells.values) == pytest.approx(len(whole.cohort.visits.cells.values), rel=0.001)


def test_an_erasure_reaches_the_parts_and_their_combination(db):
    row = combine(db, read([MARKED, *OTHERS[:2]]), read(OTHERS[2:]))
    assert (outcome(erase(db, ID)), markers_in(db)) == (("done", 2, 0, 0), [])
    assert data_checksum(datasets.load(db, row.id).cohort) == data_checksum(read(OTHERS).cohort)
    for dataset_id in (*row.parts, row.id):
        datasets.delete(db, dataset_id)
    assert db.all(select(Chunk.folder)) == []


def test_an_erasure_waits_for_a_combination_that_began_after_it(db, monkeypatch):
    part_ids = [datasets.create(db, part).id for part in (read([MARKED, *OTHERS[:2]]), read(OTHERS[2:]))]
    rewrite, rows = erasure._from_dataset, []

    def combine_first(*arguments):
        if not rows:
            rows.extend(datasets.create_combined(db, part_ids, None))
            run(db, rows[1])
        return rewrite(*arguments)

    monkeypatch.setattr(erasure, "_from_dataset", combine_first)
    assert erase(db, ID).waiting_for == erasure_records.UPLOAD
    assert [row.status for row in resume_overdue(db)] == ["done"]
    assert (datasets.load(db, rows[0].id).cohort.ids, markers_in(db)) == (OTHER_IDS, [])


def test_a_combination_starts_again_if_a_part_is_rewritten_meanwhile(embedded, monkeypatch):
    row, job = begin(embedded, read([MARKED, *OTHERS[:2]]), read(OTHERS[2:]))
    blocks = datasets.write_blocks

    def erase_first(*arguments):
        monkeypatch.setattr(datasets, "write_blocks", blocks)
        assert erase(embedded, ID).status == "pending"
        return blocks(*arguments)

    monkeypatch.setattr(datasets, "write_blocks", erase_first)
    assert run(embedded, job).status == "succeeded"
    assert datasets.load(embedded, row.id).cohort.ids == OTHER_IDS
    assert ([one.status for one in resume_overdue(embedded)], markers_in(embedded)) == (["done"], [])


def test_results_that_hide_no_count_go_with_an_erased_patient(db):
    dataset = datasets.create(db, read([MARKED, *OTHERS]))
    exact, usual = (jobs.create(db, "outcomes", dataset.id, request) for request in ({"exact": True}, {"exact": False}))
    for job in (exact, usual):
        publish(db, leases.claim(db, job.id, 30), b"{}")
    assert outcome(erase(db, ID)) == ("done", 1, 0, 1)
    assert db.all(select(JobRow.id)) == [usual.id]


def test_a_model_of_a_sample_says_so_and_covers_everyone(embedded, monkeypatch):
    db, (patients, options) = embedded, followed_patients(240)
    monkeypatch.setattr(limits, "SAMPLE_PATIENTS", 120)
    monkeypatch.setattr(datasets, "_BLOCK_PATIENTS", 40)
    monkeypatch.setattr(results, "_BLOCKS_IN_A_PART", 2)

    def succeeded(kind, dataset, **request):
        job = run(db, jobs.create(db, kind, dataset.id, {"kind": kind, **request}))
        assert (job.status, job.error) == ("succeeded", None)
        return job

    def train(*parts):
        dataset = combine(db, *(read(part, **options) for part in parts))
        job = succeeded("train", dataset, method="glrm", n_subtypes=3, params=QUICK["glrm"], adjust_for=[])
        return dataset, models.get(db, job.model_id)

    (dataset, model), (_, again) = train(patients[1::2], patients[::2]), train(patients[:70], patients[70:])
    assert model.checksum == again.checksum
    assert (model.description["sampled_from"], 100 < model.description["n_patients"] < 140) == (240, True)
    members = models.members(db, model)
    assert members["patient_id"].to_list() == [patient["id"] for patient in patients]
    assert [subtype["size"] for subtype in model.subtypes] == [80, 80, 80]

    def assigned(job):
        answer = orjson.loads(b"".join(jobs.as_one_result(jobs.result_files(db, job.id))))
        return tabulate_assignments(answer["assignments"]).select(members.columns).sort("patient_id")

    job = succeeded("assign", dataset, model_id=model.id)
    assert len(jobs.result_names(db, job)) == 3
    assert assigned(job).equals(members)
    outcomes = orjson.loads(jobs.result(db, succeeded("outcomes", dataset, model_id=model.id).id))
    assert f"{model.description['n_patients']} of the dataset's 240 patients" in outcomes["methods"]

    gone = [patient["id"] for patient in patients[1:160:2]] + ["p238"]  # all of the first file, and one of the last
    assert erase(db, *gone).results == 1
    assert assigned(job).equals(members.filter(~pl.col("patient_id").is_in(gone)))
