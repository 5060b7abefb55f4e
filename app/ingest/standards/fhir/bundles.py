"""One patient's Bundle, for a lookup."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from app.errors import InputError
from app.ingest.schema.patients import Patient, Visit
from app.ingest.schema.vocabulary import among_levels, fits
from app.ingest.standards.facts import BIRTH_DATE, SEX, Fact, History
from app.ingest.standards.fhir.index import Index, may_hold_modifier
from app.ingest.standards.fhir.resources import DRUG_TYPES, READ_TYPES
from app.ingest.standards.fhir.shapes import from_text, malformed
from app.ingest.values.ucum import convert
from app.ingest.values.units import UnitColumns
from models.data.study_frame import RECORDED
from models.data.table import Column


def read_bundle(bundle: Any, lacking: Iterable[str] = ()) -> History:
    """From a parsed Bundle, or a list of resources and Bundles. `lacking` are types that its server has not."""
    index = Index()
    for resource in bundle if isinstance(bundle, list) else [bundle]:
        index.add(resource, lambda: "The body")
    if index.incomplete:
        raise InputError("The Bundle is one page of a search; send all of the patient's resources in one Bundle")
    if index.errors:
        raise InputError("The Bundle tells of a request that failed, so some of the patient's resources may be missing")
    histories = index.histories()
    if len(histories) != 1:
        raise InputError(f"The Bundle must be about one patient, but is about {len(histories)}")
    history, faulty = histories[0], {kind for kind in READ_TYPES if index.dropped[malformed(kind)]}
    history.unread.update(lacking, faulty, DRUG_TYPES if faulty & DRUG_TYPES else ())
    history.has_malformed = bool(faulty)
    return history


def read_usual_bundle(text: bytes) -> History | None:
    """The quick way from JSON. None for any other resource, a modifier or a fault, which `read_bundle` then finds."""
    try:
        bundle = from_text(text)
        return read_bundle(bundle) if bundle.resource_type == "Bundle" and not may_hold_modifier(text) else None
    except (InputError, ValueError, RecursionError):
        return None


def to_patient(history: History, columns: UnitColumns) -> Patient:
    """In a model's names and units. What the model lacks keeps a name that it does not know, and so is flagged."""
    visits: list[Visit] = []
    open_visits: dict[str, tuple[dict[str, Any], list[str]]] = {}
    find = cache(columns.find)
    for fact in history.facts:
        if fact.time is None:
            continue
        name = fact.name
        cells = {} if fact.result is None else _cell(fact, find(name, fact.unit), columns)
        if fact.recorded and find(RECORDED, None):
            cells[RECORDED] = fact.recorded
        visit = open_visits.get(fact.time)
        # A repeated value goes in a second visit at that time, to be merged as in training.
        if visit is None or not visit[0].keys().isdisjoint(cells):
            visit = open_visits[fact.time] = ({}, [])
            visits.append(Visit(time=fact.time, values=visit[0], codes=visit[1]))
        visit[0].update(cells)
        if fact.result is None:
            visit[1].append(name)
    record = {BIRTH_DATE: history.birth_date, SEX: history.sex}
    known = {name: value for name, value in record.items() if value and columns.find(name, None)}
    return Patient(id=history.id, record=known, codes=[], visits=visits)


def _cell(fact: Fact, column: Column | None, columns: UnitColumns) -> dict[str, Any]:
    if column and column.type == "real" and type(fact.result) is float and fact.unit == column.unit:  # most results
        return {column.name: fact.result}
    value = fact.value
    if column is None:
        return {columns.name_apart(fact.name, fact.unit): value}
    value = convert(value, fact.unit, column.unit) if type(value) is float else among_levels(fact.values, column)
    if fits(value, column):
        return {column.name: value}
    # A word among numbers is left out of training too.
    return {columns.name_apart(fact.name, fact.unit): value} if type(value) is float else {}
