"""The table of who belongs to which subtype."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np
import polars as pl

from app.analysis.assignment import Assignment, assign_cohort, probabilities_of
from app.analysis.pipeline import Pipeline
from models.data.cohort import Cohort
from models.encoder import Progress
from models.model import BATCH, Located, Model, Prepared
from models.stages.staging import Stages

PROBABILITIES = "^probability_.*$"
_SCHEMA = pl.Schema({"patient_id": pl.String(), "subtype": pl.Int64(), "confidence": pl.Float64()})


def training_members(model: Model, everyone: Prepared, located: Located, progress: Progress) -> pl.DataFrame:
    parts, n_patients = [], len(everyone.framed.inputs)
    for first in range(0, n_patients, BATCH):
        end = min(first + BATCH, n_patients)
        prepared = everyone.take(np.arange(first, end))
        assigned = model.classify(prepared, located.between(first, end))
        parts.append(
            pl.DataFrame([prepared.framed.inputs.ids, assigned.subtype, assigned.confidence], _SCHEMA, orient="col")
        )
        if stages := model.stages(prepared, assigned.subtype):
            parts[-1] = parts[-1].hstack(pl.DataFrame(stages._asdict(), nan_to_null=True))
        probabilities = probabilities_of(assigned.distances, assigned.confidence)
        parts[-1] = parts[-1].hstack(pl.DataFrame(probabilities, _probability_names(model), orient="row"))
        progress(end / n_patients)
    return pl.concat(parts).with_columns(pl.when(pl.col("subtype") >= 0).then(pl.exclude("patient_id")))


def assign_members(pipeline: Pipeline, blocks: Iterable[Cohort], n_patients: int, progress: Progress) -> pl.DataFrame:
    """By id. It holds only a few of the blocks at a time."""
    assignments, parts = assign_cohort(pipeline, "", blocks), []
    for first in range(0, n_patients, BATCH):
        progress(first / n_patients)
        parts.append(members_of(islice(assignments, BATCH), pipeline.model))
    return pl.concat(parts).sort("patient_id")


def members_of(assignments: Iterable[Assignment], model: Model) -> pl.DataFrame:
    """With the columns of `training_members`."""
    fields, names = [*_SCHEMA, *(Stages._fields if model.staging else ())], _probability_names(model)
    unknown: Sequence[float | None] = [None] * len(names)
    rows = [[*map(one.get, fields), *(one["probabilities"] or unknown)] for one in assignments]
    return pl.DataFrame(rows, dict.fromkeys(fields + names, pl.Float64()) | _SCHEMA, orient="row")


def with_names(members: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """Names can change, so they are not stored. Each stays on one line, as each patient does."""
    lines = {subtype: " ".join(name.splitlines()) for subtype, name in enumerate(names)}
    name = pl.col("subtype").replace_strict(lines, default=None, return_dtype=pl.String).alias("name")
    return members.select(*_SCHEMA, name, pl.exclude(list(_SCHEMA)))


def _probability_names(model: Model) -> list[str]:
    return [f"probability_{k}" for k in range(len(model.subtypes.centroids) if model.subtypes else 0)]


def to_csv(table: pl.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it. A negative number is safe."""
    text = pl.col(pl.String)
    formula = text.str.contains(r"^\s*[=+\-@]") & ~text.str.contains(r"^-\d+(\.\d+)?$")
    return table.with_columns(pl.when(formula).then("'" + text).otherwise(text).name.keep()).write_csv()
