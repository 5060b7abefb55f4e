"""Each subtype's risk and restricted mean survival at fixed horizons."""

from collections.abc import Iterator, Sequence

import numpy as np

from models.data.cohort import TimeUnit
from models.evidence.findings import Count
from models.evidence.suppression import pooled_moments, suppress_nested
from models.numerics.arrays import Bools, Floats
from models.outcomes.estimation import NOT_ESTIMABLE, wald_estimate
from models.outcomes.findings import Estimate, IncidenceCurve, Risk, Risks
from models.outcomes.follow_up import FollowUp
from models.outcomes.incidence import Incidence, Linearised
from models.outcomes.sample import TOO_FEW, TOO_FEW_IN_REFERENCE, Sample
from models.outcomes.sampling import Sampling

_ROUND = tuple(digit * 10.0**power for power in range(-3, 9) for digit in (1, 2, 5))
_USUAL_HORIZONS: dict[TimeUnit, tuple[float, ...]] = {
    "hours": (1, 6, 12, 24, 48, 72, 168, 336, 720, 2160, 8760),
    "days": (1, 3, 7, 14, 30, 90, 180, 365, 730, 1096, 1826, 3652, 7305),
    "weeks": (1, 2, 4, 12, 26, 52, 104, 260, 520),
    "months": (1, 3, 6, 12, 24, 36, 60, 120, 240),
}
_CURVE_STEPS = 100

_Figures = tuple[Linearised | None, Linearised | None, Linearised | None]  # risk, competing risk and restricted mean


def estimate_risks(follow_up: FollowUp, sample: Sample, horizons: Sequence[float], unit: TimeUnit) -> Risks:
    """Without `horizons`, it takes the usual ones that the follow-up supports best."""
    start, sample = _start(follow_up, sample), sample.published(None)
    kept = np.flatnonzero(follow_up.times >= start)
    follow_up, sample = follow_up.take(kept), sample.take(kept)
    members = [sample.labels == label for label in range(len(sample.subtypes))]
    reaches = [_reach(follow_up.times[own], sample.floor) for own in members]
    are_asked_for = bool(horizons)
    horizons = sorted(horizons) or _usual_horizons(follow_up, members, sample.floor, unit)
    at_risk = [_at_risk(follow_up.take(own), horizons, sample, label) for label, own in enumerate(members)]
    by_subtype = [list(_figures(follow_up, sample, own, start, horizons)) for own in members]
    rows = []
    for place, horizon in enumerate(horizons):
        figures = [own[place] for own in by_subtype]
        if not (are_asked_for or any(risk for risk, _, _ in figures)):
            continue
        for label in np.argsort(sample.subtypes).tolist():
            risk, competing, mean = figures[label]
            row = Risk(
                subtype=sample.subtypes[label],
                horizon=horizon,
                at_risk=at_risk[label][place],
                risk=_as_risk(risk, sample.sampling),
                risk_difference=_difference(risk, figures[0][0], sample.sampling) if label else None,
                competing_risk=_as_risk(competing, sample.sampling) if follow_up.competing.any() else None,
                restricted_mean=_as_mean(mean, sample.sampling),
                restricted_mean_difference=_difference(mean, figures[0][2], sample.sampling) if label else None,
            )
            rows.append(row)
    curves = [
        _curve(subtype, follow_up.take(own), sample.sampling.weights[own], start, reach, sample.least_shown)
        for subtype, own, reach in zip(sample.subtypes, members, reaches, strict=True)
        if reach > start
    ]
    return Risks(start=start, horizons=rows, curves=sorted(filter(None, curves), key=lambda curve: curve.subtype))


def _at_risk(follow_up: FollowUp, horizons: Sequence[float], sample: Sample, label: int) -> list[Count]:
    enclosing, counts = sample.around(label).patients, follow_up.n_at_risk(np.array(horizons, float)).tolist()
    return suppress_nested([*enclosing, *counts], sample.least_shown)[len(enclosing) :]


def _start(follow_up: FollowUp, sample: Sample) -> float:
    """Once enough of each subtype have entered. An event among the first few would wreck the whole curve."""
    entries = [np.sort(follow_up.entries[sample.labels == label]) for label in range(len(sample.subtypes))]
    start = max((own[sample.floor - 1] for own in entries if len(own) >= sample.floor), default=0)
    return _two_digits(start, np.ceil) if start > 0 else 0


def _reach(times: Floats, floor: int) -> float:
    """How long enough patients were followed, rounded so that it is nobody's own time."""
    last = np.sort(times)[-floor] if len(times) >= floor else 0
    return _two_digits(last, np.floor) if last > 0 else 0


