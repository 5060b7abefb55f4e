"""Which subtype patients belong to."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, compress, islice
from typing import Any, Literal, NotRequired

import numpy as np
from typing_extensions import TypedDict

from app.analysis.pipeline import Pipeline
from app.ingest.schema.alignment import align
from app.ingest.schema.input_schema import ParsedPatient, PatientBatch
from models.data.cohort import Cohort
from models.data.study_frame import CRITERIA, Criterion
from models.model import NO_DATA
from models.numerics.arrays import Floats
from models.numerics.threads import in_order
from models.stages.staging import Stages

_READ_AT_ONCE = 500

Flag = Literal[
    "no_data",
    "not_eligible",
    "invalid",
    "unknown_features",
    "unknown_levels",
    "unknown_units",
    "unknown_covariates",
    "unread_records",
    "out_of_distribution",
    "ambiguous",
    "no_stage",
]


class Assignment(TypedDict):
    """`subtype` is the index of the smallest of `distances`, and `confidence` the largest of `probabilities`.
    `verdict` is that of the model's report, or null until that is ready. In a batch, an `invalid` patient has an
    `error`. A model with `stages` adds the `stage` at the latest visit, its 95% interval and the stage at the first
    visit, all in the dataset's time unit."""

    patient_id: str | None
    model_id: str
    verdict: str | None
    subtype: int | None
    confidence: float | None
    probabilities: list[float] | None
    distances: list[float] | None
    embedding: list[float] | None
    flags: list[Flag]
    failed_criteria: list[Criterion]
    visits_outside_window: int
    stage: NotRequired[float | None]
    stage_low: NotRequired[float | None]
    stage_high: NotRequired[float | None]
    entry_stage: NotRequired[float | None]
    error: NotRequired[str]


def assign_one(pipeline: Pipeline, model_id: str, patient: Any) -> Assignment:
    return assign_parsed(pipeline, model_id, [pipeline.reader.parse_sent(patient)])[0]


def assign_parsed(pipeline: Pipeline, model_id: str, patients: list[ParsedPatient]) -> list[Assignment]:
    return _assign(pipeline, model_id, pipeline.reader.gather(patients))


def assign_each(pipeline: Pipeline, model_id: str, patients: Iterable[Any]) -> Iterator[Assignment]:
    """A patient who cannot be read gets the reason, and does not fail the rest."""
    numbered = enumerate(patients)
    batches = map(pipeline.reader.read_each, iter(lambda: list(islice(numbered, _READ_AT_ONCE)), []))
    return chain.from_iterable(in_order(partial(_assign, pipeline, model_id), batches))


def assign_cohort(pipeline: Pipeline, model_id: str, parts: Iterable[Cohort]) -> Iterator[Assignment]:
    """Another dataset has columns, types and levels of its own, so its patients are read as new ones are."""
    return chain.from_iterable(align(pipeline.reader, parts, partial(_assign, pipeline, model_id)))


def _assign(pipeline: Pipeline, model_id: str, batch: PatientBatch) -> list[Assignment]:
    prepared = pipeline.model.prepare(batch.cohort)
    assigned = pipeline.model.assign_prepared(prepared)
    # Lists, since Python reads them faster than arrays.
    subtypes, confidences = assigned.subtype.tolist(), assigned.confidence.tolist()
    probabilities = probabilities_of(assigned.distances, assigned.confidence).tolist()
    distances, embeddings = assigned.distances.tolist(), assigned.embedding.tolist()
    n_outside = prepared.framed.n_outside.tolist()
    adjustment = pipeline.model.features.adjustment
    lacking = adjustment.lacking(prepared.framed.inputs.records) if adjustment else None
    answers = []
    for i, subtype in enumerate(subtypes):
        flags: list[Any] = sorted(batch.flags[i])
        found = subtype >= 0 and i not in batch.errors
        answer = Assignment(
            patient_id=batch.ids[i],
            model_id=model_id,
            verdict=pipeline.verdict,
            subtype=subtype if found else None,
            confidence=confidences[i] if found else None,
            probabilities=probabilities[i] if found else None,
            distances=distances[i] if found else None,
            embedding=embeddings[i] if found else None,
            flags=flags,
            failed_criteria=[],
            visits_outside_window=n_outside[i],
        )
        if found:
            if lacking is not None and lacking[i]:
                flags.append("unknown_covariates")
            if assigned.out_of_distribution[i]:
                flags.append("out_of_distribution")
            if assigned.ambiguous[i]:
                flags.append("ambiguous")
        elif i in batch.errors:
            answer["flags"] = ["invalid"]
            answer["error"] = batch.errors[i]
        else:
            flags.insert(0, "no_data" if subtype == NO_DATA else "not_eligible")
            answer["failed_criteria"] = list(compress(CRITERIA, prepared.framed.failed[i]))
        answers.append(answer)
    if stages := pipeline.model.stages(prepared, assigned.subtype):
        _add_stages(answers, stages)
    return answers


def _add_stages(answers: list[Assignment], stages: Stages) -> None:
    for answer, own in zip(answers, np.column_stack(stages).tolist(), strict=True):
        has_subtype = answer["subtype"] is not None
        has_stage = has_subtype and not math.isnan(own[0])
        values = own if has_stage else [None] * len(own)
        answer["stage"], answer["stage_low"], answer["stage_high"], answer["entry_stage"] = values
        if has_subtype and not has_stage:
            answer["flags"].append("no_stage")


def probabilities_of(distances: Floats, confidence: Floats) -> Floats:
    """From the odds against the nearest subtype, so that the largest is the confidence to the last bit."""
    squares = distances**2
    return np.asarray(confidence[:, None] * np.exp((squares.min(axis=1, keepdims=True) - squares) / 2))
