"""The jobs that end in a result, not in a model."""

import orjson
from pydantic import TypeAdapter

from app.analysis.assignment import assign_cohort
from app.analysis.grouping import map_for_job
from app.analysis.plan import Plan
from app.analysis.study import Study, prepare_study
from app.analysis.training import Announce, stage
from app.ingest.codes.rules import CodeRules
from app.store import code_maps, datasets, jobs, models
from app.store.database import Database
from app.store.rows import JobRow
from models.data.features import Features
from models.encoder import Progress
from models.glrm import cross_validation
from models.model import check_number
from models.tlstm.comparison.scores import SplitScores
from models.tlstm.comparison.splits import compare_on_split, gather
from worker.context import JobContext
from worker.fan_out import Compute, fan_out, fan_out_lazily, publish, publish_files

_BLOCKS_IN_A_PART = 10
_TRIALS = TypeAdapter(dict[str, SplitScores])


def split_comparison(db: Database, job: JobRow) -> tuple[int, Compute]:
    return _split_comparison(*_load(db, job))


def _split_comparison(plan: Plan, study: Study) -> tuple[int, Compute]:
    check_number(plan.n_subtypes, len(study.outcomes))
    params = plan.typed_params()
    task = study.framed, study.outcomes, plan.targets, plan.labels, plan.n_subtypes, params, plan.seed
    return params.repeats, lambda repeat, progress: _TRIALS.dump_json(compare_on_split(*task, repeat, progress))


def compare_cells(context: JobContext, job: JobRow, announce: Announce) -> None:
    plan, study = _load(context.db, job)
    splits = fan_out(context, job, *_split_comparison(plan, study), stage(announce, "comparing", 0.02, 1))
    trials = [_TRIALS.validate_json(split) for split in splits]
    result = gather(study.outcomes, plan.targets, plan.typed_params(), trials)
    publish(context.db, job, result.model_dump_json().encode())


def split_cross_validation(db: Database, job: JobRow) -> tuple[int, Compute]:
    plan, study = _load(db, job)
    params, framed = plan.typed_params(), study.framed
    scaled = Features.fit(framed.inputs, params.scaling).transform(framed.inputs, framed.origins).inputs

    def compute(fold: int, progress: Progress) -> bytes:
        return cross_validation.run_fold(scaled, params, plan.seed, fold, progress).model_dump_json().encode()

    return params.folds, compute


def cross_validate_ranks(context: JobContext, job: JobRow, announce: Announce) -> None:
    size, compute = split_cross_validation(context.db, job)
    folds = fan_out(context, job, size, compute, stage(announce, "cross-validating", 0.02, 1))
    result = cross_validation.gather([cross_validation.Fold.model_validate_json(fold) for fold in folds])
    publish(context.db, job, result.model_dump_json().encode())


def split_assignment(db: Database, job: JobRow) -> tuple[int, Compute]:
    row, dataset = models.get(db, job.request["model_id"]), datasets.stored(db, job.dataset_id)
    pipeline, bounds = models.load(db, row), [*dataset.starts[:-1:_BLOCKS_IN_A_PART], dataset.starts[-1]]

    def compute(number: int, progress: Progress) -> bytes:
        (start, stop), answers = bounds[number : number + 2], []
        for assignment in assign_cohort(pipeline, row.id, dataset.blocks(start, stop)):
            answers.append(orjson.dumps(assignment))
            progress(len(answers) / (stop - start))
        return jobs.ASSIGNMENTS_OPEN + b",".join(answers) + jobs.ASSIGNMENTS_CLOSE

    return len(bounds) - 1, compute


def assign_dataset(context: JobContext, job: JobRow, announce: Announce) -> None:
    size, compute = split_assignment(context.db, job)
    publish_files(context.db, job, fan_out_lazily(context, job, size, compute, stage(announce, "assigning", 0, 1)))


def _load(db: Database, job: JobRow) -> tuple[Plan, Study]:
    plan = Plan.model_validate(job.request)
    cohort = datasets.load(db, job.dataset_id).cohort
    code_map = map_for_job(code_maps.load_groups(db, plan), plan, cohort)
    study = prepare_study(cohort, CodeRules(code_map, plan.frame))
    return plan, study.only_eligible()
