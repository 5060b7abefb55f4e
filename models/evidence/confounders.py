"""Recorded categories that subtypes only repeat, and that a fit should look past."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.stats import beta, chi2_contingency, chisquare
from scipy.stats.contingency import crosstab

from models.data.table import CATEGORY_TYPES, FLAG_TYPES, Table
from models.evidence.artefacts import restated_columns
from models.evidence.variables import CohortVariables
from models.numerics.arrays import Bools, Floats, Ints

# Of the best possible gain over guessing, in telling two subtypes apart by a category.
_BY_BACKGROUND, _BY_CATEGORY, _BY_COMPANION = 0.8, 0.9, 0.5
_FEWEST_PATIENTS = 10
# Of a rate across a category's levels. With two equal levels, one has four times the other's rate.
_LEAST_VARIATION, _ALPHA = 0.6, 1e-4
# Of a column's variance that a covariate's groups explain: to be left out, and to be adjusted.
_GIVES_AWAY, _MOVES = 0.15, 0.03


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
    categories = [one for one in inputs.locations if not one.timed and one.column.type in CATEGORY_TYPES]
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
    """The flags, codes and named levels that belong to some of its levels, as pregnancy does to one sex. `patients`
    says whose each row is, and `category` is NaN for one who does not count."""
    groups, sizes = _groups(category)
    markers = np.zeros(len(table.columns), bool)
    if len(sizes) < 2:
        return markers
    for place, (rows, values) in enumerate(table.each_stored()):
        if table.columns[place].type in (*FLAG_TYPES, "code"):
            markers[place] = _rate_varies(groups[np.unique(patients[rows[values > 0]])], sizes)
        elif table.columns[place].levels:
            holders, firsts = np.unique(patients[rows], return_index=True)
            markers[place] = _levels_vary(groups[holders], values[firsts])
    return markers


def grades_moved_by(category: Floats, table: Table, patients: Ints) -> Bools:
    """The numbered grades and the counts whose mean differs between its levels."""
    groups, _ = _groups(category)
    moved = np.zeros(len(table.columns), bool)
    for place, (rows, values) in enumerate(table.each_stored()):
        column = table.columns[place]
        if column.type in ("ordinal", "count") and not column.levels:
            holders, owner = np.unique(patients[rows], return_inverse=True)
            moved[place] = _mean_varies(groups[holders], np.bincount(owner, values) / np.bincount(owner))
    return moved


def _groups(category: Floats) -> tuple[Ints, Ints]:
    """Each patient's, or -1, and their sizes."""
    known = ~np.isnan(category)
    groups = np.full(len(category), -1)
    _, groups[known], sizes = np.unique(category[known], return_inverse=True, return_counts=True)
    return groups, sizes


def _rate_varies(holders: Ints, sizes: Ints) -> bool:
    """`holders` has the group of each patient with a yes."""
    observed = np.bincount(holders[holders >= 0], minlength=len(sizes))
    if not observed.any():
        return False
    test = chisquare(observed, sizes * observed.sum() / sizes.sum())
    squared_variation = (test.statistic - (len(sizes) - 1)) / observed.sum()
    return bool(test.pvalue < _ALPHA and squared_variation >= _LEAST_VARIATION**2)


def _levels_vary(groups: Ints, levels: Floats) -> bool:
    known = (groups >= 0) & (levels >= 0)
    if not known.any():
        return False
    counts = crosstab(groups[known], levels[known]).count
    test = chi2_contingency(counts, correction=False)
    explained = (test.statistic - test.dof) / counts.sum() / max(min(counts.shape) - 1, 1)  # Cramér's V, squared
    return bool(test.pvalue < _ALPHA and explained >= _GIVES_AWAY)


def _mean_varies(groups: Ints, means: Floats) -> bool:
    means, groups = means[groups >= 0], groups[groups >= 0]
    samples = [means[groups == group] for group in np.unique(groups)]
    if not 1 < len(samples) < len(means) or means.min() == means.max():
        return False
    explained = sum(len(one) * (one.mean() - means.mean()) ** 2 for one in samples) / (len(means) * means.var())
    spare = len(means) - len(samples)
    chance = beta.sf(explained, (len(samples) - 1) / 2, spare / 2)  # that of the analysis of variance
    return bool(chance < _ALPHA and explained >= _MOVES)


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
