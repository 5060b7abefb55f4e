"""The one place where a column gets its type, and its cells their checked numbers."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from app import limits
from app.errors import InputError
from app.ingest.assembly.outcomes import names_death
from app.ingest.assembly.source import Notes
from app.ingest.values.missing_codes import NEGATIVE_CODES
from app.ingest.values.numbers import PERHAPS_NEGATIVE
from app.ingest.values.parsed import ParsedCells
from app.ingest.values.spelling import DATE_NAME, FLAG_LETTERS, FLAGS, level_key, words
from app.ingest.values.times import DATE_LIKE
from models.data.table import FLAG_TYPES, Column, ColumnType
from models.numerics.arrays import Bools, Floats, Ints

MOST_GRADES = 10
_MOST_INFERRED_LEVELS = 200
_IGNORED = "is ignored, since it {}; to keep it, give it a type under `types`"
_CODE_LIKE = r"^([A-Za-z]\d[\w.]*|\d+[A-Za-z]\d?)$"
_FEWEST_VALUES = 12
_GAP = 1.4


def infer_type(cells: ParsedCells) -> ColumnType:
    numbers = np.unique(cells.numbers[~np.isnan(cells.numbers)])
    texts = cells.labels.filter(cells.texts)
    if np.isin(numbers, (0, 1)).all() and all(text.lower() in FLAGS for text in texts):
        spelled = {text.lower() for text in texts}
        only_letters = len(numbers) == 0 and {len(text) for text in spelled} == {1}
        return "categorical" if only_letters and not any(pair <= spelled for pair in FLAG_LETTERS) else "boolean"
    if len(numbers) == 0 and texts.str.contains(DATE_LIKE).all():
        return "date"
    if not (cells.numeric or _mostly_numbers(cells, len(numbers))):
        return "categorical"
    return type_of_numbers(numbers, cells.count(~cells.missing))


def type_of_numbers(numbers: Floats, n_values: int) -> ColumnType:
    """`numbers` are the distinct ones."""
    if np.isin(numbers, (0, 1)).all():
        return "boolean"
    few = len(numbers) <= MOST_GRADES and 2 * len(numbers) <= n_values
    return "ordinal" if few and np.abs(numbers).max() < 100 and (2 * numbers % 1 == 0).all() else "real"


def _mostly_numbers(cells: ParsedCells, n_distinct: int) -> bool:
    """A stray word does not turn a lab into a category, but codes and stages are not numbers."""
    plain = ~np.isnan(cells.numbers) & ~cells.bounds
    if not plain.any() or cells.labels.str.contains(r"^0\d\d+$").any():
        return False
    texts = cells.texts & ~cells.labels.str.contains(PERHAPS_NEGATIVE).to_numpy() if cells.texts.any() else cells.texts
    strays, given = cells.count(texts), cells.count(~cells.missing)
    if strays == 0:
        return True
    code_like = cells.labels.filter(cells.texts).str.contains(_CODE_LIKE).sum()
    if code_like >= (2 if n_distinct > MOST_GRADES else 1) or 2 * strays >= given:
        return False
    return n_distinct > MOST_GRADES or strays <= max(1, given // 20)


def reason_to_ignore(name: str, kind: ColumnType, cells: ParsedCells) -> str | None:
    """Why a column that the user said nothing about is no feature."""
    given = ~cells.missing
    if not given.any():
        return "is ignored, since it is empty"
    n_distinct = int(given.sum())
    numbers = cells.numbers[~np.isnan(cells.numbers)]
    if kind == "real" and DATE_NAME.search(words(name)) and (numbers >= 10_000).all():
        return "is ignored, since it seems to hold dates as numbers; to keep it, give their day 0 as `date_origin`"
    if kind == "date" and names_death(name):
        return "is ignored, since it dates an outcome; to keep it, list it under `outcomes`"
    if kind != "categorical":
        return None
    if (cells.labels.str.len_chars() > limits.NAME_LENGTH).any():
        return f"is ignored, since it holds free text of over {limits.NAME_LENGTH} characters"
    if n_distinct > 20 and (n_distinct > _MOST_INFERRED_LEVELS or 2 * n_distinct > cells.count(given)):
        return _IGNORED.format("has too many different texts to be a category")
    return None


def read_column(column: Column, cells: ParsedCells, notes: Notes, model_typed: bool) -> tuple[Column, Floats]:
    """Fill in the column's levels or period. Each label gets its number, or NaN."""
    if column.type == "categorical":
        return _read_levels(replace(column, levels=_found_levels(column.name, cells)), cells)
    if column.levels:
        return _read_levels(column, cells)
    values = cells.numbers.copy()
    if column.type in FLAG_TYPES:
        values[cells.texts] = [FLAGS.get(text.lower(), np.nan) for text in cells.labels.filter(cells.texts)]
        cells.refuse(~np.isnan(values) & ~np.isin(values, (0, 1)), "is neither yes nor no")
    strays = np.isnan(values) & ~cells.missing
    if strays.any():
        _drop_strays(column, cells, strays, notes, model_typed)
    if cells.bounds.any():
        notes.warnings.append(f"{cells.places(cells.bounds)}: a bound, with <, > or +, is read as its number")
    if column.type == "real" and column.role == "input":
        notes.warnings += _outlier_warnings(cells, values)
    if column.type == "count":
        cells.refuse((values < 0) | (values % 1 > 0), "is not a whole number from 0 up, as a count must be")
    if column.type == "ordinal" and len(np.unique(values)) > limits.LEVELS:
        raise InputError(f"Column '{column.name}' has more than {limits.LEVELS:,} grades; give it the type real")
    if column.type == "periodic" and column.period is None:
        column = replace(column, period=_found_period(column.name, values[~np.isnan(values)], notes))
    return column, values


