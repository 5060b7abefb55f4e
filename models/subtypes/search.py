"""The search for a mixture: many short climbs from k-means starts, and longer ones from the best."""

import numpy as np

from models.arrays import Ints
from models.encoder import Encoding
from models.subtypes.mixture import Mixture
from models.subtypes.readings import some_of
from models.subtypes.sample import Climbed, Sample, Tick, useful_axes
from models.subtypes.spheres import kmeans

_MOST_PATIENTS = 3000
# Small cohorts have more local optima, and starts cost them less.
_PATIENTS_IN_ALL_STARTS, _FEWEST_STARTS, _MOST_STARTS = 12_000, 4, 24
_SHORT_CLIMB, _LONG_CLIMB, _LAST_CLIMB = 6, 50, 10
# Where the likelihood is this flat, climbing on drifts towards quirks of single columns.
_FLAT = 1e-3
_WEIGHT_OF_EXPLAINED = 1.5
_LEAST_SHARE_OF_GAIN = 0.25


def find_mixture(encoding: Encoding, n_subtypes: int, rng: np.random.Generator, tick: Tick) -> Mixture:
    axes, patients = useful_axes(encoding), len(encoding.embedding)
    starts = int(np.clip(_PATIENTS_IN_ALL_STARTS // patients, _FEWEST_STARTS, _MOST_STARTS))
    found = Search(encoding, axes, tick).best(n_subtypes, starts, rng)
    return Sample(encoding, axes, tick).finish(found, _LAST_CLIMB if patients > _MOST_PATIENTS else 0)


class Search:
    """Patients must come in random order, as the first ones stand for all."""

    def __init__(self, encoding: Encoding, axes: Ints, tick: Tick) -> None:
        patients = np.arange(min(len(encoding.embedding), _MOST_PATIENTS))
        self.sample = Sample(some_of(encoding, patients), axes, tick)
        self.single_cloud = self.sample.climb(self.sample.start(0 * patients, 1), _LONG_CLIMB)

    def best(self, n_subtypes: int, starts: int, rng: np.random.Generator) -> Mixture:
        """`starts` is their number in each of the sample's views."""
        if n_subtypes == 1:
            return self.single_cloud.mixture
        sample, by_view = self.sample, []
        for view in sample.views():
            labellings = (kmeans(view, n_subtypes, rng) for _ in range(starts))
            by_view.append([sample.climb(sample.start(labels, n_subtypes), _SHORT_CLIMB) for labels in labellings])
        promising = [max(tried, key=_merit) for tried in by_view]
        likeliest = max((climbed for tried in by_view for climbed in tried), key=lambda climbed: climbed.likelihood)
        promising += [likeliest] if all(likeliest is not climbed for climbed in promising) else []
        finalists = [sample.climb(climbed.mixture, _LONG_CLIMB, _FLAT) for climbed in promising]

        # Slices of a strong trait explain much, but are hardly likelier than a single cloud.
        top = max(climbed.likelihood for climbed in finalists)
        least = top - (1 - _LEAST_SHARE_OF_GAIN) * abs(top - self.single_cloud.likelihood)
        return max((climbed for climbed in finalists if climbed.likelihood >= least), key=_merit).mixture


def _merit(climbed: Climbed) -> float:
    """Likelihood alone would prefer a sharp split on one yes-or-no column to a soft one that runs through many."""
    return climbed.likelihood + _WEIGHT_OF_EXPLAINED * climbed.explained
