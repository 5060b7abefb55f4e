"""What one patient's subtype rests on: parts of the record are withheld in turn, and the model is asked again."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from models.data.cohort import Cohort
from models.data.table import Table
from models.model import Model
from models.numerics.arrays import Bools, Floats, Ints, owners
from models.subtypes.subtypes import Subtypes

_FEWEST_COPIES = 4


class Occlusion(NamedTuple):
    """A patient's subtype against the runner-up. `patient` is a cohort of one, as the encoder takes it."""

    model: Model
    subtypes: Subtypes
    patient: Cohort
    subtype: int
    runner_up: int

    def log_odds(self, copies: Cohort) -> Floats:
        squares = self.subtypes.assign(self.model.locate(copies.without_empty_visits())).distances ** 2
        return np.asarray(squares[:, self.runner_up] - squares[:, self.subtype]) / 2

    def by_feature(self, features: Ints) -> Floats:
        """The log odds that are lost without each. Features count through the record's columns, then the visits'."""
        copies = _copies(self.patient, len(features))
        in_visits = (features - len(copies.records.columns))[owners(copies.timeline.starts)]
        visits = copies.visits.keep_cells(copies.visits.cells.columns != in_visits[owners(copies.visits.cells.starts)])
        return self._lost(replace(copies, records=_unknown(copies.records, features), visits=visits))

    def by_visits(self, runs: list[Ints]) -> Floats:
        """The log odds that are lost without each run of visits."""
        kept = np.ones((len(runs), len(self.patient.visits)), bool)
        for row, run in zip(kept, runs, strict=True):
            row[run] = False
        return self._lost(_with_visits(self.patient, kept))

    def _lost(self, copies: Cohort) -> Floats:
        return np.asarray(self.log_odds(self.patient) - self.log_odds(copies)) if len(copies) else np.empty(0)


def affordable(patient: Cohort, cells: int) -> int:
    """How many copies of a patient hold about this many cells. A visit costs about as much as ten."""
    width = len(patient.records.columns) + len(patient.visits.columns) // 4
    return max(cells // (width + len(patient.visits.cells.values) + 10 * len(patient.visits) + 1), _FEWEST_COPIES)


def known_features(patient: Cohort) -> Ints:
    """Those that the patient has a value for, the most unusual and most often recorded first."""
    record = patient.records.dense()[0]
    visits = patient.visits.cells
    unlisted = patient.records.columns.are_codes & (record == 0)
    at_visits = np.bincount(visits.columns, np.abs(visits.values) + 1, len(patient.visits.columns))
    weights = np.append(np.where(unlisted, 0, np.nan_to_num(np.abs(record) + 1)), at_visits)
    return np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]


def up_to(patient: Cohort, times: Floats) -> Cohort:
    """A copy of the patient for each time, without the visits after it."""
    return _with_visits(patient, patient.timeline.times <= times[:, None])


def _copies(patient: Cohort, number: int) -> Cohort:
    return patient.take(np.zeros(number, np.int64))


def _with_visits(patient: Cohort, kept: Bools) -> Cohort:
    copies = _copies(patient, len(kept))
    return replace(copies, visits=copies.visits.keep_cells(kept.ravel()[owners(copies.visits.cells.starts)]))


def _unknown(records: Table, features: Ints) -> Table:
    """Row i without the column `features[i]`. An absent flag would mean a no, so it is marked as missing."""
    cells = records.keep_cells(records.cells.columns != features[owners(records.cells.starts)]).cells
    flags = np.flatnonzero(records.columns.are_sparse_flags).tolist()
    marked = np.flatnonzero(np.isin(features, flags))
    rows, columns = np.append(owners(cells.starts), marked), np.append(cells.columns, features[marked]).astype(np.int32)
    values = np.append(cells.values, np.full(len(marked), np.nan))
    return Table.packed(records.columns, rows, columns, values, len(records))