def _two_digits(time: float, rounding: np.ufunc) -> float:
    step = 10 ** (np.floor(np.log10(time)) - 1)
    return float(f"{rounding(time / step) * step:.3g}")


def _usual_horizons(follow_up: FollowUp, members: list[Bools], floor: int, unit: TimeUnit) -> list[float]:
    """Three at which the most subtypes have enough events and enough patients left, spread over the follow-up."""
    usual = np.array(_USUAL_HORIZONS.get(unit, _ROUND), float)
    n_supported = np.zeros(len(usual))
    for own in map(follow_up.take, members):
        n_events = np.searchsorted(np.sort(own.times[own.events]), usual, side="right")
        n_supported += np.minimum(n_events, own.n_at_risk(usual)) >= floor
    best = np.argsort(n_supported, kind="stable")[-3:]
    n_events = np.searchsorted(np.sort(follow_up.times[follow_up.events]), usual, side="right")
    tied = np.flatnonzero((n_supported == n_supported.max()) & (n_events >= follow_up.events.sum() / 3))
    if len(tied) > len(best):
        best = tied[[0, len(tied) // 2, -1]]
    return sorted(usual[best[n_supported[best] > 0]].tolist())


def _figures(
    follow_up: FollowUp, sample: Sample, members: Bools, start: float, horizons: Sequence[float]
) -> Iterator[_Figures]:
    """At each horizon. A risk that rose by a few events since it was last shown would tell how many."""
    own, least = follow_up.take(members), sample.least_shown
    causes, n_shown = (own.events, own.competing, own.events | own.competing), [0, 0, 0]

    def shown(figure: Linearised, cause: int, horizon: float) -> Linearised | None:
        n_events = int(np.sum(causes[cause] & (own.times <= horizon)))
        if 0 < n_events - n_shown[cause] < least:
            return None
        n_shown[cause] = n_events
        influence = np.zeros(len(members))
        influence[members] = figure.influence
        return Linearised(figure.value, influence)

    for horizon in horizons:
        if horizon <= start or own.n_at_risk(np.array([horizon]))[0] < least:
            yield None, None, None
            continue
        incidence = Incidence(own, sample.sampling.weights[members], horizon)
        yield (
            shown(incidence.risk(own.events), 0, horizon),
            shown(incidence.risk(own.competing), 1, horizon),
            shown(incidence.restricted_mean(start), 2, horizon),
        )


def _variance(influence: Floats, sampling: Sampling) -> float:
    return float(sampling.covariance(influence[:, None])[0, 0])


def _as_mean(figure: Linearised | None, sampling: Sampling) -> Estimate:
    if figure is None:
        return TOO_FEW
    found = wald_estimate(figure.value, _variance(figure.influence, sampling), sampling.freedom)
    return Estimate(estimate=figure.value, low=found.low, high=found.high)


def _as_risk(figure: Linearised | None, sampling: Sampling) -> Estimate:
    """The interval is made on the complementary log-log scale. There is none at 0 or 1."""
    if figure is None:
        return TOO_FEW
    if not 1e-12 < figure.value < 1 - 1e-12:
        return Estimate(estimate=round(figure.value))
    hazard = -np.log1p(-figure.value)
    variance = _variance(figure.influence / (hazard * (1 - figure.value)), sampling)
    found = wald_estimate(np.log(hazard), variance, sampling.freedom, as_ratio=True)
    low, high = (None if one is None else -np.expm1(-one) for one in (found.low, found.high))
    return Estimate(estimate=figure.value, low=low, high=high)


def _difference(own: Linearised | None, reference: Linearised | None, sampling: Sampling) -> Estimate:
    if own is None or reference is None:
        return TOO_FEW if own is None else TOO_FEW_IN_REFERENCE
    if not (own.influence.any() and reference.influence.any()):  # without events, one side's variance is unknown
        return NOT_ESTIMABLE
    variance = _variance(own.influence - reference.influence, sampling)
    return wald_estimate(own.value - reference.value, variance, sampling.freedom)


def _curve(
    subtype: int, follow_up: FollowUp, weights: Floats, start: float, reach: float, floor: int
) -> IncidenceCurve | None:
    grid = np.linspace(start, reach, _CURVE_STEPS + 1)[1:]
    if not len(moments := pooled_moments(grid, follow_up.times[follow_up.events], floor)):
        return None
    risks = Incidence(follow_up, weights, reach).curve(moments)
    return IncidenceCurve(subtype=subtype, times=[start, *moments.tolist()], risks=[0, *risks.tolist()])
