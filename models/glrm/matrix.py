"""Patients as rows of the matrix: the record, then each time bin's mean values and code counts."""

from typing import NamedTuple

import numpy as np

from models.arrays import Bools, Floats, Ints
from models.cells import Cells
from models.cohort import Timeline
from models.compiled import vector_kernel
from models.glrm.losses import Coding
from models.glrm.rows import Matrix

# What an absent cell of a matrix column was observed in. From EACH_BIN on, one for each time bin.
NOTHING, RECORD, ALL_VISITS, EACH_BIN = range(4)

_LARGEST = 1e12


class Places(NamedTuple):
    """Where the cells of each input column go. The record's columns come first, then the visits'."""

    firsts: Ints  # (inputs): its first column in the matrix
    widths: Ints  # (inputs): its columns for each bin; 0 if it is not used
    bins: Ints  # (inputs)
    codings: Ints  # (inputs)
    level_starts: Ints  # (inputs + 1), into `positions`
    positions: Ints  # (levels): each level's place in its coding
    exposures: Ints  # (matrix columns): NOTHING, RECORD, ...
    flags: Bools  # (matrix columns): values are cut off at 1


class Bins(NamedTuple):
    number: int
    width: float
    per_visit: bool


@vector_kernel
def bin_of(time: float, width: float, bins: int) -> int:
    return int(min(time / width, bins - 1.0)) if time > 0 else 0


@vector_kernel
def fill(
    records: Cells, visits: Cells, timeline: Timeline, first: int, end: int, n_static: int, places: Places, bins: Bins
) -> Matrix:
    """The rows of the patients from `first` up to `end`."""
    shape = end - first, len(places.exposures)
    matrix = Matrix(np.zeros(shape, np.float32), np.zeros(shape, np.float32))
    exposure = np.zeros(EACH_BIN + bins.number)
    for patient in range(first, end):
        sums, counts = matrix.values[patient - first], matrix.weights[patient - first]
        for span in range(RECORD, len(exposure)):
            exposure[span] = span == RECORD or not bins.per_visit
        for cell in range(records.starts[patient], records.starts[patient + 1]):
            _add(places, records.columns[cell], 0, records.values[cell], sums, counts)
        for visit in range(timeline.starts[patient], timeline.starts[patient + 1]):
            time_bin = bin_of(timeline.times[visit], bins.width, bins.number)
            exposure[ALL_VISITS] += bins.per_visit
            exposure[EACH_BIN + time_bin] += bins.per_visit
            for cell in range(visits.starts[visit], visits.starts[visit + 1]):
                _add(places, n_static + visits.columns[cell], time_bin, visits.values[cell], sums, counts)
        for j, span in enumerate(places.exposures):
            count = counts[j] + exposure[span]
            sums[j] = min(sums[j] / count, 1.0 if places.flags[j] else _LARGEST) if count > 0 else 0.0
            # Repeated measurements are far from independent, so a bin's mean counts once.
            counts[j] = min(count, 1.0) if span == NOTHING else max(count, 0.0)
    return matrix


@vector_kernel
def _add(places: Places, column: int, time_bin: int, value: float, sums: Floats, counts: Floats) -> None:
    width, coding = places.widths[column], places.codings[column]
    if width == 0:
        return
    first = places.firsts[column] + width * min(time_bin, places.bins[column] - 1)
    if np.isnan(value):
        counts[first] -= places.exposures[first] != NOTHING
    elif coding == Coding.VALUE or coding == Coding.FLAG:
        sums[first] += min(max(value, -_LARGEST), 1.0 if coding == Coding.FLAG else _LARGEST)
        counts[first] += places.exposures[first] == NOTHING
    elif 0 <= value < places.level_starts[column + 1] - places.level_starts[column]:
        position = places.positions[places.level_starts[column] + int(value)]
        for asked in range(width if coding == Coding.ONE_HOT else min(position + 1, width)):
            sums[first + asked] += asked == position
            counts[first + asked] += 1
