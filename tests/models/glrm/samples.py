"""Small cohorts with low rank structure, and a short way to fit them."""

import numpy as np
from scipy.special import expit

from models.data.features import Features
from models.data.table import Column
from models.glrm.encoder import Glrm
from models.glrm.params import GlrmParams
from tests.support.cohorts import cohort_of, table_of

MIXED = (
    *(Column(f"lab{j}", "real") for j in range(4)),
    Column("Smoker", "boolean"),
    Column("diabetes", "boolean", sparse=True),
    Column("coded", "epistemic"),
    Column("stage", "ordinal"),
    Column("site", "categorical", levels=("arm", "leg", "trunk")),
    Column("stays", "count"),
    Column("hour", "periodic", period=24.0),
    Column("dx:401", "code", sparse=True),
)


def mixed_values(patients=400, seed=0):
    """Every type of column, all driven by two factors."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(patients, 2))
    u = x @ np.array([[np.cos(angle), np.sin(angle)] for angle in 0.8 * np.arange(len(MIXED))]).T
    values = 50 + 10 * (u + 0.3 * random.normal(size=u.shape))
    for j in (4, 5, 6, 11):
        values[:, j] = random.random(patients) < expit(4 * u[:, j])
    values[:, 7] = 1 + random.binomial(3, expit(3 * u[:, 7]))
    values[:, 8] = np.argmax(4 * x @ [[1, -1, 0], [0, 0, 1]] + random.gumbel(size=(patients, 3)), axis=1)
    values[:, 9] = random.poisson(np.exp(1 + 0.8 * u[:, 9]))
    values[:, 10] = (3 * u[:, 10] + 0.5 * random.normal(size=patients)) % 24
    return values


def low_rank_values(patients=300, columns=12, rank=3, noise=0.3, seed=0):
    random = np.random.default_rng(seed)
    signal = random.normal(size=(patients, rank)) @ random.normal(size=(rank, columns))
    return signal + noise * random.normal(size=signal.shape)


def as_given(values, columns=None):
    """A cohort that skips the scaling of features."""
    return cohort_of(table_of(values, columns))


def scaled(cohort):
    features = Features.fit(cohort, "normal_scores")
    return features.transform(cohort).inputs, features


def fit(inputs, seed=0, **params):
    return Glrm.fit(inputs, (), GlrmParams(**params), seed, lambda _: None)


def rebuilt(model, inputs):
    return model.impute(inputs, inputs.timeline).records
