"""New patients who come in files, and whose answers go back in the order of those files."""

from collections.abc import Iterator
from typing import NamedTuple

from app.analysis.assignment import Assignment, assign_cohort
from app.analysis.pipeline import Pipeline
from app.ingest.assembly.source import Notes
from app.ingest.dataset import Dataset, notes_of, read_dataset
from app.ingest.formats.archives import File
from app.ingest.options import DatasetOptions
from models.numerics.arrays import Ints

_ASSIGNED_AT_ONCE = 1000


class ReadFiles(NamedTuple):
    dataset: Dataset
    order: Ints  # the cohort's patients, as they first appear in the files

    @property
    def warnings(self) -> list[str]:
        return notes_of(self.dataset.summary.warnings, self.dataset.summary.dropped)


def read_files(files: list[File], options: DatasetOptions, pipeline: Pipeline | None = None) -> ReadFiles:
    """With a model, they are read as its training files were."""
    notes = Notes()
    defaults = pipeline.options_for_new_files() if pipeline else None
    return ReadFiles(read_dataset(files, options, defaults, notes), notes.order)


def assign_in_order(pipeline: Pipeline, model_id: str, read: ReadFiles) -> Iterator[Assignment]:
    return assign_cohort(pipeline, model_id, read.dataset.cohort.take(read.order).batches(_ASSIGNED_AT_ONCE))
