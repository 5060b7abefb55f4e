"""The one column that several parts' columns become, or the reason why they cannot.

Each part was read alone, so a rare code may look like a flag in one and a measure in the next. Among events, such
differences are settled as a single upload would settle them. A table's columns must agree.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from app import limits
from app.errors import InputError
from app.ingest.dataset import ColumnSummary
from app.ingest.recoding import Conversion, by_level
from app.ingest.values.numbers import plain_numbers
from app.ingest.values.spelling import FLAGS, level_key
from app.ingest.values.ucum import convert
from app.ingest.values.units import code_of, unit_columns
from models.data.table import Column
from models.numerics.arrays import Floats

# Among events, so many of a code's values may be of another kind or unit, or else this share of them.
_MOST_STRAYS, _MOST_STRAY_SHARE = 20, 0.2
_FEWEST_TO_COMPARE = 20
NUMBERS = ("boolean", "ordinal", "real")  # each can hold the values of those before it


class PartColumn(NamedTuple):
    """A column as one part has it."""

    part: int  # from 0
    place: int
    column: Column
    about: ColumnSummary
    n_values: int


class Agreed(NamedTuple):
    column: Column
    sources: list[PartColumn]

    def conversion(self, source: Column) -> Conversion | None:
        column = self.column
        if column.type == "categorical" and source.levels != column.levels:
            return _to_levels(source, column)
        if source.type == "categorical" and column.type != "categorical":
            return by_level(plain_numbers(pl.Series(source.levels)))
        if source.unit and source.unit != column.unit:
            return _for_each_value(lambda value: convert(value, source.unit, column.unit))
        return None


def agree(sources: list[PartColumn], are_events: bool, warnings: list[str]) -> Iterator[Agreed]:
    """`sources` have one code's values, in any units."""
    code = _commonest(sources, code_of)
    by_unit = _by_unit(code, sources, are_events)
    if len(by_unit) > 1 and len({frozenset(one.part for one in own) for own in by_unit.values()}) > 1:
        warnings.append(f"'{code}' comes in units that cannot be converted; each has its own column")
    for (name, unit), own in by_unit.items():
        own.sort(key=lambda one: -one.n_values)
        column = _agreed_type(own, are_events, warnings)
        warnings += _of_unstated_units(own, are_events)
        warnings += _of_other_spellings(own)
        yield Agreed(replace(column, name=name, unit=unit), own)


def agree_on_code(sources: list[PartColumn]) -> Agreed:
    return Agreed(replace(sources[0].column, name=_commonest(sources, lambda column: column.name)), sources)


def differing(first: PartColumn, its: str, second: PartColumn, other: str, fix: str) -> InputError:
    return InputError(
        f"Column '{first.column.name}' is {its} in part {first.part + 1}, but {other} in part {second.part + 1}; {fix}"
    )


def _commonest(sources: Iterable[PartColumn], trait: Callable[[Column], str]) -> str:
    counts = Counter[str]()
    for one in sources:
        counts[trait(one.column)] += one.n_values
    return min(counts, key=lambda text: (-counts[text], text))


def _are_few(strays: list[PartColumn], sources: list[PartColumn]) -> bool:
    n_strays, n_values = (sum(one.n_values for one in some) for some in (strays, sources))
    return n_strays <= max(_MOST_STRAYS, _MOST_STRAY_SHARE * n_values)


def _by_unit(code: str, sources: list[PartColumn], are_events: bool) -> dict[tuple[str, str | None], list[PartColumn]]:
    counts = Counter[str | None]()
    for one in sources:
        counts[one.column.unit] += one.n_values
    columns = unit_columns(code, counts)
    by_unit = defaultdict[tuple[str, str | None], list[PartColumn]](list)
    for one in sources:
        by_unit[columns[one.column.unit]].append(one)
    # A part that has none of the usual unit would be told from the others by that alone.
    usual = max(by_unit.values(), key=lambda own: sum(one.n_values for one in own))
    holders = {one.part for one in usual}
    strays = [one for one in sources if one.part not in holders]
    if strays and not (are_events and _are_few(strays, sources)):
        its, other = (f"in {one.column.unit or 'no unit'}" for one in (usual[0], strays[0]))
        raise differing(usual[0], its, strays[0], other, "these cannot be converted, so save the parts in one unit")
    return dict(sorted(by_unit.items()))


def _of_unstated_units(sources: list[PartColumn], are_events: bool) -> Iterator[str]:
    stated = next((one for one in sources if one.column.unit), None)
    bare = next((one for one in sources if not one.column.unit), None)
    if stated and bare:
        if not are_events:
            fix = "give it under `units` as you upload that part"
            raise differing(stated, f"in {stated.column.unit}", bare, "has no unit", fix)
        yield f"Column '{bare.column.name}' has no unit in part {bare.part + 1}, and is taken to be in that of the rest"


