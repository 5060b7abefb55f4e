"""From variables to the columns of a regression."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from models.evidence.variables import OTHER, Variable
from models.numerics.arrays import Bools, Floats


class Term(NamedTuple):
    name: str
    values: Floats  # (patients): 0 or 1 for a level, and else in standard deviations
    scale: float = 1  # from a coefficient to one for each of the variable's own units
    level: str | None = None
    against: str | None = None
    groups: tuple[Bools, ...] = ()  # the patients of both those levels


def terms_of(variables: Sequence[Variable], floor: int) -> list[Term]:
    """A variable that is the same for all has none."""
    terms: list[Term] = []
    for variable in variables:
        if variable.levels:
            terms += _level_terms(variable, floor)
        elif np.ptp(variable.values):
            deviation = float(variable.values.std())
            terms.append(Term(variable.name, (variable.values - variable.values.mean()) / deviation, 1 / deviation))
    return terms


def has_terms(variable: Variable, floor: int) -> bool:
    known = variable.values[~np.isnan(variable.values)]
    return bool(len(known) and terms_of([variable._replace(values=known)], floor))


def design_of(terms: Sequence[Term], n_patients: int) -> Floats:
    return np.array([term.values for term in terms]).reshape(-1, n_patients).T


def _level_terms(variable: Variable, floor: int) -> Iterator[Term]:
    """Against the first level that is not rare. Rare levels become one."""
    members = {level: variable.values == index for index, level in enumerate(variable.levels)}
    groups = {level: own for level, own in members.items() if own.sum() >= floor}
    if (rest := ~np.any([np.zeros(len(variable.values), bool), *groups.values()], axis=0)).any():
        groups[OTHER] = rest | groups.get(OTHER, False)
    against, *others = groups
    for level in others:
        yield Term(variable.name, groups[level].astype(float), 1, level, against, (groups[level], groups[against]))
