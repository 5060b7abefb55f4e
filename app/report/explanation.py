"""Why a patient has their subtype."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from app.analysis.pipeline import Pipeline
from app.ingest.codes.labels import labels_of
from app.ingest.schema.export import show_value
from app.ingest.schema.input_schema import ParsedPatient
from app.ingest.values.times import show_time
from app.report.formatting import number
from app.report.wording import Wording
from models.data.cohort import Cohort
from models.data.table import FLAG_TYPES, Column
from models.evidence.occlusion import Occlusion, affordable, known_features, up_to
from models.model import NO_DATA
from models.numerics.arrays import Floats

MOST_LISTED = 10
MOST_STEPS = 100

# The cells of all the copies of a patient that one question may cost.
_CELLS, _QUICK_CELLS = 1_000_000, 100_000
_MOST_FEATURES, _QUICK_FEATURES = 1000, 100
_UNUSUAL = 0.5  # standard deviations from the cohort's middle
_LEAST_WEIGHT = 1e-3


class Reason(BaseModel):
    feature: str
    label: str | None = None
    part: Literal["record", "visits"]
    text: str
    weight: float = Field(description="The log odds of the subtype over the runner-up that are lost without it.")


class Stretch(BaseModel):
    """One visit, or in a long history several in a row."""

    time: float | str
    until: float | str
    weight: float


class Step(BaseModel):
    time: float | str
    subtype: int | None = Field(description="Null while the patient is not yet eligible.")
    confidence: float | None


class Explanation(BaseModel):
    patient_id: str | None
    model_id: str
    subtype: int | None = None
    runner_up: int | None = None
    log_odds: float | None = Field(None, description="Of the subtype over the runner-up.")
    unassigned: Literal["no_data", "not_eligible"] | None = None
    features: list[Reason] = Field([], description="Those that most favour the subtype, the strongest first.")
    visits: list[Stretch] = Field([], description="Likewise.")
    history: list[Step] = Field([], description="What a lookup would have answered after each visit.")
    complete: bool = Field(True, description="If not, the record was too long to try each feature and visit alone.")


def top_reasons(pipeline: Pipeline, patient: ParsedPatient, most: int = 3) -> list[str]:
    """Quick, for a card. Empty for a patient without a subtype."""
    return [reason.text for reason in _explain(pipeline, "", patient, quick=True).features[:most]]


def explain(pipeline: Pipeline, model_id: str, patient: Any) -> Explanation:
    return _explain(pipeline, model_id, pipeline.reader.parse_sent(patient), quick=False)


def _explain(pipeline: Pipeline, model_id: str, patient: ParsedPatient, quick: bool) -> Explanation:
    """`quick` tries fewer features, and no visits."""
    model, sent = pipeline.model, pipeline.reader.gather([patient]).cohort
    framed, scaled = prepared = model.prepare(sent)
    assigned = model.classify(prepared)
    answer = Explanation(patient_id=patient.id, model_id=model_id)
    if assigned.subtype[0] < 0:
        answer.unassigned = "no_data" if assigned.subtype[0] == NO_DATA else "not_eligible"
        return answer
    answer.subtype, *others = np.argsort(assigned.distances[0], kind="stable").tolist()
    if not others or model.subtypes is None:
        return answer
    occlusion = Occlusion(model, model.subtypes, scaled.inputs, answer.subtype, others[0])
    answer.runner_up, answer.log_odds = others[0], float(occlusion.log_odds(scaled.inputs)[0])
    cells, most = (_QUICK_CELLS, _QUICK_FEATURES) if quick else (_CELLS, _MOST_FEATURES)
    known, copies = known_features(scaled.inputs), min(affordable(sent, cells), most)
    weights = occlusion.by_feature(known[:copies])
    labels = pipeline.schema.labels
    answer.features = [_reason(framed.inputs, scaled.inputs, known[i], weights[i], labels) for i in _strongest(weights)]
    times, steps = framed.inputs.timeline.times, min(copies, MOST_STEPS)
    answer.complete = len(known) <= copies and len(times) <= steps
    if len(times) and not quick:
        runs = np.array_split(np.arange(len(times)), min(len(times), steps))
        shown = {end: show_time(float(times[end]), sent.conventions) for run in runs for end in {run[0], run[-1]}}
        weights = occlusion.by_visits(runs)
        answer.visits = [
            Stretch(time=shown[runs[i][0]], until=shown[runs[i][-1]], weight=weights[i]) for i in _strongest(weights)
        ]
        lasts = [run[-1] for run in runs]
        then = model.classify(model.prepare(up_to(sent, times[lasts] + model.frame.merge_within)))
        answer.history = [
            Step(time=shown[last], subtype=None if subtype < 0 else subtype, confidence=None if subtype < 0 else sure)
            for last, subtype, sure in zip(lasts, then.subtype.tolist(), then.confidence.tolist(), strict=True)
        ]
    return answer


def _strongest(weights: Floats) -> list[int]:
    return [i for i in np.argsort(-weights, kind="stable")[:MOST_LISTED].tolist() if weights[i] > _LEAST_WEIGHT]


def _reason(own: Cohort, scaled: Cohort, feature: int, weight: float, labels: dict[str, str]) -> Reason:
    timed = feature >= len(own.records.columns)
    j = feature - len(own.records.columns) if timed else feature
    table, scores = (own.visits, scaled.visits) if timed else (own.records, scaled.records)
    column, values = table.columns[j], table.stored(j)[1]
    wording = Wording(labels_of([column], labels))
    column = replace(column, levels=tuple(map(wording.of_level, column.levels)))
    text = _describe(column, values, scores.stored(j)[1]) if len(values) else "no"
    return Reason(
        feature=column.name,
        label=labels.get(column.name),
        part="visits" if timed else "record",
        text=f"{wording.of(column.name)}: {text}",
        weight=weight,
    )


def _describe(column: Column, values: Floats, scores: Floats) -> str:
    if column.type == "code":
        return "recorded" if values.sum() == 1 else f"recorded {values.sum():.0f} times"
    if column.type in FLAG_TYPES:
        if values.min() == values.max():
            return "yes" if values[0] else "no"
        return f"yes at {values.sum():.0f} of {len(values)} visits"
    last = str(show_value(column, values[-1])) if column.levels else number(values[-1])
    if values.min() == values.max():
        text = last
    elif column.levels:
        times = np.bincount(values.round().astype(int))
        text = f"{column.levels[times.argmax()]} at {times.max()} of {len(values)} visits, last {last}"
    else:
        text = f"{number(values.min())} to {number(values.max())}, last {last}"
    if column.type != "real" or abs(scores.mean()) < _UNUSUAL:
        return text
    return f"{'high' if scores.mean() > 0 else 'low'} ({text})"
