"""Where the flags begin, set on patients that the centroids were not fitted to."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from models.encoder import Encoding
from models.subtypes.deconvolution import some_of
from models.subtypes.measured import Measured

# Of patients like the training cohort's, this share is called out of distribution.
REMOTE_FALSE_ALARMS = 0.01
# Of those who get the right subtype, at most this share is called ambiguous.
AMBIGUOUS_FALSE_ALARMS = 0.05
_NEVER_AMBIGUOUS = 0.9
_FOLDS = 5
_MOST_PATIENTS = 10_000


class Limits(NamedTuple):
    confidence: float  # below it, a patient is ambiguous
    remoteness: float  # above it, out of distribution


def find_limits(encoding: Encoding, refit_and_measure: Callable[[Encoding, Encoding], Measured]) -> Limits:
    """Patients must come in random order. The callable refits on its first argument, and measures its second."""
    patients = np.arange(min(len(encoding.embedding), _MOST_PATIENTS))
    folds = np.array_split(patients, min(_FOLDS, len(patients)))
    others = [np.delete(patients, fold) if len(folds) > 1 else fold for fold in folds]
    measured = [
        refit_and_measure(some_of(encoding, fitted), some_of(encoding, fold))
        for fitted, fold in zip(others, folds, strict=True)
    ]
    held_out = Measured.join(measured)

    # A confidence is the chance of being right, so weighing by it stands in for knowing who is.
    confidence = held_out.confidence
    doubtful = np.quantile(confidence, AMBIGUOUS_FALSE_ALARMS, weights=confidence, method="inverted_cdf")
    # A new patient is equally likely to take each of the n + 1 ranks among these.
    remote = np.quantile(held_out.remoteness, 1 - REMOTE_FALSE_ALARMS, method="weibull")
    return Limits(min(float(doubtful), _NEVER_AMBIGUOUS), float(remote))
