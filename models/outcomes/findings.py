"""The shapes of what outcome models find. This module imports nothing heavy, since the API describes them."""

from typing import Literal

from pydantic import BaseModel, Field

from models.evidence.findings import Count

Measure = Literal["hazard_ratio", "odds_ratio", "difference"]


class Estimate(BaseModel):
    """With its 95% interval. Where there is none, `withheld` says why."""

    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    withheld: Literal["too few", "too few in the reference", "not estimable"] | None = None


class Group(BaseModel):
    patients: Count
    events: Count | None = Field(description="Null for a measured outcome, or if it would give a small count away.")


class SubtypeGroup(Group):
    subtype: int


class SubtypeEffect(Estimate):
    """Against the reference subtype, and adjusted for the covariates."""

    subtype: int
    unadjusted: Estimate
    corrected: Estimate = Field(description="Adjusted, and corrected for uncertain membership.")


class TermEffect(Estimate):
    """Of one level against another, or else of one more unit."""

    name: str
    level: str | None
    against: str | None


class MembershipEffect(TermEffect):
    """The odds ratio of this subtype rather than the reference, adjusted for the other predictors."""

    subtype: int
    corrected: Estimate


class TreatmentEffect(Estimate):
    """Of an arm against the control, and adjusted for the covariates."""

    subtype: int | None = Field(description="Null for all patients together.")
    arm: str
    treated: Group
    controls: Group
    corrected: Estimate


class Interaction(BaseModel):
    """Wald's test that the treatment's effect is the same in these subtypes, on the scale of the measure."""

    p: float | None
    corrected_p: float | None
    subtypes: list[int]


class TreatmentBySubtype(BaseModel):
    control: str
    effects: list[TreatmentEffect]
    interaction: Interaction


class ProportionalHazards(BaseModel):
    """A small p says that hazard ratios change with time."""

    subtypes_p: float | None
    global_p: float | None


class OutcomeModel(BaseModel):
    outcome: str
    measure: Measure
    patients: Count
    groups: list[SubtypeGroup]
    effects: list[SubtypeEffect]
    p: float | None = Field(description="Wald's test that the subtypes do not differ, adjusted for the covariates.")
    covariates: list[TermEffect]
    few_events: bool = Field(description="Under ten events, or patients, for each coefficient.")
    proportional_hazards: ProportionalHazards | None
    treatment: TreatmentBySubtype | None


class Membership(BaseModel):
    patients: Count
    effects: list[MembershipEffect]


class Risk(BaseModel):
    """Not adjusted. The differences are from the reference subtype."""

    subtype: int
    horizon: float
    at_risk: Count
    risk: Estimate
    risk_difference: Estimate | None
    competing_risk: Estimate | None
    restricted_mean: Estimate = Field(description="The mean time free of the event and of any competing one.")
    restricted_mean_difference: Estimate | None


class IncidenceCurve(BaseModel):
    subtype: int
    times: list[float]
    risks: list[float]


class Risks(BaseModel):
    start: float = Field(description="Risks are of those free of events then. It is 0 unless nearly all entered late.")
    horizons: list[Risk]
    curves: list[IncidenceCurve]
