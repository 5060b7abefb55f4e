"""Aalen and Johansen's cumulative incidence and the restricted mean, with each patient's influence on them.

Without competing events the incidence is one minus Kaplan and Meier's estimate. The libraries give no influences,
which a survey's variance needs.
"""

from typing import NamedTuple

import numpy as np

from models.numerics.arrays import Bools, Floats
from models.outcomes.follow_up import FollowUp, RiskSets


class Linearised(NamedTuple):
    value: float
    influence: Floats  # (patients)


class Incidence:
    """Up to a horizon."""

    def __init__(self, follow_up: FollowUp, weights: Floats, horizon: float) -> None:
        self._follow_up, self._weights, self._horizon = follow_up, weights, horizon
        self._ended = (follow_up.events | follow_up.competing) & (follow_up.times <= horizon)
        self.moments = np.unique(follow_up.times[self._ended])
        self._risk_sets = RiskSets(follow_up, self.moments)
        self._at_risk = self._risk_sets.over_patients(weights[:, None])[:, 0]
        self._staying = (1 - self._hazards(self._ended)).clip(1e-300)
        self._event_free = np.append(1, np.cumprod(self._staying))  # before each moment, and after the last

    def curve(self, times: Floats) -> Floats:
        return self._risks(self._follow_up.events)[np.searchsorted(self.moments, times, side="right")]

    def risk(self, cause: Bools) -> Linearised:
        risks = self._risks(cause)
        direct = self._influence(cause, self._event_free[:-1])
        return Linearised(risks[-1], direct - self._influence(self._ended, (risks[-1] - risks[1:]) / self._staying))

    def restricted_mean(self, start: float) -> Linearised:
        areas = np.cumsum(self._event_free * np.diff(self.moments, prepend=start, append=self._horizon))
        return Linearised(areas[-1], -self._influence(self._ended, (areas[-1] - areas[:-1]) / self._staying))

    def _risks(self, cause: Bools) -> Floats:
        return np.append(0, np.cumsum(self._event_free[:-1] * self._hazards(cause)))

    def _hazards(self, cause: Bools) -> Floats:
        ended = cause & self._ended
        moments = np.searchsorted(self.moments, self._follow_up.times[ended])
        return np.asarray(np.bincount(moments, self._weights[ended], len(self.moments)) / self._at_risk)

    def _influence(self, cause: Bools, gradients: Floats) -> Floats:
        """On an estimate that has these gradients in the cause's hazards."""
        each, ended = gradients / self._at_risk, cause & self._ended
        influence = -self._risk_sets.over_moments((each * self._hazards(cause))[:, None])[:, 0]
        influence[ended] += each[np.searchsorted(self.moments, self._follow_up.times[ended])]
        return np.asarray(self._weights * influence)
