"""Which subtype patients belong to."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from app.analysis.pipeline import Pipeline
from app.ingest.schema.alignment import align
from app.ingest.schema.input_schema import ParsedPatient, PatientBatch
from models.data.cohort import Cohort
from models.model import NO_DATA
from models.numerics.threads import in_order

_READ_AT_ONCE = 500

Flag = Literal[
    "no_data",
    "not_eligible",
    "invalid",
    "unknown_features",
    "unknown_levels",
    "unknown_units",
    "out_of_distribution",
    "ambiguous",
]


class Assignment(TypedDict):
    """`subtype` is the index of the smallest of `distances`. In a batch, an `invalid` patient has an `error`."""

    patient_id: str | None
    model_id: str
    subtype: int | None
    confidence: float | None
    distances: list[float] | None
    embedding: list[float] | None
    flags: list[Flag]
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


def _assign(pipeline: Pipeline, model_id: str, read: PatientBatch) -> list[Assignment]:
    results, answers = pipeline.model.assign(read.cohort), []
    for id_, said, subtype, confidence, distances, embedding, ambiguous, far in zip(
        read.ids, read.flags, *(result.tolist() for result in results), strict=True
    ):
        flags: list[Any] = sorted(said)
        if subtype < 0:
            answers.append(_unassigned(id_, model_id, ["no_data" if subtype == NO_DATA else "not_eligible", *flags]))
            continue
        answers.append(
            Assignment(
                patient_id=id_,
                model_id=model_id,
                subtype=subtype,
                confidence=confidence,
                distances=distances,
                embedding=embedding,
                flags=flags + ["out_of_distribution"] * far + ["ambiguous"] * ambiguous,
            )
        )
    for place, error in read.errors.items():
        answers[place] = _unassigned(read.ids[place], model_id, ["invalid"])
        answers[place]["error"] = error
    return answers


def _unassigned(id_: str | None, model_id: str, flags: list[Flag]) -> Assignment:
    return Assignment(
        patient_id=id_, model_id=model_id, subtype=None, confidence=None, distances=None, embedding=None, flags=flags
    )
