"""New patients who come in files, and whose answers go back in the order of those files."""

from collections.abc import Iterator
from typing import NamedTuple

from app.analysis.assignment import Assignment, assign_cohort
from app.analysis.pipeline import Pipeline
from app.ingest.assembly.source import Notes
from app.ingest.dataset import Dataset, notes_of, read_dataset
from app.ingest.formats.archives import File
from app.ingest.options import DatasetOptions
from app.ingest.values.spelling import name_key
from models.numerics.arrays import Ints

_ASSIGNED_AT_ONCE = 1000


class ReadFiles(NamedTuple):
    dataset: Dataset
    order: Ints  # the cohort's patients, as they first appear in the files
    warnings: list[str]


def read_files(files: list[File], options: DatasetOptions, pipeline: Pipeline | None = None) -> ReadFiles:
    """With a model, they are read as its training files were."""
    notes = Notes()
    defaults = pipeline.options_for_new_files() if pipeline else None
    dataset = read_dataset(files, options, defaults, notes)
    warnings = notes_of(dataset.summary.warnings, dataset.summary.dropped)
    if pipeline and (n_lacking := _count_lacking(pipeline, dataset)):
        # Not by name: a lookup key may not learn an older model's rare inputs.
        warnings.append(f"The data lacks {n_lacking} of the model's input columns, whose values count as missing")
    return ReadFiles(dataset, notes.order, warnings)


def assign_in_order(pipeline: Pipeline, model_id: str, read: ReadFiles) -> Iterator[Assignment]:
    return assign_cohort(pipeline, model_id, read.dataset.cohort.take(read.order).batches(_ASSIGNED_AT_ONCE))


def _count_lacking(pipeline: Pipeline, dataset: Dataset) -> int:
    columns = pipeline.schema.records + pipeline.schema.visits
    inputs = {name_key(column.name) for column in columns if column.role == "input" and column.type != "code"}
    return len(inputs - {name_key(column.name) for column in dataset.summary.columns})
