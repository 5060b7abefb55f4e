"""Uploaded Bundles, single resources and Bulk Data files."""

from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any

import polars as pl

from app.errors import InputError
from app.ingest.assembly.source import Notes
from app.ingest.formats.detection import JsonLines
from app.ingest.options import ReadOptions
from app.ingest.standards.facts import NO_TIME, Concept, History
from app.ingest.standards.fhir.codings import CodingChooser, find_grouping_codes
from app.ingest.standards.fhir.index import Index, may_hold_modifier
from app.ingest.standards.histories import TIME, Histories
from app.ingest.values.spelling import name_key

_PEOPLE: dict[str, Any] = {"id": str, "birth": str, "sex": str, "dead": bool, "death": str, "dead_by": str, "seen": str}
_FLAGS: dict[Any, str] = {True: "true", False: "false"}


def is_resource(parsed: Any) -> bool:
    return isinstance(parsed, dict) and "resourceType" in parsed


def is_manifest(parsed: Any) -> bool:
    return isinstance(parsed, dict) and {"transactionTime", "output"} <= parsed.keys()


class FhirReader:
    def __init__(self, notes: Notes) -> None:
        self.notes = notes
        self.index = Index()
        self.announced = Counter[str]()

    def add_lines(self, file: JsonLines) -> None:
        may_be_modified = may_hold_modifier(file.content)
        for number, resource in file.lines():
            self.index.add(resource, lambda: f"{file.name}, line {number}", may_be_modified)  # noqa: B023

    def add_manifest(self, manifest: Any, file: str) -> None:
        """Its addresses are never fetched. Its counts tell whether the files that came with it are whole."""
        try:
            for item in manifest["output"]:
                self.announced[str(item.get("type", ""))[:40]] += item.get("count", 0)
            if any(link["relation"] == "next" for link in manifest.get("link", ())):
                self.notes.warnings.append(f"{file} names a further manifest; check that its files were sent too")
        except (AttributeError, LookupError, TypeError):
            raise InputError(f"{file} is a Bulk Data manifest that is malformed") from None

    def histories(self, options: ReadOptions) -> Histories:
        self._check_counts()
        index = self.index
        histories = Histories("FHIR", self.notes)
        patients = index.histories()
        self.notes.read += index.read
        self.notes.dropped += index.dropped
        histories.bounds = index.bounds
        if index.incomplete:
            self.notes.warnings.append(f"{index.incomplete} Bundles are pages of a search; check that all were sent")
        if index.errors:
            self.notes.warnings.append(f"{index.errors} OperationOutcomes tell of errors; the export may be incomplete")
        rows = [
            (one.id, one.birth_date, one.sex, one.dead, one.death_time, one.dead_by, one.last_seen or None)
            for one in patients
        ]
        people = pl.DataFrame(rows, _PEOPLE, orient="row").with_columns(_times("birth", "death", "dead_by", "seen"))
        histories.add_people(people, **{name: name for name in people.columns[1:]})
        chooser = CodingChooser(
            options.code_systems, lambda name: name_key(name) in options.model_names, find_grouping_codes(patients)
        )
        choose = cache(chooser.choose)
        self._add_labels(patients, choose)
        for first in range(0, len(patients), 1000):
            facts = _facts(patients[first : first + 1000], choose)
            facts = histories.without(facts, pl.col("name").is_null(), "event with only the code of a group or panel")
            histories.add_facts(histories.without(facts, pl.col("time").is_null(), NO_TIME))
        return histories

    def _add_labels(self, patients: list[History], choose: Callable[[Concept], str | None]) -> None:
        holders = Counter[tuple[str | None, str | None]]()
        for one in patients:
            concepts = {fact.concept for fact in one.facts}
            answers = {fact.result for fact in one.facts if isinstance(fact.result, Concept)}
            holders.update(
                {(choose(own), own.label) for own in concepts} | {(own.names[0], own.label) for own in answers}
            )
        for (name, label), n_patients in holders.items():
            self.notes.labels.add_recorded(name or "", label, n_patients)

    def _check_counts(self) -> None:
        for kind, announced in self.announced.items():
            read = self.index.read[kind] if kind else self.index.read.total()
            if 0 < read < announced:
                raise InputError(
                    f"The manifest counts {announced:,} {kind or 'FHIR'} resources, but the files hold {read:,}; "
                    "one is missing or cut short"
                )
            if announced and not read:
                self.notes.warnings.append(f"The manifest lists {kind} resources, but none was sent")


def _facts(patients: list[History], choose: Callable[[Concept], str | None]) -> pl.DataFrame:
    facts = [fact for one in patients for fact in one.facts]
    times, recorded = [fact.time for fact in facts], [fact.recorded for fact in facts]
    names, units = [choose(fact.concept) for fact in facts], [fact.unit for fact in facts]
    values = [fact.value for fact in facts]
    texts = [None if value is None or type(value) is float else _FLAGS.get(value, value) for value in values]
    ids = [one.id for one in patients for _ in one.facts]
    columns = {"id": ids, "time": times, "name": names, "text": texts, "unit": units, "recorded": recorded}
    return pl.DataFrame(columns, dict.fromkeys(columns, pl.String)).with_columns(
        _times("time", "recorded"),
        number=pl.Series([value if type(value) is float else None for value in values], dtype=pl.Float64),
    )


def _times(*columns: str) -> pl.Expr:
    return pl.col(columns).str.strptime(TIME, "%Y-%m-%dT%H:%M:%S%.3f+00:00")
