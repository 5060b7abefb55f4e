"""FHIR's times, concepts and values. One of the wrong shape raises one of MALFORMED."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from app import limits
from app.ingest.codes.systems import preference, standard_code, system_of
from app.ingest.standards.facts import LARGEST_VALUE, NO_VALUE, NOT_FINITE, Concept, FactValue, text_value
from app.ingest.standards.fhir.codings import GROUPING_CODES
from app.ingest.standards.fhir.shapes import UCUM, Resource

Json = dict[str, Any]

MALFORMED = (AttributeError, LookupError, OverflowError, TypeError, ValueError)
BOUND = "bound"

_OTHER_VALUES = [name for name in Resource.__struct_fields__ if name.startswith("value")]
_LONGEST_UNIT = 40
_LONGEST_REMEMBERED = 2000  # bytes of a concept
_LONGEST_CODE = limits.NAME_LENGTH - 2 * _LONGEST_UNIT


class Span(NamedTuple):
    start: str
    end: str


@lru_cache(maxsize=4096)
def instant(text: str) -> str:
    """A year or a month is its first day. A time without a zone is in UTC."""
    moment = datetime.fromisoformat((text + "-01-01")[:10] if len(text) in (4, 7) else text)
    return (moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)).isoformat("T", "milliseconds")


def first_time(element: Resource, names: tuple[str, ...]) -> str | None:
    text = _first_text(element, names)
    return instant(text) if text else None


def first_span(element: Resource, names: tuple[str, ...]) -> Span | None:
    text = _first_text(element, names)
    return span(text) if text else None


def span(text: str) -> Span:
    """A year or a month lasts until the next one starts. A day is its own start."""
    start = instant(text)
    if len(text) not in (4, 7):
        return Span(start, start)
    year, month = divmod(12 * int(start[:4]) + int(start[5:7]) - 1 + (12 if len(text) == 4 else 1), 12)
    return Span(start, instant(f"{year:04}-{month + 1:02}"))


def _first_text(element: Resource, names: tuple[str, ...]) -> str | None:
    """A Period gives its start."""
    for name in names:
        if (given := getattr(element, name)) and (text := given if type(given) is str else given.get("start")):
            return str(text)
    return None


def as_json(element: Any) -> Any:
    """A code may still be the text that it came as."""
    return msgspec.json.decode(element) if type(element) is msgspec.Raw else element


def read_concept(concept: Any, procedure: bool = False) -> Concept | None:
    """Its codings, or else its text."""
    if type(concept) is msgspec.Raw and len(concept) <= _LONGEST_REMEMBERED:
        return _written_concept(bytes(concept), procedure)
    concept = as_json(concept)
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


@lru_cache(maxsize=4096)
def _written_concept(text: bytes, procedure: bool) -> Concept | None:
    return read_concept(msgspec.json.decode(text), procedure)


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


def read_value(element: Resource) -> tuple[FactValue | Concept | None, str | None, str]:
    """Of an Observation or a component: the value, its unit, and either why there is none or whether it is a bound."""
    if element.data_absent_reason is not None:
        return None, None, NO_VALUE
    if quantity := element.value_quantity:
        # Another system's code for a unit means nothing here, but its label may.
        unit = (quantity.system == UCUM and quantity.code) or quantity.unit or quantity.code
        if unit and (len(unit) > _LONGEST_UNIT or not unit.isprintable()):
            raise ValueError
        return _number(quantity.value, unit or None, "" if quantity.comparator is None else BOUND)
    if element.value_integer is not None:
        return _number(element.value_integer, None, "")
    if answer := read_concept(element.value_codeable_concept):
        is_absent = system_of(answer.names[0]).endswith(("nullflavor", "data-absent-reason"))
        return (None, None, NO_VALUE) if is_absent else (answer, None, "")
    if type(element.value_boolean) is bool:
        return element.value_boolean, None, ""
    if element.value_string is not None:
        value, remark = text_value(element.value_string)
        return value, None, BOUND if remark and value is not None else remark
    other = any(getattr(element, name) is not None for name in _OTHER_VALUES)
    return None, None, "value that is not one number or category" if other else NO_VALUE


def _number(number: Any, unit: str | None, remark: str) -> tuple[float | None, str | None, str]:
    if number is None:
        return None, None, NO_VALUE
    if type(number) is not float and type(number) is not int:
        raise TypeError
    return (float(number), unit, remark) if abs(number) <= LARGEST_VALUE else (None, None, NOT_FINITE)