def _drop_strays(column: Column, cells: ParsedCells, strays: Bools, notes: Notes, model_typed: bool) -> None:
    cause = "neither yes nor no" if column.type in FLAG_TYPES else "not a finite number"
    if not cells.strict:
        _refuse_doubtful_negatives(cells, strays)
    if cells.strict or (not model_typed and 2 * cells.count(strays) >= cells.count(~cells.missing)):
        fix = "give its order under `levels`" if column.type == "ordinal" else "give it another type under `types`"
        cells.refuse(strays, f"is {cause}; if the column holds text, {fix}")
    notes.drop(f"value that is {cause}", cells.count(strays))
    notes.warnings.append(f"{cells.places(strays)}: this is {cause}, and counts as missing")


def _refuse_doubtful_negatives(cells: ParsedCells, strays: Bools) -> None:
    """Dropping all of a column's negative values would skew it, but brackets can also mark an estimate."""
    doubtful = strays & cells.labels.str.contains(PERHAPS_NEGATIVE).to_numpy()
    if cells.count(doubtful) > 1 and not (cells.numbers < 0).any():
        fix = 'set `"bracket_negatives": true` if so, or else list such cells under `missing_values`'
        cells.refuse(doubtful, f"has brackets or a minus after it, and may be negative; {fix}")


def _found_levels(name: str, cells: ParsedCells) -> tuple[str, ...]:
    """Each level in its commonest spelling. Their order does not depend on that of the rows."""
    labels = cells.labels.to_list()
    given = sorted(np.flatnonzero(~cells.missing).tolist(), key=lambda label: (cells.counts[label], labels[label]))
    spellings = {cells.keys[label]: labels[label] for label in given}
    if len(spellings) > limits.LEVELS or any(len(key) > limits.NAME_LENGTH or "\0" in key for key in spellings):
        raise InputError(
            f"Column '{name}' has more than {limits.LEVELS:,} levels, or one that is too long or holds a NUL "
            "character; give it the type code, or list it under `ignore`"
        )
    return tuple(spellings[key] for key in sorted(spellings))


def _read_levels(column: Column, cells: ParsedCells) -> tuple[Column, Floats]:
    positions = {level_key(level): position for position, level in enumerate(column.levels)}
    values = np.array([positions.get(key, np.nan) for key in cells.keys], float)
    cells.refuse(np.isnan(values) & ~cells.missing, "is not among the column's `levels`")
    return column, values


def _found_period(name: str, values: Floats, notes: Notes) -> float:
    if len(values) == 0 or (values % 1 > 0).any():
        raise InputError(f"Column '{name}' is periodic; give its period under the option `periods`")
    notes.warnings.append(f"The period of column '{name}' is taken from its range; set it under `periods` if wrong")
    return float(np.ptp(values) + 1)


def _outlier_warnings(cells: ParsedCells, values: Floats) -> Iterator[str]:
    """Of values such as a pH of 735, given by label. They are kept, since a lookup may send them too."""
    known = ~np.isnan(values)
    if cells.count(known) < _FEWEST_VALUES:
        return
    negative = values < 0
    if len(lone := np.unique(values[negative])) == 1 and lone[0] in NEGATIVE_CODES and (values % 1 > 0).any():
        yield (
            f"{cells.places(negative)}: this is the column's only negative number; "
            "if it means a missing value, list it under `missing_values`"
        )
        known &= ~negative
    if (far := known & _outliers(values, np.where(known, cells.counts, 0))).any():
        yield f"{cells.places(far)}: this value lies far from all the rest, and may be impossible"


def _outliers(values: Floats, counts: Ints) -> Bools:
    """Far from the middle 96% in plain terms and by ratio as well, so that a skewed lab's long tail is in order."""
    order = np.argsort(values)
    ordered, below = values[order], np.cumsum(counts[order])
    outer = max(1, below[-1] // 50)
    low, high = ordered[np.searchsorted(below, np.clip([outer + 1, below[-1] - outer], 1, None))].tolist()
    if not low < high:
        return np.zeros(len(values), bool)
    lowest, highest = low - 3 * (high - low), high + 3 * (high - low)
    if low >= 0:
        least = low or float(ordered[ordered > 0][0])
        lowest, highest = min(lowest, low / 2), max(highest, high * max(1.5, (high / least) ** 0.75))
        # A tail that thins out without a gap, as that of a count does, goes on being plausible.
        for below_it, value in pairwise(ordered[np.searchsorted(ordered, highest, "right") - 1 :].tolist()):
            if not value <= _GAP * below_it:
                break
            highest = value
    return np.asarray((values < lowest) | (values > highest))
