"""Whether fewer patients lie between two subtypes than at their centroids.

The null is one cloud with a single peak, of any shape. Along a line through such a cloud, no window holds fewer
patients than one on each side of it, except by chance.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from models.numerics.arrays import Floats
from models.subtypes.mixture import Judged, Mixture

# Windows on the line from one centroid (0) to another (1). A small subtype draws the valley towards itself.
_PEAKS = np.array([0, 1])
_VALLEYS = np.array([0.4, 0.5, 0.6])
_WIDTH = 1 / 3
_DETOUR = 1.3  # in squared distances, by way of a third centroid: 1 is a right angle, and 2 an equilateral triangle
_DISTINCT = 0.85  # neighbours that overlap less than this have a valley between them


class Valleys(NamedTuple):
    """The fields are described in `choice.Trial`."""

    gap: float
    overlap: float
    groups: int


def find_valleys(mixtures: list[Mixture], held_out: list[Judged]) -> Valleys:
    """Pools several fits of the same subtypes, each with patients that it was not fitted to."""
    depths, overlaps = {}, {}
    for pair in _neighbours(mixtures[0], held_out[0]):
        places = np.concatenate([_places(*fit, *pair) for fit in zip(mixtures, held_out, strict=True)])
        peak, valley = _fewest(places, _PEAKS), _fewest(places, _VALLEYS)
        depths[pair] = (peak - valley) / np.sqrt(max(peak + valley, 1))
        overlaps[pair] = (valley + 1) / (peak + 1)
    n_subtypes = len(mixtures[0].shares)
    joins = _joins({pair: -overlap for pair, overlap in overlaps.items()}, n_subtypes)
    groups = 1 + sum(-join < _DISTINCT for join in joins)
    return Valleys(max(_joins(depths, n_subtypes), default=0), max(overlaps.values(), default=0), groups)


def _fewest(places: Floats, windows: Floats) -> int:
    return int((np.abs(places - windows[:, None]) < _WIDTH / 2).sum(axis=1).min())


def _neighbours(mixture: Mixture, judged: Judged) -> list[tuple[int, int]]:
    """Pairs with no third centroid so near the way between them that their tube would be all but empty.

    Only a centroid that is nearer to both can part a pair, so the pairs link all the subtypes.
    """
    offsets = mixture.centroids[:, None] - mixture.centroids
    squares = ((offsets @ judged.residuals.precisions.mean(axis=2)) * offsets).sum(axis=2)
    squares = np.maximum(squares, squares.T)  # or rounding could let a centroid part its own pair

    def parted(i: int, j: int) -> bool:
        nearer = np.maximum(squares[i], squares[j]) < squares[i, j]
        return bool((nearer & (squares[i] + squares[j] < _DETOUR * squares[i, j])).any())

    return [pair for pair in combinations(range(len(squares)), 2) if not parted(*pair)]


def _places(mixture: Mixture, judged: Judged, start: int, end: int) -> Floats:
    """Where the patients in a tube around the line between two centroids lie along it, by generalised least squares.

    The two subtypes' own members would not do: other subtypes pinch them at the middle, which looks like a valley.
    So each patient is slid to the middle, and is in the tube if no other centroid is nearer there.
    """
    squares, pulls, _, _ = judged.residuals
    along = (mixture.centroids[end] - mixture.centroids[start]) @ pulls  # (subtypes, patients)
    places = along[start] / np.maximum(along[start] - along[end], 1e-100)
    nearest = (squares + (1 - 2 * places) * along).argmin(axis=0)
    return np.asarray(places[(nearest == start) | (nearest == end)])


def _joins(depths: dict[tuple[int, int], float], n_subtypes: int) -> list[float]:
    """The valleys that are crossed when neighbours are joined across the shallowest first, until all are one."""
    groups, crossed = np.arange(n_subtypes), []
    for (i, j), depth in sorted(depths.items(), key=lambda item: item[1]):
        if groups[i] != groups[j]:
            groups[groups == groups[j]] = groups[i]
            crossed.append(float(depth))
    return crossed
