"""FHIR's times, concepts and values. One of the wrong shape raises one of MALFORMED."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from app import limits
from app.ingest.codes.systems import Code, preference, standard_code
from app.ingest.standards.facts import DEATH_CODES, LARGEST_VALUE, NO_VALUE, NOT_FINITE, FactValue, text_value

Json = dict[str, Any]

MALFORMED = (AttributeError, LookupError, OverflowError, TypeError, ValueError)
BOUND = "bound"

_UCUM = "http://unitsofmeasure.org"
_LONGEST_UNIT = 40
_LONGEST_CODE = limits.NAME_LENGTH - 2 * _LONGEST_UNIT


@lru_cache(maxsize=4096)
def instant(text: str) -> str:
    """A year or a month is its first day. A time without a zone is in UTC."""
    moment = datetime.fromisoformat((text + "-01-01")[:10] if len(text) in (4, 7) else text)
    return (moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)).isoformat("T", "milliseconds")


def first_time(element: Json, names: tuple[str, ...]) -> str | None:
    """A Period gives its start."""
    for name in names:
        if (given := element.get(name)) and (text := given if type(given) is str else given.get("start")):
            return instant(text)
    return None


def concept_code(concept: Json | None, procedure: bool = False) -> Code | None:
    """The preferred coding, or else the text. A coding that tells of death comes before all, so that it is seen."""
    if not concept:
        return None
    codes = [
        standard_code(coding.get("system", ""), coding["code"], procedure)
        for coding in concept.get("coding", ())
        if coding.get("code")
    ]
    if len(codes) == 1:
        code = codes[0]
    elif codes:
        code = min(DEATH_CODES.intersection(codes) or codes, key=preference)
    else:
        text = " ".join(concept.get("text", "").split())
        return ("text", text) if 0 < len(text) <= 2 * _LONGEST_UNIT and text.isprintable() else None
    if len(code[0]) + len(code[1]) > _LONGEST_CODE or "\0" in code[0] or "\0" in code[1]:
        raise ValueError
    return code


def read_value(element: Json) -> tuple[FactValue | Code | None, str | None, str]:
    """Of an Observation or a component: the value, its unit, and either why there is none or whether it is a bound."""
    if "dataAbsentReason" in element:
        return None, None, NO_VALUE
    if quantity := element.get("valueQuantity"):
        # Another system's code for a unit means nothing here, but its label may.
        unit = (quantity.get("system", _UCUM) == _UCUM and quantity.get("code")) or quantity.get("unit")
        unit = unit or quantity.get("code")
        if unit and (len(unit) > _LONGEST_UNIT or not unit.isprintable()):
            raise ValueError
        return _number(quantity.get("value"), unit or None, BOUND if "comparator" in quantity else "")
    if "valueInteger" in element:
        return _number(element["valueInteger"], None, "")
    if code := concept_code(element.get("valueCodeableConcept")):
        return (None, None, NO_VALUE) if code[0].endswith("nullflavor") else (code, None, "")
    if type(flag := element.get("valueBoolean")) is bool:
        return flag, None, ""
    if "valueString" in element:
        value, remark = text_value(element["valueString"])
        return value, None, BOUND if remark and value is not None else remark
    other = any(name.startswith("value") for name in element)
    return None, None, "value that is not one number or category" if other else NO_VALUE


def _number(number: Any, unit: str | None, remark: str) -> tuple[float | None, str | None, str]:
    if number is None:
        return None, None, NO_VALUE
    if type(number) is not float and type(number) is not int:
        raise TypeError
    return (float(number), unit, remark) if abs(number) <= LARGEST_VALUE else (None, None, NOT_FINITE)
