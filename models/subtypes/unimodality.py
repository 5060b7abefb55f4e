"""Whether fewer patients lie between two subtypes than at their centroids.

The null is one unimodal distribution, of any shape. Along a line through it, no window holds fewer patients than one
on each side of it, except by chance.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from models.numerics.arrays import Floats
from models.subtypes.mixture import Mixture, Posterior

# Windows on the line from one centroid (0) to another (1). A small subtype draws the valley towards itself.
_PEAKS = np.array([0, 1])
_VALLEYS = np.array([0.4, 0.5, 0.6])
_WIDTH = 1 / 3
_DETOUR = 1.3  # in squared distances, by way of a third centroid: 1 is a right angle, and 2 an equilateral triangle
_DISTINCT = 0.85  # neighbours that overlap less than this have a valley between them


class Valleys(NamedTuple):
    """The fields are described in `model_selection.Trial`."""

    gap: float
    overlap: float
    groups: int


def find_valleys(mixtures: list[Mixture], held_out: list[Posterior]) -> Valleys:
    """Pools several fits of the same two or more subtypes, each with patients that it was not fitted to."""
    depths, overlaps = {}, {}
    for pair in _neighbours(mixtures[0], held_out[0]):
        positions = np.concatenate([_project(*fit, *pair) for fit in zip(mixtures, held_out, strict=True)])
        peak, valley = _min_count(positions, _PEAKS), _min_count(positions, _VALLEYS)
        depths[pair] = (peak - valley) / np.sqrt(max(peak + valley, 1))
        overlaps[pair] = (valley + 1) / (peak + 1)
    n_subtypes = len(mixtures[0].shares)
    gap = _single_linkage(depths, n_subtypes).max()
    merged_at = -_single_linkage({pair: -overlap for pair, overlap in overlaps.items()}, n_subtypes)
    return Valleys(float(gap), max(overlaps.values()), groups=1 + int(np.count_nonzero(merged_at < _DISTINCT)))


def _min_count(positions: Floats, windows: Floats) -> int:
    return int((np.abs(positions - windows[:, None]) < _WIDTH / 2).sum(axis=1).min())


def _neighbours(mixture: Mixture, posterior: Posterior) -> list[tuple[int, int]]:
    """Pairs with no third centroid so near the way between them that their tube would be all but empty.

    Only a centroid that is nearer to both can part a pair, so the pairs link all the subtypes.
    """
    differences = mixture.centroids[:, None] - mixture.centroids
    squared = ((differences @ posterior.mahalanobis.mean_precision) * differences).sum(axis=2)
    squared = np.maximum(squared, squared.T)  # or rounding could let a centroid part its own pair

    def parted(i: int, j: int) -> bool:
        nearer = np.maximum(squared[i], squared[j]) < squared[i, j]
        return bool((nearer & (squared[i] + squared[j] < _DETOUR * squared[i, j])).any())

    return [pair for pair in combinations(range(len(squared)), 2) if not parted(*pair)]


def _project(mixture: Mixture, posterior: Posterior, start: int, end: int) -> Floats:
    """Where the patients in a tube around the line between two centroids lie along it, by generalised least squares.

    The two subtypes' own members would not do: other subtypes pinch them at the middle, which looks like a valley.
    So each patient is slid to the middle, and is in the tube if no other centroid is nearer there.
    """
    squared, scaled_residuals, _, _ = posterior.mahalanobis
    along = (mixture.centroids[end] - mixture.centroids[start]) @ scaled_residuals  # (subtypes, patients)
    positions = along[start] / np.maximum(along[start] - along[end], 1e-100)
    nearest = (squared + (1 - 2 * positions) * along).argmin(axis=0)
    return np.asarray(positions[(nearest == start) | (nearest == end)])


def _single_linkage(edges: dict[tuple[int, int], float], n_subtypes: int) -> Floats:
    """The heights of the merges. The edges link all subtypes, so other pairs can take the greatest height."""
    from scipy.cluster.hierarchy import linkage  # slow to import, and lookups do not need it

    highest = max(edges.values())
    return np.asarray(linkage([edges.get(pair, highest) for pair in combinations(range(n_subtypes), 2)])[:, 2])
