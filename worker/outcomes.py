"""Modelling a dataset's outcomes by a model's subtypes."""

from app.analysis.plan import Plan
from app.analysis.training import Announce
from app.store import datasets, models, reports
from app.store.rows import JobRow
from models.numerics.threads import one_library_thread
from worker.context import JobContext
from worker.fan_out import publish


def model_outcomes(context: JobContext, job: JobRow, announce: Announce) -> None:
    from app.report.outcomes.assembly import Provenance, build_outcomes  # loads the plotting library

    db, plan = context.db, Plan.model_validate(job.request)
    row = models.get(db, job.request["model_id"])
    about = Provenance(row.id, job.dataset_id, models.names_of(row), reports.verdict(db, row))
    pipeline, dataset = models.load(db, row), datasets.load(db, job.dataset_id)
    with one_library_thread():  # the other cores are for training
        result = build_outcomes(pipeline, dataset, plan, about, context.settings.count_floor, announce)
    publish(db, job, result.model_dump_json().encode())
