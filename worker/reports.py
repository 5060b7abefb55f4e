"""Reporting on a model, and validating it on a second dataset."""

from contextlib import suppress

from app.analysis.pipeline import Pipeline
from app.analysis.plan import Plan
from app.analysis.training import Report, stage
from app.errors import ConflictError, NotFoundError
from app.report.shapes import Portrait
from app.settings import Settings
from app.store import datasets, models, reports
from app.store.database import Database
from app.store.rows import JobRow, ModelRow
from worker.fan_out import publish


def make_report(db: Database, job: JobRow, report: Report) -> None:
    from app.report.assembly import build_report  # loads the plotting library, which other work does without

    row, dataset = models.get(db, job.model_id or ""), datasets.load(db, job.dataset_id)
    plan, floor = Plan.model_validate(job.request), Settings().count_floor
    publish(
        db, job, build_report(models.load(db, row), row.id, dataset, plan, floor, report).model_dump_json().encode()
    )


def validate_dataset(db: Database, job: JobRow, report: Report) -> None:
    from app.report.portrait import portray
    from app.report.subjects import second_subjects
    from app.report.validation import compare

    row, dataset = models.get(db, job.request["model_id"]), datasets.load(db, job.dataset_id)
    pipeline, floor = models.load(db, row), Settings().count_floor
    training = _training_portrait(db, row, pipeline, floor, report)
    subjects = second_subjects(pipeline, dataset, floor, stage(report, "assigning", 0.3, 0.7))
    codes = [one.feature for one in training.table if one.kind == "code"]
    second = portray(subjects, stage(report, "describing", 0.7, 1), codes)
    validation = compare(row.id, job.dataset_id, dataset.summary.options.name, training, second)
    publish(db, job, validation.model_dump_json().encode())


def _training_portrait(db: Database, row: ModelRow, pipeline: Pipeline, floor: int, report: Report) -> Portrait:
    """From the report, which outlives the training dataset, or from that dataset while there is no report."""
    from app.report.portrait import portray
    from app.report.subjects import training_subjects

    with suppress(ConflictError):
        if stored := reports.read(db, row.id):
            return Portrait.model_validate_json(stored)
    try:
        dataset = datasets.load(db, row.dataset_id)
    except NotFoundError:
        raise ConflictError("The model has no report, and its training dataset was deleted") from None
    progress = stage(report, "describing the training cohort", 0, 0.3)
    return portray(training_subjects(pipeline, dataset, floor, lambda _: progress(0)), progress)
