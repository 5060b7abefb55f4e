"""Recorded categories that subtypes only repeat, and that a fit should look past."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.stats import chisquare

from models.data.table import FLAG_TYPES, Table
from models.evidence.artefacts import restated_columns
from models.evidence.variables import CohortVariables
from models.numerics.arrays import Bools, Floats, Ints

# Of the best possible gain over guessing, in telling two subtypes apart by a category.
_BY_BACKGROUND, _BY_CATEGORY, _BY_COMPANION = 0.8, 0.9, 0.5
_FEWEST_PATIENTS = 10
# Of a rate across a category's levels. With two equal levels, one has four times the other's rate.
_LEAST_VARIATION, _ALPHA = 0.6, 1e-4


def follows_background(categories: Sequence[Floats], labels: Ints) -> bool:
    """Whether sex, site and their like tell some two subtypes apart, alone or together. Patients come in random
    order."""
    if not categories:
        return False
    crossed = np.unique(np.nan_to_num(np.stack(categories), nan=-1), axis=1, return_inverse=True)[1]
    return any(
        _separations(one, labels).max(initial=0) >= _BY_BACKGROUND for one in (*categories, crossed.astype(float))
    )


class Repeated(NamedTuple):
    alone: set[str]  # each parts two subtypes that differ in nothing else, as a trial's arm may
    mirrored: set[str]  # the subtypes are this category, which may be their cause or one of their signs


def repeated_categories(inputs: CohortVariables, labels: Ints) -> Repeated:
    """Several categories that go together are a syndrome, and are not listed."""
    pairs = _pairs(labels)
    kinds = (*FLAG_TYPES, "categorical")
    categories = [one for one in inputs.locations if not one.timed and one.column.type in kinds]
    separations = {one.column.name: _separations(inputs.last(one), labels) for one in categories}
    found = Repeated(set(), set())
    for name, own in separations.items():
        others = (other for other_name, other in separations.items() if other_name != name)
        if len(own) and own.min() >= _BY_CATEGORY and all(other.max() < _BY_COMPANION for other in others):
            found.mirrored.add(name)
    for place, pair in enumerate(pairs):
        if parting := {name for name, own in separations.items() if own[place] >= _BY_CATEGORY}:
            patients = np.flatnonzero(np.isin(labels, pair))
            restated = restated_columns(inputs.take(patients).wholes(), labels[patients])
            found.alone.update(parting.intersection(restated))
    return found


def markers_of(category: Floats, table: Table, patients: Ints) -> Bools:
    """The flags and codes that belong to some of its levels, as pregnancy does to one sex. `patients` says whose
    each row is, and `category` is NaN for one who does not count."""
    known = ~np.isnan(category)
    levels = np.full(len(category), -1)
    _, levels[known], sizes = np.unique(category[known], return_inverse=True, return_counts=True)
    markers = np.zeros(len(table.columns), bool)
    for place, (rows, values) in enumerate(table.each_stored()):
        if table.columns[place].type not in (*FLAG_TYPES, "code"):
            continue
        holders = levels[np.unique(patients[rows[values > 0]])]
        observed = np.bincount(holders[holders >= 0], minlength=len(sizes))
        if observed.any() and len(sizes) > 1:
            test = chisquare(observed, sizes * observed.sum() / sizes.sum())
            squared_variation = (test.statistic - (len(sizes) - 1)) / observed.sum()
            markers[place] = test.pvalue < _ALPHA and squared_variation >= _LEAST_VARIATION**2
    return markers


def _pairs(labels: Ints) -> list[tuple[int, int]]:
    return list(combinations(np.flatnonzero(np.bincount(labels) >= _FEWEST_PATIENTS).tolist(), 2))


def _separations(category: Floats, labels: Ints) -> Floats:
    """Youden's index for each pair of subtypes. Half of the patients say which side each level is on and the other
    half test it, so that many small levels gain nothing."""
    levels = np.unique(np.nan_to_num(category, nan=-1), return_inverse=True)[1]
    counts = np.zeros((2, labels.max() + 1, levels.max() + 1))
    np.add.at(counts, (np.arange(len(labels)) % 2, labels, levels), 1)
    shares = counts / counts.sum(axis=2, keepdims=True).clip(1)
    firsts, seconds = np.array(_pairs(labels), int).reshape(-1, 2).T
    gaps = shares[:, firsts] - shares[:, seconds]  # (halves, pairs, levels)
    return np.asarray((np.sign(gaps[::-1]) * gaps).sum(axis=2).mean(axis=0) / 2)
