"""Inputs net of covariates: each real column less what a linear regression on the covariates explains."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from models.data.cohort import Cohort
from models.data.csr import swap_absent
from models.data.table import Table
from models.numerics.arrays import Bools, Floats, Ints, owners, starts_of
from models.saved import Saved

_RIDGE = 1.0  # in patients: the effect of a level that few have shrinks towards the average


class _Terms(NamedTuple):
    """Each covariate's entry in a patient's row of the design matrix. A category has a term for each level."""

    places: Ints  # (covariates, patients)
    values: Floats  # (covariates, patients): 1 for a level, and NaN if unknown


@dataclass(frozen=True)
class Adjustment:
    """It takes scaled inputs. The covariates keep their columns but lose their cells, so no encoder sees them."""

    covariates: Ints  # columns of the record
    centres: Floats  # (covariates): the mean of a number, and 0 for a category
    record_effects: Floats  # (terms, columns), 0 for a column that is not real
    visit_effects: Floats

    @classmethod
    def fit(cls, inputs: Cohort, covariates: Sequence[int], floor: int) -> Self:
        from scipy.sparse import csr_array  # slow to import, and lookups do not need it

        places, values = _terms(inputs.records, covariates)
        is_category = np.array([inputs.records.columns[j].type == "categorical" for j in covariates])
        centres = np.where(is_category, 0, np.nanmean(values, axis=1))
        patients = np.tile(np.arange(len(inputs)), len(covariates))
        entries = np.nan_to_num(values - centres[:, None]).ravel()
        shape = len(inputs), _first_terms(inputs.records, covariates)[-1]
        design = csr_array((entries, (patients, places.ravel())), shape)
        effects = []
        for table, rows in ((inputs.records, np.arange(len(inputs))), (inputs.visits, owners(inputs.timeline.starts))):
            effects.append(_regress(design, table, rows, floor))
        record_effects, visit_effects = effects
        # An unknown level then has the effect of the average patient's.
        firsts = _first_terms(inputs.records, covariates)
        for covariate in np.flatnonzero(is_category):
            levels = slice(firsts[covariate], firsts[covariate + 1])
            counts = design[:, levels].sum(axis=0)
            for own in effects:
                own[levels] -= counts @ own[levels] / counts.sum()
        return cls(np.array(covariates), centres, record_effects, visit_effects)

    def apply(self, inputs: Cohort) -> Cohort:
        terms = self._centred_terms(inputs.records)
        records = _net(inputs.records, np.arange(len(inputs)), terms, self.record_effects)
        visits = _net(inputs.visits, owners(inputs.timeline.starts), terms, self.visit_effects)
        return replace(inputs, records=self._without_covariates(records), visits=visits)

    def explained(self, records: Table) -> tuple[Floats, Floats]:
        """What `apply` takes from each of the record's and the visits' columns, as (patients, columns)."""
        places, values = self._centred_terms(records)
        in_record, at_visits = (
            (values[..., None] * effects[places]).sum(axis=0) for effects in (self.record_effects, self.visit_effects)
        )
        return in_record, at_visits

    def lacking(self, records: Table) -> Bools:
        """The patients with an unknown covariate, who are adjusted as if it were the average."""
        return np.asarray(np.isnan(_terms(records, self.covariates.tolist()).values).any(axis=0))

    def _centred_terms(self, records: Table) -> _Terms:
        places, values = _terms(records, self.covariates.tolist())
        return _Terms(places, np.nan_to_num(values - self.centres[:, None]))

    def _without_covariates(self, records: Table) -> Table:
        records = records.keep_cells(~np.isin(records.cells.columns, self.covariates))
        # In a sparse flag, no cell would mean a no.
        flags = np.sort(self.covariates[records.columns.are_sparse_flags[self.covariates]])
        return Table(records.columns, swap_absent(records.cells, flags, np.nan, 0.0)) if len(flags) else records

    def save(self) -> Saved:
        return Saved({}, dict(vars(self)))

    @classmethod
    def load(cls, saved: Saved) -> Self:
        return cls(**saved.arrays)


def _first_terms(records: Table, covariates: Sequence[int]) -> Ints:
    columns = (records.columns[j] for j in covariates)
    return starts_of(np.array([len(one.levels) if one.type == "categorical" else 1 for one in columns], np.int64))


def _terms(records: Table, covariates: Sequence[int]) -> _Terms:
    values = np.array([records.column(j) for j in covariates])
    places = np.repeat(_first_terms(records, covariates)[:-1, None], len(records), axis=1)
    for covariate, j in enumerate(covariates):
        if records.columns[j].type == "categorical":
            known = ~np.isnan(values[covariate])
            places[covariate, known] += values[covariate, known].astype(np.int64)
            values[covariate, known] = 1
    return _Terms(places, values)


def _regress(design: Any, table: Table, patients: Ints, floor: int) -> Floats:
    """On each patient's mean, so that those who were seen most do not rule the fit."""
    n_patients, n_terms = design.shape
    effects = np.zeros((n_terms, len(table.columns)))
    for j, (rows, values) in enumerate(table.each_stored()):
        if table.columns[j].type != "real" or len(rows) == 0:
            continue
        counts = np.bincount(patients[rows], minlength=n_patients)
        holders = np.flatnonzero(counts)
        y = np.bincount(patients[rows], values, n_patients)[holders] / counts[holders]
        x = design[holders]
        x = x.multiply((x != 0).sum(axis=0) >= floor).tocsr()  # or a level's effect would be a few patients' values
        means = x.mean(axis=0)
        gram = (x.T @ x).toarray() - len(holders) * np.outer(means, means)
        effects[:, j] = np.linalg.solve(gram + _RIDGE * np.eye(n_terms), x.T @ (y - y.mean()))
    return effects


def _net(table: Table, patients: Ints, terms: _Terms, effects: Floats) -> Table:
    """One covariate after another, so that a patient's result does not depend on who else is there."""
    starts, columns, values = table.cells
    owner = patients[owners(starts)]
    for places, sizes in zip(*terms, strict=True):
        values = values - sizes[owner] * effects[places[owner], columns]
    return Table(table.columns, table.cells._replace(values=values))
