"""Erasing patients by id from a project's datasets, member lists and assignment results."""

from collections import Counter

import numpy as np
import orjson
import polars as pl
from sqlalchemy import select, update

from app.errors import ConflictError, NotFoundError
from app.ingest.dataset import Dataset
from app.store import chunks, datasets, leases, models
from app.store.database import Database
from app.store.rows import DatasetRow, JobRow, ModelRow


def erase(db: Database, ids: set[str]) -> Counter[str]:
    """Says how many datasets, models and results held them. After a failure, a second call finishes the work."""
    stored = db.all(select(DatasetRow))
    if any(row.status == "reading" for row in stored):
        raise ConflictError("An upload is still being read, and may hold these patients; try again when it is ready")
    # Row numbers are not ids.
    named = [row for row in stored if row.summary and row.summary["has_ids"]]
    holding = [row for row in named if any(ids.intersection(part.ids) for part in datasets.parts(db, row.id))]
    for row in holding:
        _from_dataset(db, row, ids)
    # Only now: whatever is published after this was made without them.
    own = JobRow.dataset_id.in_([row.id for row in named])
    results = db.all(select(JobRow).where(own, JobRow.kind == "assign", JobRow.folder.is_not(None)))
    trained = db.all(select(ModelRow))
    erased = Counter(
        datasets=len(holding),
        models=sum(_from_members(db, row, ids) for row in trained if row.description["has_ids"]),
        results=sum(_from_result(db, job, ids) for job in results),
    )
    if not db.forget_deleted():
        raise ConflictError(
            "They are erased, but a running backup keeps them in the database's log; call again after it"
        )
    return erased


def _from_dataset(db: Database, row: DatasetRow, ids: set[str]) -> None:
    cohort, summary = datasets.load(db, row.id)
    rest = cohort.take(np.flatnonzero([id_ not in ids for id_ in cohort.ids]))
    if not len(rest):
        datasets.delete(db, row.id)
        return
    summary = summary.model_copy(update={"n_patients": len(rest), "n_visits": len(rest.visits)})
    with chunks.new_folder(db) as folder:
        fields = datasets.write(db, folder, Dataset(rest, summary))
        with db.transaction() as session:
            unchanged = update(DatasetRow).where(DatasetRow.id == row.id, DatasetRow.folder == row.folder)
            if session.scalar(unchanged.values(fields).returning(DatasetRow.id)) is None:
                raise ConflictError("A dataset changed meanwhile; try again")
            chunks.remove(session, row.folder)
            leases.restart_all(db, session, row.id)


def _from_members(db: Database, row: ModelRow, ids: set[str]) -> bool:
    def without(content: bytes) -> bytes | None:
        members = pl.read_parquet(content)
        rest = members.filter(~pl.col("patient_id").is_in(list(ids)))
        return models.members_file(rest) if len(rest) < len(members) else None

    try:
        return chunks.rewrite(db, row, "members", without)
    except NotFoundError:
        return False


def _from_result(db: Database, job: JobRow, ids: set[str]) -> bool:
    def without(content: bytes) -> bytes | None:
        assignments = orjson.loads(content)["assignments"]
        rest = [one for one in assignments if one["patient_id"] not in ids]
        return orjson.dumps({"assignments": rest}) if len(rest) < len(assignments) else None

    return chunks.rewrite(db, job, "result", without)
