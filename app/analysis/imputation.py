"""Filling patients' missing values."""

import math
from typing import Any

import numpy as np

from app import limits
from app.analysis.disclosure import Disclosure
from app.analysis.pipeline import Pipeline
from app.errors import TooLargeError
from app.ingest.schema.export import show_value
from app.ingest.schema.patients import Patient
from app.ingest.values.spelling import name_key
from models.data.cohort import Timeline, first_times
from models.data.features import Scales
from models.data.table import Table
from models.numerics.arrays import Floats, owners


def impute(pipeline: Pipeline, patients: list[Patient], disclosure: Disclosure | None = None) -> list[Patient]:
    """Whatever was sent stays as it was. Codes are never missing, so none is added; nor is a covariate."""
    features = pipeline.model.features
    cohort, visit_rows = pipeline.reader.cohort(pipeline.reader.parse_all(patients))
    tables = (cohort.records, cohort.visits)
    if sum(len(table) * (~table.columns.are_codes).sum() for table in tables) > limits.FILLED_CELLS:
        raise TooLargeError(f"The answer would hold more than {limits.FILLED_CELLS:,} values; send fewer patients")
    (framed, zeros, origins, *_), (inputs, *_) = pipeline.model.prepare(cohort)
    starts, times = cohort.timeline
    # Where nothing fixes time zero, time counts from the first visit that was sent.
    origins = np.where(np.isnan(zeros), first_times(cohort.timeline, np.ones(len(times), bool)), origins)
    filled = pipeline.model.encoder.impute(inputs, Timeline(starts, times - origins[owners(starts)]))
    in_record, at_visits = filled.records, filled.visits
    if features.adjustment:
        of_record, of_visits = features.adjustment.explained(features.records.transform(framed.records)[0])
        in_record = in_record + of_record[:, ~cohort.inputs().records.columns.are_codes]
        at_visits = at_visits + of_visits[:, ~cohort.inputs().visits.columns.are_codes][owners(starts)]
    records = _complete_rows(framed.records, features.records, in_record, disclosure, features.adjusted_for)
    visits = _complete_rows(cohort.inputs().visits, features.visits, at_visits, disclosure, [])
    rows = iter(visit_rows.tolist())
    for patient, record in zip(patients, records, strict=True):
        if record:
            patient["record"] = _merge(patient.get("record"), record)
        for visit in patient.get("visits") or ():
            if values := visits[next(rows)]:
                visit["values"] = _merge(visit.get("values"), values)
    return patients


def _complete_rows(
    table: Table, scales: Scales, estimates: Floats, disclosure: Disclosure | None, covariates: list[str]
) -> list[dict[str, Any]]:
    measured = np.flatnonzero(~table.columns.are_codes).tolist()
    known = table.select(measured).dense()
    rows: list[dict[str, Any]] = [{} for _ in range(len(table))]
    for position, j in enumerate(measured):
        column, own = table.columns[j], known[:, position]
        if column.name in covariates:
            continue
        guesses = scales.restore(j, estimates[:, position])
        if disclosure:
            guesses = disclosure.limit_estimates(column, guesses)
        for row, value in zip(rows, np.where(np.isnan(own), guesses, own).tolist(), strict=True):
            if not math.isnan(value):
                row[column.name] = show_value(column, value)
    return rows


def _merge(sent: dict[str, Any] | None, complete: dict[str, Any]) -> dict[str, Any]:
    merged, spellings = dict(sent or {}), {name_key(name): name for name in sent or ()}
    for name, value in complete.items():
        name = spellings.get(name_key(name), name)
        if merged.get(name) is None:
            merged[name] = value
    return merged
