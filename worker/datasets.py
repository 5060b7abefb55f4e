"""Reading a large upload, and combining parts."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sqlalchemy import update

from app.analysis.training import Announce, stage
from app.errors import ConflictError, NotFoundError
from app.ingest.dataset import read_dataset
from app.ingest.parts.agreement import Part
from app.ingest.parts.combination import Combination, check_apart
from app.store import chunks, datasets, leases
from app.store.database import Database, find
from app.store.datasets import StoredDataset
from app.store.rows import DatasetRow, JobRow
from models.data.cohort import Cohort
from worker.context import JobContext


def read(context: JobContext, job: JobRow, announce: Announce) -> None:
    db = context.db
    row = db.get(DatasetRow, job.dataset_id)
    if row.parts:
        _combine(db, job, row.parts, row.name, announce)
        return
    announce("reading", 0)
    dataset = read_dataset(*datasets.unread_files(db, job))
    announce("storing", 0.8)
    with leases.new_folder(db, job) as folder:
        _publish(db, job, datasets.write(db, folder, dataset))
    db.forget_deleted()  # the upload may have held ignored columns


def _combine(db: Database, job: JobRow, part_ids: list[str], name: str | None, announce: Announce) -> None:
    """Starts again if an erasure rewrites a part meanwhile."""
    tried = None
    while True:
        rows = [_part_row(db, number, part_id) for number, part_id in enumerate(part_ids, 1)]
        if tried == (tried := [row.folder for row in rows]):
            raise ConflictError("A part is damaged; upload it again")
        with suppress(NotFoundError):
            return _write_combined(db, job, [StoredDataset(db, row) for row in rows], name, announce)


def _part_row(db: Database, number: int, part_id: str) -> DatasetRow:
    try:
        return datasets.ready_row(db, part_id)
    except NotFoundError:
        raise ConflictError(f"Part {number} was deleted before it was copied") from None


def _write_combined(
    db: Database, job: JobRow, parts: list[StoredDataset], name: str | None, announce: Announce
) -> None:
    announce("checking", 0)
    combination = Combination(
        [Part(one.summary, {"record": one.header.records, "visits": one.header.visits}) for one in parts], name
    )
    check_apart([part.patient_ids() for part in parts])
    progress = stage(announce, "copying", 0.1, 1)

    def blocks() -> Iterator[Cohort]:
        for number, part in enumerate(parts):
            progress(number / len(parts))
            yield from combination.recoded(number, part.blocks())

    with leases.new_folder(db, job) as folder:
        header = datasets.write_blocks(db, folder, blocks())
        header.records, header.visits = combination.columns("record"), combination.columns("visits")
        _publish(db, job, datasets.write_summary(db, folder, header, combination.summary()))


def _publish(db: Database, job: JobRow, fields: dict[str, Any]) -> None:
    with leases.succeeding(db, job, request={}) as session:  # it named the files
        chunks.adopt(session, fields["folder"])
        chunks.remove(session, find(session, DatasetRow, job.dataset_id).folder)
        session.execute(update(DatasetRow).where(DatasetRow.id == job.dataset_id).values(fields))
