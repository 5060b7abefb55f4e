"""The tables of the OMOP Common Data Model, known by their columns."""

from pathlib import PurePosixPath
from typing import NamedTuple

import polars as pl

from app.ingest.formats.sheet import Sheet
from app.ingest.standards.known_table import KnownTable
from app.ingest.tables.layouts import checked_ids


class EventTable(NamedTuple):
    stem: str  # of its columns `*_concept_id` and `*_source_value`
    start: str  # of its columns `*_date` and `*_datetime`


EVENT_TABLES = {
    "visit_occurrence": EventTable("visit", "visit_start"),
    "condition_occurrence": EventTable("condition", "condition_start"),
    "drug_exposure": EventTable("drug", "drug_exposure_start"),
    "procedure_occurrence": EventTable("procedure", "procedure"),
    "device_exposure": EventTable("device", "device_exposure_start"),
    "measurement": EventTable("measurement", "measurement"),
    "observation": EventTable("observation", "observation"),
}
_REQUIRED_COLUMNS = {
    **{name: {"person_id", f"{one.stem}_concept_id", f"{one.start}_date"} for name, one in EVENT_TABLES.items()},
    "person": {"person_id", "gender_concept_id", "year_of_birth"},
    "observation_period": {"person_id", "observation_period_end_date"},
    "concept": {"concept_id", "vocabulary_id", "concept_code"},
}
_UNREAD = ("visit_detail", "note", "specimen", "payer_plan_period", "drug_era", "dose_era", "condition_era", "episode")


def table_name(sheet: Sheet) -> str | None:
    names = {name.lower() for name in sheet.columns}
    names |= {name.removesuffix("time") for name in names if name.endswith("_datetime")}
    stem = PurePosixPath(sheet.name).name.lower().partition(".")[0]
    if {"person_id", "death_date"} <= names and (stem == "death" or "death_type_concept_id" in names):
        return "death"
    known = next((name for name, required in _REQUIRED_COLUMNS.items() if required <= names), None)
    first = next(iter(sheet.columns)).lower().removesuffix("_id")
    if known is None and first in _UNREAD and "person_id" in names and any("_concept_id" in name for name in names):
        return first
    return known or ("cohort" if {"cohort_definition_id", "subject_id", "cohort_start_date"} <= names else None)


class OmopTable(KnownTable):
    def frame(self, **columns: pl.Series) -> pl.DataFrame:
        return pl.DataFrame({"id": checked_ids(self.sheet, "person_id").to_series(), **columns})

    def concept(self, *names: str) -> pl.Series:
        """Null where it is 0, which means unmapped."""
        return self.text(*names).str.strip_suffix(".0").replace("0", None)

    def time(self, stem: str) -> pl.Series:
        return self.dates(f"{stem}_datetime").fill_null(self.dates(f"{stem}_date"))
