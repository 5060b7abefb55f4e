"""A mixture is refitted on each half of the patients, and judged on the other half."""

from typing import NamedTuple

import numpy as np

from models.arrays import Floats, Ints
from models.encoder import Encoding
from models.subtypes.mixture import Mixture
from models.subtypes.readings import some_of
from models.subtypes.sample import Sample, Tick
from models.subtypes.valleys import Valleys, find_valleys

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
