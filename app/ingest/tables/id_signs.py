"""The signs that tell a column of repeating ids from a measure, a time or a site. Few settle it alone."""

from typing import get_args

import numpy as np

from app.ingest.options import DateOrder
from app.ingest.tables.content import count_ties, explained_share, groups_of, holds_dates, holds_numbers, numbers_in
from app.ingest.values.cells import Cells
from app.ingest.values.numbers import plain_numbers
from app.ingest.values.times import written_dates
from models.numerics.arrays import Floats, Ints

_TOKEN = r"^[\w-]*\d[\w-]*(\.0)?$"
_ISSUED = r"^(\d{5,}|[A-Za-z]+[-_]?\d{2,})$"
_FEWEST_PATIENTS, _FEWEST_CROWDED = 4, 10
_FEWEST_CODES = 8
_FEWEST_TIES = 20


def may_be_ids(cells: Cells) -> bool:
    n_ids = len(cells.labels)
    if n_ids < _FEWEST_PATIENTS or len(cells) < 1.2 * n_ids or (are_crowded(cells) and n_ids < _FEWEST_CROWDED):
        return False
    return bool(cells.labels.str.contains(_TOKEN).all()) and not holds_dates(cells)


def are_crowded(ids: Cells) -> bool:
    """A site has many rows, and there are few sites. With patients it is mostly the other way round."""
    return len(ids) > 2 * len(ids.labels) ** 2 and not _are_long(ids)


def likeness(ids: Cells) -> tuple[bool, bool, bool, bool, int]:
    """A schedule fits ids and times alike. Ids more often stand together, have few gaps, and are many."""
    numbers = plain_numbers(ids.labels)
    counts = np.bincount(ids.index)
    is_dense = _are_long(ids) or not np.ptp(numbers) > 1.5 * len(numbers)
    is_dense = is_dense and bool(counts.max() <= 20 * np.median(counts))  # everyone has a day 0
    is_gapless = bool(np.ptp(numbers) == len(numbers) - 1)
    return _stand_together(ids.index) and is_dense, is_dense, are_level(ids), is_gapless, len(ids.labels)


def look_numbered(ids: Cells) -> bool:
    """Unlike an age or a lab, by which a table may be sorted too, ids count from 1, run without gaps, or are long."""
    numbers = plain_numbers(ids.labels)
    if np.isnan(numbers).any():
        return True
    first, last = numbers.min(), numbers.max()
    if first < 0 or (first >= 1900 and last <= 2100):  # days before a start, or years
        return False
    return bool(
        first <= max(1, last / 1000) or first >= 1000 or (first >= 100 and len(numbers) >= 0.8 * (last - first))
    )


def look_issued(ids: Cells) -> bool:
    """Equally long, and most of them repeated, unlike the long tail of diagnoses."""
    is_even = ids.labels.str.len_bytes().n_unique() == 1 and (np.bincount(ids.index) > 1).mean() > 0.8
    return bool(is_even and len(ids.labels) >= 2 * _FEWEST_PATIENTS and ids.labels.str.contains(_ISSUED).all())


def are_a_series(ids: Cells) -> bool:
    """Longer than the days of a month, and with few gaps."""
    numbers = plain_numbers(ids.labels.str.replace(r"^\D+", ""))
    return bool(len(numbers) > 31 and np.ptp(numbers) < 2 * len(numbers) and len(ids) >= 2 * len(numbers))


