import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from app.analysis.assignment import assign_cohort, assign_each
from app.analysis.pipeline import Pipeline
from app.errors import ConflictError, InputError
from app.ingest.schema.export import to_patients
from app.report.manuscript import manuscript
from app.report.page import report_page
from app.report.schemas import Report
from app.store import audit_entries, backup, datasets, erasure, erasure_records, models, reports
from app.store.audit import AuditTrail
from app.store.database import Database
from tests.support.samples import read

FORMAT_1 = Path(__file__).parent / "format_1"


def rows_of(file):
    with closing(sqlite3.connect(file)) as connection:
        return sorted(connection.iterdump())


@pytest.fixture
def released(tmp_path):
    file = tmp_path / "released.db"
    file.write_bytes(gzip.decompress((FORMAT_1 / "database.db.gz").read_bytes()))
    return file


def check_answers(answers, expected):
    """Other processors may round the last digits differently."""
    assert [(one["patient_id"], one["subtype"]) for one in answers] == [
        (one["patient_id"], one["subtype"]) for one in expected
    ]
    for answer, wanted in zip(answers, expected, strict=True):
        assert answer["distances"] == pytest.approx(wanted["distances"], rel=1e-3, abs=1e-3)


def test_a_database_of_format_1_opens_whole(db, released, tmp_path):
    backup.restore(db, released, tmp_path)
    db, expected = db.for_project("default"), json.loads((FORMAT_1 / "expected.json").read_text())
    for alias, assignments in expected["assignments"].items():
        row = models.get(db, alias)
        cohort = datasets.load(db, row.dataset_id).cohort
        assert list(to_patients(cohort))[: len(assignments)] == expected["patients"]
        check_answers(list(assign_cohort(models.load(db, row), row.id, [cohort]))[: len(assignments)], assignments)
        assert models.members(db, row)["subtype"][: len(assignments)].to_list() == [
            one["subtype"] for one in assignments
        ]
        assert reports.verdict(db, row) == "supported"
        report = Report.model_validate_json(reports.read(db, row.id))
        report.names = [f"Kind {k}" for k in range(len(report.sizes))]
        page = report_page(report)
        assert (page.count("<img"), "0 Kind 0" in page) == (len(report.pictures), True)
        with pytest.raises(ConflictError, match="An earlier release"):
            manuscript(report)


def test_a_patient_is_erased_from_a_database_of_format_1_and_is_still_found_in_its_audit_trail(db, released, tmp_path):
    backup.restore(db, released, tmp_path)
    db = db.for_project("default")
    done = erasure.erase(db, erasure_records.create(db, {"p000"}, 30))
    assert (done.status, done.datasets, done.models) == ("done", 1, 2)
    row = models.get(db, "glrm")
    ids = datasets.load(db, row.dataset_id).cohort.ids
    assert (len(ids), "p000" in ids, models.members(db, row)["patient_id"].to_list()) == (149, False, ids)
    entries, _ = audit_entries.page(db, 100, None, {AuditTrail(db, None).hash_of("default", "p000")})
    assert row.id in {entry["model_id"] for entry in entries}


def test_a_model_file_of_format_1_gives_the_same_assignments():
    expected, pipeline = (
        json.loads((FORMAT_1 / "expected.json").read_text()),
        Pipeline.from_bytes((FORMAT_1 / "tlstm.model").read_bytes()),
    )
    check_answers(list(assign_each(pipeline, "", expected["patients"])), expected["assignments"]["tlstm"])


def test_a_backup_passes_through_either_database_unchanged(db, tmp_path):
    source = Database(f"sqlite:///{tmp_path / 'source.db'}")
    source.migrate()
    datasets.create(source.for_project("one"), read("x,y\n1,2\n", name="größe"))
    backup.back_up(source, tmp_path / "first")
    backup.restore(db, tmp_path / "first", tmp_path)
    backup.back_up(db, tmp_path / "second")
    assert rows_of(tmp_path / "first") == rows_of(tmp_path / "second") == rows_of(tmp_path / "source.db")
    assert (tmp_path / "first").stat().st_mode & 0o077 == 0
    with pytest.raises(ConflictError, match="not empty"):
        backup.restore(db, tmp_path / "first", tmp_path)
    with pytest.raises(ConflictError, match="exists already"):
        backup.back_up(db, tmp_path / "first")
    for damaged in (b"", b"text", (tmp_path / "first").read_bytes()[:20_000]):
        (tmp_path / "damaged").write_bytes(damaged)
        with pytest.raises(InputError, match="not a whole"):
            backup.restore(db, tmp_path / "damaged", tmp_path)
