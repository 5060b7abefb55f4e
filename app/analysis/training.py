"""From a dataset and a plan to a model that is ready to store."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from app.analysis.assignment import assign_cohort
from app.analysis.members import members_of, training_members
from app.analysis.pipeline import Pipeline
from app.analysis.plan import Plan
from app.analysis.study import Grouping, prepare_study
from app.ingest.codes.maps import CodeMap
from app.ingest.codes.rules import CodeRules
from app.ingest.dataset import Dataset
from app.ingest.schema.input_schema import InputSchema
from app.ingest.values.spelling import name_key
from models.data.cohort import Cohort
from models.data.features import Scaled
from models.data.study_frame import Framed, count_values
from models.encoder import Progress
from models.model import Model, check_number
from models.numerics.arrays import owners

# Announces a stage and the share of the whole work that is done. It may raise, to cancel the work.
Report = Callable[[str, float], None]


class TrainingResult(NamedTuple):
    pipeline: Pipeline
    content: bytes
    members: pl.DataFrame | None
    grouping: Grouping | None
    earlier_members: pl.DataFrame | None  # the same patients, as the earlier model assigns them


def stage(report: Report, name: str, start: float, end: float) -> Progress:
    report(name, start)
    return lambda share: report(name, start + share * (end - start))


def train(
    dataset: Dataset,
    plan: Plan,
    report: Report,
    code_map: CodeMap | None = None,
    earlier: Pipeline | None = None,
    encoded: Model | None = None,
) -> TrainingResult:
    """`encoded` is a model with the very encoder that this plan would fit."""
    params = plan.typed_params()
    check_number(plan.n_subtypes, len(dataset.cohort))
    cohort, grouping = prepare_study(dataset.cohort, CodeRules(code_map, plan.frame))
    fitting = stage(report, "training", 0.05, 0.8)
    model = encoded or Model.fit(cohort, plan.frame, plan.method or "tlstm", params, plan.targets, plan.seed, fitting)
    model, before = replace(model, subtypes=None), None
    prepared = model.prepare(cohort)
    if plan.n_subtypes or not plan.targets or earlier:
        clustering = stage(report, "clustering", 0.8, 0.95)
        before = members_of(assign_cohort(earlier, "", dataset.cohort.batches(1000))) if earlier else None
        numbers = None if before is None else before["subtype"].fill_null(-1).to_numpy()
        model = model.cluster(prepared, plan.n_subtypes, params.clustering, plan.seed, clustering, numbers)
    # Members come from the stored form, so they are what every later lookup answers.
    content = Pipeline(model, reading_of(dataset, cohort, prepared, code_map)).to_bytes()
    pipeline = Pipeline.from_bytes(content)
    assigning = stage(report, "assigning", 0.95, 0.99)
    members = training_members(pipeline.model, cohort, assigning) if model.subtypes else None
    return TrainingResult(pipeline, content, members, grouping, before)


def reading_of(
    dataset: Dataset, cohort: Cohort, prepared: tuple[Framed, Scaled], code_map: CodeMap | None
) -> InputSchema:
    framed, scaled = prepared
    read = cohort.take(np.arange(0)).with_roles("input", "anchor")
    names = {name_key(column.name) for column in read.records.columns + read.visits.columns}
    return InputSchema(
        few_values=int(np.quantile(count_values(framed.inputs)[framed.eligible & scaled.has_data], 0.05) / 2),
        records=read.records.columns,
        visits=read.visits.columns,
        conventions=cohort.conventions,
        options=dataset.summary.options.model_copy(update={"name": None}),
        has_ids=dataset.summary.has_ids,
        skipped=sorted({name_key(column.name) for column in dataset.summary.columns} - names),
        constant=_constant_columns(framed.inputs),
        code_map=code_map,
    )


def _constant_columns(inputs: Cohort) -> list[str]:
    """The name keys of the visit columns that change for no patient, such as sex."""
    patients, constant = owners(inputs.timeline.starts), []
    for column, (rows, values) in zip(inputs.visits.columns, inputs.visits.each_stored(), strict=True):
        same_patient = np.diff(patients[rows]) == 0
        if column.type != "code" and same_patient.any() and not np.diff(values)[same_patient].any():
            constant.append(name_key(column.name))
    return constant
