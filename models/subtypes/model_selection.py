"""How many subtypes there are: a mixture is refitted on each half of the patients, and scored on the other half."""

from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from models.encoder import Encoding, Progress
from models.numerics.arrays import Floats, Ints
from models.subtypes.deconvolution import some_of
from models.subtypes.em import Sample, Search, Tick, useful_axes
from models.subtypes.mixture import Mixture
from models.subtypes.unimodality import Valleys, find_valleys

_REFIT_STEPS = 15


class Examined(NamedTuple):
    likelihood: float  # the mean of the held-out patients' logarithms
    stability: float  # the least stable subtype's Jaccard index between the two refits
    valleys: Valleys


class Halves:
    """Patients must come in random order."""

    def __init__(self, encoding: Encoding, axes: Ints, tick: Tick) -> None:
        patients = np.arange(len(encoding.embedding))
        self.samples = [Sample(some_of(encoding, patients[half::2]), axes, tick) for half in (0, 1)]

    def examine(self, mixture: Mixture) -> Examined:
        refits = [half.climb(mixture, _REFIT_STEPS).mixture for half in self.samples]
        judged = [[refit.judge(half.readings) for half in self.samples] for refit in refits]
        held_out = [judged[0][1], judged[1][0]]
        first, second = (np.concatenate([half.chances.argmax(axis=0) for half in both]) for both in judged)
        return Examined(
            likelihood=float(np.concatenate([half.log_likelihoods for half in held_out]).mean()),
            stability=float(jaccard(first, second, len(mixture.shares)).min()),
            valleys=find_valleys(refits, held_out),
        )


def jaccard(first: Ints, second: Ints, n_subtypes: int) -> Floats:
    """For each subtype, the patients that both labellings put in it, over those that either does."""
    both, *sizes = (np.bincount(labels, minlength=n_subtypes) for labels in (first[first == second], first, second))
    return np.asarray(both / np.maximum(sizes[0] + sizes[1] - both, 1))


MOST_SUBTYPES = 12
LEAST_STABILITY = 0.7
LEAST_GAP = 3.0
MOST_OVERLAP = 1.25
_LEAST_GAIN = 0.01  # however many patients there are
_PATIENCE = 3  # numbers in a row that do not gain that much
_LEAST_MEMBERS = 10
_STARTS = 3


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


def choose(encoding: Encoding, rng: np.random.Generator, progress: Progress) -> Choice:
    """Patients must come in random order."""
    patients, axes = len(encoding.embedding), useful_axes(encoding)
    most = min(MOST_SUBTYPES, patients // _LEAST_MEMBERS)
    trials = [Trial(n_subtypes=1, gain=0, stability=1, gap=None, overlap=None, groups=1)]
    if most < 2:
        return Choice(n_subtypes=1, trials=trials)

    def tick() -> None:
        progress(len(trials) / most)

    search, halves = Search(encoding, axes, tick), Halves(encoding, axes, tick)
    # What a further subtype must gain: the Bayesian information criterion's price for its centroid and share.
    price = max((len(axes) + 1) * np.log(patients) / (2 * patients), _LEAST_GAIN)
    single_cloud = halves.examine(search.single_cloud.mixture).likelihood
    for n_subtypes in range(2, most + 1):
        likelihood, stability, valleys = halves.examine(search.best(n_subtypes, _STARTS, rng))
        gain = likelihood - single_cloud
        trials.append(Trial(n_subtypes=n_subtypes, gain=gain, stability=stability, **valleys._asdict()))
        if n_subtypes - _likeliest(trials, price) >= _PATIENCE:
            break
    return Choice(n_subtypes=_decide(trials, price), trials=trials)


def _likeliest(trials: list[Trial], price: float) -> int:
    return max(trials, key=lambda trial: trial.gain - price * trial.n_subtypes).n_subtypes


def _decide(trials: list[Trial], price: float) -> int:
    sound = [trial for trial in trials if trial.stability >= LEAST_STABILITY and (trial.overlap or 0) <= MOST_OVERLAP]
    if all((trial.gap or 0) < LEAST_GAP for trial in sound):
        return 1
    # Slicing distinct subtypes further may fit better, but finds nothing unless it opens a new valley.
    distinct = [trial for trial in sound if trial.groups == trial.n_subtypes]
    return _likeliest(distinct + [trial for trial in sound if trial.groups > distinct[-1].groups], price)
