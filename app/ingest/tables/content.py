"""What a column holds, and how its values fall among groups of rows, whatever it is called."""

import numpy as np

from app.ingest.formats.sheet import Sheet
from app.ingest.options import ReadOptions
from app.ingest.values.cells import Cells, is_missing
from app.ingest.values.numbers import read_numbers
from app.ingest.values.spelling import name_key
from app.ingest.values.times import COMPACT_DATE, DATE_LIKE
from app.ingest.values.ucum import is_unit
from models.numerics.arrays import Bools, Floats, Ints

_SAMPLE_ROWS = 20_000
_SAMPLE_LABELS = 200


def open_columns(sheet: Sheet, keys: tuple[str | None, ...], options: ReadOptions) -> list[str]:
    """Those that are no keys, and to which no option gives a role."""
    roles = options.roles()
    return [name for name in sheet.columns if name not in keys and name_key(name) not in roles]


def some_patients(sheet: Sheet, patient: str) -> Sheet:
    """All rows of enough patients to show the table's structure."""
    return sheet.keep(rows_of_some(sheet.columns[patient], _SAMPLE_ROWS))


def rows_of_some(ids: Cells, n_rows: int) -> Bools:
    """About this many, or those of 20 ids if they are more."""
    step = max(min(len(ids) // n_rows, len(ids.labels) // 20), 1)
    return np.asarray(ids.index.astype(np.int64) % step == 0)


def has_value(cells: Cells) -> Bools:
    return cells.where(~is_missing(cells.labels))


def numbers_in(cells: Cells) -> Floats:
    """For each row, or NaN. Good enough to compare rows, whichever the decimal mark is."""
    return read_numbers(cells, ~is_missing(cells.labels), lambda: ".", "")[0][cells.index]


def holds_numbers(cells: Cells) -> bool:
    return bool(2 * np.isfinite(numbers_in(cells)).sum() > has_value(cells).sum())


def holds_dates(cells: Cells) -> bool:
    labels = cells.labels.head(_SAMPLE_LABELS)
    labels = labels.filter(~is_missing(labels))
    return 2 * labels.str.contains(f"{DATE_LIKE}|{COMPACT_DATE}").sum() > len(labels)


def holds_units(cells: Cells, name: str) -> bool:
    """Single letters alone, such as m and f, are units only under a name that says so."""
    if len(cells.labels) > _SAMPLE_LABELS or not (cells.has_text and cells.labels.str.contains(r"[\p{L}%]").any()):
        return False
    units = np.array([is_unit(label) for label in cells.labels], bool)
    spelt_out = (cells.labels.filter(units).str.len_chars() > 1).any() or "unit" in name.casefold()
    return bool(spelt_out and 2 * cells.where(units).sum() > has_value(cells).sum())


def groups_of(*indexes: Ints) -> Ints:
    """A number for each row, shared by the rows that agree in all of these."""
    groups = np.zeros(len(indexes[0]), np.int64)
    for index in indexes:
        groups = np.unique(groups * (int(index.max(initial=0)) + 1) + index, return_inverse=True)[1]
    return groups


def count_varying(groups: Ints, cells: Cells) -> int:
    """The groups in which a column has several values."""
    known = has_value(cells)
    _, firsts = np.unique(groups_of(groups[known], cells.index[known]), return_index=True)
    return int((np.bincount(groups[known][firsts]) > 1).sum())


def count_ties(*indexes: Ints) -> int:
    """The pairs of rows that agree in all of these."""
    sizes = np.bincount(groups_of(*indexes))
    return int((sizes * (sizes - 1) // 2).sum())


def avoided_ties(groups: Ints, index: Ints) -> float:
    """A visit's name does not repeat within a patient, nor a test's within a visit, but a measurement does by chance.
    Gives the number of such repeats that chance would make, if there are hardly any, and otherwise 0."""
    pairs = len(groups) * (len(groups) - 1) / 2
    expected = count_ties(groups) * count_ties(index) / max(pairs, 1)
    return expected if count_ties(groups, index) <= expected / 20 else 0


def explained_share(groups: Ints, numbers: Floats) -> float:
    """Of the variance of the numbers' ranks, adjusted for the number of groups."""
    from scipy.stats import rankdata  # slow to import, and lookups do not need it

    known = np.isfinite(numbers)
    groups, ranks = groups_of(groups[known]), rankdata(numbers[known])
    sizes = np.bincount(groups)
    if len(ranks) <= len(sizes) or not np.ptp(ranks):
        return 0
    residuals = ranks - (np.bincount(groups, ranks) / sizes)[groups]
    return float(1 - (residuals**2).sum() / (len(ranks) - len(sizes)) / ranks.var(ddof=1))
