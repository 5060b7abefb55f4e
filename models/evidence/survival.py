"""Time to an event, by subtype: Kaplan-Meier curves, the log-rank test and hazard ratios."""

from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.optimize import minimize
from scipy.special import softmax

from models.evidence.findings import Curve, SubtypeSurvival, SurvivalComparison
from models.evidence.statistics import Z
from models.evidence.suppression import suppress_count, suppress_parts
from models.numerics.arrays import Bools, Floats, Ints, owners, starts_of

_MOST_STEPS = 500
_LARGEST_ERROR = 10  # of a log hazard ratio; beyond it, the subtypes' events do not overlap in time


class RiskTable(NamedTuple):
    """At each time that has an event."""

    times: Floats
    at_risk: Ints  # (times, groups)
    events: Ints  # (times, groups)

    @staticmethod
    def of(times: Floats, ended: Bools, labels: Ints, groups: list[int]) -> "RiskTable":
        moments = np.unique(times[ended & np.isin(labels, groups)])
        at_risk = [_from_then(times[labels == k], moments) for k in groups]
        events = [-np.diff(_from_then(times[ended & (labels == k)], moments), append=0) for k in groups]
        return RiskTable(moments, np.stack(at_risk, axis=1), np.stack(events, axis=1))


def compare_survival(times: Floats, ended: Bools, labels: Ints, subtypes: list[int], floor: int) -> SurvivalComparison:
    """`labels` index `subtypes`."""
    groups = list(range(len(subtypes)))
    reach = np.sort(times)[-min(floor, len(times))]
    risk_times, summaries, drawn = _round_times(reach), [], []
    for k, subtype in enumerate(subtypes):
        own, events = times[labels == k], ended[labels == k]
        at_risk = [suppress_count(count, floor) for count in _from_then(own, risk_times).tolist()]
        count = suppress_parts(np.array([events.sum(), (~events).sum()]), floor)[0] if len(own) >= floor else None
        summaries.append(
            SubtypeSurvival(subtype=subtype, patients=suppress_count(len(own), floor), events=count, at_risk=at_risk)
        )
        if len(own) >= floor and not 0 < events.sum() < floor:
            summaries[k].curve = kaplan_meier(own, events, floor)
            drawn += [k] if events.any() else []
    if len(drawn) > 1:
        for k, log, error in zip(drawn[1:], *log_hazard_ratios(RiskTable.of(times, ended, labels, drawn)), strict=True):
            if error < _LARGEST_ERROR:
                summaries[k].hazard_ratio, low, high = np.exp([log, log - Z * error, log + Z * error]).tolist()
                summaries[k].interval = low, high
    return SurvivalComparison(
        logrank_p=log_rank(RiskTable.of(times, ended, labels, groups)),
        reference=subtypes[drawn[0]] if len(drawn) > 1 else None,
        risk_times=risk_times.tolist(),
        subtypes=summaries,
    )


def kaplan_meier(times: Floats, ended: Bools, floor: int) -> Curve:
    """With Greenwood's variance."""
    moments, at_risk, events = RiskTable.of(times, ended, np.zeros(len(times), int), [0])
    last = np.sort(times)[-floor]
    # The last patients' own times, and with them their number, stay hidden.
    kept = (moments < last) if floor > 1 else (moments <= last)
    risk, lost = at_risk[kept, 0], events[kept, 0]
    surviving = np.cumprod(1 - lost / risk)
    with np.errstate(divide="ignore", invalid="ignore"):
        widening = np.exp(Z * np.sqrt(np.cumsum(lost / (risk * (risk - lost)))) / -np.log(surviving))
    widening = np.nan_to_num(widening, nan=1)
    steps = np.vstack([[0, 1, 1, 1], np.c_[moments[kept], surviving, surviving**widening, surviving ** (1 / widening)]])
    steps = steps[np.unique(np.linspace(0, len(steps) - 1, _MOST_STEPS).round().astype(int))]
    when, value, low, high = np.vstack([steps, [last, *steps[-1, 1:]]]).T.tolist()
    return Curve(times=when, surviving=value, low=low, high=high)


def log_rank(risks: RiskTable) -> float | None:
    everyone, events = risks.at_risk.sum(axis=1), risks.events.sum(axis=1)
    shares = risks.at_risk / everyone[:, None]
    excess = risks.events.sum(axis=0) - events @ shares
    covariance = _covariance(shares, events * (everyone - events) / (everyone - 1).clip(1))
    freedom = np.linalg.matrix_rank(covariance, rtol=1e-10)
    statistic = excess @ np.linalg.pinv(covariance, rtol=1e-10) @ excess
    return float(stats.chi2.sf(statistic, freedom)) if freedom else None


def log_hazard_ratios(risks: RiskTable) -> tuple[Floats, Floats]:
    """Of each later group against the first, with standard errors: Cox's partial likelihood, with Efron's ties."""
    tied = risks.events.sum(axis=1)
    starts = starts_of(tied)
    moment = owners(starts)
    gone = (np.arange(len(moment)) - starts[moment]) / tied[moment]
    weights = risks.at_risk[moment] - gone[:, None] * risks.events[moment]  # (events, groups)
    observed = risks.events.sum(axis=0)[1:]

    def shares(logs: Floats) -> Floats:
        hazards = weights * softmax(np.append(0, logs))
        return np.asarray(hazards / hazards.sum(axis=1, keepdims=True))

    def loss(logs: Floats) -> tuple[float, Floats]:
        value = np.log(weights @ np.exp(np.append(0, logs))).sum() - observed @ logs
        return float(value), shares(logs).sum(axis=0)[1:] - observed

    def curvature(logs: Floats) -> Floats:
        return _covariance(shares(logs), np.ones(len(weights)))[1:, 1:] + 1e-12 * np.eye(len(logs))

    options = {"gtol": 1e-7, "max_trust_radius": 4}
    logs = minimize(loss, np.zeros(len(observed)), jac=True, hess=curvature, method="trust-exact", options=options).x
    return logs, np.sqrt(np.abs(np.linalg.inv(curvature(logs)).diagonal()))


def _covariance(shares: Floats, weights: Floats) -> Floats:
    """A weighted sum of multinomial covariances."""
    return np.asarray(np.diag(weights @ shares) - (shares.T * weights) @ shares)


def _from_then(times: Floats, moments: Floats) -> Ints:
    return len(times) - np.searchsorted(np.sort(times), moments)


def _round_times(reach: float) -> Floats:
    """From 0, at most seven of them."""
    if reach <= 0:
        return np.zeros(1)
    steps = np.array([1, 2, 2.5, 5, 10]) * 10 ** np.floor(np.log10(reach / 6))
    step = steps[np.argmax(steps >= reach / 6)]
    return np.asarray(np.arange(reach // step + 1) * step)
