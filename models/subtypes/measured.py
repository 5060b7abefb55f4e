"""How far patients are from each centroid, and what follows from that."""

from typing import NamedTuple

import numpy as np

from models.numerics.arrays import Floats, Ints


class Measured(NamedTuple):
    costs: Floats  # (patients, subtypes), contiguous: -2 log of each subtype's probability, plus a constant; at least 0
    squares: Floats  # (patients, subtypes): squared distances in units of the spread, whatever the subtypes' shares

    @classmethod
    def join(cls, parts: list["Measured"]) -> "Measured":
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    @property
    def distances(self) -> Floats:
        return np.sqrt(self.costs)

    @property
    def nearest(self) -> Ints:
        return np.asarray(self.distances.argmin(axis=1))

    @property
    def confidence(self) -> Floats:
        return np.asarray(1 / np.exp((self.costs.min(axis=1, keepdims=True) - self.costs) / 2).sum(axis=1))

    @property
    def remoteness(self) -> Floats:
        """Shares are left out, or members of a rare subtype would seem remote for its rarity alone."""
        return np.asarray(self.squares.min(axis=1))
