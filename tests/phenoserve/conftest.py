import numpy as np
import pandas as pd
import pytest

from phenoserve import Subtyper
from tests.support.samples import QUICK


@pytest.fixture(scope="session")
def table():
    """Three clear kinds of patient, whose ids and index are in no order."""
    rng = np.random.default_rng(0)
    kinds = rng.permutation(90) % 3
    columns = {
        "id": rng.permutation(90) + 1,
        "bili": rng.normal(3 * kinds, 0.2).round(2),
        "albumin": rng.normal(4 - (kinds == 1), 0.05).round(2),
        "edema": np.array(["none", "slight", "marked"])[kinds],
        "kind": kinds,
    }
    return pd.DataFrame(columns, index=rng.permutation(90) + 100)


@pytest.fixture(scope="session")
def settings():
    return {"n_subtypes": 3, "params": QUICK["glrm"], "options": {"outcomes": ["kind"]}}


@pytest.fixture(scope="session")
def fitted(table, settings):
    return Subtyper(**settings).fit(table)
