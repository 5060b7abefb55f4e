"""The names, codes and values that one table of a model understands."""

import math
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from app.ingest.codes.rules import CodeRules
from app.ingest.codes.systems import ALLERGY, unqualified
from app.ingest.schema.memo import Memo
from app.ingest.schema.name_digests import NameDigests
from app.ingest.schema.patients import as_text
from app.ingest.values.numbers import plain_numbers
from app.ingest.values.spelling import FLAG_LETTERS, FLAGS, level_key, name_key
from app.ingest.values.times import iso_time
from models.data.cohort import Conventions, TimeUnit
from models.data.csr import swap_absent
from models.data.study_frame import UNUSED_CODES, UNUSED_VALUES
from models.data.table import FLAG_TYPES, Column, Columns, Table
from models.numerics.arrays import Floats, Ints

# Gives a value's number, or None for an unknown level. Raises ValueError with the cause.
ValueReader = Callable[[Any], float | None]


class FieldParser(NamedTuple):
    column: int
    read: ValueReader


class CodeColumns(NamedTuple):
    columns: tuple[int, ...]  # the inputs and the anchors that a code counts in
    unknown: bool


class Vocabulary:
    def __init__(
        self,
        columns: tuple[Column, ...],
        code_rules: CodeRules,
        conventions: Conventions,
        skipped: set[str],
        withheld: NameDigests,
        missing_values: dict[str, list[str]],
    ) -> None:
        self.columns, self._code_rules = Columns(columns), code_rules
        self._skipped, self._withheld = skipped, withheld
        unit, self._allergies_apart = conventions.time_unit, conventions.allergies_apart
        self._sparse_flags = np.flatnonzero(self.columns.are_sparse_flags)
        # Exact names stand beside their keys, so that most lookups need no key.
        self.features: dict[str, FieldParser] = {}
        self.codes: dict[str, int] = {}
        for j, column in enumerate(columns):
            names = (column.name, name_key(column.name))
            if column.type == "code":
                self.codes[names[1]] = j
            else:
                self.features |= dict.fromkeys(names, FieldParser(j, _value_reader(column, unit)))
        self.reals = {name: one.column for name, one in self.features.items() if columns[one.column].type == "real"}
        self._missing_codes = {
            feature.column: plain_numbers(pl.Series(codes, dtype=pl.String))
            for name, codes in missing_values.items()
            if (feature := self.features.get(name_key(name))) and _is_numeric(columns[feature.column])
        }
        # A code may come without its system or kind, where only one code fits.
        bare = {key: key.partition(":")[2] for key in self.codes if ":" in key}
        uses = Counter(bare.values())
        self._with_prefix = {rest: key for key, rest in bare.items() if uses[rest] == 1 and rest not in skipped}
        self.find_code = Memo(self._find_code).__getitem__
        self.unused_values, self.unused_codes = self._anchor(UNUSED_VALUES), self._anchor(UNUSED_CODES)

    def table(self, rows: Ints, columns: Ints, values: Floats, n_rows: int, as_stored: Ints | None = None) -> Table:
        """Of the cells that were sent. A sparse flag stores a yes and a missing value, but not a no. Those of
        `as_stored` come that way already."""
        for column, codes in self._missing_codes.items():
            kept = (columns != column) | ~np.isin(values, codes)
            rows, columns, values = rows[kept], columns[kept], values[kept]
        table, flags = Table.packed(self.columns, rows, columns, values, n_rows), self._sparse_flags
        flags = flags if as_stored is None else np.setdiff1d(flags, as_stored)
        return Table(self.columns, swap_absent(table.cells, flags, np.nan, 0.0)) if len(flags) else table

    def place_of(self, column: Column) -> int:
        """Of the column that stores the same numbers as this one of another dataset, or else -1."""
        feature = self.features.get(name_key(column.name))
        if feature is None:
            return -1
        own = self.columns[feature.column]
        alike = own.type == column.type == "real" or (own.sparse and column.sparse and column.type != "code")
        return feature.column if alike else -1

    def _find_code(self, code: str) -> CodeColumns:
        code = code if self._allergies_apart else unqualified(ALLERGY, code)
        key = name_key(code)
        features, anchors = self._code_rules.apply(code if key in self.codes else self._with_prefix.get(key, code))
        places = (self.codes.get(name_key(feature)) for feature in features)
        inputs = [place for place in places if place is not None and self.columns[place].role == "input"]
        # Each group counts as one record, as it did in training, also one that the model does not keep.
        unused = self.unused_codes * (max(len(features), 1) - len(inputs))
        marks = [self.codes[anchor] for anchor in anchors if anchor in self.codes]
        if inputs:
            return CodeColumns((*inputs, *unused, *marks), unknown=False)
        if key in self._withheld:
            return CodeColumns(tuple(marks), unknown=False)
        unknown = bool(features) and not marks and key not in self._skipped
        return CodeColumns((*unused, *marks), unknown)

    def has_met(self, code: str) -> bool:
        """Whether the model reads it, or its training data held it."""
        try:
            columns = self.find_code(code).columns
        except ValueError:
            return False
        return name_key(code) in self._skipped or not set(columns) <= set(self.unused_codes)

    def _anchor(self, name: str) -> tuple[int, ...]:
        return (self.codes[name],) if name in self.codes else ()


