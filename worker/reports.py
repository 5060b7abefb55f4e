"""Reporting on a model, validating it on a second dataset, and refitting it under other settings."""

from contextlib import suppress
from functools import partial

from app.analysis.pipeline import Pipeline
from app.analysis.plan import Plan
from app.analysis.training import Announce, stage
from app.errors import ConflictError, NotFoundError
from app.ingest.dataset import Dataset
from app.report.formatting import dataset_title
from app.report.older_models import limit_table, limit_validation
from app.report.profile import profile_cohort
from app.report.schemas import CohortProfile
from app.report.subjects import read_subjects
from app.report.verdict import PARTS, EvaluationSample
from app.store import datasets, models, reports
from app.store.database import Database
from app.store.rows import JobRow, ModelRow
from models.numerics.threads import one_library_thread
from worker.context import JobContext
from worker.fan_out import Compute, fan_out, publish


def _load(db: Database, job: JobRow) -> tuple[ModelRow, Pipeline, Dataset]:
    row = models.get(db, job.model_id or job.request["model_id"])
    return row, models.load(db, row), datasets.load(db, job.dataset_id)


def split_report(db: Database, job: JobRow) -> tuple[int, Compute]:
    _, pipeline, dataset = _load(db, job)
    everyone = read_subjects(pipeline, dataset, floor=1, progress=lambda _: None)
    return PARTS, EvaluationSample.of(everyone, Plan.model_validate(job.request)).part


def make_report(context: JobContext, job: JobRow, announce: Announce) -> None:
    from app.report.assembly import build_report  # loads the plotting library, which other work does without

    db, floor = context.db, context.settings.count_floor
    plan = Plan.model_validate(job.request)
    row, pipeline, dataset = _load(db, job)
    with one_library_thread():  # the other cores are for training
        built = build_report(pipeline, row.id, dataset, plan, floor, announce, partial(fan_out, context, job, PARTS))
    built.dataset_name = dataset_title(built.dataset_name, job.dataset_id)
    publish(db, job, built.model_dump_json().encode())


def validate_dataset(context: JobContext, job: JobRow, announce: Announce) -> None:
    from app.report.replication import replicate
    from app.report.validation import compare

    db, floor = context.db, context.settings.count_floor
    row, pipeline, dataset = _load(db, job)
    training = limit_table(_training_profile(db, row, pipeline, floor, announce), pipeline.schema)
    subjects = read_subjects(pipeline, dataset, floor, stage(announce, "assigning", 0.1, 0.2))
    codes = [one.feature for one in training.table if one.kind == "code"]
    second = profile_cohort(subjects, stage(announce, "describing", 0.2, 0.3), codes)
    plan = Plan.model_validate(reports.job_of(db, row.id).request)
    members = None
    with suppress(NotFoundError):  # the list may be gone
        members = models.members(db, row)
    progress = stage(announce, "deriving the subtypes again", 0.3, 1)
    replication = replicate(pipeline, plan, members, dataset, subjects, progress)
    validation = compare(row.id, job.dataset_id, dataset.summary.options.name, training, second, replication)
    validation.findings += dataset.sample_notes()
    if members is None:
        validation.findings.append("The model has no list of members here, so nothing checked that these are others.")
    publish(db, job, limit_validation(validation, pipeline.schema).model_dump_json().encode())


def check_sensitivity(context: JobContext, job: JobRow, announce: Announce) -> None:
    from app.report.robustness.sensitivity import analyse_sensitivity

    db, ends = context.db, Plan.model_validate(job.request).windows
    row, pipeline, dataset = _load(db, job)
    plan = Plan.model_validate(reports.job_of(db, row.id).request)
    with one_library_thread():  # the other cores are for training
        found = analyse_sensitivity(pipeline, plan, dataset, ends, context.settings.count_floor, announce)
    publish(db, job, found.model_dump_json().encode())


def _training_profile(db: Database, row: ModelRow, pipeline: Pipeline, floor: int, announce: Announce) -> CohortProfile:
    """From the report, which outlives the training dataset, or from that dataset while there is no report."""
    with suppress(ConflictError):
        if stored := reports.read(db, row.id):
            return CohortProfile.model_validate_json(stored)
    try:
        dataset = datasets.load(db, row.dataset_id or "")
    except NotFoundError:
        raise ConflictError("The model has neither a report nor its training dataset here to compare with") from None
    progress = stage(announce, "describing the training cohort", 0, 0.1)
    return profile_cohort(read_subjects(pipeline, dataset, floor, lambda _: progress(0)), progress)
