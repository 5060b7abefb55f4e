"""What a model says of itself."""

from collections import Counter
from typing import Any, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, Field

from app.analysis.alternatives import Offer, offers
from app.analysis.pipeline import Pipeline
from app.analysis.plan import KnownMethod, Plan
from app.analysis.study import Grouping
from app.analysis.training import TrainingResult
from app.ingest.values.spelling import name_key
from models.data.cohort import TimeUnit
from models.data.features import Scales
from models.data.study_frame import Frame
from models.data.table import ColumnType
from models.evidence.findings import Count
from models.evidence.suppression import suppress_parts
from models.model import Model
from models.params import SUBTYPE_PARAMS
from models.subtypes.model_selection import Choice
from models.subtypes.spheres import Spheres


class Move(BaseModel):
    earlier: int | None
    now: int | None
    patients: int


class Refit(BaseModel):
    """A lookup key gets null for both tables."""

    earlier_model_id: str
    continues: list[int | None] = Field(description="For each subtype, the earlier one that it continues.")
    reassigned: list[Move] | None = Field(description="This dataset's patients, by the earlier model and by this one.")
    moved: list[Move] | None = Field(description="Members of both models, by id. Null if either lacks real ids.")


class Description(BaseModel):
    method: KnownMethod
    n_subtypes: int | None = Field(description="Null for a model that only predicts.")
    n_patients: int = Field(description="Those that it was trained on: eligible, and with data.")
    sampled_from: int | None = Field(
        None, description="If it was trained on a sample, all patients of its dataset. Members and sizes cover them."
    )
    has_ids: bool = Field(True, description="Whether its members have real ids, and not row numbers.")
    seed: int
    params: dict[str, Any] = Field(description="As used, with whatever the job chose.")
    targets: list[str]
    adjusted_for: list[str] = Field([], description="What the subtypes are net of: as given, or as the job chose.")
    stages: bool = Field(False, description="Whether its answers have a `stage`.")
    courses: list[int | None] = Field(
        [],
        description="With `stages`, the course that each subtype is on. Null where its patients were not seen to "
        "progress, and so get no stage.",
    )
    frame: Frame
    choice: Choice | None = Field(
        description="If the job chose the number: whether the subtypes are distinct, overlapping or grades, "
        "and the curve behind it."
    )
    alternatives: list[Offer] = Field([], description="At most two other good subtypings of the same patients.")
    code_map: Grouping | None
    refit: Refit | None = None
    encoder_from: str | None = Field(None, description="The model whose encoder this one reuses.")
    verdict: str | None = Field(None, description="That of its report, or null until it is ready.")


class Subtype(BaseModel):
    subtype: int
    name: str
    size: int | None = Field(description="For a lookup key and in a file, null if it is small or gives that away.")
    size_range: Count | None = Field(default=None, description="Where `size` is null.")


class About(BaseModel):
    """What is kept beside a model."""

    description: Description
    subtypes: list[Subtype]
    version: int = 1

    def for_sharing(self, floor: int) -> Self:
        """Without the counts that only those who may read the members may know."""
        about = self.model_copy(deep=True)
        if refit := about.description.refit:
            refit.reassigned = refit.moved = None
        sizes = [subtype.size for subtype in about.subtypes]
        if sizes and None not in sizes:
            for subtype, size in zip(about.subtypes, suppress_parts(np.array(sizes), floor), strict=True):
                subtype.size, subtype.size_range = size.exact, size if size.exact is None else None
        return about


class Input(BaseModel):
    name: str
    type: ColumnType
    label: str | None = Field(default=None, description="What people call it, if the training data said.")
    unit: str | None = None
    levels: tuple[str, ...]
    level_labels: dict[str, str] = {}
    period: float | None
    flagged_outside: tuple[float, float] | None = Field(description="A value outside this is out_of_distribution.")
    constant: bool = Field(default=False, description="Of visits: it never changes, so the record may give it once.")


class Inputs(BaseModel):
    record: list[Input]
    visits: list[Input]
    anchors: list[str] = Field(description="Dates or times in the record that place a patient in the frame.")
    frame: Frame = Field(description="The time window, and who is eligible.")
    time_unit: TimeUnit
    dated: bool = Field(description="Whether times must be ISO 8601 dates, or else numbers of `time_unit`.")
    code_columns: dict[str, str] = Field(description="Fields that may hold a code, and the prefix that it gets.")
    groups_codes: bool = Field(description="If so, send raw codes: the features of the type code are their groups.")


def params_as_used(model: Model, plan: Plan) -> dict[str, Any]:
    """An encoder may be shared by models that cluster differently, and a mixture may have fallen back to k-means."""
    asked = plan.typed_params()
    used = {name: getattr(asked, name) for name in SUBTYPE_PARAMS}
    if model.subtypes:
        used |= {"view": model.view_name, "spread": model.subtypes.spread}
        if asked.clustering == "mixture" and isinstance(model.subtypes.geometry, Spheres):
            used["clustering"] = "kmeans"
    return model.encoder.params.model_dump(mode="json") | used


def describe(trained: TrainingResult, plan: Plan, dataset_id: str | None = None) -> About:
    model = trained.pipeline.model
    description = Description(
        method=model.method,
        n_subtypes=len(model.subtypes.centroids) if model.subtypes else None,
        n_patients=trained.n_patients,
        has_ids=trained.pipeline.schema.has_ids,
        seed=plan.seed,
        params=params_as_used(model, plan),
        targets=plan.targets,
        adjusted_for=model.features.adjusted_for,
        stages=plan.stages,
        courses=list(model.staging.course_of) if model.staging else [],
        frame=plan.frame,
        choice=model.subtypes.choice if model.subtypes else None,
        alternatives=offers(trained.pipeline, plan, dataset_id),
        code_map=trained.grouping,
    )
    sizes = Counter([] if trained.members is None else trained.members["subtype"])
    numbers = range(description.n_subtypes or 0)
    return About(
        description=description, subtypes=[Subtype(subtype=k, name=f"Subtype {k}", size=sizes[k]) for k in numbers]
    )


def moves(before: pl.DataFrame, after: pl.DataFrame) -> list[Move]:
    pairs = before.select("patient_id", earlier="subtype").join(after.select("patient_id", now="subtype"), "patient_id")
    counts = pairs.group_by("earlier", "now").len("patients").sort("earlier", "now")
    return [Move(**row) for row in counts.iter_rows(named=True)]


def describe_inputs(pipeline: Pipeline) -> Inputs:
    features, conventions = pipeline.model.features, pipeline.schema.conventions
    visits = describe_scales(features.visits, pipeline.schema.labels)
    for one in visits:
        one.constant = name_key(one.name) in pipeline.reader.constant
    return Inputs(
        record=describe_scales(features.records, pipeline.schema.labels),
        visits=visits,
        anchors=[one.name for one in pipeline.schema.records if one.role == "anchor" and one.type != "code"],
        frame=pipeline.model.frame,
        time_unit=conventions.time_unit,
        dated=conventions.dated,
        code_columns=conventions.code_columns,
        groups_codes=pipeline.schema.code_map is not None,
    )


def describe_scales(scales: Scales, labels: dict[str, str]) -> list[Input]:
    return [
        Input(
            **vars(column),
            label=labels.get(column.name),
            level_labels={level: labels[level] for level in column.levels if level in labels},
            flagged_outside=(low, high) if high - low < float("inf") and not column.levels else None,
        )
        for column, (low, high) in zip(scales.columns, scales.curves.usual.tolist(), strict=True)
    ]