def _of_other_spellings(sources: list[PartColumn]) -> Iterator[str]:
    """As M and F beside male and female. It may also be that the cohort was divided by this column."""
    ample = [one for one in sources if one.column.type == "categorical" and one.n_values >= _FEWEST_TO_COMPARE]
    for other in ample[1:]:
        first = ample[0].column
        if first.role != "site" and set(map(level_key, first.levels)).isdisjoint(map(level_key, other.column.levels)):
            pair = f"parts {ample[0].part + 1} and {other.part + 1}"
            yield f"Column '{first.name}' has no level in common in {pair}; if they mean the same, spell them alike"
            return


def _kind(column: Column) -> str:
    if column.type == "ordinal" and column.levels:
        return f"ordinal, with the levels {', '.join(column.levels)}"
    if column.type == "periodic":
        return f"periodic, with the period {column.period:g}"
    return "numeric" if column.type in NUMBERS else column.type


def _agreed_type(sources: list[PartColumn], are_events: bool, warnings: list[str]) -> Column:
    """`sources` have the most values first."""
    levels = _all_levels(one.column for one in sources if one.column.type == "categorical")
    spells_flags = any(level_key(level) in FLAGS for level in levels)

    def kind(column: Column) -> str:
        # In a table, yes and no beside 1 and 2 are two codings, and no scale.
        if column.type == "boolean" and (spells_flags or not are_events):
            return "categorical" if spells_flags else "boolean"
        return _kind(column)

    usual = _commonest(sources, kind)
    alike = [one for one in sources if kind(one.column) == usual]
    if strays := [one for one in sources if kind(one.column) != usual]:
        is_text_or_number = all(kind(one.column) in ("numeric", "categorical") for one in sources)
        if not (are_events and is_text_or_number and _are_few(strays, sources)):
            fix = "give it one type under `types`, `levels` or `periods` as you upload each part"
            raise differing(alike[0], _kind_in_words(alike[0]), strays[0], _kind_in_words(strays[0]), fix)
        warnings.append(
            f"Column '{alike[0].column.name}' is {usual} in most parts; values of part {strays[0].part + 1} that are "
            "not count as missing"
        )
    column = replace(alike[0].column, sparse=all(one.column.sparse for one in sources))
    if usual == "categorical":
        return replace(column, type="categorical", levels=_with_flags(levels, sources), sparse=False)
    if usual == "numeric":
        is_converted = len({one.column.unit for one in sources} - {None}) > 1
        widest = max((one.column.type for one in alike), key=NUMBERS.index)
        return replace(column, type="real" if strays or is_converted else widest)
    return column


def _kind_in_words(source: PartColumn) -> str:
    return source.column.type if _kind(source.column) == "numeric" else _kind(source.column)


def _all_levels(columns: Iterable[Column]) -> tuple[str, ...]:
    spellings: dict[str, str] = {}
    for column in columns:
        spellings = {level_key(level): level for level in column.levels} | spellings
        if len(spellings) > limits.LEVELS:
            raise InputError(
                f"Column '{column.name}' has more than {limits.LEVELS:,} levels in all parts; give it the type code, "
                "or list it under `ignore`"
            )
    return tuple(spellings[key] for key in sorted(spellings))


def _flag_levels(levels: tuple[str, ...]) -> list[str]:
    """For no and for yes: the level that spells it, or else a new one."""
    spelled = {FLAGS.get(level_key(level)): level for level in levels}
    return [spelled.get(0, "no"), spelled.get(1, "yes")]


def _with_flags(levels: tuple[str, ...], sources: list[PartColumn]) -> tuple[str, ...]:
    has_flags = any(one.column.type == "boolean" for one in sources)
    if has_flags and any(level_key(level) in FLAGS for level in levels):
        return tuple(sorted({*levels, *_flag_levels(levels)}, key=level_key))
    return levels


def _to_levels(source: Column, column: Column) -> Conversion:
    places = {level_key(level): place for place, level in enumerate(column.levels)}
    if source.type in ("categorical", "boolean"):
        return by_level(places.get(level_key(level), np.nan) for level in source.levels or _flag_levels(column.levels))
    return _for_each_value(lambda value: places.get(level_key(str(value))))


def _for_each_value(change: Callable[[float], float | None]) -> Conversion:
    def conversion(values: Floats) -> Floats:
        distinct, index = np.unique(values, return_inverse=True)
        return np.array([change(value) for value in distinct.tolist()], float)[index]

    return conversion
