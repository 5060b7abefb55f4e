"""Training a model and publishing it."""

import json
from contextlib import suppress
from importlib.metadata import version

from app.analysis.description import Refit, describe, moves
from app.analysis.members import assign_members
from app.analysis.pipeline import Pipeline
from app.analysis.plan import Plan
from app.analysis.training import Announce, TrainingResult, stage, train
from app.errors import DamagedError, NotFoundError
from app.ingest.dataset import Dataset
from app.store import chunks, code_maps, datasets, leases, models, reports
from app.store.database import Database
from app.store.keys import digest
from app.store.rows import DatasetRow, JobRow, ModelRow
from models.encoder import Progress, part_of
from models.params import SUBTYPE_PARAMS
from worker.context import JobContext

_COST_OF_TRAINING = 15  # for a patient, in assignments; it only divides the progress between the two


def train_and_publish(context: JobContext, job: JobRow, announce: Announce) -> None:
    db, floor = context.db, context.settings.count_floor
    plan = Plan.model_validate(job.request)
    stored = datasets.stored(db, job.dataset_id)
    dataset = stored.load()
    earlier = models.get(db, plan.earlier_model) if plan.earlier_model else None
    encoder_key, subtypes_key = _keys(stored.row, plan, floor)
    donor = models.with_encoder(db, encoder_key, subtypes_key)
    encoded = None
    with suppress(DamagedError, NotFoundError):  # then it is fitted anew
        encoded = models.load(db, donor).model if donor else None
    earlier_pipeline = models.load(db, earlier) if earlier else None
    share = _training_share(dataset)
    trained = train(
        dataset,
        plan,
        lambda name, done: announce(name, share * done),
        code_map=code_maps.load_groups(db, plan),
        earlier=earlier_pipeline,
        encoded=encoded,
        floor=floor,
    )
    if dataset.sampled_from and trained.members is not None:
        assigning = stage(announce, "assigning everyone", share, 0.99)
        trained = _with_everyone(trained, earlier_pipeline, stored, assigning)
    about = describe(trained, plan, job.dataset_id)
    description = about.description
    description.sampled_from = dataset.sampled_from
    if earlier and (subtypes := trained.pipeline.model.subtypes):
        names = {one["subtype"]: one["name"] for one in earlier.subtypes}
        about.version = earlier.version + 1
        for subtype, continued in zip(about.subtypes, subtypes.continues, strict=True):
            subtype.name = names.get(continued, subtype.name)
    description.encoder_from = donor.id if donor and trained.reused_encoder else None
    description.refit = _refit(db, earlier, trained) if earlier else None
    announce("storing", 0.99)
    with leases.new_folder(db, job) as folder:
        row = models.write(db, folder, trained.content, about, trained.members_file)
        row.dataset_id, row.job_id = job.dataset_id, job.id
        row.encoder_key, row.subtypes_key = encoder_key, subtypes_key
        with leases.succeeding(db, job, model_id=row.id) as session:
            chunks.adopt(session, folder)
            session.add(row)
            if row.subtypes:
                reports.queue(db, session, row, job.request)


def _training_share(dataset: Dataset) -> float:
    """Of the job's work. After training on a sample, everyone is still to be assigned."""
    training = _COST_OF_TRAINING * len(dataset.cohort)
    return training / (training + (dataset.sampled_from or 0))


def _with_everyone(
    trained: TrainingResult, earlier: Pipeline | None, dataset: datasets.StoredDataset, progress: Progress
) -> TrainingResult:
    """The members, and so the sizes and the moves, cover also those who were not in the sample."""
    n_patients, n_passes = dataset.summary.n_patients, 2 if earlier else 1
    members = assign_members(trained.pipeline, dataset.blocks(), n_patients, part_of(progress, 0, n_passes))
    before = assign_members(earlier, dataset.blocks(), n_patients, part_of(progress, 1, n_passes)) if earlier else None
    return trained._replace(members_file=members, earlier_members=before)


def _keys(dataset: DatasetRow, plan: Plan, floor: int) -> tuple[str, str]:
    """Digests of all that decides the encoder, and of all that then decides the subtypes."""
    params = plan.typed_params().model_dump(mode="json")
    subtypes = [plan.n_subtypes, plan.earlier_model, plan.adjust_for, *(params.pop(name) for name in SUBTYPE_PARAMS)]
    subtypes.append(plan.stages)
    rest = plan.model_dump(exclude={"n_subtypes", "earlier_model", "adjust_for", "stages", "params"})
    encoder = [version("phenoserve"), dataset.folder, params, rest, floor]  # erasing a patient moves the folder
    return digest(json.dumps(encoder, sort_keys=True)), digest(json.dumps(subtypes, sort_keys=True))


def _refit(db: Database, earlier: ModelRow, trained: TrainingResult) -> Refit | None:
    subtypes, members = trained.pipeline.model.subtypes, trained.members
    if subtypes is None or members is None or trained.earlier_members is None:
        return None
    moved = None
    if trained.pipeline.schema.has_ids and earlier.description["has_ids"]:
        with suppress(NotFoundError):
            moved = moves(models.members(db, earlier), members)
    reassigned = moves(trained.earlier_members, members)
    return Refit(earlier_model_id=earlier.id, continues=list(subtypes.continues), reassigned=reassigned, moved=moved)
