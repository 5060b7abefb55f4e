"""How many subtypes there are. Each number is fitted on two halves of the patients, and judged on the other half."""

from functools import partial
from itertools import combinations

import numpy as np
from pydantic import BaseModel, Field

from models.arrays import Floats, Ints
from models.encoder import Encoding, Progress
from models.subtypes.mixture import Judged, Mixture
from models.subtypes.numbering import after_earlier
from models.subtypes.readings import read, some_of
from models.subtypes.search import QUICK, find_mixture, useful_axes

MOST_SUBTYPES = 16
LEAST_STABILITY = 0.5
CLEAR_GAP = 2.5
FAINT_GAP = 1.0
_PATIENCE = 3  # numbers in a row that bring no gain
_LEAST_MEMBERS = 5
# Windows on the line from one centroid (0) to another (1). A small subtype draws the valley towards itself.
_WINDOWS = np.array([0, 1, 0.4, 0.5, 0.6])
_WINDOW_WIDTH = 1 / 3


class Trial(BaseModel):
    n_subtypes: int
    gain: float = Field(description="Log likelihood of a held-out patient, over that under a single cloud.")
    stability: float = Field(description="Of the least stable subtype: the Jaccard index between the halves' models.")
    gap: float | None = Field(
        description="Of the two least distinct subtypes: by how many standard errors fewer held-out patients lie "
        "between them than at either centroid. Where the two form one peak, it is about 0 or below."
    )


class Choice(BaseModel):
    n_subtypes: int
    trials: list[Trial]
    least_stability: float = Field(LEAST_STABILITY, description="No number with a lower stability is chosen.")
    clear_gap: float = Field(CLEAR_GAP, description="Unless a stable number has this gap, there are no subtypes.")
    faint_gap: float = Field(FAINT_GAP, description="Otherwise the likeliest stable number with this gap is chosen.")


def choose(encoding: Encoding, rng: np.random.Generator, progress: Progress) -> Choice:
    """Patients must come in random order."""
    patients, axes = np.arange(len(encoding.embedding)), useful_axes(encoding)
    most = min(MOST_SUBTYPES, len(patients) // (2 * _LEAST_MEMBERS))
    trials = [Trial(n_subtypes=1, gain=0, stability=1, gap=None)]
    if most < 2:
        return Choice(n_subtypes=1, trials=trials)
    halves = [some_of(encoding, patients[half::2]) for half in (0, 1)]
    readings = [read(half, axes) for half in halves]

    def fit_halves(n_subtypes: int) -> list[Mixture]:
        tick = partial(progress, (n_subtypes - 1) / most)
        return [find_mixture(half, axes, n_subtypes, QUICK, rng, tick) for half in halves]

    def labels(mixture: Mixture) -> Ints:
        return np.concatenate([mixture.judge(half).chances.argmax(axis=0) for half in readings])

    def held_out(first: Mixture, second: Mixture) -> tuple[list[Judged], float]:
        judged = [first.judge(readings[1]), second.judge(readings[0])]
        return judged, float(np.concatenate([half.log_likelihoods for half in judged]).mean())

    _, single_cloud = held_out(*fit_halves(1))
    for n_subtypes in range(2, most + 1):
        first, second = fit_halves(n_subtypes)
        by_first = labels(first)
        second = second.reordered(after_earlier(labels(second), n_subtypes, by_first)[0])
        judged, likelihood = held_out(first, second)
        stability = _least_jaccard(by_first, labels(second), n_subtypes)
        gap = _least_gap([first, second], judged)
        trials.append(Trial(n_subtypes=n_subtypes, gain=likelihood - single_cloud, stability=stability, gap=gap))
        if n_subtypes - _likeliest(trials) >= _PATIENCE:
            break
    return Choice(n_subtypes=_decide(trials), trials=trials)


def _likeliest(trials: list[Trial]) -> int:
    """A further subtype has to gain a little more than nothing."""
    return max(trials, key=lambda trial: trial.gain - 0.005 * trial.n_subtypes).n_subtypes


def _decide(trials: list[Trial]) -> int:
    gaps = {trial.n_subtypes: trial.gap or 0 for trial in trials if trial.stability >= LEAST_STABILITY}
    if max(gaps.values()) < CLEAR_GAP:
        return 1
    return _likeliest(
        [trial for trial in trials if trial.n_subtypes == 1 or gaps.get(trial.n_subtypes, 0) >= FAINT_GAP]
    )


def _least_jaccard(first: Ints, second: Ints, n_subtypes: int) -> float:
    both, *sizes = (np.bincount(labels, minlength=n_subtypes) for labels in (first[first == second], first, second))
    return float((both / np.maximum(sum(sizes) - both, 1)).min())


def _least_gap(mixtures: list[Mixture], held_out: list[Judged]) -> float:
    """Under a single peak of any shape, no window holds fewer patients than one on each side of it, but by chance."""
    nearest = [judged.chances.argmax(axis=0) for judged in held_out]
    gaps = []
    for pair in combinations(range(len(mixtures[0].shares)), 2):
        places = np.concatenate([_places(*half, *pair) for half in zip(mixtures, held_out, nearest, strict=True)])
        counts = (np.abs(places - _WINDOWS[:, None]) < _WINDOW_WIDTH / 2).sum(axis=1)
        peak, valley = counts[:2].min(), counts[2:].min()
        gaps.append((peak - valley) / np.sqrt(max(peak + valley, 1)))
    return float(min(gaps))


def _places(mixture: Mixture, judged: Judged, nearest: Ints, start: int, end: int) -> Floats:
    """Where two subtypes' members lie on the line between their centroids, by generalised least squares."""
    members = np.flatnonzero((nearest == start) | (nearest == end))
    line = mixture.centroids[end] - mixture.centroids[start]
    from_start, from_end = ((line @ judged.residuals.pulls[subtype])[members] for subtype in (start, end))
    return np.asarray(from_start / np.maximum(from_start - from_end, 1e-12))
