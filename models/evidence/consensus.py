"""Consensus clustering's matrix (Monti and others, 2003), by blocks of patients so that it shows nobody."""

import numpy as np

from models.evidence.robustness import Block, Consensus
from models.numerics.arrays import Floats, Ints

_MOST_PATIENTS, _BLOCKS = 2000, 40
_AMBIGUOUS = 0.1, 0.9


def find_consensus(subtypes: Ints, resampled: Ints, described: list[int], floor: int) -> Consensus | None:
    """`resampled` is (resamples, patients), under the subtypes' numbers, with -1 where a resample gave no model.

    Patients must come in random order.
    """
    patients = np.flatnonzero(np.isin(subtypes, described))[:_MOST_PATIENTS]
    resampled = resampled[(resampled >= 0).all(axis=1)][:, patients]
    subtypes = subtypes[patients]
    least = max(floor, 2)
    shown = [subtype for subtype in described if np.sum(subtypes == subtype) >= least]
    if len(shown) < 2 or not len(resampled):
        return None
    together = np.zeros((len(patients), len(patients)), np.uint8)
    for labels in resampled:
        together += labels[:, None] == labels
    order = _steadiest_first(subtypes, resampled)
    members = [order[subtypes[order] == subtype] for subtype in shown]
    size = max(least, len(patients) // _BLOCKS)
    blocks = [block for own in members for block in np.array_split(own, max(len(own) // size, 1))]
    low, high = np.array(_AMBIGUOUS) * len(resampled)
    n_ambiguous = np.count_nonzero((together > low) & (together < high))
    return Consensus(
        n_resamples=len(resampled),
        blocks=[Block(subtype=subtypes[block[0]], n_patients=len(block)) for block in blocks],
        matrix=_mean_consensus(resampled, blocks).round(2).tolist(),
        within=dict(zip(shown, _mean_consensus(resampled, members).diagonal().round(2).tolist(), strict=True)),
        ambiguous_pairs=round(n_ambiguous / (len(patients) * (len(patients) - 1)), 2),
    )


def _steadiest_first(subtypes: Ints, resampled: Ints) -> Ints:
    """Those who ever leave their subtype are grouped by where they go most."""
    visits = (resampled[..., None] == np.arange(max(resampled.max(), subtypes.max()) + 1)).sum(axis=0)
    visits[np.arange(len(subtypes)), subtypes] = 0
    departures = visits.sum(axis=1)
    return np.lexsort((departures, np.where(departures > 0, visits.argmax(axis=1), -1)))


def _mean_consensus(resampled: Ints, groups: list[Ints]) -> Floats:
    """Over the pairs of different patients, one from each of two groups."""
    n_labels = resampled.max() + 1
    counts = np.array([[np.bincount(labels[group], minlength=n_labels) for labels in resampled] for group in groups])
    sizes = np.array([len(group) for group in groups])
    together = np.einsum("ark,brk->ab", counts, counts) / len(resampled)
    return np.asarray((together - np.diag(sizes)) / (np.outer(sizes, sizes) - np.diag(sizes)))
