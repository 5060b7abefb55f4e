"""How the page and the figures write an estimate and a subtype."""

import math

from app.report.formatting import number
from models.outcomes.findings import Estimate, Measure

MEASURES: dict[Measure, str] = {
    "hazard_ratio": "Hazard ratio",
    "odds_ratio": "Odds ratio",
    "difference": "Difference of means",
}


def with_interval(found: Estimate, measure: str) -> str:
    """`measure` may also be `risk`."""
    if found.estimate is None:
        return found.withheld if found.withheld == "not estimable" else f"withheld: {found.withheld}"
    if found.low is None or found.high is None:
        return f"{found.estimate:.0%}" if measure == "risk" else number(found.estimate)
    width = found.high - found.low
    estimate, low, high = (_write(value, width, measure) for value in (found.estimate, found.low, found.high))
    return f"{estimate} ({low} to {high})"


def _write(value: float, width: float, measure: str) -> str:
    """With enough decimals to show an interval of this width."""
    if measure == "risk":
        return f"{value:.1%}"
    if not 1e-6 < width < 1e9 or (measure != "difference" and value < 0.01):
        return number(value)
    needed = 1 - math.floor(math.log10(width))
    usual = 0 if measure == "difference" or value >= 100 else 1 if value >= 10 else 2
    return f"{value:,.{max(needed, usual)}f}"
