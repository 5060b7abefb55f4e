"""Tiny and lopsided samples give a sound interval or none, and never an error."""

import numpy as np
import pytest

from models.evidence.variables import Variable
from models.outcomes.effects import Outcome, model_outcome
from models.outcomes.follow_up import FollowUp
from models.outcomes.membership import model_membership
from models.outcomes.risks import estimate_risks
from models.outcomes.sample import Sample
from models.outcomes.sampling import Sampling
from models.outcomes.three_step import bch_weights


def estimates_in(found):
    if isinstance(found, dict) and "estimate" in found:
        yield found
    for part in found.values() if isinstance(found, dict) else found if isinstance(found, list) else ():
        yield from estimates_in(part)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(8))
def test_an_estimate_is_sound_or_withheld(seed):
    rng = np.random.default_rng(seed)
    size, n_subtypes, floor = rng.integers(8, 80), rng.integers(2, 5), rng.choice([1, 3])
    labels = rng.choice(n_subtypes, size, p=rng.dirichlet(np.ones(n_subtypes)))
    skewed = np.where(rng.random(size) < 0.1, np.nan, rng.lognormal(0, 3, size))
    ward = Variable("ward", "level", "", rng.integers(4, size=size) * 1.0, tuple("abcd"))
    sample = Sample(
        subtypes=rng.permutation(n_subtypes).tolist(),
        labels=labels,
        correction=bch_weights(0.7 * np.eye(n_subtypes) + 0.3 / n_subtypes),
        sampling=Sampling.of(size, rng.lognormal(size=size), clusters=np.arange(size) % 3 if seed % 3 else None)
        if seed % 2
        else Sampling.of(size),
        covariates=[Variable("bili", "number", "", skewed), ward][: seed % 3],
        treatment=Variable("drug", "level", "", rng.integers(3, size=size) * 1.0, tuple("xyz")),
        floor=floor,
        least_shown=floor,
    )
    times, cause = np.floor(rng.exponential(5, size)), rng.choice(3, size, p=rng.dirichlet(np.ones(3)))
    entries = np.where((rng.random(size) < rng.random()) & (times > 1), times // 2, -np.inf)
    follow_up = FollowUp(entries, times, cause == 1, cause == 2)
    results = [
        model_outcome(Outcome("", "hazard_ratio", follow_up.events * 1.0, follow_up), sample),
        model_outcome(Outcome("", "odds_ratio", follow_up.events * 1.0), sample),
        model_outcome(Outcome("", "difference", times * (seed % 4)), sample),
        model_membership(sample),
        estimate_risks(follow_up, sample, [0.5, 3, times.max(), 1000], "days"),
    ]
    found = list(estimates_in([one.model_dump() for one in results if one]))
    assert found
    for one in found:
        assert (one["estimate"] is None) == (one["withheld"] is not None)
        assert one["low"] is None or -np.inf < one["low"] <= one["estimate"] <= one["high"] < np.inf
