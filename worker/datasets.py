"""Reading a large upload."""

from sqlalchemy import update

from app.analysis.training import Announce
from app.ingest.dataset import read_dataset
from app.store import chunks, datasets, leases
from app.store.database import find
from app.store.rows import DatasetRow, JobRow
from worker.context import JobContext


def read(context: JobContext, job: JobRow, announce: Announce) -> None:
    db = context.db
    announce("reading", 0)
    dataset = read_dataset(*datasets.unread_files(db, job))
    announce("storing", 0.8)
    with leases.new_folder(db, job) as folder:
        fields = datasets.write(db, folder, dataset)
        with leases.succeeding(db, job, request={}) as session:  # it named the files
            chunks.adopt(session, folder)
            chunks.remove(session, find(session, DatasetRow, job.dataset_id).folder)
            session.execute(update(DatasetRow).where(DatasetRow.id == job.dataset_id).values(fields))
    db.forget_deleted()  # the upload may have held ignored columns
