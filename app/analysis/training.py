"""From a dataset and a plan to a model that is ready to store."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from app.analysis.assignment import assign_cohort
from app.analysis.covariates import columns_to_look_past, covariate_places, has_subtypes_left
from app.analysis.grouping import labels_with_groups, map_for_job
from app.analysis.members import PROBABILITIES, members_of, training_members
from app.analysis.pipeline import Pipeline
from app.analysis.plan import Plan
from app.analysis.rarity import common_findings, common_options, common_target, skipped_names, without_small_sizes
from app.analysis.study import Grouping, Study, prepare_study
from app.ingest.codes.labels import labels_of
from app.ingest.codes.maps import CodeMap
from app.ingest.codes.rules import CodeRules
from app.ingest.dataset import Dataset
from app.ingest.schema.input_schema import InputSchema
from app.ingest.schema.name_digests import digest_name
from app.ingest.values.spelling import name_key
from models.data.constants import repeated_constants
from models.data.features import Features
from models.data.study_frame import count_values
from models.data.targets import find_target
from models.encoder import Encoder, Progress
from models.errors import ModelError
from models.floor import COUNT_FLOOR
from models.methods import encoder_class
from models.model import BATCH, Model, Prepared, check_number
from models.numerics.arrays import Ints
from models.stages.markers import Markers
from models.stages.staging import Staging

# Announces a stage and the share of the whole work that is done. It may raise, to cancel the work.
Announce = Callable[[str, float], None]

_MOST_REFITS = 2
_MOST_STAGED = 20_000


class TrainingResult(NamedTuple):
    pipeline: Pipeline
    content: bytes
    members_file: pl.DataFrame | None
    grouping: Grouping | None
    earlier_members: pl.DataFrame | None  # the same patients, as the earlier model assigns them
    reused_encoder: bool
    n_patients: int  # eligible, and with data

    @property
    def members(self) -> pl.DataFrame | None:
        """Each patient's answer, without the probabilities of the other subtypes."""
        return None if self.members_file is None else self.members_file.select(pl.exclude(PROBABILITIES))


class _Job(NamedTuple):
    """What a first fit shares with those that adjust for more."""

    dataset: Dataset
    plan: Plan
    code_map: CodeMap | None
    earlier_members: pl.DataFrame | None
    encoded: Model | None
    floor: int


def stage(announce: Announce, name: str, start: float, end: float) -> Progress:
    announce(name, start)
    return lambda share: announce(name, start + share * (end - start))


def train(
    dataset: Dataset,
    plan: Plan,
    announce: Announce,
    code_map: CodeMap | None = None,
    earlier: Pipeline | None = None,
    encoded: Model | None = None,
    floor: int = COUNT_FLOOR,
) -> TrainingResult:
    """`encoded` is a model with the very encoder that this plan would fit, if it is net of the same columns."""
    check_number(plan.n_subtypes, len(dataset.cohort))
    code_map = map_for_job(code_map, plan, dataset.cohort)
    earlier_members = None
    if earlier:
        earlier_members = members_of(assign_cohort(earlier, "", dataset.cohort.batches(1000)), earlier.model)
    job = _Job(dataset, plan, code_map, earlier_members, encoded, floor)
    trained, study = _fit(job, plan.adjust_for or [], announce)
    for refit in range(_MOST_REFITS if plan.adjust_for is None and not plan.targets else 0):
        adjusted_for = trained.pipeline.model.features.adjusted_for
        subtypes = _numbers(trained.members)
        suspects = columns_to_look_past(dataset.cohort, study.framed, subtypes, adjusted_for, floor)
        if not suspects.columns:
            break
        adjusting = _as_one_stage(announce, "adjusting", 0.97 + 0.01 * refit)
        try:
            net, net_study = _fit(job, adjusted_for + suspects.columns, adjusting)
        except ModelError:  # nothing else is recorded
            break
        if suspects.may_be_sign and not has_subtypes_left(net.pipeline.model, net_study.framed, _numbers(net.members)):
            break
        trained, study = net, net_study
    return trained


