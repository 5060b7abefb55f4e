"""Seeded cohorts in the upload layouts, with planted subtypes or with none.

Each patient has a weight on a few patterns: 1 on that of their own subtype, and a random one on each trait that cuts
across subtypes. A pattern moves some of the features, and in a history it does so around a time of its own.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.random import Generator
from scipy.special import expit

from models.numerics.arrays import Bools, Floats, Ints, starts_of

FOLLOW_UP_DAYS = 730

Structure = Literal["subtypes", "noise", "skewed_cloud", "gradient"]
NULLS: tuple[Structure, ...] = ("noise", "skewed_cloud", "gradient")


@dataclass(frozen=True)
class Simulation:
    layout: Literal["table", "visits", "events"] = "table"
    structure: Structure = "subtypes"
    patients: int = 1000
    shares: tuple[float, ...] = (0.4, 0.3, 0.2, 0.1)  # of the subtypes
    features: int = 20  # columns, or distinct codes
    visits: int = 12  # the mean for a patient
    separation: float = 1.5  # how far a subtype moves a feature, in deviations of the noise
    traits: int = 2
    trait_strength: float = 0.5
    unequal_spread: float = 1  # the noisiest subtype's noise over the quietest one's
    flags: float = 0  # share of the columns that hold yes or no
    irrelevant: float = 0  # share of the features that no pattern moves
    missing: float = 0  # share of the cells, or of the events
    skew: float = 0  # real columns are exp(skew * value)
    outliers: float = 0  # share of the real cells that are 100 times too large
    # Half of the patients, whatever their subtype, have ten times the visits or three times the follow-up.
    care: Literal["even", "frequent", "long"] = "even"
    seed: int = 0


class Simulated(NamedTuple):
    frame: pl.DataFrame
    ids: list[str]  # ascending
    labels: Ints  # (patients): all 0 where there are no subtypes
    seen_more: Bools  # (patients)


# Fixed before any default was tuned. They are for scoring a finished design, never for choosing one.
SET_ASIDE = {
    "table_one_feature": Simulation(features=1, shares=(0.6, 0.4), separation=4, traits=0, seed=9001),
    "table_wide": Simulation(patients=600, features=5000, flags=0.8, irrelevant=0.95, separation=1, seed=9002),
    "table_rare_subtype": Simulation(patients=3000, shares=(0.5, 0.3, 0.15, 0.05), features=30, seed=9003),
    "table_half_missing": Simulation(patients=2000, features=40, flags=0.4, missing=0.5, seed=9004),
    "table_skew_outliers": Simulation(features=25, skew=1, outliers=0.02, unequal_spread=2, seed=9005),
    "table_strong_traits": Simulation(features=60, irrelevant=0.5, traits=3, trait_strength=1.2, seed=9006),
    "visits_single": Simulation("visits", visits=1, shares=(0.5, 0.3, 0.2), separation=2.5, seed=9007),
    "visits_500": Simulation("visits", patients=200, visits=500, features=3, separation=1, seed=9008),
    "visits_one_feature": Simulation("visits", features=1, visits=25, separation=3, traits=1, seed=9009),
    "visits_messy": Simulation("visits", features=16, irrelevant=0.5, missing=0.5, skew=0.8, outliers=0.01, seed=9010),
    "visits_frequent": Simulation("visits", features=8, visits=6, care="frequent", seed=9011),
    "visits_long": Simulation("visits", features=8, shares=(0.45, 0.3, 0.2, 0.05), care="long", seed=9012),
    "events_5000_codes": Simulation("events", patients=3000, features=5000, visits=20, irrelevant=0.9, seed=9013),
    "events_frequent": Simulation("events", features=150, visits=8, missing=0.2, care="frequent", seed=9014),
}


def simulate(plan: Simulation) -> Simulated:
    rng = np.random.default_rng(plan.seed)
    ids = "p" + pl.int_range(plan.patients, eager=True).cast(pl.String).str.zfill(7)
    labels, weights = _patients(plan, rng)
    seen_more = (rng.random(plan.patients) < 0.5) & (plan.care != "even")
    noise = plan.unequal_spread ** (labels / max(len(plan.shares) - 1, 1) - 0.5)
    if plan.layout == "table":
        patients, columns = np.arange(plan.patients), _measurements(plan, weights, noise, rng)
    else:
        patients, times = _visits(plan, seen_more, rng)
        weights = weights[patients] * _courses(plan, patients, times, rng)
        if plan.layout == "visits":
            columns = {"time": pl.Series(times), **_measurements(plan, weights, noise[patients], rng)}
        else:
            visits, codes = _codes(plan, weights, rng)
            patients = patients[visits]
            columns = {"time": pl.Series(times[visits]), "code": codes}
    return Simulated(pl.DataFrame({"patient_id": ids.gather(patients), **columns}), ids.to_list(), labels, seen_more)


def _patients(plan: Simulation, rng: Generator) -> tuple[Ints, Floats]:
    """Labels, and weights (patients, patterns). The traits' patterns come last."""
    labels = np.zeros(plan.patients, np.int64)
    weights = np.zeros((plan.patients, len(plan.shares)))
    traits = rng.normal(size=(plan.patients, plan.traits))
    if plan.structure == "subtypes":
        labels = rng.choice(len(plan.shares), plan.patients, p=np.divide(plan.shares, sum(plan.shares)))
        weights[np.arange(plan.patients), labels] = 1
    elif plan.structure == "gradient":
        weights[:] = rng.random((plan.patients, 1))
    elif plan.structure == "skewed_cloud":
        weights = rng.lognormal(-1.5, 0.7, weights.shape)
    else:
        traits[:] = 0
    return labels, np.hstack([plan.separation * weights, plan.trait_strength * traits])


