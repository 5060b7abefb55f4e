"""How far patients are from each centroid, and the thresholds at which they are flagged."""

from typing import NamedTuple

import numpy as np

from models.numerics.arrays import Floats, Ints

# Of patients like the training cohort's, this share is called out of distribution.
REMOTE_FALSE_ALARMS = 0.01
# Of those who get the right subtype, at most this share is called ambiguous.
AMBIGUOUS_FALSE_ALARMS = 0.05
# The limit is set for fewer, since an encoder is surer of the patients that it was trained on.
_AMBIGUOUS_IN_TRAINING = 0.025
_NEVER_AMBIGUOUS = 0.9


class Scores(NamedTuple):
    deviances: Floats  # (patients, subtypes), contiguous: -2 log of a subtype's probability, plus a constant; from 0 up
    squared_mahalanobis: Floats  # (patients, subtypes)

    @classmethod
    def concatenate(cls, parts: list["Scores"]) -> "Scores":
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def softened(self, softening: float) -> "Scores":
        return self._replace(deviances=self.deviances / softening)

    @property
    def distances(self) -> Floats:
        return np.sqrt(self.deviances)

    @property
    def labels(self) -> Ints:
        return np.asarray(self.distances.argmin(axis=1))

    @property
    def confidence(self) -> Floats:
        return np.asarray(self.probabilities.max(axis=1))

    @property
    def probabilities(self) -> Floats:
        odds = np.exp((self.deviances.min(axis=1, keepdims=True) - self.deviances) / 2)
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    @property
    def remoteness(self) -> Floats:
        """Shares are left out, or members of a rare subtype would seem remote for its rarity alone."""
        return np.asarray(self.squared_mahalanobis.min(axis=1))


class Thresholds(NamedTuple):
    confidence: float  # below it, a patient is ambiguous
    remoteness: float  # above it, out of distribution

    @classmethod
    def fit(cls, held_out: Scores) -> "Thresholds":
        # A confidence is the chance of being right, so weighing by it stands in for knowing who is.
        confidence = held_out.confidence
        ambiguous = np.quantile(confidence, _AMBIGUOUS_IN_TRAINING, weights=confidence, method="inverted_cdf")
        # A new patient is equally likely to take each of the n + 1 ranks among these.
        remote = np.quantile(held_out.remoteness, 1 - REMOTE_FALSE_ALARMS, method="weibull")
        return cls(min(float(ambiguous), _NEVER_AMBIGUOUS), float(remote))
