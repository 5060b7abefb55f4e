"""Whether the subtypes only repeat a column such as sex. A gap lies between its levels, and it finds nothing."""

from collections.abc import Iterable
from itertools import combinations

import numpy as np
from scipy.stats import chi2

from models.evidence.table_one import profile
from models.evidence.variables import Variable
from models.numerics.arrays import Ints

_NOTABLE, _DECISIVE = 0.2, 0.8  # effects
_CHANCE = 1e-5
_MOST_RESTATED = 4


def restated_columns(variables: Iterable[Variable], labels: Ints) -> list[str]:
    """The unrelated yes-or-no or categorical columns that make the subtypes, if nothing else differs between them."""
    markers: dict[str, tuple[Variable, float]] = {}
    for variable in variables:
        if variable.name not in markers and (effect := _notable_effect(variable, labels)):
            markers[variable.name] = variable, effect
            if variable.kind == "number" or len(markers) > _MOST_RESTATED:
                return []
    pairs = combinations((variable for variable, _ in markers.values()), 2)
    related = any(_notable_effect(one, np.nan_to_num(other.values, nan=-1).astype(int)) for one, other in pairs)
    return [] if related or all(effect < _DECISIVE for _, effect in markers.values()) else list(markers)


def _notable_effect(variable: Variable, labels: Ints) -> float:
    """Or 0, if it is small or may be chance."""
    groups, labels = np.unique(labels, return_inverse=True)
    effect, known = profile(variable, labels, floor=1, test=False).effect or 0, np.sum(~np.isnan(variable.values))
    return effect if effect >= _NOTABLE and chi2.sf(known * effect**2, len(groups) - 1) < _CHANCE else 0
