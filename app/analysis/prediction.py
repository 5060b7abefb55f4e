"""A supervised model's targets for new patients."""

from typing import Any

from typing_extensions import TypedDict

from app.analysis.assignment import Flag
from app.analysis.disclosure import Disclosure
from app.analysis.pipeline import Pipeline
from app.errors import ConflictError
from app.ingest.schema.patients import Patient
from app.ingest.values.times import show_time
from models.data.table import Column


class Prediction(TypedDict):
    """A number, the chance of a yes, `{class: chance}`, or `[{time, value}]`. Null if ineligible or without data."""

    patient_id: str | None
    values: dict[str, Any]
    flags: list[Flag]


def predict(pipeline: Pipeline, patients: list[Patient], disclosure: Disclosure | None = None) -> list[Prediction]:
    encoder = pipeline.model.encoder
    if not encoder.targets:
        raise ConflictError("This model predicts nothing; train one with `targets`")
    parsed = pipeline.reader.parse_all(patients)
    framed, scaled = pipeline.model.prepare(pipeline.reader.cohort(parsed)[0])
    cohort, eligible = framed.inputs, framed.eligible
    starts = cohort.timeline.starts.tolist()
    times = [show_time(time, cohort.conventions) for time in cohort.timeline.times.tolist()]
    marks = {"not_eligible": ~eligible, "no_data": eligible & ~scaled.has_data, "out_of_distribution": scaled.extreme}
    flags: list[Any] = [
        sorted({*one.flags, *(flag for flag in marks if marks[flag][i])}) for i, one in enumerate(parsed)
    ]
    predictions = [Prediction(patient_id=one.id, values={}, flags=own) for one, own in zip(parsed, flags, strict=True)]
    for (column, at_visits), outputs in zip(encoder.targets, encoder.predict(scaled.inputs), strict=True):
        values = [_show(column, row) for row in outputs.tolist()]
        for i, prediction in enumerate(predictions):
            own = range(starts[i], starts[i + 1])
            value = [{"time": times[visit], "value": values[visit]} for visit in own] if at_visits else values[i]
            prediction["values"][column.name] = value if eligible[i] and scaled.has_data[i] else None
    if disclosure:
        for prediction in predictions:
            prediction["values"] = disclosure.limit_predictions(prediction["values"])
    return predictions


def _show(column: Column, outputs: list[float]) -> float | dict[str, float]:
    return outputs[0] if len(outputs) == 1 else dict(zip(column.levels, outputs, strict=True))
