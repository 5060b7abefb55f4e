"""How many subtypes there are: a mixture is refitted on each half of the patients, and scored on the other half."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from models.encoder import Encoding, Progress
from models.numerics.arrays import Floats, Ints
from models.subtypes.em import MultiStart, Sample, Tick, bic_penalty, informative_axes
from models.subtypes.mixture import Mixture, Posterior, e_step
from models.subtypes.unimodality import Valleys, find_valleys

LEAST_STABILITY = 0.7
LEAST_GAP, SUGGESTIVE_GAP = 3.0, 2.0
MOST_OVERLAP = 1.25
_MAX_SUBTYPES = 12
_MIN_GAIN = 0.01  # however many patients there are
_PATIENCE = 3  # numbers in a row that do not gain that much
_MIN_MEMBERS = 10
_MIN_STARTS, _PATIENTS_IN_ALL_STARTS = 3, 800
OVERLAPPING_GAIN = 0.05  # after the penalty
_LARGE_GAIN = 0.1
_REFIT_ITERATIONS = 15


Structure = Literal["distinct", "overlapping", "grades", "none"]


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
    stages: bool = Field(False, description="Whether two of them are only stages of one course.")
    too_small: bool = Field(False, description=f"Whether one of them has fewer than {_MIN_MEMBERS} patients.")

    @property
    def is_stable(self) -> bool:
        return self.stability >= LEAST_STABILITY and not self.stages and not self.too_small

    @property
    def is_sound(self) -> bool:
        return self.is_stable and (self.overlap or 0) <= MOST_OVERLAP

    @property
    def has_gap(self) -> bool:
        return self.is_sound and (self.gap or 0) >= LEAST_GAP


class Choice(BaseModel):
    n_subtypes: int
    structure: Structure | None = Field(
        None,
        description="`distinct` subtypes have valleys between them. `overlapping` ones fit far better than one cloud, "
        "but shade into each other. `grades` are slices of a continuum. With `none`, there is one subtype.",
    )
    trials: list[Trial]
    least_stability: float = Field(LEAST_STABILITY, description="A number with a lower stability is not chosen.")
    most_overlap: float = Field(MOST_OVERLAP, description="Nor is one with more overlap, unless it fits far better.")
    least_gap: float = Field(LEAST_GAP, description="Subtypes are distinct only with this gap.")

    @property
    def has_gap(self) -> bool:
        return any(trial.has_gap for trial in self.trials)

    def without_subtypes(self) -> "Choice":
        return self.model_copy(update={"n_subtypes": 1, "structure": "none"})


class SplitHalf(NamedTuple):
    """A mixture refitted on each half of the patients."""

    mixtures: list[Mixture]
    held_out: list[Posterior]  # each mixture's, for the half that it did not see
    stability: float

    @classmethod
    def fit(cls, halves: list[Sample], mixture: Mixture) -> "SplitHalf":
        mixtures = halves[0].map(lambda half: half.run_em(mixture, _REFIT_ITERATIONS).mixture, halves)
        first, second = halves[0].map(lambda refit: [e_step(half.y, refit) for half in halves], mixtures)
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
    """Of each subtype. It is 0 for one that neither labelling has."""
    subtypes = np.arange(n_subtypes)[:, None]
    in_first, in_second = first == subtypes, second == subtypes
    return np.asarray((in_first & in_second).sum(axis=1) / (in_first | in_second).sum(axis=1).clip(1))


def choose(
    encoding: Encoding,
    rng: np.random.Generator,
    progress: Progress,
    has_structure: bool = False,
    has_stages: Callable[[Ints], bool] = lambda _: False,
) -> Choice:
    """Patients must come in random order. Unless they are known to have structure, subtypes need a valley."""
    patients = len(encoding.embedding)
    max_subtypes = min(_MAX_SUBTYPES, patients // _MIN_MEMBERS)
    trials = [Trial(n_subtypes=1, gain=0, stability=1, gap=None, overlap=None, groups=1)]
    if max_subtypes < 2:
        return Choice(n_subtypes=1, structure="none", trials=trials)

    def tick() -> None:
        progress(len(trials) / max_subtypes)

    axes = informative_axes(encoding)
    search = MultiStart(encoding, axes, tick)
    halves = split_in_halves(encoding, axes, tick)
    # What a further subtype must gain: the Bayesian information criterion's penalty for its centroid and share.
    penalty = max(bic_penalty(len(axes) + 1, patients), _MIN_GAIN)
    one_component = SplitHalf.fit(halves, search.one_component.mixture)
    starts = max(_PATIENTS_IN_ALL_STARTS // max(patients, 80), _MIN_STARTS)
    for n_subtypes in range(2, max_subtypes + 1):
        mixture = search.fit(n_subtypes, starts, rng, tries=1)
        split = SplitHalf.fit(halves, mixture)
        gain = split.log_likelihood - one_component.log_likelihood
        labels = e_step(search.sample.y, mixture).labels
        faults = {
            "stages": has_stages(labels),
            "too_small": bool(np.bincount(labels, minlength=n_subtypes).min() < _MIN_MEMBERS),
        }
        valleys = split.valleys._asdict()
        trials.append(Trial(n_subtypes=n_subtypes, gain=gain, stability=split.stability, **faults, **valleys))
        if (
            n_subtypes - _best_penalised([trial for trial in trials if trial.is_stable], penalty).n_subtypes
            >= _PATIENCE
        ):
            break
    chosen = _decide(trials[1:], penalty)
    choice = Choice(n_subtypes=chosen.n_subtypes, structure=_structure(chosen, penalty), trials=trials)
    return choice if has_structure or choice.has_gap else choice.without_subtypes()


def _best_penalised(trials: list[Trial], penalty: float) -> Trial:
    return max(trials, key=lambda trial: trial.gain - penalty * trial.n_subtypes)


def _decide(trials: list[Trial], penalty: float) -> Trial:
    """Among two or more subtypes."""
    sound = [trial for trial in trials if trial.is_sound]
    chosen, *larger = sound or [trial for trial in trials if trial.is_stable] or trials[:1]
    for trial in larger:
        # Slicing always fits a little better, so it takes more where no new valley opens.
        needed = penalty if trial.groups > chosen.groups else max(penalty, OVERLAPPING_GAIN)
        chosen = _with_gain(trial, chosen, needed)
    # Subtypes with no valley between them are still worth having if they fit far better.
    for trial in trials:
        if trial.is_stable and trial.n_subtypes > chosen.n_subtypes:
            chosen = _with_gain(trial, chosen, max(penalty, _LARGE_GAIN))
    return chosen


def _with_gain(larger: Trial, smaller: Trial, needed: float) -> Trial:
    """The larger if each further subtype gains what is needed, and else the smaller."""
    return larger if larger.gain - smaller.gain > needed * (larger.n_subtypes - smaller.n_subtypes) else smaller


def _structure(trial: Trial, penalty: float) -> Structure:
    if trial.has_gap:
        return "distinct" if trial.groups == trial.n_subtypes else "overlapping"
    gains = trial.gain - penalty * (trial.n_subtypes - 1) >= OVERLAPPING_GAIN
    return "overlapping" if trial.is_stable and (gains or (trial.gap or 0) >= SUGGESTIVE_GAP) else "grades"
