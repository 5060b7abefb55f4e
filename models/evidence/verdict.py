"""Whether the subtypes come back in other samples, and whether one cloud of patients would explain them."""

import numpy as np

from models.arrays import Floats, Ints
from models.encoder import Encoding, Progress
from models.errors import ModelError
from models.evidence.findings import Check, Null, Verdict
from models.params import Clustering
from models.subtypes.choice import LEAST_GAP, MOST_OVERLAP
from models.subtypes.readings import some_of
from models.subtypes.search import Sample, useful_axes
from models.subtypes.subtypes import Subtypes
from models.subtypes.valleys import find_valleys

RESAMPLES = 10
# Hennig's (2007) marks for a mean Jaccard index: a stable cluster, and one that dissolves.
STABLE, DISSOLVED = 0.75, 0.5
SUGGESTIVE_GAP = 2.0

_MOST_REFITTED = 3000
_REFIT_STEPS = 15
_VERDICTS: tuple[Verdict, ...] = ("none", "weak", "supported")


def stability(
    encoding: Encoding, labels: Ints, n_subtypes: int, clustering: Clustering, seed: int, progress: Progress
) -> Floats:
    """Each subtype's mean Jaccard index with its match, when a bootstrap sample is clustered from scratch."""
    indices, rng = np.zeros((RESAMPLES, n_subtypes)), np.random.default_rng(seed)
    for number, own in enumerate(indices):
        drawn = rng.integers(len(labels), size=min(len(labels), _MOST_REFITTED))
        try:
            refitted = Subtypes.fit(
                some_of(encoding, drawn),
                n_subtypes,
                clustering,
                int(rng.integers(2**32)),
                lambda _, done=number / RESAMPLES: progress(done),  # type: ignore[misc]
                earlier=labels[drawn],
            )
        except ModelError:  # the sample does not hold that many groups, so none of them came back
            continue
        own[:] = jaccard(labels, refitted.assign(encoding).subtype, n_subtypes)
    return np.asarray(indices.mean(axis=0))


def jaccard(first: Ints, second: Ints, n_subtypes: int) -> Floats:
    both, *sizes = (np.bincount(labels, minlength=n_subtypes) for labels in (first[first == second], first, second))
    return np.asarray(both / np.maximum(sizes[0] + sizes[1] - both, 1))


def against_one_cloud(encoding: Encoding, labels: Ints, progress: Progress) -> Null | None:
    """The subtypes are refitted to each half of the patients, and valleys are sought in the other half.

    Patients must come in random order.
    """
    present, labels = np.unique(labels, return_inverse=True)
    if len(present) < 2 or len(labels) < 4:
        return None
    axes, patients = useful_axes(encoding), np.arange(len(labels))
    start = Sample(encoding, axes, lambda: progress(0)).start(labels, len(present))
    halves = [Sample(some_of(encoding, patients[half::2]), axes, lambda: progress(0.5)) for half in (0, 1)]
    mixtures = [half.climb(start, _REFIT_STEPS).mixture for half in halves]
    held_out = [mixture.judge(half.readings) for mixture, half in zip(mixtures, halves[::-1], strict=True)]
    return Null(**find_valleys(mixtures, held_out)._asdict())


def decide(stabilities: list[float], null: Null | None, checks: list[Check]) -> Verdict:
    if null is None or null.gap < SUGGESTIVE_GAP or max(stabilities) < DISSOLVED:
        return "none"
    sound = null.gap >= LEAST_GAP and null.overlap <= MOST_OVERLAP and min(stabilities) >= STABLE
    return _VERDICTS[1 + sound - any(check.found for check in checks)]