def are_level(ids: Cells) -> bool:
    """Whether low, middle and high ids have about as many rows. A measure has few rows in its tails."""
    counts = _counts_in_order(ids)
    usual = [np.median(part) for part in np.array_split(counts, min(5, max(len(counts) // 6, 1)))]
    return bool(max(usual) <= 3 * min(usual) + 1)


def are_even(ids: Cells, surprise: float) -> bool:
    """Whether the ids have more nearly the same number of rows than chance would give them. So do ten deciles."""
    from scipy.stats import chi2  # slow to import, and lookups do not need it

    counts = np.bincount(ids.index)
    spread = ((counts - counts.mean()) ** 2).sum() / counts.mean()
    return bool(len(counts) > 10 and counts.mean() >= 2 and chi2.logcdf(spread, len(counts) - 1) < -surprise)


def are_uneven(ids: Cells, surprise: float) -> bool:
    """Whether neighbouring ids differ more in their number of rows than chance would have it."""
    from scipy.stats import chi2  # slow to import, and lookups do not need it

    counts = _counts_in_order(ids)
    first, second = counts[:-1:2], counts[1::2]
    spread = ((first - second) ** 2 / (first + second)).sum()
    return bool(chi2.logsf(spread, len(first)) < -surprise)


def may_be_codes(cells: Cells) -> bool:
    return _FEWEST_CODES <= len(cells.labels) <= len(cells) / 1.5 and not (holds_numbers(cells) or holds_dates(cells))


def come_in_bunches(ids: Cells, cells: Cells) -> bool:
    """Whether an id has several times, each of which its rows share with each other far more than with the next id's.
    Two measures that go together do so for neighbouring values too."""
    bunches, n_ids = groups_of(ids.index, cells.index), len(ids.labels)
    sizes = np.bincount(bunches)
    bunched = np.unique(ids.index[sizes[bunches] > 1])
    if len(sizes) < 1.5 * n_ids or len(bunched) < max(n_ids / 4, 2 * _FEWEST_PATIENTS):
        return False
    neighbours = np.unique(_in_order(ids), return_inverse=True)[1] // 2
    own, own_pairs = count_ties(bunches), count_ties(ids.index)
    shared, shared_pairs = count_ties(neighbours, cells.index) - own, count_ties(neighbours) - own_pairs
    expected = own_pairs * (shared + 1) / max(shared_pairs, 1)
    return own >= max(3 * expected, _FEWEST_TIES)


def counts_up_within(ids: Ints, cells: Cells, surprise: float) -> bool:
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


def describes(ids: Cells, cells: Cells, surprise: float) -> bool:
    """Whether a column has one value for each id, as a sex has, without being a band of it, as an age group is."""
    n_ids, n_values = len(ids.labels), len(cells.labels)
    n_repeated = int((np.bincount(ids.index) > 1).sum())
    if n_values >= n_ids or n_repeated < n_ids / 10:  # one heap, such as day 0, shows nothing
        return False
    if groups_of(ids.index, cells.index).max() + 1 > n_ids + n_repeated / 100:
        return False
    own = np.zeros(n_ids, np.int64)
    own[np.unique(_in_order(ids), return_inverse=True)[1]] = cells.index
    changes = np.count_nonzero(np.diff(own))
    chance = count_ties(cells.index) / (len(cells) * (len(cells) - 1) / 2)
    return bool(changes >= max(n_values + 4, n_ids / 4) and (len(ids) - n_ids) * -np.log(chance) > surprise)


def keeps_level(ids: Cells, cells: Cells) -> bool:
    """Whether each id has its own level of a measure, which does not simply rise or fall with the id."""
    from scipy.stats import rankdata  # slow to import, and lookups do not need it

    numbers = numbers_in(cells)
    if len(ids.labels) < 20 or np.isfinite(numbers).sum() < 2 * len(ids.labels) + 20:
        return False
    fifths = (5 * rankdata(_in_order(ids)) // (len(ids) + 1)).astype(np.int64)
    share = explained_share(ids.index, numbers)
    return 0.5 <= share < 1 and explained_share(fifths, numbers) < share / 3


def _stand_together(ids: Ints) -> bool:
    return bool(np.count_nonzero(ids[1:] != ids[:-1]) == ids.max())


def _are_long(ids: Cells) -> bool:
    return bool(ids.labels.str.contains(r"^\d{5,}$").all())


def _as_times(cells: Cells) -> list[Floats]:
    if holds_dates(cells):
        return [written_dates(cells.labels, order)[cells.index] for order in get_args(DateOrder)]
    return [numbers_in(cells)]


def _in_order(ids: Cells) -> Floats:
    """For each row, a number that sorts it by its id."""
    numbers = plain_numbers(ids.labels)
    return (numbers if np.isfinite(numbers).all() else ids.labels.rank().to_numpy())[ids.index]


def _counts_in_order(ids: Cells) -> Ints:
    return np.unique(_in_order(ids), return_counts=True)[1]
