"""Stored datasets. Patients are kept in blocks, so that no work needs to hold them all."""

import hashlib
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, BinaryIO

import numpy as np
import polars as pl
import pyarrow as pa
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from app import limits
from app.errors import ConflictError
from app.ingest.dataset import Dataset, Summary
from app.ingest.formats.archives import File
from app.ingest.options import DatasetOptions
from app.store import chunks, jobs
from app.store.cohort_file import Header, from_parquet, ids_in, to_parquet
from app.store.database import Database, find
from app.store.rows import DatasetRow, DraftRow, JobRow, ModelRow, new_id
from models.data.cohort import Cohort
from models.numerics.arrays import Ints, starts_of
from models.numerics.threads import in_order

_BLOCK_PATIENTS, _BLOCK_CELLS = 1000, 1_000_000
_SMALL_BLOCK_BYTES, _SMALL_BLOCKS_AT_ONCE = 256 << 10, 16
_COMPRESSED_AT_ONCE = 8 << 20
_REPORT_SECONDS = 60


class ChangedError(Exception):
    """The dataset was rewritten or deleted after its row was read."""


def create(db: Database, dataset: Dataset, **fields: str) -> DatasetRow:
    with chunks.new_folder(db) as folder:
        return chunks.add_owner(db, DatasetRow(**write(db, folder, dataset), **fields))


def write(db: Database, folder: str, dataset: Dataset) -> dict[str, Any]:
    """Returns the fields of the row that is to own the folder."""
    return write_summary(db, folder, write_blocks(db, folder, _in_blocks(dataset.cohort)), dataset.summary)


def _in_blocks(cohort: Cohort) -> Iterator[Cohort]:
    cell_starts, first = cohort.cell_starts(), 0
    while first < len(cohort):
        full = int(np.searchsorted(cell_starts, cell_starts[first] + _BLOCK_CELLS))
        end = min(full, first + _BLOCK_PATIENTS, len(cohort))
        yield cohort.take(np.arange(first, end))
        first = end


def write_blocks(db: Database, folder: str, blocks: Iterable[Cohort]) -> Header:
    sizes: list[int] = []
    n_cells = 0
    waiting: dict[str, bytes] = {}
    for block, content in in_order(lambda block: (block, to_parquet(block)), blocks):
        if len(content) > _SMALL_BLOCK_BYTES:
            chunks.write(db, folder, f"patients/{len(sizes)}", content)
        else:
            waiting[f"patients/{len(sizes)}"] = content
        if len(waiting) == _SMALL_BLOCKS_AT_ONCE:
            chunks.write_small(db, folder, waiting)
            waiting = {}
        sizes.append(len(block))
        n_cells += int(block.cell_starts()[-1])
    chunks.write_small(db, folder, waiting)
    return Header.of(block).model_copy(update={"block_sizes": sizes, "n_cells": n_cells})


def write_summary(db: Database, folder: str, header: Header, summary: Summary) -> dict[str, Any]:
    """After the blocks. Returns the fields of the row that is to own the folder."""
    chunks.write(db, folder, "header", header.model_dump_json().encode())
    return {
        "folder": folder,
        "name": summary.options.name,
        "status": "ready",
        "summary": summary.model_dump(mode="json"),
    }


def create_combined(db: Database, part_ids: list[str], name: str | None, **fields: str) -> tuple[DatasetRow, JobRow]:
    """With a job to read the parts. Until then its folder is empty, and only marks it as an upload under way."""
    row = DatasetRow(id=new_id(), folder=new_id(), name=name, status="reading", parts=part_ids, **fields)
    with db.transaction() as session:
        session.add(row)
        return row, jobs.add(db, session, "read", row.id, {})


def create_unread(
    db: Database, files: list[tuple[str, BinaryIO]], options: DatasetOptions, **fields: str
) -> tuple[DatasetRow, JobRow]:
    """Keep the files, with a job to read them."""
    request = {"files": [name for name, _ in files], "options": options.model_dump(mode="json", exclude_unset=True)}
    with chunks.new_folder(db) as folder:
        for number, (_, stream) in enumerate(files):
            chunks.write(db, folder, f"upload/{number}", _compressed(stream))
        row = DatasetRow(id=new_id(), folder=folder, name=options.name, status="reading", **fields)
        with db.transaction() as session:
            chunks.adopt(session, folder)
            session.add(row)
            job = jobs.add(db, session, "read", row.id, request)
    return row, job


def _compressed(stream: BinaryIO) -> Iterator[bytes]:
    """That takes far less time than the database would to write, and later overwrite, the plain text."""
    codec = pa.Codec("zstd", compression_level=-1)
    yield codec.compress(b"", asbytes=True)  # so that an empty file has a chunk too
    while piece := stream.read(_COMPRESSED_AT_ONCE):
        yield codec.compress(piece, asbytes=True)


def unread_files(db: Database, job: JobRow) -> tuple[list[File], DatasetOptions]:
    row = db.get(DatasetRow, job.dataset_id)
    stored = ((name, chunks.read(db, row, f"upload/{number}")) for number, name in enumerate(job.request["files"]))
    files = [File(name, pa.input_stream(pa.py_buffer(content), "zstd").read()) for name, content in stored]
    return files, DatasetOptions.model_validate(job.request["options"])


def ready(db: Database, dataset_id: str) -> tuple[DatasetRow, Summary]:
    row = ready_row(db, dataset_id)
    return row, Summary.model_validate(row.summary)


