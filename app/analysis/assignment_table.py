"""Assignments as a table with a row for each patient."""

import io
from collections import Counter
from collections.abc import Container, Iterable
from itertools import islice

import polars as pl

from app.analysis.assignment import Assignment
from app.analysis.members import to_csv
from models.stages.staging import Stages

CSV, PARQUET = "text/csv", "application/vnd.apache.parquet"

_ROWS_AT_ONCE = 10_000
_FIELDS = {
    "patient_id": pl.String(),
    "subtype": pl.Int64(),
    "confidence": pl.Float64(),
    "flags": pl.List(pl.String),
    "failed_criteria": pl.List(pl.String),
    "error": pl.String(),
    "visits_outside_window": pl.Int64(),
    "verdict": pl.String(),
    "model_id": pl.String(),
}
_VECTORS = {"probabilities": "probability", "distances": "distance", "embedding": "embedding"}
_SCHEMA = pl.Schema(_FIELDS | dict.fromkeys(_VECTORS, pl.List(pl.Float64)))
_TYPES = dict(_SCHEMA) | dict.fromkeys(Stages._fields, pl.Float64())


def tabulate_assignments(assignments: Iterable[Assignment], n_subtypes: int = 0) -> pl.DataFrame:
    """A list of numbers gets a column for each, as `probability_0`. A list of words is joined by spaces.
    `n_subtypes` keeps the subtypes' columns even if no patient has one."""
    rows = iter(assignments)
    parts = [_as_frame(some) for some in iter(lambda: list(islice(rows, _ROWS_AT_ONCE)), [])]
    table = pl.concat(parts or [_as_frame([])], how="diagonal_relaxed")
    spread = []
    for field, prefix in _VECTORS.items():
        width = max(table.select(pl.col(field).list.len().max()).item() or 0, 0 if field == "embedding" else n_subtypes)
        spread += [pl.col(field).list.get(k, null_on_oob=True).alias(f"{prefix}_{k}") for k in range(width)]
    return table.select(pl.exclude(list(_VECTORS)), *spread).with_columns(pl.col(pl.List(pl.String)).list.join(" "))


def remarks_on(table: pl.DataFrame, but: Container[str] = ()) -> list[str]:
    """The first error, and how many patients have each flag."""
    errors = [f"The first invalid patient: {error}" for error in table["error"].drop_nulls().head(1)]
    flags = Counter(flag for own in table["flags"] for flag in own.split() if flag not in but)
    return errors + [f"Flagged {flag}: {count}" for flag, count in sorted(flags.items())]


def write_table(table: pl.DataFrame, media_type: str) -> bytes:
    if media_type == CSV:
        return to_csv(table).encode()
    content = io.BytesIO()
    table.write_parquet(content)
    return content.getvalue()


def _as_frame(assignments: list[Assignment]) -> pl.DataFrame:
    """What may be null in every row has its type given. Any other field follows the schema's."""
    names = dict.fromkeys([*_SCHEMA, *(name for one in assignments for name in one)])
    return pl.DataFrame([pl.Series(name, [one.get(name) for one in assignments], _TYPES.get(name)) for name in names])
