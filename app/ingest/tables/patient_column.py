"""Patient ids that no usual name gives away. Left unused, they would make a patient of each row."""

import re
from typing import get_args

import numpy as np

from app.errors import InputError
from app.ingest.formats.sheet import Sheet
from app.ingest.options import DateOrder, ReadOptions
from app.ingest.tables.content import avoided_ties, count_ties, holds_dates, numbers_in, open_columns
from app.ingest.tables.keys import KeyColumns
from app.ingest.values.cells import Cells
from app.ingest.values.numbers import plain_numbers
from app.ingest.values.spelling import bare_name, name_key
from app.ingest.values.times import written_dates
from models.numerics.arrays import Floats, Ints

# A study's own numbers. Those that identify a person outside it, such as an NHS number, are never taken unasked.
_STUDY_ID = re.compile(r"seqn|eid|rid|patno|(study|case|record|subject|participant)(id|no|nr|num|number)")
_ROW_IDS = ("id", "recordid")  # these may number the rows
_TOKEN = r"^[\w-]*\d[\w-]*(\.0)?$"
_ISSUED = r"^(\d{5,}|[A-Za-z]+[-_]?\d{2,})$"
_MOST_ROWS, _MOST_COLUMNS = 5000, 25
_FEWEST_PATIENTS = 4


def find_patient_column(sheet: Sheet, keys: KeyColumns, options: ReadOptions) -> str | None:
    if not _is_open(sheet, keys, options):
        return keys.patient
    for name in open_columns(sheet, keys, options):
        cells = sheet.columns[name]
        if _STUDY_ID.fullmatch(bare_name(name)) and cells.filled.all():
            is_unique = len(cells.labels) == len(sheet)
            if not keys.patient if is_unique else _repeating_id(sheet, keys, [name]):
                return name
    return keys.patient


def check_patient_column(sheet: Sheet, keys: KeyColumns, options: ReadOptions) -> None:
    if options.layout or not _is_open(sheet, keys, options):
        return
    if name := _repeating_id(sheet, keys, open_columns(sheet, keys, options)[:_MOST_COLUMNS]):
        raise InputError(
            f"{sheet.name}: column '{name}' repeats as a patient's id does, but each row would be taken for a patient; "
            f'set `"patient_column": "{name}"`, or `"layout": "{keys.layout}"` if each row is another patient'
        )


def _is_open(sheet: Sheet, keys: KeyColumns, options: ReadOptions) -> bool:
    if keys.patient is None:
        return True
    is_told = name_key(keys.patient) == name_key(options.patient_column or "")
    is_unique = len(sheet.columns[keys.patient].labels) == len(sheet)
    return bare_name(keys.patient) in _ROW_IDS and is_unique and not is_told


def _repeating_id(sheet: Sheet, keys: KeyColumns, names: list[str]) -> str | None:
    rows = np.arange(min(len(sheet), _MOST_ROWS))
    wanted = [*names, *filter(None, [keys.time]), *list(sheet.columns)[:_MOST_COLUMNS]]
    columns = {name: sheet.columns[name].take(rows) for name in wanted if name != keys.patient}
    # Beside an id, a column of two values more likely tells a case from its control than one visit from the next.
    partners = {name: cells for name, cells in columns.items() if len(cells.labels) > (2 if keys.patient else 1)}
    candidates = [name for name in names if _may_be_ids(columns[name])]
    # The more pairs of columns are tried, the less one may owe to chance. In logarithms.
    surprise = 5 + np.log(max(len(candidates) * len(partners), 1))
    for name in sorted(candidates, key=lambda name: -len(columns[name].labels)):
        ids = columns[name]
        for other, cells in partners.items():
            if other == name:
                continue
            if avoided_ties(ids.index, cells.index) > surprise:
                return name
            if _look_numbered(ids) and _counts_up_within(ids.index, cells, surprise):
                return name
            if not keys.patient and (_describes(ids, cells) or (_look_issued(ids) and holds_dates(cells))):
                return name
    return None


def _may_be_ids(cells: Cells) -> bool:
    """A site has many rows, and there are few sites. With patients it is mostly the other way round."""
    n_ids = len(cells.labels)
    is_shaped = n_ids >= _FEWEST_PATIENTS and 1.2 * n_ids <= len(cells) <= 2 * n_ids**2
    return is_shaped and bool(cells.labels.str.contains(_TOKEN).all()) and not holds_dates(cells)


def _look_numbered(ids: Cells) -> bool:
    """Unlike an age or a lab, by which a table may be sorted too, ids count from 1, run without gaps, or are long."""
    numbers = plain_numbers(ids.labels)
    if np.isnan(numbers).any():
        return True
    first = numbers.min()
    return bool(first <= 1 or first >= 1000 or (first >= 100 and len(numbers) >= 0.8 * np.ptp(numbers)))


def _counts_up_within(ids: Ints, cells: Cells, surprise: float) -> bool:
    """Whether each id's rows stand together, in the order of a column that starts again with the next id."""
    same = ids[1:] == ids[:-1]
    if (~same).sum() > ids.max():
        return False
    for times in _as_times(cells):
        steps = np.diff(times)
        ascends = not (steps[same] < 0).any() and (steps[same] > 0).sum() * np.log(2) > surprise
        if ascends and (steps[~same] < 0).mean() > 0.5:
            return True
    return False


def _as_times(cells: Cells) -> list[Floats]:
    if holds_dates(cells):
        return [written_dates(cells.labels, order)[cells.index] for order in get_args(DateOrder)]
    return [numbers_in(cells)]


def _describes(ids: Cells, cells: Cells) -> bool:
    """Whether a column has one value for each id, as a sex has, without being a band of it, as an age group is."""
    n_ids, n_values = len(ids.labels), len(cells.labels)
    if n_values >= n_ids or count_ties(ids.index, cells.index) < count_ties(ids.index):
        return False
    numbers = numbers_in(ids)
    order = np.argsort(numbers if np.isfinite(numbers).all() else ids.labels.rank().to_numpy()[ids.index])
    changes = np.count_nonzero(np.diff(cells.index[order]))
    return bool(changes >= max(n_values + 4, n_ids / 4) and len(ids) >= 2 * n_ids)


def _look_issued(ids: Cells) -> bool:
    """Equally long, and most of them repeated, unlike the long tail of diagnoses."""
    is_even = ids.labels.str.len_bytes().n_unique() == 1 and (np.bincount(ids.index) > 1).mean() > 0.8
    return bool(is_even and len(ids.labels) >= 2 * _FEWEST_PATIENTS and ids.labels.str.contains(_ISSUED).all())
