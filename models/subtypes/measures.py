"""The columns that a view reads. Ranks would close the gaps between groups, so numbers return to their own units."""

from typing import NamedTuple, Self

import numpy as np

from models.data.csr import Csr
from models.data.features import Scales
from models.data.knots import count_patients
from models.data.table import Column, Table
from models.numerics.arrays import Floats, Ints
from models.numerics.jit import kernel
from models.subtypes.summaries import Series

_LEAST_DISTINCT = 11  # values
_SKEWED = 1.0
# In standard deviations: a value is drawn in to the first, and is taken for an error beyond the second.
_FARTHEST, _IMPOSSIBLE = 4.0, 7.0


class Rows(NamedTuple):
    """A table of scaled inputs, with each row's patient and time."""

    table: Table
    scales: Scales
    patients: Ints
    times: Floats
    n_patients: int


class Measures(NamedTuple):
    slots: Ints  # (columns of the table): a place among those that are read, or -1
    offsets: Floats  # (slots): what is added before a skewed column is logged, and 0 for one that is not
    means: Floats
    deviations: Floats

    @classmethod
    def fit(cls, rows: Rows, of_codes: bool, most: int, floor: int) -> tuple[Self, Ints]:
        """Of the columns that most patients have. Also says how many patients have each of the table's."""
        columns = rows.table.columns
        holders, suitable, scales = np.zeros(len(columns), int), columns.are_codes & of_codes, {}
        for j, (own, values) in enumerate(rows.scales.restore_table(rows.table).each_stored()):
            holders[j] = count_patients(rows.patients[own])
            if not of_codes and holders[j] and _is_measure(columns[j], values):
                suitable[j], scales[j] = True, _scale(values)
        candidates = np.flatnonzero(suitable & (holders >= floor))
        chosen = np.sort(candidates[np.argsort(-holders[candidates], kind="stable")[:most]])
        slots = np.full(len(columns), -1)
        slots[chosen] = np.arange(len(chosen))
        fitted = np.array([scales.get(j, (0, 0, 1)) for j in chosen.tolist()], float).reshape(-1, 3)
        return cls(slots, *fitted.T.copy()), holders

    def series(self, rows: Rows, of_codes: bool) -> Series:
        cells = (rows.table if of_codes else rows.scales.restore_table(rows.table)).cells
        return Series(*_series(cells, rows.patients, rows.times, rows.n_patients, self, of_codes), rows.n_patients)


@kernel
def _series(
    cells: Csr, patients: Ints, times: Floats, n_patients: int, measures: Measures, of_codes: bool
) -> tuple[Ints, Floats, Floats, Ints]:
    """Standardises the cells that are read, and sorts them by patient and column."""
    owners, scores = np.full(len(cells.values), -1, np.int64), np.ones(len(cells.values))
    lengths = np.zeros(n_patients * len(measures.means), np.int64)
    for row in range(len(patients)):
        for cell in range(cells.starts[row], cells.starts[row + 1]):
            slot, value = measures.slots[cells.columns[cell]], cells.values[cell]
            if slot >= 0 and not of_codes:
                if measures.offsets[slot] > 0:
                    value = np.log(max(value, 0) + measures.offsets[slot])
                scores[cell] = (value - measures.means[slot]) / measures.deviations[slot]
            if slot >= 0 and abs(scores[cell]) < _IMPOSSIBLE:
                owners[cell] = patients[row] * len(measures.means) + slot
                lengths[owners[cell]] += 1
    places = np.cumsum(lengths) - lengths
    size = lengths.sum()
    sorted_owners, sorted_times, sorted_scores = np.empty(size, np.int64), np.empty(size), np.empty(size)
    for row in range(len(patients)):
        for cell in range(cells.starts[row], cells.starts[row + 1]):
            owner = owners[cell]
            if owner >= 0:
                place = places[owner]
                sorted_owners[place], sorted_times[place] = owner, times[row]
                sorted_scores[place] = min(max(scores[cell], -_FARTHEST), _FARTHEST)
                places[owner] += 1
    return sorted_owners, sorted_times, sorted_scores, lengths


def _is_measure(column: Column, values: Floats) -> bool:
    """Grades, and a value that half the patients share, would make gaps of their own. The encoders model those."""
    if column.type not in ("real", "count"):
        return False
    counts = np.unique(values, return_counts=True)[1]
    return len(counts) >= _LEAST_DISTINCT and 2 * counts.max() < len(values)


def _scale(values: Floats) -> tuple[float, float, float]:
    usual = _winsorised(values)
    offset = 0.0
    if usual.min() >= 0 and ((usual - usual.mean()) ** 3).mean() > _SKEWED * usual.std() ** 3:
        offset = float(usual.mean()) / 20
        usual = _winsorised(np.log(np.maximum(values, 0) + offset))
    return offset, float(usual.mean()), float(usual.std()) or 1


def _winsorised(values: Floats) -> Floats:
    low, high = np.quantile(values, [0.05, 0.95])
    return np.asarray(np.clip(values, low - (high - low) / 2, high + (high - low) / 2))
