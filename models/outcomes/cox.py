"""Cox's model with Efron's ties, late entry and weights of either sign, and the test of proportional hazards.

statsmodels takes no weights here, and lifelines no negative ones.
"""

import numpy as np

from models.numerics.arrays import Floats, Ints, owners, starts_of
from models.outcomes.estimation import Fit, solve, wald_test
from models.outcomes.follow_up import FollowUp, RiskSets
from models.outcomes.sampling import Sampling, sum_by

# Negative weights can all but cancel a small risk set. Its events are then passed over, which biases nothing, since
# the choice rests only on who was at risk.
_LEAST_NET_SHARE, _MOST_PASSED_OVER = 0.1, 0.2


class Cox:
    """`follow_up` is by patient. A patient may have several rows of `design`, one for each subtype."""

    def __init__(self, follow_up: FollowUp, design: Floats, patients: Ints, weights: Floats) -> None:
        self._design, self._patients, self._weights = design - design.mean(axis=0), patients, weights
        moments, self._n_tied = np.unique(follow_up.times[follow_up.events], return_counts=True)
        self._n_at_risk = follow_up.n_at_risk(moments)
        rows = follow_up.take(patients)
        self._risk_sets = RiskSets(rows, moments)
        self._ended = np.flatnonzero(rows.events)
        self._ended_at = np.searchsorted(moments, rows.times[self._ended])
        # Efron lets those who are tied leave the risk set by equal parts, in as many turns as there are of them.
        starts = starts_of(self._n_tied)
        self._moment_of_turn = owners(starts)
        self._gone = (np.arange(starts[-1]) - starts[self._moment_of_turn]) / self._n_tied[self._moment_of_turn]
        self._counted = np.ones(len(moments), bool)

    def fit(self, sampling: Sampling, robust: bool) -> Fit | None:
        fit = solve(self._equations, self._design.shape[1], self._patients, sampling, robust)
        return fit if self._n_tied[~self._counted].sum() <= _MOST_PASSED_OVER * self._n_tied.sum() else None

    def test_proportional(self, fit: Fit, columns: Ints, sampling: Sampling, robust: bool) -> float | None:
        """Grambsch and Therneau's score test that these columns' effects do not drift on the Kaplan-Meier scale."""
        columns = columns[[fit.determines(one) for one in np.eye(len(fit.coefficients))[columns]]]
        clock = np.append(1, np.cumprod(1 - self._n_tied / self._n_at_risk)[:-1])
        clock -= np.average(clock, weights=self._n_tied)
        scores, _ = self._equations(fit.coefficients)
        drifts, shared = self._equations(fit.coefficients, clock)
        explained = fit.inverse_information @ shared
        efficient = drifts - scores @ explained
        if robust:
            covariance = sampling.covariance(sum_by(self._patients, efficient, len(sampling.weights)))
        else:
            covariance = self._equations(fit.coefficients, clock**2)[1] - shared @ explained
        return wald_test(efficient.sum(axis=0)[columns], covariance[np.ix_(columns, columns)], fit.freedom)

    def _equations(self, coefficients: Floats, emphasis: Floats | float = 1.0) -> tuple[Floats, Floats]:
        """Score residuals and the information, with each moment multiplied by its `emphasis`."""
        design, ended, turns = self._design, self._ended, self._moment_of_turn
        logs = design @ coefficients
        hazards = (self._weights * np.exp(logs - logs.max()))[:, None]
        sums = self._at_risk_in_each_turn(np.hstack([hazards, np.abs(hazards), hazards * design]))
        self._counted[turns[sums[:, 0] <= _LEAST_NET_SHARE * np.abs(sums[:, 1])]] = False
        totals = np.where(self._counted[turns], sums[:, 0], 1)[:, None]
        means = sums[:, 2:] / totals  # (turns, columns)

        emphases = (emphasis * self._counted)[:, None]
        per_turn = (emphases * self._by_moment(self._weights[:, None]) / self._n_tied[:, None])[turns]
        exposure = hazards * self._over_turns_at_risk(per_turn / totals)
        scores = hazards * self._over_turns_at_risk(per_turn / totals * means) - exposure * design
        expected = sum_by(turns, means, len(self._n_tied)) / self._n_tied[:, None]
        surprises = emphases[self._ended_at] * (design[ended] - expected[self._ended_at])
        scores[ended] += self._weights[ended, None] * surprises
        return scores, (exposure * design).T @ design - (per_turn * means).T @ means

    def _by_moment(self, values: Floats) -> Floats:
        """Summed over the rows that had the event then."""
        return sum_by(self._ended_at, values[self._ended], len(self._n_tied))

    def _at_risk_in_each_turn(self, values: Floats) -> Floats:
        turns = self._moment_of_turn
        return self._risk_sets.over_patients(values)[turns] - self._gone[:, None] * self._by_moment(values)[turns]

    def _over_turns_at_risk(self, values: Floats) -> Floats:
        turns, n_moments = self._moment_of_turn, len(self._n_tied)
        sums = self._risk_sets.over_moments(sum_by(turns, values, n_moments))
        sums[self._ended] -= sum_by(turns, self._gone[:, None] * values, n_moments)[self._ended_at]
        return sums
