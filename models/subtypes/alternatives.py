"""Other good ways to divide the same patients."""

import numpy as np
from pydantic import BaseModel

from models.data.cohort import Cohort
from models.params import Spread, ViewName
from models.subtypes.forms import VIEWS, Candidate, FormSearch

_MOST_OFFERED = 2
_LEAST_MERIT = 0.01
_MOST_AGREEMENT = 0.6  # the adjusted Rand index with each subtyping before it
_NAMED_COLUMNS = 3


class Alternative(BaseModel):
    view: ViewName
    spread: Spread
    n_subtypes: int
    agreement: float  # the adjusted Rand index with the model's own subtypes
    columns: list[str]  # those in which its subtypes differ most, if its view has columns


def find_alternatives(search: FormSearch, candidates: list[Candidate]) -> list[Alternative]:
    """Beside the first of the candidates, which come in the order of their merit."""
    from sklearn.metrics import adjusted_rand_score  # slow to import, and lookups do not need it

    taken = candidates[:1]
    for one in sorted(candidates[1:], key=lambda one: VIEWS.index(one.form.view)):
        has_merit = one.merit >= _LEAST_MERIT or (one.view is None and search.has_pattern)
        is_good = has_merit and len(np.unique(one.labels)) == len(one.mixture.shares)
        is_new = one.form.view not in [other.form.view for other in taken[1:]]
        if is_good and is_new and all(adjusted_rand_score(one.labels, old.labels) < _MOST_AGREEMENT for old in taken):
            taken.append(one)
    return [
        Alternative(
            **one.form._asdict(),
            n_subtypes=len(one.mixture.shares),
            agreement=round(adjusted_rand_score(one.labels, taken[0].labels), 2),
            columns=_leading_columns(one, search.inputs),
        )
        for one in taken[1 : 1 + _MOST_OFFERED]
    ]


def _leading_columns(candidate: Candidate, inputs: Cohort) -> list[str]:
    if candidate.view is None:
        return []
    names = candidate.view.summariser.names
    summary = candidate.view.summariser.summarise(inputs)
    explained = summary.between(candidate.labels) / ((summary.centred() ** 2).sum(axis=0) + 1e-12)
    effects = (explained * (summary.counts > 0).mean(axis=0)).reshape(len(names), -1).mean(axis=1)
    leading = np.argsort(-effects, kind="stable")[:_NAMED_COLUMNS]
    return [names[j] for j in leading if effects[j] > effects.max() / 2]
