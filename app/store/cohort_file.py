"""A cohort as Parquet: a row for each cell, with its patient, its time (null if static), its column and its value."""

import io

import numpy as np
import polars as pl
from pydantic import BaseModel

from models.arrays import owners
from models.cohort import Cohort, Conventions, Timeline
from models.table import Column, Table, merge_rules, pack


class Header(BaseModel):
    """What all parts of a dataset share."""

    format_version: int = 1
    records: tuple[Column, ...]
    visits: tuple[Column, ...]
    conventions: Conventions

    @staticmethod
    def of(cohort: Cohort) -> "Header":
        return Header(records=cohort.records.columns, visits=cohort.visits.columns, conventions=cohort.conventions)


def to_parquet(cohort: Cohort) -> bytes:
    ids, records, visits = pl.Series(cohort.ids, dtype=pl.String), cohort.records.cells, cohort.visits.cells
    visit_of_cell = owners(visits.starts)
    roster = {"patient": ids}  # a row with no cell for each patient, so that one without data is kept
    static = {"patient": ids.gather(owners(records.starts)), "column": records.columns, "value": records.values}
    timed = {
        "patient": ids.gather(owners(cohort.timeline.starts)[visit_of_cell]),
        "column": visits.columns,
        "value": visits.values,
        "time": cohort.timeline.times[visit_of_cell],
    }
    buffer = io.BytesIO()
    pl.concat([pl.DataFrame(roster), pl.DataFrame(static), pl.DataFrame(timed)], how="diagonal").write_parquet(buffer)
    return buffer.getvalue()


def from_parquet(content: bytes, header: Header) -> Cohort:
    frame = pl.read_parquet(io.BytesIO(content))
    ids = frame.filter(pl.col("column").is_null())["patient"]
    cells = frame.drop_nulls("column").with_columns(pl.col("patient").cast(pl.Enum(ids)).to_physical().cast(pl.Int64))
    static, timed = (
        {column.name: column.to_numpy(writable=True) for column in cells.filter(pl.col("time").is_null() == is_static)}
        for is_static in (True, False)
    )
    timeline, rows = Timeline.of(timed["patient"], timed["time"], len(ids))

    def table(columns: tuple[Column, ...], part: dict[str, np.ndarray], rows: np.ndarray, n_rows: int) -> Table:
        return Table(columns, pack(rows, part["column"], part["value"], n_rows, merge_rules(columns)))

    records = table(header.records, static, static["patient"], len(ids))
    visits = table(header.visits, timed, rows, len(timeline.times))
    return Cohort(ids.to_list(), records, visits, timeline, header.conventions)
