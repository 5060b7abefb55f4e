"""Entropy, mean posterior probabilities and the classification table, for each number of subtypes."""

from collections.abc import Iterable

import numpy as np
from scipy.special import entr

from models.encoder import Encoding
from models.evidence.robustness import Certainty
from models.evidence.suppression import count_range
from models.numerics.arrays import Floats
from models.subtypes.em import MultiStart, Tick, informative_axes
from models.subtypes.mixture import Mixture, fit_temperature
from models.subtypes.subtypes import Subtypes
from models.subtypes.unequal import UnequalMixture, fit_unequal

MOST_FITTED = 1500
_STARTS = 2


def classify(probabilities: Floats, floor: int) -> Certainty:
    """`probabilities` are (patients, subtypes), of which there are two or more."""
    n_patients, n_subtypes = probabilities.shape
    labels = probabilities.argmax(axis=1)
    sizes = np.bincount(labels, minlength=n_subtypes).tolist()
    return Certainty(
        n_subtypes=n_subtypes,
        n_patients=n_patients,
        entropy=round(1 - float(entr(probabilities).sum()) / (n_patients * np.log(n_subtypes)), 2),
        mean_probability=round(float(probabilities.max(axis=1).mean()), 2),
        smallest=count_range(0, floor - 1) if min(sizes) < floor else count_range(min(sizes), min(sizes)),
        sizes=sizes if min(sizes) >= floor else None,
        table=[
            probabilities[labels == subtype].mean(axis=0).round(2).tolist() if size >= floor else None
            for subtype, size in enumerate(sizes)
        ],
    )


def classify_by_number(
    subtypes: Subtypes, encoding: Encoding, numbers: Iterable[int], seed: int, floor: int, tick: Tick
) -> list[Certainty]:
    """The model's own number gets the model's answers. Any other is a new mixture, with its largest subtype first.

    Each is softened as the model is, so that they compare. Patients must come in random order.
    """
    search = MultiStart(encoding.take(slice(MOST_FITTED)), informative_axes(encoding), tick)
    rng = np.random.default_rng(seed)
    own_number = len(subtypes.centroids)
    found = []
    for number in sorted({own_number, *numbers} - {1}):
        geometry = subtypes.geometry if number == own_number else _fit(search, number, subtypes.spread == "own", rng)
        scores = geometry.score(encoding).softened(subtypes.softening)
        largest_first = np.argsort(-np.bincount(scores.labels, minlength=number), kind="stable")
        found.append(classify(scores.probabilities[:, slice(None) if number == own_number else largest_first], floor))
    return found


def _fit(search: MultiStart, n_subtypes: int, own_spreads: bool, rng: np.random.Generator) -> Mixture | UnequalMixture:
    shared = search.fit(n_subtypes, _STARTS, rng)
    if own_spreads:
        return fit_unequal(search.sample, UnequalMixture.of(shared)).mixture
    return fit_temperature(search.sample.y, shared)
