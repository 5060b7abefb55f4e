"""A cohort as Parquet: a row for each cell, with its patient, its time (null if static), its column and its value."""

import io

import numpy as np
import polars as pl
from pydantic import BaseModel

from models.data.cohort import Cohort, Conventions, Timeline
from models.data.table import Column, Columns, Table
from models.numerics.arrays import Ints, owners


class Header(BaseModel):
    """What all blocks of a dataset share."""

    format_version: int = 2
    records: tuple[Column, ...]
    visits: tuple[Column, ...]
    conventions: Conventions
    block_sizes: list[int] = []  # in patients; format 1 has a thousand in each
    n_cells: int = 0

    @staticmethod
    def of(cohort: Cohort) -> "Header":
        return Header(records=cohort.records.columns, visits=cohort.visits.columns, conventions=cohort.conventions)


def to_parquet(cohort: Cohort) -> bytes:
    ids = pl.Series(cohort.ids, dtype=pl.String)
    records, visits = cohort.records.cells, cohort.visits.cells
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


def ids_in(content: bytes) -> pl.Series:
    return pl.scan_parquet(content).filter(pl.col("column").is_null()).select("patient").collect()["patient"]


def from_parquet(content: bytes, header: Header) -> Cohort:
    """It relies on the order that `to_parquet` writes: the roster, then the static cells, then the timed ones."""
    frame = pl.read_parquet(content)
    n_patients, n_untimed = frame["column"].null_count(), frame["time"].null_count()
    ids = frame["patient"][:n_patients]

    def numbers(span: slice, name: str) -> np.ndarray:
        return frame[name][span].to_numpy(writable=True)

    def patients(span: slice) -> Ints:
        lengths, names = frame["patient"][span].rle().struct.unnest()
        return names.cast(pl.Enum(ids)).to_physical().to_numpy().astype(np.int64).repeat(lengths.to_numpy())

    def table(columns: tuple[Column, ...], span: slice, rows: Ints, n_rows: int) -> Table:
        return Table.packed(Columns(columns), rows, numbers(span, "column"), numbers(span, "value"), n_rows)

    static, timed = slice(n_patients, n_untimed), slice(n_untimed, None)
    timeline, rows = Timeline.of(patients(timed), numbers(timed, "time"), n_patients)
    records = table(header.records, static, patients(static), n_patients)
    visits = table(header.visits, timed, rows, len(timeline.times))
    return Cohort(ids.to_list(), records, visits, timeline, header.conventions)
