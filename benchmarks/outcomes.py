"""How often the outcome models' 95% intervals cover a planted truth, and their tests reject a true null.

    python -m benchmarks.outcomes [--studies 1000] [--patients 1500]

Three subtypes differ in age and in each kind of outcome. Half of the patients enter late, and an event competes.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, get_args

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import expit, softmax

from benchmarks.tables import print_table
from models.encoder import Encoding
from models.evidence.variables import Variable
from models.numerics.arrays import Floats, Ints
from models.numerics.threads import one_library_thread
from models.outcomes.effects import Outcome, model_outcome
from models.outcomes.findings import Estimate
from models.outcomes.follow_up import FollowUp
from models.outcomes.membership import model_membership
from models.outcomes.risks import estimate_risks
from models.outcomes.sample import Sample
from models.outcomes.sampling import Sampling
from models.outcomes.three_step import bch_weights, classification_table, posterior
from models.subtypes.subtypes import Subtypes

# Membership is known; known, in a survey that favours those who die; known, in a survey of clusters within strata;
# uncertain, with true probabilities; or uncertain, with the probabilities of a mixture that is fitted to each study.
Scenario = Literal["known", "survey", "clusters", "uncertain", "fitted"]

_SHARES = np.array([0.45, 0.3, 0.25])
_CENTRES = np.array([[0, 0], [2.8, 0], [1.4, 2.4]])  # about one in eight is nearer to another
_AGES = np.array([0, 0.3, 0.6])  # mean ages, which are also the log odds of membership for a unit of age
_EFFECTS = np.array([0, 0.5, 1.1])
_OF_TREATMENT = np.array([0, -0.6, 0.3])
_OF_AGE, _HAZARD, _COMPETING_HAZARD, _HORIZON = 0.4, 0.3, 0.15, 1.0
_N_CLUSTERS, _POPULATION = 60, 30  # the clusters in a survey, and how many times its size it is drawn from


def coverage(scenario: Scenario, n_studies: int, n_patients: int, seed: int = 0) -> dict[str, float]:
    """A withheld estimate counts as a miss. For a test, it is the share that does not reject at 5%."""
    hits = defaultdict[str, list[bool]](list)
    for rng in np.random.default_rng(seed).spawn(n_studies):
        for name, hit in _study(scenario, n_patients, rng):
            hits[name].append(hit)
    return {name: float(np.mean(own)) for name, own in hits.items()}


def _study(scenario: Scenario, size: int, rng: np.random.Generator) -> Iterator[tuple[str, bool]]:
    size *= _POPULATION if scenario == "clusters" else 1
    truth = rng.choice(len(_SHARES), size, p=_SHARES)
    age, treated = rng.normal(_AGES[truth]), rng.integers(2, size=size).astype(float)
    risk = _EFFECTS[truth] + _OF_AGE * age
    outcomes = [
        _survival(risk, rng),
        Outcome("", "odds_ratio", (rng.random(size) < expit(risk - 1)).astype(float)),
        Outcome("", "difference", rng.normal(risk, 1 + truth / 2)),
        _survival(risk + treated * _OF_TREATMENT[truth], rng),
    ]
    labels, correction, sampling, kept = truth, None, Sampling.of(size), np.arange(size)
    if scenario == "survey":
        chances = np.where((outcomes[0].values > 0) | (outcomes[1].values > 0), 0.9, 0.4)
        kept = np.flatnonzero(rng.random(size) < chances)
        sampling = Sampling.of(size, 1 / chances).take(kept)
    elif scenario == "clusters":
        strata = 2 * (outcomes[0].values > 0) + (age > 0)
        likeness = rng.normal(truth + outcomes[1].values + outcomes[2].values / 2, 1.5)
        sampling, kept = _draw_clusters(strata, likeness, rng)
    elif scenario != "known":
        probabilities = _probabilities(truth, scenario == "fitted", rng)
        labels = probabilities.argmax(axis=1)
        correction = bch_weights(classification_table(probabilities, labels))
    variables = [Variable("age", "number", "", age[kept])], Variable("drug", "level", "", treated[kept], ("no", "yes"))
    sample = Sample([0, 1, 2], labels[kept], correction, sampling, *variables)
    outcomes = [outcome.take(kept) for outcome in outcomes]
    yield from _judge(outcomes, sample)
    if scenario == "clusters":
        unclustered = sample._replace(sampling=Sampling.of(len(kept), sample.sampling.weights))
        for effect in model.effects if (model := model_outcome(outcomes[2], unclustered)) else ():
            yield "difference, not corrected", _covers(effect, _EFFECTS[effect.subtype])


def _draw_clusters(strata: Ints, likeness: Floats, rng: np.random.Generator) -> tuple[Sampling, Ints]:
    """A cluster's patients are neighbours in `likeness`. Each stratum gives as many clusters, whatever its size."""
    weights, clusters, kept = np.ones(len(strata)), np.zeros(len(strata)), []
    n_drawn, cluster_size = _N_CLUSTERS // len(np.unique(strata)), len(strata) // (_POPULATION * _N_CLUSTERS)
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)
        groups = np.array_split(members[np.argsort(likeness[members])], len(members) // cluster_size)
        weights[members] = len(groups) / n_drawn
        for number, drawn in enumerate(rng.choice(len(groups), n_drawn, replace=False)):
            clusters[groups[drawn]] = number
            kept.append(groups[drawn])
    patients = np.concatenate(kept)
    return Sampling.of(len(patients), weights[patients], strata[patients] * 1.0, clusters[patients]), patients


def _judge(outcomes: list[Outcome], sample: Sample) -> Iterator[tuple[str, bool]]:
    is_uncertain = sample.correction is not None
    *plain, trial = (model_outcome(outcome, sample) for outcome in outcomes)
    for model in filter(None, plain):
        name, truths = model.measure.replace("_", " "), _EFFECTS if model.measure == "difference" else np.exp(_EFFECTS)
        for effect in model.effects:
            yield name, _covers(effect.corrected if is_uncertain else effect, truths[effect.subtype])
            if is_uncertain:
                yield f"{name}, not corrected", _covers(effect, truths[effect.subtype])
        for term in () if is_uncertain else model.covariates:
            yield "covariate", _covers(term, _OF_AGE if model.measure == "difference" else np.exp(_OF_AGE))
        if test := model.treatment and model.treatment.interaction:
            yield "test of interaction", ((test.corrected_p if is_uncertain else test.p) or 0) > 0.05
        if model.proportional_hazards and not is_uncertain:
            yield "test of proportional hazards", (model.proportional_hazards.subtypes_p or 0) > 0.05
    for arm in trial.treatment.effects if trial and trial.treatment else ():
        if arm.subtype is not None:
            yield (
                "treatment effect",
                _covers(arm.corrected if is_uncertain else arm, np.exp(_OF_TREATMENT[arm.subtype])),
            )
    for odds in found.effects if (found := model_membership(sample)) else ():
        yield "predictor", _covers(odds.corrected if is_uncertain else odds, np.exp(_AGES[odds.subtype]))
    if outcomes[0].follow_up and not is_uncertain:
        seen = np.flatnonzero(~np.isnan(outcomes[0].values))
        for row in estimate_risks(outcomes[0].follow_up.take(seen), sample.take(seen), [_HORIZON], "years").horizons:
            (risk, mean), reference = _true_risk_and_mean(row.subtype), _true_risk_and_mean(0)
            yield from (("risk", _covers(row.risk, risk)), ("restricted mean", _covers(row.restricted_mean, mean)))
            if row.competing_risk:
                yield "competing risk", _covers(row.competing_risk, _COMPETING_HAZARD * mean)
            if row.risk_difference and row.restricted_mean_difference:
                yield "difference of risks", _covers(row.risk_difference, risk - reference[0])
                yield "difference of restricted means", _covers(row.restricted_mean_difference, mean - reference[1])


def _covers(found: Estimate, truth: float) -> bool:
    return found.low is not None and found.high is not None and bool(found.low <= truth <= found.high)


def _survival(log_hazards: Floats, rng: np.random.Generator) -> Outcome:
    size = len(log_hazards)
    deaths, others = rng.exponential(np.exp(-log_hazards) / _HAZARD), rng.exponential(1 / _COMPETING_HAZARD, size)
    times = np.min([deaths, others, rng.uniform(1, 4, size)], axis=0)
    entries = np.where(rng.random(size) < 0.5, rng.uniform(0, 1, size), -np.inf)
    follow_up = FollowUp(entries, times, times == deaths, times == others)
    return Outcome("", "hazard_ratio", np.where(entries < times, follow_up.events, np.nan), follow_up)


def _true_risk_and_mean(subtype: int) -> tuple[float, float]:
    ages, weights = np.polynomial.hermite_e.hermegauss(30)
    hazards = _HAZARD * np.exp(_EFFECTS[subtype] + _OF_AGE * (ages + _AGES[subtype]))
    means = -np.expm1(-(hazards + _COMPETING_HAZARD) * _HORIZON) / (hazards + _COMPETING_HAZARD)
    return float(np.average(hazards * means, weights=weights)), float(np.average(means, weights=weights))


def _probabilities(truth: Ints, is_fitted: bool, rng: np.random.Generator) -> Floats:
    points = rng.normal(_CENTRES[truth])
    if not is_fitted:
        return np.asarray(softmax(np.log(_SHARES) - ((points[:, None] - _CENTRES) ** 2).sum(axis=2) / 2, axis=1))
    encoding = Encoding(points, None)
    subtypes = Subtypes.fit(encoding, len(_SHARES), "mixture", int(rng.integers(2**31)), lambda _: None)
    probabilities = posterior(subtypes.assign(encoding).distances, subtypes.softening)
    _, order = linear_sum_assignment(np.eye(len(_SHARES))[truth].T @ probabilities, maximize=True)
    return np.asarray(probabilities[:, order])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--patients", type=int, default=1500)
    asked = parser.parse_args()
    with one_library_thread():
        found = {scenario: coverage(scenario, asked.studies, asked.patients) for scenario in get_args(Scenario)}
    names = dict.fromkeys(name for shares in found.values() for name in shares)
    rows = ([name, *(shares.get(name) for shares in found.values())] for name in names)
    print_table(f"Coverage in {asked.studies} studies of {asked.patients} patients", ["", *found], rows)


if __name__ == "__main__":
    main()