def ready_row(db: Database, dataset_id: str) -> DatasetRow:
    row = db.get(DatasetRow, dataset_id)
    if row.status != "ready":
        raise ConflictError("The dataset is still being read" if row.status == "reading" else "The dataset failed")
    return row


class StoredDataset:
    """As it was when its row was read. Once it is rewritten or deleted, its blocks are not found."""

    def __init__(self, db: Database, row: DatasetRow) -> None:
        self._db, self.row = db, row
        self.summary = Summary.model_validate(row.summary)
        self.header = Header.model_validate_json(chunks.read(db, row, "header"))
        n_patients, sizes = self.summary.n_patients, np.array(self.header.block_sizes)
        self.starts: list[int] = starts_of(sizes).tolist() if len(sizes) else [*range(0, n_patients, 1000), n_patients]

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[Cohort]:
        """The patients from `start` up to `stop`, by id. Those of a combined dataset come part by part."""
        stop = self.starts[-1] if stop is None else stop
        for number, (first, end) in enumerate(pairwise(self.starts)):
            if len(wanted := np.arange(max(start, first), min(stop, end)) - first):
                block = from_parquet(self._content(number), self.header)
                yield block if len(wanted) == len(block) else block.take(wanted)

    def patient_ids(self) -> pl.Series:
        return pl.concat([ids_in(self._content(number)) for number in range(len(self.starts) - 1)])

    def load(self) -> Dataset:
        """A single upload was once held whole, and can be again. A combined dataset may give only a sample."""
        if not self.row.parts:
            return Dataset(Cohort.stack(self.blocks()), self.summary)
        share = min(limits.SAMPLE_PATIENTS / self.summary.n_patients, limits.SAMPLE_CELLS / max(self.header.n_cells, 1))
        cohort = Cohort.stack(block.take(_drawn(block.ids, share)) for block in self.blocks())
        order = pl.Series(cohort.ids, dtype=pl.String).arg_sort().to_numpy().astype(np.int64)
        return Dataset(cohort if (np.diff(order) > 0).all() else cohort.take(order), self.summary)

    def _content(self, block: int) -> bytes:
        return chunks.read(self._db, self.row, f"patients/{block}")


def _drawn(ids: list[str], share: float) -> Ints:
    """By a hash of the id, so that a model, its report and later jobs get the same patients, however they came."""
    digests = b"".join(hashlib.blake2b(id_.encode(), digest_size=4).digest() for id_ in ids)
    return np.flatnonzero(np.frombuffer(digests, "<u4") / 2**32 < share)


def stored(db: Database, dataset_id: str) -> StoredDataset:
    return StoredDataset(db, ready_row(db, dataset_id))


def load(db: Database, dataset_id: str) -> Dataset:
    return stored(db, dataset_id).load()


@contextmanager
def unchanged(db: Database, row: DatasetRow, **fields: Any) -> Iterator[Session]:
    """The fields, and whatever the block writes, commit only if the dataset still has the patients of `row`."""
    same = update(DatasetRow).where(DatasetRow.id == row.id, DatasetRow.folder == row.folder)
    with db.transaction() as session:
        if session.scalar(same.values({"folder": row.folder} | fields).returning(DatasetRow.id)) is None:
            raise ChangedError
        yield session


def delete(db: Database, dataset_id: str) -> None:
    """Models that were trained on it go on serving."""
    _wait_for_reports(db, dataset_id)
    with db.transaction() as session:
        find(session, DatasetRow, dataset_id)
        # Locked, so that no job is added meanwhile. An unread one takes none, and its worker locks the job first.
        session.execute(update(DatasetRow).filter_by(id=dataset_id, status="ready").values(status="ready"))
        own = JobRow.dataset_id == dataset_id
        if busy := session.scalar(select(JobRow.id).where(own, jobs.VISIBLE, JobRow.status.in_(jobs.ACTIVE))):
            raise ConflictError(f"Job {busy} is using this dataset; wait for it or cancel it")
        remove(session, dataset_id)
    db.forget_deleted()


def remove(session: Session, dataset_id: str) -> tuple[int, int]:
    """With all that lists its patients. Returns the numbers of member lists and of results."""
    own = JobRow.dataset_id == dataset_id
    n_results = chunks.delete_owners(session, JobRow, own, JobRow.kind == "assign") + remove_exact_results(
        session, dataset_id
    )
    chunks.delete_owners(session, JobRow, own, JobRow.kind.in_(("read", "part")))
    chunks.delete_owners(session, DatasetRow, DatasetRow.id == dataset_id)
    chunks.remove_drafts(session, DraftRow.dataset_id == dataset_id)
    return chunks.remove_files(session, ModelRow, "members", ModelRow.dataset_id == dataset_id), n_results


def remove_exact_results(session: Session, dataset_id: str) -> int:
    """Outcome models that hide no small count can tell of a single patient. Says how many there were."""
    is_exact = JobRow.kind == "outcomes", JobRow.request["exact"].as_boolean(), JobRow.status == "succeeded"
    return chunks.delete_owners(session, JobRow, JobRow.dataset_id == dataset_id, *is_exact)


def _wait_for_reports(db: Database, dataset_id: str) -> None:
    """A model would lose its report for good. Nobody asked for that job, so it is waited for, and not just refused."""
    pending = select(JobRow.id).where(
        JobRow.dataset_id == dataset_id, JobRow.kind == "report", JobRow.status.in_(jobs.ACTIVE)
    )
    deadline = time.monotonic() + _REPORT_SECONDS
    while time.monotonic() < deadline:
        if db.first(pending) is None:
            return
        time.sleep(0.2)
    raise ConflictError("A model's report is still being made from this dataset; try again, or delete the model")
