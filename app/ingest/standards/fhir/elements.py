"""FHIR's times, concepts and values. One of the wrong shape raises one of MALFORMED."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from app import limits
from app.ingest.codes.systems import preference, standard_code, system_of
from app.ingest.standards.facts import LARGEST_VALUE, NO_VALUE, NOT_FINITE, Concept, FactValue, text_value
from app.ingest.standards.fhir.codings import GROUPING_CODES

Json = dict[str, Any]

MALFORMED = (AttributeError, LookupError, OverflowError, TypeError, ValueError)
BOUND = "bound"

_UCUM = "http://unitsofmeasure.org"
_LONGEST_UNIT = 40
_LONGEST_CODE = limits.NAME_LENGTH - 2 * _LONGEST_UNIT


class Span(NamedTuple):
    start: str
    end: str


@lru_cache(maxsize=4096)
def instant(text: str) -> str:
    """A year or a month is its first day. A time without a zone is in UTC."""
    moment = datetime.fromisoformat((text + "-01-01")[:10] if len(text) in (4, 7) else text)
    return (moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)).isoformat("T", "milliseconds")


def first_time(element: Json, names: tuple[str, ...]) -> str | None:
    text = _first_text(element, names)
    return instant(text) if text else None


def first_span(element: Json, names: tuple[str, ...]) -> Span | None:
    text = _first_text(element, names)
    return span(text) if text else None


def span(text: str) -> Span:
    """A year or a month lasts until the next one starts. A day is its own start."""
    start = instant(text)
    if len(text) not in (4, 7):
        return Span(start, start)
    year, month = divmod(12 * int(start[:4]) + int(start[5:7]) - 1 + (12 if len(text) == 4 else 1), 12)
    return Span(start, instant(f"{year:04}-{month + 1:02}"))


def _first_text(element: Json, names: tuple[str, ...]) -> str | None:
    """A Period gives its start."""
    for name in names:
        if (given := element.get(name)) and (text := given if type(given) is str else given.get("start")):
            return str(text)
    return None


def read_concept(concept: Json | None, procedure: bool = False) -> Concept | None:
    """Its codings, or else its text."""
    if not concept:
        return None
    codings = []
    for coding in concept.get("coding", ()):
        if code := coding.get("code"):
            codings.append((coding.get("system", ""), code, coding.get("display")))
    if codings:
        return _coded(tuple(codings), procedure)
    text = " ".join(concept.get("text", "").split())
    return Concept((f"text:{text}",)) if 0 < len(text) <= 2 * _LONGEST_UNIT and text.isprintable() else None


@lru_cache(maxsize=65536)
def _coded(codings: tuple[tuple[str, str, Any], ...], procedure: bool) -> Concept:
    """The label is a display, which belongs to the code. A concept's text may have been typed about one patient."""
    displays = {standard_code(system, code, procedure): display for system, code, display in codings}
    by_name = {":".join(code): displays[code] for code in sorted(displays, key=preference)}
    names = tuple(name for name in by_name if len(name) <= _LONGEST_CODE + 1 and "\0" not in name)
    if not names:
        raise ValueError
    labels = (by_name[name] for name in names if name not in GROUPING_CODES)
    return Concept(names, next((label for label in labels if label and type(label) is str), None))


def read_value(element: Json) -> tuple[FactValue | Concept | None, str | None, str]:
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
    if answer := read_concept(element.get("valueCodeableConcept")):
        is_absent = system_of(answer.names[0]).endswith(("nullflavor", "data-absent-reason"))
        return (None, None, NO_VALUE) if is_absent else (answer, None, "")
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
