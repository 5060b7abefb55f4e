"""The table of who belongs to which subtype."""

from collections.abc import Iterable

import polars as pl

from app.analysis.assignment import Assignment
from models.data.cohort import Cohort
from models.encoder import Progress
from models.model import BATCH, Model

_SCHEMA = pl.Schema({"patient_id": pl.String(), "subtype": pl.Int64(), "confidence": pl.Float64()})


def training_members(model: Model, cohort: Cohort, progress: Progress) -> pl.DataFrame:
    parts = []
    for batch in cohort.batches(BATCH):
        assigned = model.assign(batch)
        parts.append(pl.DataFrame([batch.ids, assigned.subtype, assigned.confidence], _SCHEMA, orient="col"))
        progress(min(len(parts) * BATCH / len(cohort), 1))
    return pl.concat(parts).with_columns(pl.when(pl.col("subtype") >= 0).then(pl.col("subtype", "confidence")))


def members_of(assignments: Iterable[Assignment]) -> pl.DataFrame:
    rows = [(one["patient_id"], one["subtype"], one["confidence"]) for one in assignments]
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def to_csv(table: pl.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it. A negative number is safe."""
    text = pl.col(pl.String)
    formula = text.str.contains(r"^\s*[=+\-@]") & ~text.str.contains(r"^-\d+(\.\d+)?$")
    return table.with_columns(pl.when(formula).then("'" + text).otherwise(text).name.keep()).write_csv()
