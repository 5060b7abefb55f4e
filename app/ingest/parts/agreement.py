"""Whether parts can be one dataset, and with which columns. It reads no patient."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from app import limits
from app.errors import InputError, TooLargeError
from app.ingest.dataset import ColumnSummary, Summary
from app.ingest.parts.columns import Agreed, PartColumn, agree, agree_on_code, differing
from app.ingest.recoding import TABLES, TableName
from app.ingest.values.spelling import name_key
from app.ingest.values.units import code_of
from models.data.cohort import Conventions
from models.data.table import Column

# Events and JSON name only what was recorded. But a column that so many rows fill is not absent by chance.
_COMMON_SHARE = 0.25
_SHARED_OPTIONS = ("survival", "event_values", "competing_values", "site", "code_systems")
_ROLES = {"input": "an input", "anchor": "a date", "outcome": "an outcome", "site": "the site"}
_ROLES |= {"covariate": "a covariate"}
_PLACES = {"record": "in the record", "visits": "at visits"}


class Part(NamedTuple):
    summary: Summary
    columns: dict[TableName, tuple[Column, ...]]

    def n_rows(self, table: TableName) -> int:
        return self.summary.n_patients if table == "record" else self.summary.n_visits

    def has_fixed_columns(self) -> bool:
        return bool(self.summary.tables) and self.summary.layout != "events"


class Agreement:
    def __init__(self, parts: list[Part]) -> None:
        self.parts = parts
        self.warnings: list[str] = []
        self._are_events = any(part.summary.layout == "events" for part in parts)
        _check_ids_and_options(parts)
        self.conventions = _conventions(parts)
        self._ignored = [{name_key(one.name): one for one in part.summary.columns if not one.part} for part in parts]
        self._names = [{table: set(map(_key, part.columns[table])) for table in TABLES} for part in parts]
        self.columns = {table: list(self._agreed(table)) for table in TABLES}
        kept = [one.column for agreed in self.columns.values() for one in agreed]
        n_codes = sum(column.type == "code" for column in kept)
        if n_codes > limits.CODES or len(kept) - n_codes > limits.COLUMNS:
            raise TooLargeError(f"The parts have more than {limits.COLUMNS:,} columns or {limits.CODES:,} codes in all")

    def ignored(self) -> list[ColumnSummary]:
        kept = {name_key(one.column.name) for agreed in self.columns.values() for one in agreed}
        found = {key: column for own in self._ignored for key, column in own.items() if key not in kept}
        return [found[key] for key in sorted(found)]

    def _agreed(self, table: TableName) -> Iterator[Agreed]:
        """In the order that an upload gives them."""
        measures, codes = defaultdict[str, list[PartColumn]](list), defaultdict[str, list[PartColumn]](list)
        for source in self._sources(table):
            (codes if source.column.type == "code" else measures)[_key(source.column)].append(source)
        for key in sorted(measures):
            if self._is_kept(key, measures[key]):
                self._check_presence(table, key, measures[key])
                yield from agree(measures[key], self._are_events, self.warnings)
        for key in sorted(codes):
            # An event's code that ever has a value is a measure, unless one part has it as both.
            is_measure = key in measures and {one.part for one in measures[key]}.isdisjoint(
                one.part for one in codes[key]
            )
            if not (self._are_events and is_measure) and self._is_kept(key, codes[key]):
                yield agree_on_code(codes[key])

    def _sources(self, table: TableName) -> Iterator[PartColumn]:
        for number, part in enumerate(self.parts):
            summaries = (one for one in part.summary.columns if one.part == table)
            for place, (column, about) in enumerate(zip(part.columns[table], summaries, strict=True)):
                yield PartColumn(number, place, column, about, round((1 - (about.missing or 0)) * part.n_rows(table)))

    def _has(self, part: int, key: str) -> bool:
        return any(key in names for names in self._names[part].values())

    def _is_kept(self, key: str, sources: list[PartColumn]) -> bool:
        """What is an outcome or an id in one part must not be an input in the next."""
        first = sources[0]
        if other := next((one for one in sources if one.column.role != first.column.role), None):
            fix = "give each part the same options"
            raise differing(first, _ROLES[first.column.role], other, _ROLES[other.column.role], fix)
        for number, ignored in enumerate(self._ignored):
            if key in ignored and ignored[key].missing != 1 and not self._has(number, key):
                if not self._are_events or first.column.role != "input":
                    fix = "list it under `ignore`, or give it a type under `types`, as you upload each part"
                    raise differing(first, _ROLES[first.column.role], first._replace(part=number), "ignored", fix)
                self.warnings.append(f"Column '{first.column.name}' is ignored, as it is in part {number + 1}")
                return False
        return True

    def _check_presence(self, table: TableName, key: str, sources: list[PartColumn]) -> None:
        """A column that was renamed between exports would sort the patients by their part."""
        first, holders = sources[0], {one.part for one in sources}
        n_values, n_rows = sum(one.n_values for one in sources), sum(part.n_rows(table) for part in self.parts)
        is_expected = first.column.role not in ("input", "anchor") or n_values >= _COMMON_SHARE * n_rows
        for number, part in enumerate(self.parts):
            if number in holders or key in self._ignored[number]:
                continue
            if self._are_events and key in self._names[number][table]:
                continue  # as a code, without a value
            lacking = first._replace(part=number)
            if self._has(number, key):
                if is_expected:
                    fix = "give each part the same `layout` and `types`"
                    raise differing(first, f"a value {_PLACES[table]}", lacking, "not", fix)
            elif is_expected or (part.has_fixed_columns() and self.parts[first.part].has_fixed_columns()):
                fix = "each part needs the same columns, though one may be empty"
                raise differing(first, "present", lacking, "absent", fix)


def _key(column: Column) -> str:
    return name_key(code_of(column))


def _check_ids_and_options(parts: list[Part]) -> None:
    for number, part in enumerate(parts, 1):
        if not part.summary.has_ids:
            raise InputError(f"Part {number} has patients without ids, who could be in another part too; give them ids")
        for option in _SHARED_OPTIONS:
            if getattr(part.summary.options, option) != getattr(parts[0].summary.options, option):
                raise InputError(f"{option}: parts 1 and {number} differ in it; give each part the same options")


def _conventions(parts: list[Part]) -> Conventions:
    every = [part.summary.conventions for part in parts]
    lead = next((number for number, part in enumerate(parts) if part.summary.n_visits), 0)
    first, code_columns = every[lead], dict[str, str]()
    for number, own in enumerate(every):
        pair = f"Parts {lead + 1} and {number + 1}"
        if own.dated != first.dated and parts[number].summary.n_visits:
            raise InputError(f"{pair} differ in their times: one has dates, and the other numbers")
        if own.time_unit != first.time_unit:
            raise InputError(f"{pair} count time in {first.time_unit} and in {own.time_unit}; save them in one unit")
        if own.allergies_apart != first.allergies_apart:
            raise InputError(f"{pair} were read by different releases; upload the older one again")
        code_columns |= own.code_columns
    return Conventions(first.time_unit, first.dated, code_columns, first.allergies_apart)