def _is_numeric(column: Column) -> bool:
    return column.type in ("real", "ordinal", "count") and not column.levels


def among_levels(codings: tuple[Any, ...], column: Column) -> Any:
    """Of an answer's codings, the one that the column has as a level, or else the first."""
    levels = set(map(level_key, column.levels)) if len(codings) > 1 else ()
    return next((one for one in codings if levels and level_key(one) in levels), codings[0])


def fits(value: Any, column: Column) -> bool:
    """Whether a column takes a result that arrived typed. Text is never a number, and an unknown level is flagged."""
    if column.levels or (column.type == "real" and type(value) is float and math.isfinite(value)):
        return True
    if column.type == "date" or (type(value) is not float and column.type not in FLAG_TYPES):
        return False
    try:
        _value_reader(column, "days")(value)
    except ValueError:
        return False
    return True


def _value_reader(column: Column, unit: TimeUnit) -> ValueReader:
    if column.type == "date":
        return partial(_read_date, unit)
    if column.type == "categorical" or column.levels:
        positions = {level_key(level): float(position) for position, level in enumerate(column.levels)}
        # Where "yes" is a level, true means it too.
        letters = {letter for pair in FLAG_LETTERS if pair <= positions.keys() for letter in pair}
        flags = {FLAGS[key]: at for key, at in positions.items() if key in FLAGS and (len(key) > 1 or key in letters)}
        numbered = {FLAGS[key]: positions[key] for key in ("0", "1") if key in positions}
        as_written = {level: positions[level_key(level)] for level in column.levels}
        return partial(_read_level, as_written, positions, numbered | flags)
    if column.type in FLAG_TYPES:
        return _read_flag
    return _read_count if column.type == "count" else _read_number


def _read_level(
    as_written: dict[str, float], positions: dict[str, float], flags: dict[float, float], value: Any
) -> float | None:
    if type(value) is str and value in as_written:
        return as_written[value]
    key = level_key(as_text(value))
    if key in positions:
        return positions[key]
    return flags.get(FLAGS[key]) if key in FLAGS and (len(key) > 1 or key.isdigit()) else None


def _read_date(unit: TimeUnit, value: Any) -> float:
    time = iso_time(value, unit) if type(value) is str else None
    if time is None:
        raise ValueError("must be an ISO 8601 date or time")
    return time


def _read_flag(value: Any) -> float:
    flag = float(value) if value in (0, 1) else FLAGS.get(level_key(as_text(value)))
    if flag is None:
        raise ValueError("must be yes or no: true, false, 1 or 0")
    return flag


def _read_number(value: Any) -> float:
    try:
        number = math.nan if type(value) is bool else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise ValueError("must be a finite number; send null for a missing value")
    return number


def _read_count(value: Any) -> float:
    count = _read_number(value)
    if count < 0 or not count.is_integer():
        raise ValueError("must be a whole number from 0 up")
    return count