def _fit(job: _Job, adjust_for: list[str], announce: Announce) -> tuple[TrainingResult, Study]:
    dataset, plan, code_map, earlier_members, encoded, floor = job
    params = plan.typed_params()
    study = prepare_study(dataset.cohort, CodeRules(code_map, plan.frame), floor, adjust_for)
    fitting = stage(announce, "training", 0.05, 0.8)
    if encoded and set(encoded.features.adjusted_for) == set(adjust_for):
        features, encoder = encoded.features, encoded.encoder
        prepared = Prepared.of(study.framed, features)
    else:
        inputs = study.only_eligible().framed.inputs
        features = Features.fit(inputs, params.scaling, floor, covariate_places(inputs.records, adjust_for))
        prepared = Prepared.of(study.framed, features)
        if plan.stages:  # so that a cohort without markers fails before the training
            _markers(prepared, features, floor)
        encoder = _fit_encoder(prepared, study, plan, fitting)
    model = Model(plan.method or "tlstm", plan.frame, features, encoder)
    located = None
    if plan.n_subtypes or plan.stages or not plan.targets or earlier_members is not None:
        clustering = stage(announce, "clustering", 0.8, 0.95)
        numbers = None if earlier_members is None else _numbers(earlier_members)
        model, located = model.cluster(
            prepared, plan.n_subtypes, params, plan.seed, clustering, numbers, floor, plan.stages
        )
    if plan.stages:
        model = _with_staging(model, prepared, plan.seed, floor, stage(announce, "learning courses", 0.95, 0.95))
    # Members get their subtypes from the stored form, so they are what every later lookup answers.
    content = Pipeline(without_small_sizes(model, floor), input_schema(dataset, study, prepared, code_map)).to_bytes()
    pipeline = Pipeline.from_bytes(content)
    assigning = stage(announce, "assigning", 0.95, 0.97)
    members = training_members(pipeline.model, prepared, located, assigning) if located else None
    reused = encoded is not None and encoder is encoded.encoder
    n_patients = int(prepared.usable.sum())
    return TrainingResult(pipeline, content, members, study.grouping, earlier_members, reused, n_patients), study


def _markers(prepared: Prepared, features: Features, floor: int) -> Markers:
    return Markers.fit(prepared.scaled.inputs.take(np.flatnonzero(prepared.usable)), features.visits, floor)


def _with_staging(model: Model, prepared: Prepared, seed: int, floor: int, progress: Progress) -> Model:
    assert model.subtypes
    chosen = np.sort(np.random.default_rng(seed).permutation(np.flatnonzero(prepared.usable))[:_MOST_STAGED])
    sample = prepared.take(chosen)
    parts = np.array_split(np.arange(len(chosen)), len(chosen) // BATCH + 1)
    subtypes = np.concatenate([model.classify(sample.take(part)).subtype for part in parts])
    markers, n_subtypes = _markers(sample, model.features, floor), len(model.subtypes.centroids)
    staging = Staging.fit(markers, sample.scaled.inputs, subtypes, n_subtypes, floor, seed, partial(progress, 0))
    return replace(model, staging=staging)


def _as_one_stage(announce: Announce, name: str, start: float) -> Announce:
    return lambda _, share: announce(name, start + 0.01 * share)


def _numbers(members: pl.DataFrame | None) -> Ints:
    """Each patient's subtype, or -1."""
    return np.empty(0, np.int64) if members is None else members["subtype"].fill_null(-1).to_numpy()


def _fit_encoder(prepared: Prepared, study: Study, plan: Plan, progress: Progress) -> Encoder:
    inputs = prepared.scaled.inputs
    targets = [find_target(study.outcomes, name, prepared.scaled.origins) for name in plan.targets]
    patients = np.flatnonzero(prepared.usable)
    if len(patients) < 2:
        raise ModelError("A model needs at least two eligible patients with data")
    if len(patients) < len(inputs):
        inputs = inputs.take(patients)
        targets = [target.take(patients) for target in targets]
    targets = [common_target(target, study.floor) for target in targets]
    return encoder_class(plan.method or "tlstm").fit(inputs, targets, plan.typed_params(), plan.seed, progress)


def input_schema(dataset: Dataset, study: Study, prepared: Prepared, code_map: CodeMap | None) -> InputSchema:
    inputs, summary = study.framed.inputs, dataset.summary
    records = inputs.records.columns + study.record_anchors
    visits = inputs.visits.columns + study.visit_anchors
    read = {name_key(column.name) for column in records + visits}
    skipped = skipped_names(dataset.cohort, read, study.floor)
    rare = (
        {name_key(one.name) for one in dataset.cohort.records.columns + dataset.cohort.visits.columns} - read - skipped
    )
    return InputSchema(
        few_values=int(np.quantile(count_values(inputs)[prepared.usable], 0.05) / 2),
        records=records,
        visits=visits,
        conventions=inputs.conventions,
        options=common_options(summary.options, rare),
        tables=common_findings(summary.tables, rare),
        has_ids=summary.has_ids,
        skipped=sorted(skipped),
        withheld=sorted(
            map(digest_name, {name_key(one.name) for one in summary.columns if one.role != "input"} - read)
        ),
        constant=[name_key(column.name) for column in repeated_constants(inputs)],
        from_visits=_from_visits(study),
        code_map=code_map,
        count_floor=study.floor,
        labels=labels_of(records + visits, labels_with_groups(dataset, code_map, study.floor)),
    )


def _from_visits(study: Study) -> list[str]:
    """An upload puts a covariate into the record by itself, though it may have stood on each visit's row."""
    inputs = study.framed.inputs
    covariates = [column.name for column in inputs.records.columns if column.role == "covariate"]
    return sorted(map(name_key, [*study.from_visits, *covariates])) if inputs.visits.columns else []
