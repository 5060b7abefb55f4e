"""Compressed sparse rows, and the loops that build them. None holds more than the cells before and the cells after."""

from typing import NamedTuple

import numpy as np

from models.numerics.arrays import Bools, Floats, Ints
from models.numerics.jit import kernel

# How repeats of one cell combine.
MEAN, SUM, LARGEST = range(3)


class Csr(NamedTuple):
    """Columns ascend within a row."""

    starts: Ints  # (rows + 1), int64
    columns: Ints  # (cells), int32
    values: Floats  # (cells), float64


@kernel
def pack(rows: Ints, columns: Ints, values: Floats, n_rows: int, rules: Ints) -> Csr:
    """Compress cells given in any order, merging repeats by their column's rule."""
    cells, coming = _room_for(rows, n_rows)
    for given in range(len(rows)):
        cell = coming[rows[given]]
        cells.columns[cell], cells.values[cell], coming[rows[given]] = columns[given], values[given], cell + 1
    if not _ascends(cells):
        cells = transposed(transposed(cells, len(rules)), n_rows)
    size = first = 0
    for row in range(n_rows):
        while first < cells.starts[row + 1]:
            column, end = cells.columns[first], first + 1
            while end < cells.starts[row + 1] and cells.columns[end] == column:
                end += 1
            value = cells.values[first] if end == first + 1 else _merge(cells.values[first:end], rules[column])
            cells.columns[size], cells.values[size] = column, value
            size, first = size + 1, end
        cells.starts[row + 1] = size
    return Csr(cells.starts, cells.columns[:size], cells.values[:size])


@kernel
def transposed(cells: Csr, n_columns: int) -> Csr:
    turned, coming = _room_for(cells.columns, n_columns)
    for row in range(len(cells.starts) - 1):
        for cell in range(cells.starts[row], cells.starts[row + 1]):
            place = coming[cells.columns[cell]]
            turned.columns[place], turned.values[place] = row, cells.values[cell]
            coming[cells.columns[cell]] = place + 1
    return turned


@kernel
def only(cells: Csr, kept: Bools) -> Csr:
    starts, size = np.zeros(len(cells.starts), np.int64), 0
    columns, values = np.empty(kept.sum(), np.int32), np.empty(kept.sum())
    for row in range(len(starts) - 1):
        for cell in range(cells.starts[row], cells.starts[row + 1]):
            if kept[cell]:
                columns[size], values[size], size = cells.columns[cell], cells.values[cell], size + 1
        starts[row + 1] = size
    return Csr(starts, columns, values)


@kernel
def dense_column(cells: Csr, column: int, absent: float) -> Floats:
    values = np.full(len(cells.starts) - 1, absent)
    for row in range(len(values)):
        for cell in range(cells.starts[row], cells.starts[row + 1]):
            if cells.columns[cell] == column:
                values[row] = cells.values[cell]
    return values


@kernel
def take_rows(cells: Csr, rows: Ints) -> Csr:
    starts = np.zeros(len(rows) + 1, np.int64)
    for place, row in enumerate(rows):
        starts[place + 1] = starts[place] + cells.starts[row + 1] - cells.starts[row]
    columns, values = np.empty(starts[-1], np.int32), np.empty(starts[-1])
    for place, row in enumerate(rows):
        for cell in range(starts[place], starts[place + 1]):
            source = cells.starts[row] + cell - starts[place]
            columns[cell], values[cell] = cells.columns[source], cells.values[source]
    return Csr(starts, columns, values)


@kernel
def swap_absent(cells: Csr, chosen: Ints, absent: float, dropped: float) -> Csr:
    """In the chosen columns, which ascend, store `absent` where there is no cell, and drop cells of `dropped`."""
    n_rows, size = len(cells.starts) - 1, 0
    most = len(cells.values) + n_rows * len(chosen)
    starts, columns, values = np.zeros(n_rows + 1, np.int64), np.empty(most, np.int32), np.empty(most)
    for row in range(n_rows):
        cell, end, coming = cells.starts[row], cells.starts[row + 1], 0
        while cell < end or coming < len(chosen):
            is_chosen = coming < len(chosen) and (cell == end or chosen[coming] <= cells.columns[cell])
            column, value = chosen[coming] if is_chosen else cells.columns[cell], absent
            if cell < end and cells.columns[cell] == column:
                value, cell = cells.values[cell], cell + 1
            columns[size], values[size], coming = column, value, coming + is_chosen
            size += not (is_chosen and (value == dropped or (np.isnan(value) and np.isnan(dropped))))
        starts[row + 1] = size
    return Csr(starts, columns[:size], values[:size])


@kernel
def _room_for(rows: Ints, n_rows: int) -> tuple[Csr, Ints]:
    """Empty cells, one for each of `rows`, and where each row's first one is."""
    starts = np.zeros(n_rows + 1, np.int64)
    for row in rows:
        starts[row + 1] += 1
    for row in range(n_rows):
        starts[row + 1] += starts[row]
    return Csr(starts, np.empty(len(rows), np.int32), np.empty(len(rows))), starts.copy()


@kernel
def _ascends(cells: Csr) -> bool:
    for row in range(len(cells.starts) - 1):
        for cell in range(cells.starts[row] + 1, cells.starts[row + 1]):
            if cells.columns[cell] < cells.columns[cell - 1]:
                return False
    return True


@kernel
def _merge(repeats: Floats, rule: int) -> float:
    repeats.sort()  # a floating-point sum depends on its order
    if rule == LARGEST or (rule == MEAN and repeats[0] == repeats[-1]):
        return float(repeats[-1])
    total = 0.0
    for value in repeats:
        total += value / len(repeats) if rule == MEAN else value
    return total
