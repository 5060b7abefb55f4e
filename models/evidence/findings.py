"""The shapes of the evidence. This module imports nothing heavy, since the API describes them."""

from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

Verdict = Literal["supported", "weak", "none"]
ReplicationVerdict = Literal["replicated", "partial", "failed"]
Artefact = Literal["utilisation", "missingness", "timing", "site", "icd_version"]
Test = Literal["chi-square", "Fisher", "F", "Kruskal-Wallis"]
Interval = tuple[float, float]

# The summaries that say how a measure swings, and not how high it is.
DEVIATION, STEP, SKEWNESS = SWINGS = "SD of visits", "mean step between visits", "skewness of visits"


class Count(BaseModel):
    """A number of patients. One under the floor, or one that would give it away, is known only as a range."""

    exact: int | None
    at_least: int
    at_most: int

    @property
    def middle(self) -> float:
        return (self.at_least + self.at_most) / 2


class TableCell(BaseModel):
    """One feature among some patients. A number has no `count`, and a level has no quartiles."""

    missing: Count
    count: Count | None = None
    mean: float | None = Field(None, description="The mean, or the share, among those with a value.")
    interval: Interval | None = Field(None, description="95%: Student's for a mean, and Wilson's for a share.")
    deviation: float | None = None
    quartiles: tuple[float, float, float] | None = None
    difference: float | None = Field(None, description="From the cohort's mean, in the cohort's standard deviations.")
    rough_difference: float | None = Field(None, description="Where that is withheld: as the published ranges suggest.")

    @property
    def best_difference(self) -> float | None:
        """For drawing and ordering."""
        return self.rough_difference if self.difference is None else self.difference

    @property
    def is_exact(self) -> bool:
        return self.missing.exact is not None and (self.count is None or self.count.exact is not None)


class Row(BaseModel):
    feature: str
    kind: Literal["number", "flag", "level", "code"]
    level: str | None = None
    summary: str = Field(description="How a patient's visits became one value. Empty for the record.")
    overall: TableCell
    subtypes: list[TableCell] = Field(description="For each of `described`.")
    effect: float | None = Field(description="From 0 to 1: the correlation ratio (of ranks, if skewed) or Cramér's V.")
    effect_range: Interval | None = Field(None, description="Where a count is hidden: what the effect lies within.")
    by_rank: bool = Field(False, description="A number that is skewed or graded, and so goes by its median.")
    test: Test | None
    p: float | None
    q: float | None = Field(None, description="After Benjamini and Hochberg's false-discovery correction.")
    banded: bool = Field(description="A count is hidden, so p and q are rounded up to 0.001, 0.01, 0.05 or 1.")
    descriptive: bool = Field(description="The subtypes were made from this feature, so p and q prove nothing.")
    partial: bool = Field(False, description="A subtype has too few values, which count nowhere in this row.")

    @model_validator(mode="after")
    def _withhold_inexact(self) -> Self:
        """A figure that was computed from a range, or without some patients, must not pass for the true one."""
        self.partial = self.kind == "number" and any(
            cell.mean is None and cell.missing.exact is None for cell in self.subtypes
        )
        if self.partial or (self.banded and self.effect_range != (self.effect, self.effect)):
            self.effect = None
        for cell in (self.overall, *self.subtypes):
            if cell.count and not cell.is_exact:
                cell.mean = None
            if self.partial or (cell.count and not (cell.is_exact and self.overall.is_exact)):
                cell.difference, cell.rough_difference = None, cell.best_difference
        return self

    @property
    def swing(self) -> str | None:
        """What sets it apart from the row of the same feature's level."""
        return self.summary if self.summary in SWINGS else None

    @property
    def rough_effect(self) -> float:
        """For ordering."""
        if self.effect is not None:
            return self.effect
        if self.effect_range:
            return self.effect_range[0]
        return max((abs(cell.best_difference or 0) for cell in self.subtypes), default=0) / 2


class NullTest(BaseModel):
    """Against one cloud of patients with a single peak, of any shape."""

    gap: float = Field(description="The deepest valley that divides held-out patients, in standard errors.")
    overlap: float = Field(description="Patients between the two least distinct subtypes, over those at the smaller.")
    groups: int = Field(description="How many are left when subtypes with no valley between them count as one.")


class Giveaway(BaseModel):
    input: str
    outcome: str


class ArtefactCheck(BaseModel):
    kind: Artefact
    found: bool = False
    auc: float | None = Field(None, description="Held out, for the subtypes `between`. Null if there is no variation.")
    between: tuple[int, int] | None = Field(None, description="The two subtypes that it tells apart best.")


class Curve(BaseModel):
    """Kaplan and Meier's estimate at round times, with no events between two of them or at least the floor's number."""

    times: list[float]
    surviving: list[float]
    low: list[float] = Field(description="With `high`, the 95% log-log interval.")
    high: list[float]


class SubtypeSurvival(BaseModel):
    subtype: int
    patients: Count
    events: Count | None
    at_risk: list[Count] = Field(description="At each of `risk_times`.")
    curve: Curve | None = Field(None, description="Null if its steps would show a hidden count.")
    hazard_ratio: float | None = Field(None, description="Against `reference`: Cox, unadjusted, with Efron's ties.")
    interval: Interval | None = None
    no_ratio: str | None = Field(None, description="Why there is no hazard ratio.")


class SurvivalComparison(BaseModel):
    not_compared: str | None = Field(None, description="Why survival cannot be compared.")
    logrank_p: float | None = None
    landmark: float | None = Field(None, description="Times count from this long after the start of follow-up.")
    reference: int | None = None
    followed: Count | None = Field(None, description="In all of `subtypes`.")
    risk_times: list[float] = []
    subtypes: list[SubtypeSurvival] = []


class Trajectory(BaseModel):
    feature: str
    share: bool = Field(description="Whether the values are shares of patients, or else means.")
    times: list[float] = Field(description="The mean time of the visits in each period, from time zero.")
    subtypes: list[list[tuple[float, float, float] | None]] = Field(description="A value and its 95% interval.")
    withheld: list[list[bool]] = Field(
        [], description="Where a count is hidden, and the value is the interval's middle."
    )


class Condition(BaseModel):
    feature: str
    summary: str
    relation: Literal["above", "at_most", "is", "present"]
    value: float | str | None
    points: list[int] = Field([], description="For each of `described`, if it holds.")
    unknown_points: list[int] = Field([], description="Likewise, if the value is unknown: those of an average patient.")


class Replication(BaseModel):
    """The model's assignments in a second dataset, against subtypes that were derived there from scratch."""

    verdict: ReplicationVerdict
    agreement: float | None = Field(default=None, description="The share of patients whose two subtypes match.")
    adjusted_rand_index: float | None = None
    kappas: list[float | None] = Field(
        default=[], description="Cohen's, for each subtype. Null if it is under the floor."
    )
    independent_markers: bool = Field(
        default=False, description="The subtypes only cut unrelated columns, so it fails."
    )
    single_input: str | None = Field(
        default=None, description="The one measure that the subtypes differ in, where clear gaps in it part them."
    )
    not_derived: str | None = Field(default=None, description="Why no subtypes could be derived.")
    training_patients: Count | None = Field(
        default=None, description="Those here who were in the training cohort. With any, nothing is derived."
    )


class Rule(BaseModel):
    """Add up each subtype's points. The highest total wins, and the first of equal ones."""

    start: list[int]
    conditions: list[Condition]
    agreement: float = Field(description="With the model, among patients that the rule was not made from.")
    interval: Interval
    kappa: float
    guessing: float = Field(description="The agreement of always naming the largest subtype.")
