"""Time to an event, by subtype: Kaplan-Meier curves, the log-rank test and hazard ratios."""

import math
import warnings
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.optimize import minimize
from scipy.special import softmax

from models.evidence.findings import Curve, SubtypeSurvival, SurvivalComparison
from models.evidence.statistics import Z
from models.evidence.suppression import pooled_moments, suppress_nested, suppress_total, suppress_within
from models.numerics.arrays import Bools, Floats, Ints, owners, starts_of

_MOST_STEPS, _ROUND_STEPS, _RISK_STEPS = 500, 100, 6
_LARGEST_ERROR = 10  # of a log hazard ratio; beyond it, the subtypes' events do not overlap in time


class RiskTable(NamedTuple):
    """At each time that has an event."""

    times: Floats
    at_risk: Ints  # (times, groups)
    events: Ints  # (times, groups)

    @staticmethod
    def of(times: Floats, ended: Bools, labels: Ints, groups: list[int]) -> "RiskTable":
        moments = np.unique(times[ended & np.isin(labels, groups)])
        at_risk = [_at_risk(times[labels == k], moments) for k in groups]
        events = [-np.diff(_at_risk(times[ended & (labels == k)], moments), append=0) for k in groups]
        return RiskTable(moments, np.stack(at_risk, axis=1), np.stack(events, axis=1))


def compare_survival(
    times: Floats, ended: Bools, labels: Ints, subtypes: list[int], floor: int, sizes: Ints | None = None
) -> SurvivalComparison:
    """`labels` index `subtypes`. `sizes` are theirs as published, if not all of their patients were followed."""
    sizes = np.bincount(labels, minlength=len(subtypes)) if sizes is None else sizes
    risk_times = _round_times(np.sort(times)[-min(floor, len(times))], _RISK_STEPS)
    groups = [
        _group(subtype, int(sizes[k]), times[labels == k], ended[labels == k], risk_times, floor)
        for k, subtype in enumerate(subtypes)
    ]
    n_events = np.bincount(labels[ended], minlength=len(subtypes))
    compared = np.flatnonzero(n_events >= floor).tolist()
    for k, group in enumerate(groups):
        if k not in compared:
            group.no_ratio = "no events" if group.events and not n_events[k] else f"withheld: fewer than {floor} events"
        elif len(compared) == 1:
            group.no_ratio = "no other subtype to compare with"
    if len(compared) > 1:
        logs, errors = log_hazard_ratios(RiskTable.of(times, ended, labels, compared))
        for k, log, error in zip(compared[1:], logs, errors, strict=True):
            if error < _LARGEST_ERROR:
                groups[k].hazard_ratio = math.exp(log)
                groups[k].interval = math.exp(log - Z * error), math.exp(log + Z * error)
            else:
                groups[k].no_ratio = "not estimable: the subtypes' events do not overlap in time"
    return SurvivalComparison(
        logrank_p=log_rank(RiskTable.of(times, ended, labels, list(range(len(subtypes))))),
        reference=subtypes[compared[0]] if len(compared) > 1 else None,
        risk_times=risk_times.tolist(),
        followed=suppress_total([group.patients for group in groups], len(times), floor),
        subtypes=groups,
    )


def _group(subtype: int, size: int, times: Floats, ended: Bools, risk_times: Floats, floor: int) -> SubtypeSurvival:
    is_large = len(times) >= floor
    _, followed, *at_risk = suppress_nested([size, len(times), *_at_risk(times, risk_times).tolist()], floor)
    return SubtypeSurvival(
        subtype=subtype,
        patients=followed,
        events=suppress_within(ended, followed, floor) if is_large else None,
        at_risk=at_risk,
        curve=kaplan_meier(times, ended, floor) if is_large else None,
    )


def kaplan_meier(times: Floats, ended: Bools, floor: int) -> Curve | None:
    estimate = stats.ecdf(stats.CensoredData.right_censored(times, ~ended)).sf
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # there is no interval at 0 or 1
        interval = estimate.confidence_interval(method="log-log")
    # No patient's own time is shown, and the last patients' number stays hidden.
    last = np.sort(times)[-floor]
    moments = _round_times(last, _ROUND_STEPS) if floor > 1 else np.append(np.unique(times[ended]), last)
    if not len(moments := pooled_moments(moments, times[ended], floor)):
        return None
    columns = [np.nan_to_num(curve.evaluate(moments)) for curve in (estimate, interval.low, interval.high)]
    steps = np.vstack([[0, 1, 1, 1], np.column_stack([moments, *columns])])
    steps[steps[:, 1] == 1, 2:] = 1
    steps = steps[np.unique(np.linspace(0, len(steps) - 1, _MOST_STEPS).round().astype(int))]
    when, surviving, low, high = steps.T.tolist()
    return Curve(times=when, surviving=surviving, low=low, high=high)


def log_rank(risks: RiskTable) -> float | None:
    """For any number of groups, where SciPy's takes two."""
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

    def hessian(logs: Floats) -> Floats:
        return _covariance(shares(logs), np.ones(len(weights)))[1:, 1:] + 1e-12 * np.eye(len(logs))

    options = {"gtol": 1e-7, "max_trust_radius": 4}
    logs = minimize(loss, np.zeros(len(observed)), jac=True, hess=hessian, method="trust-exact", options=options).x
    return logs, np.sqrt(np.abs(np.linalg.inv(hessian(logs)).diagonal()))


def _covariance(shares: Floats, weights: Floats) -> Floats:
    """A weighted sum of multinomial covariances."""
    return np.asarray(np.diag(weights @ shares) - (shares.T * weights) @ shares)


def _at_risk(times: Floats, moments: Floats) -> Ints:
    return len(times) - np.searchsorted(np.sort(times), moments)


def _round_times(reach: float, most_steps: int) -> Floats:
    """Evenly spaced from 0."""
    if reach <= 0:
        return np.zeros(1)
    steps = np.array([1, 2, 2.5, 5, 10]) * 10 ** np.floor(np.log10(reach / most_steps))
    step = steps[np.argmax(steps >= reach / most_steps)]
    return np.asarray(np.arange(reach // step + 1) * step)
