"""From the fields that share a name to typed columns, as the options say or else as their cells suggest."""

import json
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from app.errors import InputError
from app.ingest.assembly.identifiers import is_identifier
from app.ingest.assembly.outcomes import as_event, follow_up_unit, follow_up_warnings, outcome_warning, role_warnings
from app.ingest.assembly.source import ColumnPart, Notes, SourceField, checked_name, rows_of
from app.ingest.options import ReadOptions
from app.ingest.values.missing_codes import find_missing_codes
from app.ingest.values.numbers import with_leading_minus
from app.ingest.values.parsed import ParsedCells
from app.ingest.values.spelling import name_key, words
from app.ingest.values.times import milliseconds_in, read_dates
from app.ingest.values.types import infer_type, read_column, reason_to_ignore
from app.ingest.values.units import UnitColumns, unit_columns
from app.ingest.values.written_units import split_by_written_unit
from models.data.table import Column, ColumnType
from models.numerics.arrays import Floats

_NO_VALUES = np.empty(0)
_BIRTH = re.compile(r"(^|_)(dob|birth_?(date|day|dt|datetime)|date_?of_?birth)($|_)|^(birth|born)$")


class ColumnReader:
    """Its dictionaries go by name key."""

    def __init__(self, options: ReadOptions, notes: Notes, outcomes: set[str], last_visits: Floats) -> None:
        """`outcomes` are the evident ones. `last_visits` has a date for each patient, or NaN."""
        self.last_visits = last_visits
        self.inputs = set(map(name_key, options.inputs))
        self.outcomes = outcomes - self.inputs
        self.follow_up, self.event = map(name_key, options.named_columns()["survival"] or ("", ""))
        self.options, self.notes = options, notes
        self.roles = options.roles()
        self.levels = {name_key(name): tuple(levels) for name, levels in options.levels.items()}
        self.periods = {name_key(name): period for name, period in options.periods.items()}
        self.types: dict[str, ColumnType] = {
            **dict.fromkeys(self.levels, "ordinal"),
            **dict.fromkeys(self.periods, "periodic"),
            **{name_key(name): kind for name, kind in options.types.items()},
        }
        self._in_model = UnitColumns(Column(name, "real", unit=unit) for name, unit in options.model_units.items())
        self._doubtful_codes: dict[str, list[str]] = {}

    def missing_in(self, part: ColumnPart) -> frozenset[str]:
        return self.options.missing_in(part.field.name) | part.source.own.missing_in(part.field.name)

    def check_missing_codes(self) -> None:
        """After the last column, so that one answer settles them all."""
        if self._doubtful_codes:
            codes = json.dumps(self._doubtful_codes, ensure_ascii=False)
            raise InputError(
                "A number that repeats past a column's other values may stand for a missing value; if so, set "
                f'`"missing_values": {codes}`, or else give these columns a type under `types`'
            )

    def read(self, parts: list[ColumnPart]) -> Iterator[tuple[Column, list[ColumnPart], Floats]]:
        """A column for each kind of unit, with its parts and the value of each of their cells."""
        parts = [part._replace(field=field) for part in parts for field in self._as_bare_numbers(part)]
        spellings, units = Counter[str](), Counter[str | None]()
        for _, _, field in parts:
            spellings[field.name] += len(field.rows)
            units[field.unit] += len(field.rows)
        code = min(spellings, key=lambda name: (-spellings[name], name))
        columns = unit_columns(code, units)
        by_unit = defaultdict[tuple[str, str | None], list[ColumnPart]](list)
        for part in parts:
            by_unit[columns[part.field.unit]].append(part)
        if len(by_unit) > 1:
            self.notes.warnings.append(f"'{code}' comes in units that cannot be converted; each has its own column")
        for (name, unit), own in sorted(by_unit.items(), key=lambda part: name_key(part[0][0])):
            # What is said of a code holds in each of its units.
            role = self.roles.get(name_key(name)) or self.roles.get(name_key(code), "input")
            key = self._typed_as(code, name, unit)
            column = Column(checked_name(name, own[0].source.name), "real", role, unit=unit)
            column, values = self._read(column, key, own)
            yield column, own, values
            if key == self.event and column.role == "outcome" and (competing := self.options.competing_column):
                cells = as_event(
                    name, self._parse(column, own, True), self.options.competing_values, "competing_values"
                )
                yield Column(competing, "boolean", "outcome"), own, cells.numbers[cells.index]

    def _typed_as(self, code: str, name: str, unit: str | None) -> str:
        """A model's types go by the unit, since another may be the commonest here, and so have the code's name."""
        if self._in_model.has(code):
            own = self._in_model.find(code, unit)
            return name_key(own.name if own else self._in_model.name_apart(code, unit))
        return name_key(name) if name_key(name) in self.types else name_key(code)

    def _as_bare_numbers(self, part: ColumnPart) -> list[SourceField]:
        source, _, field = part
        key = name_key(field.name)
        if not source.mark or key in self.levels or self.types.get(key) == "categorical":
            return [field]
        if self.options.bracket_negatives or source.own.bracket_negatives:
            field = field._replace(cells=with_leading_minus(field.cells))
        return split_by_written_unit(field) if self.options.by_content and key not in self.roles else [field]

    def _without_missing_codes(self, name: str, cells: ParsedCells) -> ParsedCells:
        certain, doubtful = find_missing_codes(cells)
        if doubtful:
            self._doubtful_codes[name] = [f"{code:.15g}" for code in doubtful]
        if not certain:
            return cells
        coded = np.isin(cells.numbers, certain)
        self.notes.missing_codes[name] = [f"{code:.15g}" for code in certain]
        self.notes.drop("code for a missing value", cells.count(coded))
        self.notes.warnings.append(
            f"{cells.places(coded)}: this repeats far from the other values, and is taken for a missing value's code; "
            "to keep it, give the column a type under `types`"
        )
        return replace(cells, numbers=np.where(coded, np.nan, cells.numbers), missing=cells.missing | coded)

    def _parse(self, column: Column, parts: list[ColumnPart], as_numbers: bool) -> ParsedCells:
        return ParsedCells.stack(
            [
                ParsedCells.read(part.source, part.field, self.missing_in(part), as_numbers, column.unit)
                for part in parts
            ]
        )

    def _read(self, column: Column, key: str, parts: list[ColumnPart]) -> tuple[Column, Floats]:
        kind = self.types.get(key)
        as_numbers = column.role != "ignored" and kind != "categorical" and key not in self.levels
        cells = self._parse(column, parts, as_numbers)
        if key == self.event and column.role != "ignored":
            cells, kind = as_event(column.name, cells, self.options.event_values), "boolean"
        column = replace(column, type=kind or ("categorical" if column.role == "site" else infer_type(cells)))
        undeclared = column.role == "input" and ((kind is None and key not in self.inputs) or bool(cells.missing.all()))
        if undeclared and (reason := self._reason_to_ignore(column, cells, parts)):
            self.notes.warnings.append(f"Column '{column.name}' {reason}")
            if cells.missing.all():
                self.notes.empty_columns.add(column.name)
            column = replace(column, role="ignored")
        if column.role == "ignored":
            return column, _NO_VALUES
        if column.type == "date":
            return self._read_dates(column, cells, parts, undeclared)
        is_measure = column.type in ("real", "ordinal") and column.role == "input" and key not in self.outcomes
        if is_measure and kind is None and not (cells.strict or self.options.model_typed):
            kept = self._without_missing_codes(parts[0].field.name, cells)
            column, cells = column if kept is cells else replace(column, type=infer_type(kept)), kept
        if column.role == "input" and key in self.outcomes:
            self.notes.warnings.append(outcome_warning(column.name))
            column = replace(column, role="outcome")
        elif undeclared:
            self.notes.warnings += role_warnings(column.name)
        levels = self.levels.get(key, ()) if column.type == "ordinal" else ()
        period = self.periods.get(key) if column.type == "periodic" else None
        column = replace(column, levels=levels, period=period)
        column, by_label = read_column(column, cells, self.notes, key in self.options.model_typed)
        values = by_label[cells.index]
        return self._as_follow_up(column, values, parts) if key == self.follow_up else (column, values)

    def _as_follow_up(self, column: Column, values: Floats, parts: list[ColumnPart]) -> tuple[Column, Floats]:
        """In the dataset's unit, like the times of visits."""
        unit = self.options.unit
        units = [follow_up_unit(column.name, part.source.own, self.options) for part in parts]
        self.notes.warnings += follow_up_warnings(column, values, set(units), unit)
        if column.levels or set(units) == {unit}:
            return column, values
        steps = np.repeat(list(map(milliseconds_in, units)), [len(part.field.rows) for part in parts])
        return replace(column, type="real"), values * steps / milliseconds_in(unit)

    def _reason_to_ignore(self, column: Column, cells: ParsedCells, parts: list[ColumnPart]) -> str | None:
        if not cells.missing.all() and is_identifier(column, cells, rows_of(parts).patients):
            return "is ignored, since it looks like an id; to keep it, list it under `inputs`"
        return reason_to_ignore(column.name, column.type, cells)

    def _read_dates(
        self, column: Column, cells: ParsedCells, parts: list[ColumnPart], undeclared: bool
    ) -> tuple[Column, Floats]:
        agree = len({part.source.own.date_order for part in parts}) == 1
        options = self.options.under(parts[0].source.own) if agree else self.options
        try:
            dates = read_dates(cells, ~cells.missing, options, self.notes, f"Column '{column.name}'")
            cells.refuse(np.isnan(dates) & ~cells.missing, "is not a date")
        except InputError as error:
            if not undeclared:
                raise
            self.notes.warnings.append(f"{error}. Until then, the column is ignored")
            return replace(column, role="ignored"), _NO_VALUES
        dates = dates[cells.index]
        step = milliseconds_in(self.options.unit)
        if _BIRTH.search(words(column.name)) and not cells.strict:
            dates = self._possible_births(cells, dates, (self.last_visits[rows_of(parts).patients] * step).round())
        return replace(column, role="anchor" if column.role == "input" else column.role), dates / step

    def _possible_births(self, cells: ParsedCells, births: Floats, last_visits: Floats) -> Floats:
        """By cell, in milliseconds. A year of four digits may lie in the future, since exports shift dates."""
        two_digits = ~cells.where(cells.labels.str.contains(r"\d{4}"))
        late = two_digits & (births > np.nan_to_num(last_visits, nan=time.time() * 1000))
        moments = births[late].astype(np.int64).astype("datetime64[ms]")
        months = moments.astype("datetime64[M]")
        births[late] = (months - np.timedelta64(100, "Y") + (moments - months)).astype(np.int64)
        # A day's grace, since a visit may have no clock time.
        if (impossible := births > last_visits + milliseconds_in("days")).any():
            self.notes.drop("birth date after the patient's last visit", int(impossible.sum()))
            self.notes.warnings.append(
                f"{cells.place(int(np.argmax(impossible)))} is the first birth date after its patient's last visit; "
                "these count as missing"
            )
        return np.where(impossible, np.nan, births)
