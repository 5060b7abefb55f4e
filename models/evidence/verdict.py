"""Whether the subtypes come back in other samples, and whether one cloud of patients would explain them."""

from functools import partial

import numpy as np

from models.encoder import Encoding, Progress
from models.errors import ModelError
from models.evidence.findings import ArtefactCheck, NullTest, Verdict
from models.numerics.arrays import Floats, Ints
from models.params import Clustering
from models.subtypes.em import Sample, informative_axes
from models.subtypes.mixture import Mixture
from models.subtypes.model_selection import LEAST_GAP, MOST_OVERLAP, SplitHalf, jaccard, split_in_halves
from models.subtypes.subtypes import Subtypes

RESAMPLES = 12
# For a mean Jaccard index: a stable subtype, and one that dissolves.
STABLE, DISSOLVED = 0.75, 0.5
SUGGESTIVE_GAP = 2.0

_MOST_REFITTED = 3000
_VERDICTS: tuple[Verdict, ...] = ("none", "weak", "supported")


def resample(
    encoding: Encoding, labels: Ints, n_subtypes: int, clustering: Clustering, seed: list[int], progress: Progress
) -> Floats:
    """Each subtype's Jaccard index with its match, when one bootstrap sample is clustered from scratch."""
    rng = np.random.default_rng(seed)
    drawn, own_seed = rng.integers(len(labels), size=min(len(labels), _MOST_REFITTED)), int(rng.integers(2**32))
    try:
        refitted = Subtypes.fit(encoding.take(drawn), n_subtypes, clustering, own_seed, progress, labels[drawn])
    except ModelError:  # the sample does not hold that many groups, so none of them came back
        return np.zeros(n_subtypes)
    return jaccard(labels, refitted.assign(encoding).subtype, n_subtypes)


def compare_with_null(subtypes: Subtypes, encoding: Encoding, labels: Ints, progress: Progress) -> NullTest | None:
    """The subtypes are refitted to each half of the patients, and valleys are sought in the other half.

    Patients must come in random order.
    """
    n_subtypes, start, tick = len(subtypes.centroids), subtypes.geometry, partial(progress, 0)
    if n_subtypes < 2 or len(labels) < 4:
        return None
    if not isinstance(start, Mixture):
        start = Sample(encoding, informative_axes(encoding), tick).initial_mixture(labels, n_subtypes)
    return NullTest(**SplitHalf.fit(split_in_halves(encoding, start.axes, tick), start).valleys._asdict())


def decide(
    stabilities: list[float], null: NullTest | None, checks: list[ArtefactCheck], restated: list[str], grades: bool
) -> Verdict:
    if null is None or restated or max(stabilities) < DISSOLVED or (null.gap < SUGGESTIVE_GAP and not grades):
        return "none"
    sound = null.gap >= LEAST_GAP and null.overlap <= MOST_OVERLAP and min(stabilities) >= STABLE
    return _VERDICTS[1 + sound - any(check.found for check in checks)]
