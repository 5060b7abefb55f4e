"""Whether the subtypes come back in other samples, and whether one cloud of patients, or a continuum, explains them."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from models.encoder import Encoding, Progress, part_of
from models.errors import ModelError
from models.evidence.findings import ArtefactCheck, NullTest, Verdict
from models.evidence.variables import Variable
from models.model import Model, Prepared
from models.numerics.arrays import Ints
from models.params import Clustering, MethodParams, Spread
from models.subtypes.em import Sample, informative_axes
from models.subtypes.mixture import Mixture
from models.subtypes.model_selection import LEAST_GAP, MOST_OVERLAP, SUGGESTIVE_GAP, SplitHalf, split_in_halves
from models.subtypes.pattern import find_pattern
from models.subtypes.subtypes import Subtypes

RESAMPLES = 12
# For a mean Jaccard index: a stable subtype, and one that dissolves.
STABLE, DISSOLVED = 0.75, 0.5

_MOST_REFITTED = 3000
_RETRAINED_SHARE = 0.9
_LEAST_COLUMNS = 2  # worth of variance: one measure that was recorded twice is no pattern
_LEAST_EXPLAINED = 0.25


def resample(
    encoding: Encoding,
    labels: Ints,
    n_subtypes: int,
    clustering: Clustering,
    spread: Spread,
    seed: list[int],
    progress: Progress,
) -> Ints:
    """Each patient's subtype, under the model's numbers, when one bootstrap sample is clustered from scratch."""
    rng = np.random.default_rng(seed)
    drawn = rng.integers(len(labels), size=min(len(labels), _MOST_REFITTED))
    own_seed = int(rng.integers(2**32))
    try:
        refitted = Subtypes.fit(
            encoding.take(drawn), n_subtypes, clustering, own_seed, progress, labels[drawn], spread, calibrated=False
        )
    except ModelError:  # the sample does not hold that many groups, so none of them came back
        return np.full(len(labels), -1)
    return refitted.assign(encoding).subtype


def is_retrained(model: Model) -> bool:
    """An encoder that was trained on targets is kept, since the report's patients come without them."""
    is_divided = model.subtypes is not None and len(model.subtypes.centroids) > 1
    return is_divided and (model.view is not None or not model.encoder.targets)


def retrain(
    model: Model, prepared: Prepared, labels: Ints, params: MethodParams, seed: int, progress: Progress
) -> Ints:
    """As `resample`, when the encoder or the view is fitted anew too, from another seed.

    Patients must come in random order, as the last tenth of them is left out.
    """
    assert model.subtypes
    n_subtypes = len(model.subtypes.centroids)
    params = params.model_copy(update={"view": model.view_name, "spread": model.subtypes.spread})
    seen = np.arange(round(_RETRAINED_SHARE * len(labels)))
    training = prepared.take(seen)
    try:
        if model.view is None:
            encoder = type(model.encoder).fit(training.scaled.inputs, (), params, seed, part_of(progress, 0, 2))
            model = replace(model, encoder=encoder)
        model, located = model.cluster(training, n_subtypes, params, seed, part_of(progress, 1, 2), labels[seen])
    except ModelError:  # the sample does not hold that many groups
        return np.full(len(labels), -1)
    return model.classify(prepared, located).subtype


def compare_with_null(subtypes: Subtypes, encoding: Encoding, labels: Ints, progress: Progress) -> NullTest | None:
    """The subtypes are refitted to each half of the patients, and valleys are sought in the other half.

    Patients must come in random order.
    """
    n_subtypes = len(subtypes.centroids)
    if n_subtypes < 2 or len(labels) < 4:
        return None
    tick = partial(progress, 0)
    start = subtypes.geometry
    if not isinstance(start, Mixture):
        start = Sample(encoding, informative_axes(encoding), tick).initial_mixture(labels, n_subtypes)
    return NullTest(**SplitHalf.fit(split_in_halves(encoding, start.axes, tick), start).valleys._asdict())


def decide(
    stabilities: list[float], null: NullTest | None, checks: list[ArtefactCheck], restated: list[str], continuum: bool
) -> Verdict:
    if null is None or restated or max(stabilities) < DISSOLVED or (null.gap < SUGGESTIVE_GAP and not continuum):
        return "none"
    sound = null.gap >= LEAST_GAP and null.overlap <= MOST_OVERLAP and min(stabilities) >= STABLE
    if any(check.found for check in checks):
        return "weak" if sound else "none"
    return "supported" if sound else "weak"


def is_continuum(columns: Iterable[Variable], labels: Ints, seed: int) -> bool:
    """Whether the groups are grades of something real, such as severity, and not cuts of noise.

    Several columns must vary together, far more than when each is shuffled, and the groups must differ in that.
    """
    values = [one.values for one in columns if one.kind != "level"]
    pattern = find_pattern(np.column_stack(values), seed) if values else None
    if pattern is None or pattern.strength <= _LEAST_COLUMNS:
        return False
    explained = (np.bincount(labels, pattern.scores) ** 2 / np.bincount(labels).clip(1)).sum()
    return bool(explained >= _LEAST_EXPLAINED)
