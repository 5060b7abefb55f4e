"""Small cohorts built straight from arrays."""

import numpy as np

from models.data.cohort import Cohort, Timeline
from models.data.table import Column, Columns, Table
from models.numerics.arrays import starts_of


def table_of(matrix, columns=None):
    """NaN is missing. Columns are real unless given."""
    columns = tuple(columns or (Column(f"x{j}", "real") for j in range(matrix.shape[1])))
    sparse = np.array([column.sparse for column in columns], bool)
    rows, indices = np.nonzero(np.where(sparse, matrix != 0, ~np.isnan(matrix)))
    values = matrix[rows, indices].astype(float)
    return Table.packed(Columns(columns), rows.copy(), indices.astype(np.int32), values, len(matrix))


def cohort_of(records=None, visits=None, times=()):
    """`times` holds an ascending array for each patient, and `visits` a row for each of those times."""
    n_patients = len(times) if records is None else len(records)
    lengths = np.array([len(own) for own in times] or [0] * n_patients, np.int64)
    timeline = Timeline(starts_of(lengths), np.concatenate([np.empty(0), *times]))
    records = table_of(np.empty((n_patients, 0))) if records is None else records
    visits = table_of(np.empty((0, 0))) if visits is None else visits
    return Cohort([f"p{i:06}" for i in range(n_patients)], records, visits, timeline)
