"""Somebody who holds a report and its outcome models cannot solve their counts for a small one."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy.optimize import LinearConstraint, milp

from app.analysis.plan import Plan, settle
from app.report.outcomes.study import OutcomeStudy
from app.report.profile import profile_cohort
from app.report.subjects import read_subjects
from models.outcomes.effects import model_outcome
from tests.support.samples import QUICK, fit, read

FLOOR = 11
OPTIONS = {
    "survival": {"time": "futime", "event": "status"},
    "event_values": [2],
    "competing_values": [1],
    "covariates": ["age", "arm"],
}
ARM, STATUS, ARMS = pl.col("arm"), pl.col("status"), ("drug", "placebo", None)
FOLLOWED, HAS_AGE = pl.col("futime").is_not_null(), pl.col("age").is_not_null()
MODELLED = FOLLOWED & HAS_AGE
KINDS = pl.DataFrame(  # the unknowns are the numbers of patients of each
    list(product(range(3), (1, None), (1, None), ARMS, range(3))),
    ["subtype", "futime", "age", "arm", "status"],
    orient="row",
)


def cohort(seed):
    """In each subtype none, a few or many lack each thing, and have each event."""
    rng = np.random.default_rng(seed)
    kind = np.repeat([0, 1, 2], rng.integers(25, 150, 3))

    def some(*shares):
        return rng.random(len(kind)) < rng.choice(shares, 3)[kind]

    def lacking(values):
        return pl.Series(values).scatter(np.flatnonzero(some(0, 0.03, 0.3)), None)

    return pl.DataFrame(
        {
            "id": [f"p{number:03}" for number in range(len(kind))],
            "a": rng.normal(12 * (kind == 1)),
            "b": rng.normal(12 * (kind == 2)),
            "futime": lacking(rng.uniform(1, 1000, len(kind))),
            "status": np.where(some(0.05, 0.5, 0.95), 2, some(0.1, 0.5, 0.9)),
            "age": lacking(rng.normal(60, 10, len(kind))),
            "arm": lacking(np.where(some(0.1, 0.5), "drug", "placebo")),
        }
    )


@pytest.fixture(scope="module")
def pipeline():
    return fit(read(cohort(0), **OPTIONS), method="glrm", n_subtypes=3, params=QUICK["glrm"]).pipeline


def within(subtype):
    return pl.lit(True) if subtype is None else pl.col("subtype") == subtype


def published(everyone, dataset):
    """Each count, with the patients that it is of."""
    plan = settle(Plan(kind="outcomes", model_id="m", covariates=["age"], treatment="arm"), dataset.summary)
    study, profile = OutcomeStudy(everyone, dataset.cohort, plan), profile_cohort(everyone, lambda _: None)
    counts = [(within(k), size) for k, size in enumerate(profile.sizes)] + [(FOLLOWED, profile.survival.followed)]
    groups = [(within(one.subtype) & FOLLOWED, 2, one) for one in profile.survival.subtypes]
    for row in (row for row in profile.table if row.feature == "arm"):
        counts += [(within(k) & ARM.eq_missing(row.level), cell.count) for k, cell in enumerate(row.subtypes)]
    lacks = {"Follow-up": ~FOLLOWED, "No value": ~HAS_AGE, "In no arm": ARM.is_null()}
    counts += [(lacks[key], n) for reason, n in study.left_out().items() for key in lacks if reason.startswith(key)]
    for outcome, cause in zip(study.outcomes, (2, 1), strict=True):
        model = model_outcome(outcome, study.sample_for(outcome))
        counts.append((MODELLED, model.patients))
        groups += [(within(one.subtype) & MODELLED, cause, one) for one in model.groups]
        for one in model.treatment.effects:
            for name, group in (("drug", one.treated), ("placebo", one.controls)):
                groups.append((within(one.subtype) & MODELLED & ARM.eq_missing(name), cause, group))
    for patients, cause, group in groups:
        counts += [(patients, group.patients), (patients & STATUS.eq(cause), group.events)]
    return [(patients, count) for patients, count in counts if count]


def solved(pipeline, seed):
    """The small groups whose size the published counts leave only one value for."""
    dataset = read(table := cohort(seed), **OPTIONS)
    everyone = read_subjects(pipeline, dataset, FLOOR, lambda _: None)
    table, counts = table.with_columns(subtype=everyone.subtypes), published(everyone, dataset)
    assert all(count.at_least <= len(table.filter(patients)) <= count.at_most for patients, count in counts)

    def kinds_in(patients):
        return KINDS.select(patients).to_numpy()[:, 0] * 1.0

    limits = np.array([(count.at_least, count.at_most) for _, count in counts])
    known = LinearConstraint([kinds_in(patients) for patients, _ in counts], *limits.T)
    steps = [FOLLOWED, FOLLOWED & ~HAS_AGE, MODELLED, *(MODELLED & ARM.eq_missing(arm) for arm in ARMS)]
    ends = [pl.lit(True), STATUS.ne(2), *map(STATUS.eq, range(3))]
    lost = [~FOLLOWED, *(~MODELLED & ARM.eq_missing(arm) for arm in ARMS[:2])]
    found = []
    for subtype, group in product(range(3), [*lost, *(step & end for step, end in product(steps, ends))]):
        if 0 < len(table.filter(secret := within(subtype) & group)) < FLOOR:
            most, least = (milp(sign * kinds_in(secret), constraints=known, integrality=1).fun for sign in (-1, 1))
            found += [str(secret)] if round(-most) == round(least) else []
    return found


@pytest.mark.parametrize("seed", [0, 1, 17])
def test_no_small_count_follows_from_the_published_ones(pipeline, seed):
    assert solved(pipeline, seed) == []