def _visits(plan: Simulation, seen_more: Bools, rng: Generator) -> tuple[Ints, Floats]:
    """Each visit's patient and day. The first is on day 0."""
    span = np.where(seen_more & (plan.care == "long"), 3, 1)
    rate = np.where(seen_more & (plan.care == "frequent"), 10, 1)
    counts = 1 + rng.poisson(plan.visits * span * rate - 1)
    patients = np.repeat(np.arange(plan.patients), counts)
    times = np.round(rng.random(len(patients)) * span[patients] * FOLLOW_UP_DAYS, 2)
    times[starts_of(counts)[:-1]] = 0
    return patients, times[np.lexsort((times, patients))]


def _courses(plan: Simulation, patients: Ints, times: Floats, rng: Generator) -> Floats:
    """(visits, patterns): a subtype's pattern flares around its own time, give or take. Traits stay as they are."""
    peaks = np.linspace(0.15, 0.85, len(plan.shares))
    phase = times / FOLLOW_UP_DAYS + rng.normal(0, 0.04, plan.patients)[patients]
    flares = 0.15 + 0.85 * np.exp(-0.5 * ((phase[:, None] - peaks) / 0.15) ** 2)
    return np.hstack([flares, np.ones((len(times), plan.traits))])


def _relevant(plan: Simulation) -> int:
    return max(1, round(plan.features * (1 - plan.irrelevant)))


def _measurements(plan: Simulation, weights: Floats, noise: Floats, rng: Generator) -> dict[str, pl.Series]:
    """One column at a time, so that a large table is held only once."""
    shape = (weights.shape[1], _relevant(plan))
    moved = rng.random(shape) < 0.4
    moved[np.arange(shape[0]), np.arange(shape[0]) % shape[1]] = True
    signs = np.where(np.add.outer(np.arange(shape[0]), rng.integers(2, size=shape[1])) % 2, 1, -1)
    signs[:, 1:] *= rng.choice([-1, 1], (shape[0], shape[1] - 1))  # neighbouring subtypes differ in the first feature
    patterns = np.pad(moved * signs * rng.uniform(0.6, 1.4, shape), ((0, 0), (0, plan.features - shape[1])))
    columns = {}
    for j, is_flag in enumerate(rng.random(plan.features) < plan.flags):
        values = weights @ patterns[:, j]
        if is_flag:
            column = pl.Series(rng.random(len(values)) < expit(1.5 * values + rng.uniform(-3.5, -0.5))).cast(pl.Int8)
        else:
            values += noise * rng.normal(size=len(values))
            values = np.exp(plan.skew * values) if plan.skew else values
            column = pl.Series(np.where(rng.random(len(values)) < plan.outliers, 100 * values, values)).round_sig_figs(
                5
            )
        columns[f"x{j:04}"] = column.scatter(np.flatnonzero(rng.random(len(values)) < plan.missing), None)
    return columns


def _codes(plan: Simulation, weights: Floats, rng: Generator) -> tuple[Ints, pl.Series]:
    """Each event's visit and code. A pattern draws from codes of its own, and the background from all of them."""
    n_subtypes = len(plan.shares)
    rates = np.hstack([weights[:, :n_subtypes], 0.3 * np.exp(weights[:, n_subtypes:]), np.ones((len(weights), 1))])
    counts = rng.poisson(rates * (1 - plan.missing))
    counts[:, -1] += counts.sum(axis=1) == 0  # a visit without an event would leave no row
    visits, sources = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), rates.shape[1])
    codes = np.empty(len(visits), np.int64)
    for source in range(rates.shape[1]):
        background = source == rates.shape[1] - 1
        own = rng.permutation(plan.features) if background else rng.permutation(_relevant(plan))[:40]
        popularity = 1 / (5 + np.arange(len(own)))
        codes[sources == source] = rng.choice(own, np.sum(sources == source), p=popularity / popularity.sum())
    return visits, pl.Series([f"C{code:05}" for code in range(plan.features)]).gather(codes)
