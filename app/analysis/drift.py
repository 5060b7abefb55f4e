"""Whether a model's recent lookups still look like its training cohort."""

from collections import Counter

import numpy as np
from pydantic import BaseModel, Field
from scipy.special import bdtrc, chdtrc

LEAST_LOOKUPS = 100

_LEVEL = 0.001  # dashboards ask often, so false alarms must be rare
_NOTABLE_SHIFT = 0.1
_NOTABLE_UNUSUAL_SHARE = 0.05


class Drift(BaseModel):
    n_lookups: int
    drifted: bool | None = Field(description=f"Null until {LEAST_LOOKUPS} lookups have got a subtype.")
    training_shares: list[float] = Field(description="A size that an imported file hides counts as its range's middle.")
    recent_shares: list[float] | None = None
    stability_index: float | None = Field(None, description="The population stability index of the subtypes' shares.")
    p_value: float | None = Field(None, description="Of the chi-square test that both have the same shares.")
    flag_shares: dict[str, float] = Field(description="Among the recent lookups.")


def measure_drift(sizes: list[float], answers: list[tuple[int | None, str]]) -> Drift:
    """It has drifted if the shares moved, or over one in twenty patients is unusual, beyond what chance explains."""
    flags = Counter(flag for _, own in answers for flag in own.split())
    recent = np.bincount([subtype for subtype, _ in answers if subtype is not None], minlength=len(sizes))
    drift = Drift(
        n_lookups=len(answers),
        drifted=None,
        training_shares=(np.array(sizes) / sum(sizes)).tolist(),
        flag_shares={flag: count / len(answers) for flag, count in sorted(flags.items())},
    )
    if recent.sum() < LEAST_LOOKUPS:
        return drift
    counts = np.array([sizes, recent])
    before, now = (counts + 0.5) / (counts + 0.5).sum(axis=1, keepdims=True)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    drift.recent_shares = (recent / recent.sum()).tolist()
    drift.stability_index = float(((now - before) * np.log(now / before)).sum())
    drift.p_value = float(chdtrc(max(len(sizes) - 1, 1), ((counts - expected) ** 2 / expected).sum()))
    unusual = bdtrc(flags["out_of_distribution"] - 1, recent.sum(), _NOTABLE_UNUSUAL_SHARE) < _LEVEL
    drift.drifted = bool(unusual or (drift.stability_index > _NOTABLE_SHIFT and drift.p_value < _LEVEL))
    return drift
