"""Patient ids that no usual name gives away. Left unused, they would make a patient of each row."""

import re
from typing import get_args

import numpy as np
from scipy.stats import chi2, rankdata

from app.errors import InputError
from app.ingest.formats.sheet import Sheet
from app.ingest.options import DateOrder, ReadOptions
from app.ingest.tables.content import avoided_ties, count_ties, explained_share, holds_dates, numbers_in, open_columns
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
    for name in sorted(candidates, key=lambda name: _likeness(columns[name]), reverse=True):
        others = [cells for other, cells in partners.items() if other != name]
        if _have_visits(columns[name], others, surprise):
            return name
        if not keys.patient and _have_alike_rows(columns[name], others, surprise):
            return name
    return None


def _likeness(ids: Cells) -> tuple[bool, bool, int]:
    """A schedule fits ids and times alike. Ids more often stand together, have few gaps, and are many."""
    numbers = plain_numbers(ids.labels)
    counts = np.bincount(ids.index)
    is_dense = _are_long(ids) or not np.ptp(numbers) > 1.5 * len(numbers)
    is_dense = is_dense and bool(counts.max() <= 20 * np.median(counts))  # everyone has a day 0
    return _stand_together(ids.index) and is_dense, is_dense, len(ids.labels)


def _stand_together(ids: Ints) -> bool:
    return bool(np.count_nonzero(ids[1:] != ids[:-1]) == ids.max())


def _are_long(ids: Cells) -> bool:
    return bool(ids.labels.str.contains(r"^\d{5,}$").all())


def _have_visits(ids: Cells, others: list[Cells], surprise: float) -> bool:
    """By a schedule, or in the order of time."""
    if any(avoided_ties(ids.index, cells.index) > surprise for cells in others):
        return True
    return _look_numbered(ids) and any(_counts_up_within(ids.index, cells, surprise) for cells in others)


def _have_alike_rows(ids: Cells, others: list[Cells], surprise: float) -> bool:
    """What is left to go by where rows are in no order. Beside an id, these would as likely be families."""
    if any(_describes(ids, cells) for cells in others) or (_look_issued(ids) and any(map(holds_dates, others))):
        return True
    return _look_numbered(ids) and (_are_even(ids, surprise) or any(_keeps_level(ids, cells) for cells in others))


def _may_be_ids(cells: Cells) -> bool:
    """A site has many rows, and there are few sites. With patients it is mostly the other way round."""
    n_ids = len(cells.labels)
    if n_ids < _FEWEST_PATIENTS or len(cells) < 1.2 * n_ids or (len(cells) > 2 * n_ids**2 and not _are_long(cells)):
        return False
    return bool(cells.labels.str.contains(_TOKEN).all()) and not holds_dates(cells)


def _look_numbered(ids: Cells) -> bool:
    """Unlike an age or a lab, by which a table may be sorted too, ids count from 1, run without gaps, or are long."""
    numbers = plain_numbers(ids.labels)
    if np.isnan(numbers).any():
        return True
    first, last = numbers.min(), numbers.max()
    if first >= 1900 and last <= 2100:  # years
        return False
    return bool(first <= 1 or first >= 1000 or (first >= 100 and len(numbers) >= 0.8 * (last - first)))


def _counts_up_within(ids: Ints, cells: Cells, surprise: float) -> bool:
    """Whether each id's rows stand together, in the order of a column that starts again with the next id."""
    if not _stand_together(ids):
        return False
    same = ids[1:] == ids[:-1]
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
    changes = np.count_nonzero(np.diff(cells.index[np.argsort(_in_order(ids))]))
    return bool(changes >= max(n_values + 4, n_ids / 4) and len(ids) >= 2 * n_ids)


def _are_even(ids: Cells, surprise: float) -> bool:
    """Whether the ids have more nearly the same number of rows than chance would give them. So do ten deciles."""
    counts = np.bincount(ids.index)
    spread = ((counts - counts.mean()) ** 2).sum() / counts.mean()
    return bool(len(counts) > 10 and counts.mean() >= 2 and chi2.logcdf(spread, len(counts) - 1) < -surprise)


def _keeps_level(ids: Cells, cells: Cells) -> bool:
    """Whether each id has its own level of a measure, which does not simply rise or fall with the id."""
    numbers = numbers_in(cells)
    if len(ids.labels) < 20 or np.isfinite(numbers).sum() < 2 * len(ids.labels) + 20:
        return False
    fifths = (5 * rankdata(_in_order(ids)) // (len(ids) + 1)).astype(np.int64)
    share = explained_share(ids.index, numbers)
    return share >= 0.5 and explained_share(fifths, numbers) < share / 3


def _in_order(ids: Cells) -> Floats:
    """For each row, a number that sorts it by its id."""
    numbers = plain_numbers(ids.labels)
    return (numbers if np.isfinite(numbers).all() else ids.labels.rank().to_numpy())[ids.index]


def _look_issued(ids: Cells) -> bool:
    """Equally long, and most of them repeated, unlike the long tail of diagnoses."""
    is_even = ids.labels.str.len_bytes().n_unique() == 1 and (np.bincount(ids.index) > 1).mean() > 0.8
    return bool(is_even and len(ids.labels) >= 2 * _FEWEST_PATIENTS and ids.labels.str.contains(_ISSUED).all())
