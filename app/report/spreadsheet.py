"""Table 1 for a spreadsheet."""

from typing import Any

import polars as pl

from app.analysis.members import to_csv
from app.report.formatting import count, effect
from app.report.schemas import TableOne
from models.evidence.findings import TableCell

_ABOUT = {"feature": pl.String, "level": pl.String, "summary": pl.String}
_CELL = {"count": pl.String, "missing": pl.String} | dict.fromkeys(
    ("mean or share", "sd", "q1", "median", "q3", "difference"), pl.Float64
)
_TEST = {"effect": pl.Float64, "test": pl.String, "p": pl.Float64, "q": pl.Float64}
_LABELS = {"label": pl.String, "level label": pl.String}
_WITHHELD = {"withheld effect": pl.String, "leaves out a subtype with few values": pl.Boolean}
_MARKS = {"p and q are upper bounds": pl.Boolean, "descriptive": pl.Boolean}


def table_csv(table: TableOne, names: list[str]) -> str:
    return to_csv(table_frame(table, names))


def table_frame(table: TableOne, names: list[str]) -> pl.DataFrame:
    """A heading starts with the subtype's number, so no name can make it a formula."""
    groups = ["all", *(f"{subtype} {names[subtype]}" for subtype in table.described)]
    schema = _ABOUT | {f"{group}: {field}": kind for group in groups for field, kind in _CELL.items()} | _TEST | _MARKS
    schema |= _LABELS | _WITHHELD
    sizes = [table.n_patients, *(table.sizes[subtype].exact for subtype in table.described)]
    first = {"feature": "patients"} | {f"{group}: count": str(size) for group, size in zip(groups, sizes, strict=True)}
    rows: list[list[Any]] = [[first.get(name) for name in schema]]
    for row in table.table:
        cells = [value for cell in (row.overall, *row.subtypes) for value in _values(cell)]
        tested = [row.effect, row.test, row.p, row.q, row.banded, row.descriptive]
        labels = [table.labels.get(row.feature), table.labels.get(row.level or "")]
        withheld = [(effect(row) or None) if row.effect is None else None, row.partial]
        rows.append([row.feature, row.level, row.summary or None, *cells, *tested, *labels, *withheld])
    return pl.DataFrame(rows, schema, orient="row")


def _values(cell: TableCell) -> list[Any]:
    counts = [None if one is None else count(one).replace(",", "") for one in (cell.count, cell.missing)]
    return [*counts, cell.mean, cell.deviation, *(cell.quartiles or [None] * 3), cell.difference]
