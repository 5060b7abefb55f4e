"""Which subtype patients belong to."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from app.analysis.pipeline import Pipeline
from app.errors import InputError
from app.ingest.export import to_patients
from app.ingest.lookup import Parsed
from app.ingest.patients import PATIENT
from app.ingest.units import UnitColumns, in_units
from app.validation import validate
from models.cohort import Cohort
from models.model import BATCH, NO_DATA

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
    return _assign(pipeline, model_id, [pipeline.reader.parse(validate(PATIENT, patient), "")])[0]


def assign_each(pipeline: Pipeline, model_id: str, patients: Iterable[Any]) -> Iterator[Assignment]:
    """A patient who cannot be read gets the reason, and does not fail the rest."""
    numbered = enumerate(patients)
    while batch := list(islice(numbered, BATCH // 10)):
        parsed, refusals = [], {}
        for number, patient in batch:
            place = f"patients[{number}]"
            try:
                parsed.append(pipeline.reader.parse(validate(PATIENT, patient, place), place))
            except InputError as error:
                id_ = patient.get("id") if isinstance(patient, dict) else None
                refusals[number] = _unassigned(str(id_) if type(id_) in (str, int) else None, model_id, ["invalid"])
                refusals[number]["error"] = str(error)
        answers = iter(_assign(pipeline, model_id, parsed) if parsed else ())
        yield from (refusals.get(number) or next(answers) for number, _ in batch)


def assign_cohort(pipeline: Pipeline, model_id: str, parts: Iterable[Cohort]) -> Iterator[Assignment]:
    """Another dataset has columns, types and levels of its own, so its patients are read as new ones are."""

    def patients() -> Iterator[Any]:
        for part in parts:
            yield from to_patients(in_units_of(pipeline, part))

    return assign_each(pipeline, model_id, patients())


def in_units_of(pipeline: Pipeline, cohort: Cohort) -> Cohort:
    theirs, ours = cohort.conventions, pipeline.reading.conventions
    if len(cohort.visits) and pipeline.model.features.visits.columns and theirs.dated != ours.dated:
        kinds = ("numbers", "dates")
        raise InputError(f"The dataset's times are {kinds[theirs.dated]}, but the model's are {kinds[ours.dated]}")
    return in_units(
        cohort.in_unit(ours.time_unit, pipeline.model.frame.zero_column),
        UnitColumns(pipeline.reading.records + pipeline.reading.visits),
    )


def _assign(pipeline: Pipeline, model_id: str, patients: list[Parsed]) -> list[Assignment]:
    results = pipeline.model.assign(pipeline.reader.cohort(patients)[0])
    answers = []
    for patient, subtype, confidence, distances, embedding, ambiguous, far in zip(
        patients, *(result.tolist() for result in results), strict=True
    ):
        flags: list[Any] = sorted(patient.flags)
        if subtype < 0:
            answers.append(
                _unassigned(patient.id, model_id, ["no_data" if subtype == NO_DATA else "not_eligible", *flags])
            )
            continue
        flags += ["out_of_distribution"] * far + ["ambiguous"] * ambiguous
        answers.append(
            Assignment(
                patient_id=patient.id,
                model_id=model_id,
                subtype=subtype,
                confidence=confidence,
                distances=distances,
                embedding=embedding,
                flags=flags,
            )
        )
    return answers


def _unassigned(id_: str | None, model_id: str, flags: list[Flag]) -> Assignment:
    return Assignment(
        patient_id=id_, model_id=model_id, subtype=None, confidence=None, distances=None, embedding=None, flags=flags
    )
