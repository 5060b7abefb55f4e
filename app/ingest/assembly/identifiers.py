"""Columns that tell patients or rows apart, and so say nothing about them."""

import re

import numpy as np

from app.ingest.tables.time_columns import unit_in_name
from app.ingest.values.parsed import ParsedCells
from app.ingest.values.spelling import words
from models.data.table import Column
from models.numerics.arrays import Bools, Floats, Ints

# Matched against a name's words, which underscores join.
_ID_NAME = re.compile(
    r"(.*_)?(id|mrn|nbr|uuid|guid|ssn|identifier|nhi|npi|phone|telephone|passport)|unnamed_\d+|index|index_level_\d+"
    r"|row_?(names|number|num|no)|seqn|eid|rid|patno|u?subjid|(patient|subject|case|record|study|stay)id"
    r"|(nhs|chi|hospital|patient|subject|case|record|chart|account|accession|serial|insurance|social_?security|phone)"
    r"_?(number|num|no|nr)"
)
_MEASURE_NAME = re.compile(
    r"(^|_)(age|weight|height|bmi|[sd]bp|pressure|pulse|rate|score|dose|volume|duration|count|cells|platelets|[rw]bc"
    r"|load|income|salary|costs?|charges?)($|_|\d)"
)
_FEWEST = 20  # different values, before their being different means anything
_LEAST_DIGITS = 7
_EXPECTED_TIES = 20  # the chance of none is then 2 in a billion


def is_identifier(column: Column, cells: ParsedCells, patients: Ints) -> bool:
    """`patients` has the patient of each cell."""
    numbers = np.unique(cells.numbers[~np.isnan(cells.numbers)])
    if column.type == "boolean" or (numbers % 1 != 0).any():
        return False
    if _ID_NAME.fullmatch(words(column.name)):
        return True
    if column.type == "categorical":
        return _is_one_each(cells.index, ~cells.missing[cells.index], patients)
    if column.type != "real" or _is_measure(column) or not _look_issued(numbers):
        return False
    values = cells.numbers[cells.index]
    known = ~np.isnan(values)
    return len(numbers) == known.sum() or _is_one_each(values, known, patients)


def _is_measure(column: Column) -> bool:
    """Its values may all differ too, as in a cohort that was drawn to have one patient of each age."""
    return bool(column.unit or unit_in_name(column.name) or _MEASURE_NAME.search(words(column.name)))


def _look_issued(numbers: Floats) -> bool:
    """Of different whole numbers, sorted: all are equally long, or they lie too close for measurements not to tie."""
    if len(numbers) < _FEWEST or numbers[0] < 0:
        return False
    shortest, longest = (len(f"{number:.0f}") for number in numbers[[0, -1]])
    expected_ties = len(numbers) ** 2 / (2 * (numbers[-1] - numbers[0] + 1))
    return bool(shortest == longest >= _LEAST_DIGITS or expected_ties > _EXPECTED_TIES)


def _is_one_each(values: Floats | Ints, known: Bools, patients: Ints) -> bool:
    """Whether each patient has one value, which no other has."""
    values, patients = values[known], patients[known]
    own = np.zeros(patients.max(initial=0) + 1, values.dtype)
    own[patients] = values
    if (own[patients] != values).any():
        return False
    own = own[np.bincount(patients, minlength=len(own)) > 0]
    return len(np.unique(own)) == len(own) >= _FEWEST
