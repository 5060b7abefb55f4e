"""Erasing patients by id from a project's datasets, member lists and assignment results.

Each step commits alone and can be repeated, so any process can take up an erasure that another left, or is still at.
"""

import time
from collections.abc import Collection
from contextlib import suppress
from functools import partial

import orjson
import polars as pl
from polars.exceptions import PolarsError
from sqlalchemy import select

from app.errors import NotFoundError
from app.ingest.assembly.source import ROW_ID
from app.ingest.dataset import Summary
from app.ingest.removal import without_patients
from app.store import chunks, datasets, jobs, leases, models
from app.store import erasure_records as records
from app.store.database import Database
from app.store.rows import DatasetRow, ErasureRow, JobRow, ModelRow

_UPLOAD_SECONDS = 3  # most uploads end within it, which spares the caller a pending erasure
_DAMAGED_SECONDS = 30
_EMPTIED = "Its dataset's last patients were erased"


def erase(db: Database, erasure_id: str) -> ErasureRow:
    """Goes as far as it can at once. If it is still pending, or this process dies, a worker takes it up."""
    row = db.get(ErasureRow, erasure_id)
    deadline = time.monotonic() + _UPLOAD_SECONDS
    while records.awaits_upload(db, row) and time.monotonic() < deadline:
        time.sleep(0.05)
    return resume(db, row)


def resume(db: Database, row: ErasureRow) -> ErasureRow:
    with suppress(records.AlreadyErasedError):
        if row.patient_ids is None or _erase_everywhere(db, row):
            records.forget_ids(db, row)
            if db.forget_deleted():
                records.finish(db, row)
            else:
                records.postpone(db, row, records.BACKUP)
    return db.get(ErasureRow, row.id)


def _erase_everywhere(db: Database, row: ErasureRow) -> bool:
    """If something is out of reach, it erases the rest and says in the row what it waits for."""
    chunks.remove_abandoned(db)
    awaits_upload = records.awaits_upload(db, row)  # asked first, so that an upload that has ended is in the list
    ready = db.all(select(DatasetRow.id).where(DatasetRow.status == "ready"))
    damaged = [dataset_id for dataset_id in ready if not _from_dataset(db, row, dataset_id)]
    # One that began after this erasure may have copied a part before that was rewritten.
    combined = DatasetRow.parts.is_not(None), DatasetRow.status != "failed"
    awaits_upload |= not set(db.all(select(DatasetRow.id).where(*combined))).issubset(ready)
    # Only now: whatever is published after this was made without them.
    summaries = {one.id: Summary.model_validate(one.summary) for one in db.all(select(DatasetRow)) if one.summary}
    for job in db.all(select(JobRow).where(JobRow.kind == "assign", JobRow.folder.is_not(None))):
        if job.dataset_id in summaries:  # or else it was deleted with its dataset, or is of a later upload
            _from_result(db, row, job, _real_ids(row, summaries[job.dataset_id]))
    for model in db.all(select(ModelRow)):
        _from_members(db, row, model, summaries.get(model.dataset_id or ""))
    if damaged:
        reason = f"Dataset {damaged[0]} is damaged, and may hold these patients; delete it"
        records.postpone(db, row, reason, _DAMAGED_SECONDS)
    elif awaits_upload:
        records.postpone(db, row, records.UPLOAD)
    return not (damaged or awaits_upload)


def _real_ids(row: ErasureRow, summary: Summary) -> set[str]:
    """A row number is no id: each table without ids has another patient in its row 17."""
    if not summary.has_ids and summary.numbered_ids is None:
        return set()
    return set(row.patient_ids or ()).difference(summary.numbered_ids or ())


def _are_row_numbers(ids: Collection[str], n_rows: int) -> bool:
    """0.2.0 named such patients by the bare number, and did not store whether some of the others had ids."""
    return {str(number) for number in range(1, n_rows + 1)}.issuperset(id_.removeprefix(ROW_ID) for id_ in ids)


def _from_dataset(db: Database, row: ErasureRow, dataset_id: str) -> bool:
    """Starts again whenever the dataset is changed meanwhile. False if it cannot be read."""
    tried = None
    while dataset := db.first(select(DatasetRow).where(DatasetRow.id == dataset_id)):
        if dataset.folder == tried:
            return False
        try:
            _rewrite_dataset(db, row, dataset)
        except (NotFoundError, PolarsError):
            tried = dataset.folder
        except (datasets.ChangedError, chunks.DraftLostError):
            pass
        else:
            break
    return True


def _rewrite_dataset(db: Database, row: ErasureRow, dataset: DatasetRow) -> None:
    stored = datasets.StoredDataset(db, dataset)
    summary, everyone = stored.summary, stored.patient_ids().to_list()
    if not summary.has_ids and summary.numbered_ids is None and not _are_row_numbers(everyone, len(everyone)):
        summary.numbered_ids = []
    ids = _real_ids(row, summary).intersection(everyone)
    if len(ids) == len(everyone):
        with datasets.unchanged(db, dataset) as session:
            leases.fail_all(db, session, dataset.id, _EMPTIED)
            n_members, n_results = datasets.remove(session, dataset.id)
            records.count(session, row, datasets=1, models=n_members, results=n_results)
    elif ids:
        rest, summary = without_patients(stored.blocks, summary, ids)
        with chunks.new_folder(db, dataset.id, datasets.unchanged(db, dataset)) as folder:
            fields = datasets.write_summary(db, folder, datasets.write_blocks(db, folder, rest), summary)
            with datasets.unchanged(db, dataset, **fields) as session:
                chunks.adopt(session, folder)
                chunks.remove(session, dataset.folder)
                leases.restart_all(db, session, dataset.id)
                records.count(session, row, datasets=1, results=datasets.remove_exact_results(session, dataset.id))


def _from_members(db: Database, row: ErasureRow, model: ModelRow, summary: Summary | None) -> None:
    def without(content: bytes) -> bytes | None:
        members = pl.read_parquet(content)
        ids = _real_ids(row, summary) if summary else set(row.patient_ids or ())
        # 0.2.0 kept a member list when its dataset was deleted.
        perhaps_numbered = summary is None and not model.description["has_ids"]
        if perhaps_numbered and _are_row_numbers(members["patient_id"].to_list(), model.description["n_patients"]):
            return None
        rest = members.filter(~pl.col("patient_id").is_in(pl.Series(list(ids), dtype=pl.String).implode()))
        return models.members_file(rest) if len(rest) < len(members) else None

    with suppress(NotFoundError):
        chunks.rewrite(db, model, "members", without, partial(records.count, row=row, models=1))


def _from_result(db: Database, row: ErasureRow, job: JobRow, ids: set[str]) -> None:
    def without(content: bytes) -> bytes | None:
        result = orjson.loads(content)
        rest = [one for one in result["assignments"] if one["patient_id"] not in ids]
        return orjson.dumps(result | {"assignments": rest}) if len(rest) < len(result["assignments"]) else None

    with suppress(NotFoundError):
        names = [name for name in jobs.result_names(db, job) if ids and without(chunks.read(db, job, name))]
        for name in names:  # the result counts once, with its last file
            count = partial(records.count, row=row, results=int(name == names[-1]))
            chunks.rewrite(db, job, name, without, count)
