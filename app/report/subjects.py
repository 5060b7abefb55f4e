"""The patients that a report describes: a dataset as a model sees it, with each one's subtype."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from app.analysis.pipeline import Pipeline
from app.errors import InputError
from app.ingest.codes.labels import labels_of
from app.ingest.dataset import Dataset
from app.ingest.options import DatasetOptions
from app.ingest.schema.alignment import align
from app.ingest.schema.input_schema import PatientReader
from app.ingest.schema.vocabulary import Vocabulary
from app.ingest.values.spelling import name_key
from app.report.coding import icd10_shares, icd_versions
from models.data.cohort import Cohort
from models.data.study_frame import apply_frame
from models.data.table import Column
from models.encoder import Progress
from models.evidence.variables import CohortVariables
from models.model import BATCH, Model
from models.numerics.arrays import Bools, Floats, Ints


class Subjects(NamedTuple):
    model: Model
    options: DatasetOptions
    cohort: Cohort  # inputs and anchors, also those outside the window
    recorded: Cohort  # the same, with the levels that the model does not know
    others: Cohort  # outcomes, sites and covariates, in the dataset's own time unit
    subtypes: Ints  # negative for a patient without one
    ambiguous: Bools
    out_of_distribution: Bools
    floor: int
    column_labels: dict[str, str]
    icd10_shares: Floats  # of each patient's ICD codes; NaN unless the dataset has both versions and the patient any
    sampled_from: int | None = None  # the size of a dataset of which these are a sample

    @property
    def sizes(self) -> Ints:
        n_subtypes = len(self.model.subtypes.centroids) if self.model.subtypes else 0
        return np.bincount(self.subtypes[self.subtypes >= 0], minlength=n_subtypes)

    @property
    def described(self) -> list[int]:
        return [subtype for subtype, size in enumerate(self.sizes.tolist()) if size >= self.floor]

    @property
    def labels(self) -> Ints:
        """Each patient's place in `described`. For those who remain after `large_subtypes`."""
        return np.searchsorted(self.described, self.subtypes)

    def take(self, patients: Ints) -> "Subjects":
        cohort = self.cohort.take(patients)
        cohorts = (
            cohort,
            cohort if self.recorded is self.cohort else self.recorded.take(patients),
            self.others.take(patients),
        )
        flags = (self.ambiguous[patients], self.out_of_distribution[patients])
        return Subjects(
            self.model,
            self.options,
            *cohorts,
            self.subtypes[patients],
            *flags,
            self.floor,
            self.column_labels,
            self.icd10_shares[patients],
        )

    def labels_among(self, names: Iterable[object]) -> dict[str, str]:
        shown = set(names)
        return {name: label for name, label in self.column_labels.items() if name in shown}

    def large_subtypes(self) -> "Subjects":
        kept = np.isin(self.subtypes, self.described)
        return self if kept.all() else self.take(np.flatnonzero(kept))

    def sample(self, most: int, seed: int) -> "Subjects":
        """Of those with a subtype, in random order."""
        return self.take(np.random.default_rng(seed).permutation(np.flatnonzero(self.subtypes >= 0))[:most])

    def histories(self) -> tuple[CohortVariables, CohortVariables]:
        """The inputs within the window, and the outcomes and sites."""
        inputs, zeros, *_ = apply_frame(self.recorded, self.model.frame)
        variables = CohortVariables(inputs, zeros, self.floor, with_swings=self.model.view_name == "swing")
        return variables, CohortVariables(self.others, zeros, self.floor)


def read_subjects(pipeline: Pipeline, dataset: Dataset, floor: int, progress: Progress) -> Subjects:
    """Training members are read as new patients are. One who cannot be read is left without data."""
    model, parts, answers, refusal = pipeline.model, [], [], None
    for batch in align(pipeline.reader, dataset.cohort.batches(BATCH), lambda batch: batch):
        assigned = model.classify(model.prepare(batch.cohort))
        parts.append(batch.cohort)
        answers.append((assigned.subtype, assigned.ambiguous, assigned.out_of_distribution))
        refusal = refusal or next(iter(batch.errors.values()), None)
        progress(sum(map(len, parts)) / len(dataset.cohort))
    subtypes, ambiguous, far = (np.concatenate(arrays) for arrays in zip(*answers, strict=True))
    if (subtypes < 0).all():
        cause = refusal or "none is eligible and has any of the model's inputs"
        raise InputError(f"No patient of this dataset gets a subtype: {cause}")
    others = dataset.cohort.with_roles("outcome", "site", "covariate")
    cohort, code_map = Cohort.stack(parts), pipeline.schema.code_map
    labels = labels_of(others.records.columns + others.visits.columns, dataset.summary.labels(floor))
    labels |= pipeline.schema.labels
    shares = np.full(len(cohort), np.nan)
    if versions := icd_versions(dataset.cohort, code_map.bare_kind if code_map else None):
        shares = icd10_shares(dataset.cohort, versions, model.frame, apply_frame(cohort, model.frame).zeros)
    recorded = _with_every_level(pipeline, dataset.cohort) or cohort
    subjects = Subjects(
        model, dataset.summary.options, cohort, recorded, others, subtypes, ambiguous, far, floor, labels, shares
    )
    return subjects._replace(sampled_from=dataset.sampled_from)


def _with_every_level(pipeline: Pipeline, dataset: Cohort) -> Cohort | None:
    """None if the model knows them all. It takes a rare level for a missing value, which a table must not."""
    theirs = {name_key(one.name): one.levels for one in dataset.records.columns + dataset.visits.columns}

    def widened(known: Vocabulary) -> tuple[Column, ...]:
        columns = list(known.columns)
        for place, column in enumerate(columns):
            if column.type == "categorical":
                read = known.features[column.name].read
                more = [level for level in theirs.get(name_key(column.name), ()) if read(level) is None]
                columns[place] = replace(column, levels=(*column.levels, *more))
        return tuple(columns)

    schema, reader = pipeline.schema, pipeline.reader
    wider = schema.model_copy(update={"records": widened(reader.records), "visits": widened(reader.visits)})
    if (wider.records, wider.visits) == (schema.records, schema.visits):
        return None
    batches = align(PatientReader(wider, reader.frame), dataset.batches(BATCH), lambda batch: batch.cohort)
    return Cohort.stack(batches)
