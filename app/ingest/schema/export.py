"""A cohort's inputs, anchors and covariates, back in the JSON shape of a patient."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from app.ingest.schema.patients import Patient, Visit
from app.ingest.values.times import show_date, show_time
from models.data.cohort import Cohort, TimeUnit
from models.data.table import FLAG_TYPES, Column, Role, Table


def to_patients(cohort: Cohort, with_site: bool = False) -> Iterator[Patient]:
    roles: list[Role] = ["input", "anchor", "covariate"]
    inputs = cohort.with_roles(*roles, "site") if with_site else cohort.with_roles(*roles)
    inputs = inputs.without_empty_visits()
    unit = cohort.conventions.time_unit
    timed = zip(inputs.timeline.times.tolist(), _rows(inputs.visits, unit), strict=True)
    lengths = np.diff(inputs.timeline.starts).tolist()
    for id_, (record, codes), length in zip(inputs.ids, _rows(inputs.records, unit), lengths, strict=True):
        visits = [
            Visit(time=show_time(time, cohort.conventions), values=values, codes=visit_codes)
            for time, (values, visit_codes) in islice(timed, length)
        ]
        yield Patient(id=id_, record=record, codes=codes, visits=visits)


def show_value(column: Column, value: float) -> Any:
    """A cell's number as a value of its column's own type."""
    if column.levels:
        return column.levels[round(value)]
    if column.type in FLAG_TYPES:
        return value >= 0.5
    return int(value) if column.type in ("count", "ordinal") and value.is_integer() and abs(value) < 2**53 else value


def show_row(cells: Iterable[tuple[Column, float]], unit: TimeUnit) -> tuple[dict[str, Any], list[str]]:
    """The values and the codes."""
    values: dict[str, Any] = {}
    codes: list[str] = []
    for column, value in cells:
        if column.type == "real":
            values[column.name] = value
        elif column.type == "code":
            codes += [column.name] * int(value)
        elif column.type == "date":
            values[column.name] = show_date(value, unit)
        else:
            values[column.name] = show_value(column, value)
    return values, codes


def _rows(table: Table, unit: TimeUnit) -> Iterator[tuple[dict[str, Any], list[str]]]:
    starts, columns, values = table.with_explicit_noes().cells
    cells = zip(map(table.columns.__getitem__, columns.tolist()), values.tolist(), strict=True)
    return (show_row(islice(cells, length), unit) for length in np.diff(starts).tolist())
