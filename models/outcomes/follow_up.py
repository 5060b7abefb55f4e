"""Who was at risk when."""

from typing import NamedTuple

import numpy as np

from models.numerics.arrays import Bools, Floats, Ints
from models.outcomes.sampling import sum_by


class FollowUp(NamedTuple):
    """A patient is at risk after their entry, up to and including their time."""

    entries: Floats  # -inf for one who is at risk from the start
    times: Floats
    events: Bools
    competing: Bools

    def take(self, patients: Ints | Bools) -> "FollowUp":
        return FollowUp(self.entries[patients], self.times[patients], self.events[patients], self.competing[patients])

    def of_competing(self) -> "FollowUp":
        return FollowUp(self.entries, self.times, self.competing, self.events)

    def n_at_risk(self, moments: Floats) -> Ints:
        return np.searchsorted(np.sort(self.entries), moments) - np.searchsorted(np.sort(self.times), moments)


class RiskSets:
    """Sums over the patients at risk at each of some moments, and over the moments at which a patient is at risk."""

    def __init__(self, follow_up: FollowUp, moments: Floats) -> None:
        self._n_moments = len(moments)
        self._firsts = np.searchsorted(moments, follow_up.entries, side="right")
        self._ends = np.searchsorted(moments, follow_up.times, side="right")

    def over_patients(self, values: Floats) -> Floats:
        """(moments, columns). It adds from the end, so that the last, small sums lose no digits."""
        size = self._n_moments + 1
        changes = sum_by(self._ends, values, size) - sum_by(self._firsts, values, size)
        return np.cumsum(changes[::-1], axis=0)[::-1][1:]

    def over_moments(self, values: Floats) -> Floats:
        """(patients, columns)"""
        running = np.vstack([np.zeros(values.shape[1]), np.cumsum(values, axis=0)])
        return np.asarray(running[self._ends] - running[self._firsts])
