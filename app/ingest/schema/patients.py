"""The JSON shape of a patient, which training and lookup share."""

import math
from typing import Annotated, Any, NotRequired

from pydantic import ConfigDict, GetPydanticSchema, StrictStr, TypeAdapter, WithJsonSchema, with_config
from pydantic_core.core_schema import custom_error_schema, is_instance_schema
from typing_extensions import TypedDict

from app.errors import InputError
from app.ingest.values.times import LARGEST_TIME, iso_time
from models.data.cohort import TimeUnit

# These are checked where they are read: a union would word its errors poorly, and cost each lookup time.
Value = Annotated[Any, WithJsonSchema({"type": ["number", "string", "boolean", "null"]})]
Time = Annotated[Any, WithJsonSchema({"type": ["number", "string"], "description": "A number, or an ISO 8601 time."})]
# JSON's keys are text already, so there is nothing to check or copy.
Values = Annotated[
    dict[str, Value],
    GetPydanticSchema(lambda *_: custom_error_schema(is_instance_schema(dict), "dict_type")),
    WithJsonSchema(TypeAdapter(dict[str, Value]).json_schema()),
]
Id = Annotated[Any, WithJsonSchema({"type": ["string", "null"]})]


@with_config(ConfigDict(extra="forbid"))
class Visit(TypedDict):
    time: Time
    values: NotRequired[Values | None]
    codes: NotRequired[list[StrictStr] | None]


@with_config(ConfigDict(extra="forbid"))
class Patient(TypedDict, total=False):
    """An absent or null value is missing. An unlisted code is a no."""

    id: Id
    record: Values | None
    codes: list[StrictStr] | None
    visits: list[Visit] | None


def path(place: str, step: str) -> str:
    return f"{place}.{step}" if place else step


def read_id(patient: Patient, place: str) -> str | None:
    given = patient.get("id")
    if given is None or type(given) is str:
        return given
    if type(given) is int:
        return str(given)
    raise InputError(f"{path(place, 'id')}: must be text")


def read_time(time: Any, unit: TimeUnit, dated: bool) -> float:
    """Raises ValueError with the cause."""
    if type(time) is str:
        moment = iso_time(time, unit)
        if moment is None:
            raise ValueError("must be a number, or an ISO 8601 date or time")
        if not dated:
            raise ValueError(f"is a date, but times here are numbers of {unit}")
        return moment
    if type(time) not in (int, float) or not abs(time) <= LARGEST_TIME:
        raise ValueError(f"must be a number within ±{LARGEST_TIME:g}, or an ISO 8601 date or time")
    if dated:
        raise ValueError("is a number, but times here are dates")
    return float(time)


def as_text(value: Any) -> str:
    """Raises ValueError with the cause."""
    if type(value) is float and not math.isfinite(value):
        raise ValueError("must be finite; send null for a missing value")
    if isinstance(value, (list, dict)):
        raise ValueError("must be a number, text, true, false or null")
    return str(value).lower() if type(value) is bool else str(value)
