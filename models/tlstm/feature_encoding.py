"""How typed columns become the numbers that a network reads and produces, and come back."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit, softmax

from models.data.csr import Csr
from models.data.table import Table
from models.numerics.arrays import Bools, Floats, Ints, owners, starts_of
from models.numerics.jit import kernel
from models.tlstm.backends.ops import Sparse

NUMBER, LOG_COUNT, ANGLE, GRADE, PRESENCE, LEVEL = range(6)
_KINDS = {"real": NUMBER, "count": LOG_COUNT, "periodic": ANGLE, "categorical": LEVEL, "code": PRESENCE}
_MOST_OWN_CHANNELS = 48


class Slots(NamedTuple):
    """A column has one slot, an angle two, and a category one for each level. Each column also has a mark, which is
    set where the column departs from its default: observed or, for a sparse column, missing."""

    starts: Ints  # (columns + 1)
    kinds: Ints  # (columns)
    sparse: Bools  # (columns)
    trials: Floats  # (columns): the top grade, which is 1 for a flag; or an angle's period
    centres: Floats  # (columns)
    scales: Floats  # (columns)
    shares: Floats  # (columns): of rows that store a cell

    @classmethod
    def fit(cls, table: Table) -> Self:
        columns, cells = table.columns, table.cells
        kinds = np.array([_KINDS.get(column.type, GRADE) for column in columns], np.int64)
        sparse = np.array([column.sparse for column in columns], bool)
        n_levels = np.array([len(column.levels) for column in columns], np.int64)
        trials = np.array([column.period or max(len(column.levels) - 1, 1) for column in columns], float)
        centres, scales = np.zeros(len(columns)), np.ones(len(columns))
        for j in np.flatnonzero(np.isin(kinds, (NUMBER, LOG_COUNT, GRADE)) & ~sparse).tolist():
            values = table.stored(j)[1]
            values = np.log1p(np.maximum(values, 0)) if kinds[j] == LOG_COUNT else values
            if len(values):
                centres[j] = values.mean()
                scales[j] = trials[j] / 3 if kinds[j] == GRADE else (values.std() if np.ptp(values) else 1)
        shares = np.bincount(cells.columns, minlength=len(columns)) / max(len(table), 1)
        widths = np.select([kinds == LEVEL, kinds == ANGLE], [np.maximum(n_levels, 1), 2], 1)
        return cls(starts_of(widths), kinds, sparse, trials, centres, scales, shares)

    @property
    def size(self) -> int:
        return int(self.starts[-1])

    @property
    def width(self) -> int:
        """Slots, then marks."""
        return self.size + len(self.kinds)

    @property
    def columns(self) -> Ints:
        """The column of each slot."""
        return owners(self.starts)

    def with_own_channel(self) -> Ints:
        """Every slot of a narrow table. In a wide one, the measurements if they are few, lest the codes drown them."""
        own = np.flatnonzero(~self.sparse[self.columns] | (self.size <= _MOST_OWN_CHANNELS))
        return own if len(own) <= _MOST_OWN_CHANNELS else own[:0]

    def select(self, columns: Ints) -> "Slots":
        return Slots._make([starts_of(np.diff(self.starts)[columns]), *(values[columns] for values in self[1:])])

    def base_logits(self) -> Floats:
        """For each slot, the output that knows nothing of the patient."""
        probabilities = np.where(self.sparse, self.shares, self.centres / self.trials).clip(1e-5, 1 - 1e-3)
        return np.where(np.isin(self.kinds, (GRADE, PRESENCE)), logit(probabilities), 0)[self.columns]

    def read(self, table: Table) -> Sparse:
        """(rows, slots and marks)."""
        return Sparse(*_entries(table.cells, *self[:-1]), (len(table), self.width))

    def expected(self, column: int, outputs: Floats) -> Floats:
        """A column's value, or the chance of a yes or of each level, from a network's (rows, slots)."""
        kind = self.kinds[column]
        own = outputs[:, self.starts[column] : self.starts[column + 1]].astype(np.float64)
        if kind == LEVEL:
            return np.asarray(softmax(own, axis=1))
        if kind in (GRADE, PRESENCE):
            return np.asarray(self.trials[column] * expit(own))
        if kind == ANGLE:
            return np.asarray(np.arctan2(own[:, 1:], own[:, :1]) / (2 * np.pi) % 1 * self.trials[column])
        value = own * self.scales[column] + self.centres[column]
        return np.asarray(np.expm1(value.clip(0, 700)) if kind == LOG_COUNT else value)

    def likeliest(self, outputs: Floats) -> Floats:
        """(rows, columns): a value of each column's own type."""
        values = np.empty((len(outputs), len(self.kinds)))
        for column in range(len(self.kinds)):
            expected, kind = self.expected(column, outputs), self.kinds[column]
            value = expected.argmax(axis=1) if kind == LEVEL else expected[:, 0]
            values[:, column] = np.rint(value) if kind in (GRADE, LOG_COUNT) else value
        return values


@kernel
def _entries(
    cells: Csr, starts: Ints, kinds: Ints, sparse: Bools, trials: Floats, centres: Floats, scales: Floats
) -> tuple[Ints, Ints, Floats]:
    most = 3 * len(cells.values)
    rows, slots, values = np.empty(most, np.int64), np.empty(most, np.int64), np.ones(most, np.float32)
    size = 0
    for row in range(len(cells.starts) - 1):
        first = size
        for cell in range(cells.starts[row], cells.starts[row + 1]):
            column, value = cells.columns[cell], cells.values[cell]
            kind, slot = kinds[column], starts[column]
            if np.isnan(value) == sparse[column]:
                slots[size] = starts[-1] + column
                size += 1
            if np.isnan(value):
                continue
            if kind == LEVEL:
                slot += min(max(int(value), 0), starts[column + 1] - slot - 1)
            elif kind == ANGLE:
                angle = 2 * np.pi * value / trials[column]
                slots[size], values[size], values[size + 1] = slot, np.cos(angle), np.sin(angle)
                slot, size = slot + 1, size + 1
            elif kind == PRESENCE:
                values[size] = np.log2(1 + max(value, 0))
            else:
                value = np.log1p(max(value, 0)) if kind == LOG_COUNT else value
                values[size] = (value - centres[column]) / scales[column]
            slots[size] = slot
            size += 1
        rows[first:size] = row
    return rows[:size], slots[:size], values[:size]
