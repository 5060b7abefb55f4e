"""The columns that a view reads. Ranks would close the gaps between groups, so numbers return to their own units."""

from typing import NamedTuple, Self

import numpy as np

from models.data.features import Scales
from models.data.table import Column, Table
from models.numerics.arrays import Floats, Ints, owners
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
            holders[j] = np.count_nonzero(np.diff(rows.patients[own], prepend=-1))
            if not of_codes and holders[j] and _is_measure(columns[j], values):
                suitable[j], scales[j] = True, _scale(values)
        candidates = np.flatnonzero(suitable & (holders >= floor))
        chosen = np.sort(candidates[np.argsort(-holders[candidates], kind="stable")[:most]])
        slots = np.full(len(columns), -1)
        slots[chosen] = np.arange(len(chosen))
        fitted = np.array([scales.get(j, (0, 0, 1)) for j in chosen.tolist()], float).reshape(-1, 3)
        return cls(slots, *fitted.T), holders

    def series(self, rows: Rows, of_codes: bool) -> Series:
        cells = rows.table.cells
        read = np.flatnonzero(self.slots[cells.columns] >= 0)
        slots = self.slots[cells.columns[read]]
        values: Floats = np.ones(len(read))
        if len(read) and not of_codes:
            values = _logged(rows.scales.restore_table(rows.table).cells.values[read], self.offsets[slots])
            values = (values - self.means[slots]) / self.deviations[slots]
        possible = np.abs(values) < _IMPOSSIBLE
        own, values = owners(cells.starts)[read[possible]], values[possible].clip(-_FARTHEST, _FARTHEST)
        shape = rows.n_patients, len(self.means)
        return Series.of(rows.patients[own], slots[possible], rows.times[own], values, shape)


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
        usual = _winsorised(_logged(values, np.array(offset)))
    return offset, float(usual.mean()), float(usual.std()) or 1


def _logged(values: Floats, offsets: Floats) -> Floats:
    return np.where(offsets > 0, np.log(np.maximum(values, 0) + np.where(offsets > 0, offsets, 1)), values)


def _winsorised(values: Floats) -> Floats:
    low, high = np.quantile(values, [0.05, 0.95])
    return np.asarray(np.clip(values, low - (high - low) / 2, high + (high - low) / 2))
