"""How many subtypes there are: a mixture is refitted on each half of the patients, and scored on the other half."""

from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from models.encoder import Encoding, Progress
from models.numerics.arrays import Floats, Ints
from models.subtypes.em import MultiStart, Sample, Tick, informative_axes
from models.subtypes.mixture import Mixture, Posterior, e_step
from models.subtypes.unimodality import Valleys, find_valleys

LEAST_STABILITY = 0.7
LEAST_GAP = 3.0
MOST_OVERLAP = 1.25
_MAX_SUBTYPES = 12
_MIN_GAIN = 0.01  # however many patients there are
_PATIENCE = 3  # numbers in a row that do not gain that much
_MIN_MEMBERS = 10
_STARTS = 3
_REFIT_ITERATIONS = 15


class Trial(BaseModel):
    n_subtypes: int
    gain: float = Field(description="The log likelihood of a held-out patient, less that under a single cloud.")
    stability: float = Field(description="The least stable subtype's Jaccard index between the two halves' models.")
    gap: float | None = Field(
        description="The depth, in standard errors, of the deepest valley that divides the held-out patients. "
        "In one cloud with no subtypes it is about 0 or below."
    )
    overlap: float | None = Field(
        description="For the two least distinct subtypes, the patients between them over those at the smaller one's "
        "centroid. Well above 1, they are slices of one peak."
    )
    groups: int = Field(description="How many are left when subtypes with no valley between them count as one.")


class Choice(BaseModel):
    n_subtypes: int
    trials: list[Trial]
    least_stability: float = Field(LEAST_STABILITY, description="A number with a lower stability is not chosen.")
    most_overlap: float = Field(MOST_OVERLAP, description="Nor is one with more overlap.")
    least_gap: float = Field(LEAST_GAP, description="Unless one of the others has this gap, there are no subtypes.")


class SplitHalf(NamedTuple):
    """A mixture refitted on each half of the patients."""

    mixtures: list[Mixture]
    held_out: list[Posterior]  # each mixture's, for the half that it did not see
    stability: float

    @classmethod
    def fit(cls, halves: list[Sample], mixture: Mixture) -> "SplitHalf":
        mixtures = [half.run_em(mixture, _REFIT_ITERATIONS).mixture for half in halves]
        first, second = ([e_step(half.y, refit) for half in halves] for refit in mixtures)
        labellings = [np.concatenate([posterior.labels for posterior in both]) for both in (first, second)]
        stability = jaccard(labellings[0], labellings[1], len(mixture.shares)).min()
        return cls(mixtures, [first[1], second[0]], float(stability))

    @property
    def log_likelihood(self) -> float:
        return float(np.concatenate([posterior.log_likelihoods for posterior in self.held_out]).mean())

    @property
    def valleys(self) -> Valleys:
        return find_valleys(self.mixtures, self.held_out)


def split_in_halves(encoding: Encoding, axes: Ints, tick: Tick) -> list[Sample]:
    """Patients must come in random order."""
    return [Sample(encoding.take(slice(first, None, 2)), axes, tick) for first in (0, 1)]


def jaccard(first: Ints, second: Ints, n_subtypes: int) -> Floats:
    from sklearn.metrics import jaccard_score  # slow to import, and lookups do not need it

    return np.asarray(jaccard_score(first, second, labels=range(n_subtypes), average=None, zero_division=0))


def choose(encoding: Encoding, rng: np.random.Generator, progress: Progress) -> Choice:
    """Patients must come in random order."""
    patients = len(encoding.embedding)
    max_subtypes = min(_MAX_SUBTYPES, patients // _MIN_MEMBERS)
    trials = [Trial(n_subtypes=1, gain=0, stability=1, gap=None, overlap=None, groups=1)]
    if max_subtypes < 2:
        return Choice(n_subtypes=1, trials=trials)

    def tick() -> None:
        progress(len(trials) / max_subtypes)

    axes = informative_axes(encoding)
    search = MultiStart(encoding, axes, tick)
    halves = split_in_halves(encoding, axes, tick)
    # What a further subtype must gain: the Bayesian information criterion's penalty for its centroid and share.
    penalty = max((len(axes) + 1) * np.log(patients) / (2 * patients), _MIN_GAIN)
    one_component = SplitHalf.fit(halves, search.one_component.mixture)
    for n_subtypes in range(2, max_subtypes + 1):
        split = SplitHalf.fit(halves, search.fit(n_subtypes, _STARTS, rng))
        gain = split.log_likelihood - one_component.log_likelihood
        trials.append(Trial(n_subtypes=n_subtypes, gain=gain, stability=split.stability, **split.valleys._asdict()))
        if n_subtypes - _best_penalised(trials, penalty) >= _PATIENCE:
            break
    return Choice(n_subtypes=_decide(trials, penalty), trials=trials)


def _best_penalised(trials: list[Trial], penalty: float) -> int:
    return max(trials, key=lambda trial: trial.gain - penalty * trial.n_subtypes).n_subtypes


def _decide(trials: list[Trial], penalty: float) -> int:
    sound = [trial for trial in trials if trial.stability >= LEAST_STABILITY and (trial.overlap or 0) <= MOST_OVERLAP]
    if all((trial.gap or 0) < LEAST_GAP for trial in sound):
        return 1
    # Slicing distinct subtypes further may fit better, but finds nothing unless it opens a new valley.
    distinct = [trial for trial in sound if trial.groups == trial.n_subtypes]
    return _best_penalised(distinct + [trial for trial in sound if trial.groups > distinct[-1].groups], penalty)
