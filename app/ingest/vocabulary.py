"""The names, codes and values that one table of a model understands."""

import math
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from app.ingest.code_maps import CodeMap
from app.ingest.patients import as_text
from app.ingest.spelling import FLAGS, level_key, name_key
from models.table import FLAG_TYPES, Column, merge_rules

# Gives a value's number, or None for an unknown level. Raises ValueError with the cause.
ValueReader = Callable[[Any], float | None]


class Feature(NamedTuple):
    column: int
    read: ValueReader
    real: bool


class Vocabulary:
    def __init__(self, columns: tuple[Column, ...], code_map: CodeMap | None) -> None:
        self.columns, self.code_map = columns, code_map
        self.rules = merge_rules(columns)
        self.sparse_flags = frozenset(j for j, column in enumerate(columns) if column.sparse and column.type != "code")
        # Exact names stand beside their keys, so that most lookups need no key.
        self.features: dict[str, Feature] = {}
        self.codes: dict[str, int] = {}
        for j, column in enumerate(columns):
            names = (column.name, name_key(column.name))
            if column.type == "code":
                self.codes |= dict.fromkeys(names, j)
            else:
                self.features |= dict.fromkeys(names, Feature(j, _value_reader(column), column.type == "real"))
        prefixed = {j: key[3:] for key, j in self.codes.items() if key.startswith(("dx:", "pr:"))}
        uses = Counter(prefixed.values())
        self._unprefixed = {bare: j for j, bare in prefixed.items() if uses[bare] == 1}

    def find_code(self, code: str) -> int | None:
        group = self.code_map.group_of(code) if self.code_map else None
        for name in (group, code):
            if name in self.codes:
                return self.codes[name]
        key = name_key(code)
        return self.codes.get(key, self._unprefixed.get(key))


def _value_reader(column: Column) -> ValueReader:
    if column.type == "categorical" or column.levels:
        positions = {level_key(level): float(position) for position, level in enumerate(column.levels)}
        # Where "yes" is a level, true means it too.
        flags = {FLAGS[key]: position for key, position in positions.items() if key in FLAGS and len(key) > 1}
        numbered = {FLAGS[key]: positions[key] for key in ("0", "1") if key in positions}
        return partial(_read_level, positions, numbered | flags)
    if column.type in FLAG_TYPES:
        return _read_flag
    return _read_count if column.type == "count" else _read_number


def _read_level(positions: dict[str, float], flags: dict[float, float], value: Any) -> float | None:
    position = positions.get(level_key(as_text(value)))
    return flags.get(value) if position is None and value in (0, 1) else position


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
