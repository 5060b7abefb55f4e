"""The jobs that end in a result, not in a model."""

import orjson

from app.analysis.assignment import assign_cohort
from app.analysis.plan import Plan
from app.analysis.study import prepare_study
from app.analysis.training import Report, stage
from app.ingest.code_rules import CodeRules
from app.store import chunks, code_maps, datasets, leases, models
from app.store.database import Database
from app.store.rows import JobRow
from models.cohort import Cohort
from models.features import Features
from models.framing import apply_frame, only_eligible
from models.glrm.cross_validation import cross_validate
from models.model import check_number


def compare_cells(db: Database, job: JobRow, report: Report) -> None:
    from models.tlstm.comparison import compare  # loads PyTorch, which short work does without

    plan, cohort = _load(db, job)
    check_number(plan.n_subtypes, len(cohort))
    progress = stage(report, "comparing", 0.02, 1)
    result = compare(
        cohort, plan.frame, plan.targets, plan.labels, plan.n_subtypes, plan.typed_params(), plan.seed, progress
    )
    publish(db, job, result.model_dump_json().encode())


def cross_validate_ranks(db: Database, job: JobRow, report: Report) -> None:
    plan, cohort = _load(db, job)
    params, framed = plan.typed_params(), apply_frame(cohort, plan.frame)
    scaled = Features.fit(framed.inputs, params.scaling).transform(framed.inputs, framed.origins).inputs
    result = cross_validate(scaled, params, plan.seed, stage(report, "cross-validating", 0.02, 1))
    publish(db, job, result.model_dump_json().encode())


def assign_dataset(db: Database, job: JobRow, report: Report) -> None:
    row, total = models.get(db, job.request["model_id"]), datasets.ready(db, job.dataset_id)[1].n_patients
    answers = []
    for assignment in assign_cohort(models.load(db, row), row.id, datasets.parts(db, job.dataset_id)):
        answers.append(orjson.dumps(assignment))
        report("assigning", len(answers) / total)
    publish(db, job, b'{"assignments":[' + b",".join(answers) + b"]}")


def _load(db: Database, job: JobRow) -> tuple[Plan, Cohort]:
    plan = Plan.model_validate(job.request)
    code_map = code_maps.load(db, plan.code_map_id, plan.code_kind) if plan.code_map_id else None
    study = prepare_study(datasets.load(db, job.dataset_id).cohort, CodeRules(code_map, plan.frame))
    return plan, only_eligible(study.cohort, plan.frame)


def publish(db: Database, job: JobRow, result: bytes) -> None:
    with chunks.new_folder(db) as folder:
        chunks.write(db, folder, "result", result)
        with leases.succeeding(db, job, folder=folder):
            pass
