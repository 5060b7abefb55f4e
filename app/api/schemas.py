"""The shapes that routes take and give."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, SkipValidation

from app.analysis.assignment import Assignment
from app.analysis.description import Description, Inputs, Subtype
from app.analysis.plan import JobKind, Plan
from app.analysis.prediction import Prediction
from app.ehr.sources import Coverage
from app.ingest.assembly.source import Layout
from app.ingest.dataset import ColumnSummary
from app.ingest.options import DatasetOptions, Name, Strict
from app.ingest.schema.patients import Patient
from app.limits import BATCH_PATIENTS, PARTS
from models.data.cohort import Conventions
from models.model import MOST_SUBTYPES


class Stored(BaseModel):
    id: str
    created_at: datetime


class Page(BaseModel):
    next: str | None = Field(description="The cursor of the next page, if there is one.")


class JsonUpload(DatasetOptions):
    patients: list[Patient]


class Combining(Strict):
    dataset_ids: list[Name] = Field(min_length=2, max_length=PARTS, description="Messages number them from 1.")
    name: Name | None = Field(None, description="A label.")


class DatasetResponse(Stored):
    name: str | None = None
    status: Literal["reading", "ready", "failed"]
    error: str | None = None
    parts: list[str] | None = Field(None, description="The datasets that it was combined from.")
    layout: Layout | None = None
    n_patients: int | None = None
    n_visits: int | None = None
    has_ids: bool | None = Field(None, description="Without ids, patients are named by their row, from `row-1`.")
    columns: list[ColumnSummary] = []
    conventions: Conventions | None = None
    options: DatasetOptions | None = Field(None, description="As given, with the key columns that were found.")
    standards: list[str] = Field([], description="The standard formats that were recognised.")
    read: dict[str, int] = Field({}, description="Records read, by resource type, table or file.")
    dropped: dict[str, int] = {}
    warnings: list[str] = []


class Datasets(Page):
    datasets: list[DatasetResponse]


class Patients(Strict):
    patients: list[Patient] = Field(max_length=BATCH_PATIENTS)


class PatientPage(Page):
    patients: list[Patient]


class JobRequest(Plan):
    dataset_id: Name


class Job(Stored):
    kind: JobKind
    dataset_id: str
    request: dict[str, Any]
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    stage: str
    progress: float
    seconds_left: float | None = Field(
        None, description="An estimate from the pace of the present stage. Null unless it is running at a known pace."
    )
    attempt: int
    finished_at: datetime | None = None
    model_id: str | None = None
    error: str | None = None


class Jobs(Page):
    jobs: list[Job]


class ModelResponse(Description, Stored):
    dataset_id: str | None = Field(None, description="Null if it was imported.")
    job_id: str | None = None
    version: int = Field(description="1, or one more than that of its `earlier_model`.")
    format_version: int
    checksum: str = Field(description="SHA-256 of the stored model. Equal for equal models.")
    subtypes: list[Subtype]


class Models(Page):
    models: list[ModelResponse]


class ModelInputs(Inputs, Coverage):
    pass


class SubtypeName(Strict):
    name: Name


class SubtypeNames(Strict):
    names: dict[int, Name] = Field(max_length=MOST_SUBTYPES, description="By subtype. Those left out keep theirs.")


class AliasTarget(Strict):
    """What is left out stays as it was."""

    model_id: Name
    code_map_id: Name | None = Field(None, description="The map from an EHR's codes to the model's columns.")
    cds_hooks: bool = Field(False, description="Publish it as a CDS Hooks service.")


class Alias(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    name: str
    model_id: str
    code_map_id: str | None
    cds_hooks: bool
    previous_model_id: str | None
    version: int = Field(description="Counts the models that it has pointed to.")


class Aliases(Page):
    aliases: list[Alias]


class Batch(Strict):
    """Either patients or a dataset."""

    # Each patient is checked alone, so that a bad one does not fail the rest.
    patients: list[SkipValidation[Patient]] | None = Field(None, max_length=BATCH_PATIENTS)
    dataset_id: Name | None = None


class Assignments(BaseModel):
    assignments: list[Assignment]
    warnings: list[str] = Field([], description="Only for files: what their reading left out or changed.")


class Predictions(BaseModel):
    predictions: list[Prediction]


class CodeMapOptions(Strict):
    name: Name | None = None


class CodeMapSize(BaseModel):
    n_codes: int
    n_groups: int


class CodeMapResponse(Stored):
    name: str | None = None
    maps_to: Literal["groups", "columns"]
    kinds: dict[str, CodeMapSize] = Field({}, description="Of a map to groups: its size for each kind or system.")
    columns: list[str] = Field([], description="Of a map to columns: those that it fills.")


class CodeMaps(Page):
    code_maps: list[CodeMapResponse]


class Health(BaseModel):
    status: Literal["ok", "degraded"] = "ok"
    broker: bool | None = Field(None, description="While it is down, lookups go on and new jobs wait.")
