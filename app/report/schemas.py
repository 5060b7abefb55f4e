"""The JSON of a report and of a validation."""

from typing import Any

from pydantic import BaseModel, Field

from models.data.cohort import TimeUnit
from models.evidence import findings
from models.evidence.findings import Count, Interval, Replication, Row
from models.subtypes.model_selection import Choice


class ReportFigure(BaseModel):
    name: str
    title: str
    caption: str
    svg: str = Field(description="Subtypes go by their numbers, as their names can change.")


class Codes(BaseModel):
    subtype: int
    frequent: list[str]
    distinctive: list[str]


class TableOne(BaseModel):
    """Table 1. A subtype with fewer patients than the floor is left out of it, and of every total."""

    count_floor: int
    time_unit: TimeUnit
    at: float | None = Field(None, description="The follow-up time, if it is not of the whole input window.")
    sizes: list[Count] = Field(description="For each subtype.")
    described: list[int] = Field(description="The subtypes that are large enough.")
    n_patients: int = Field(description="In those subtypes.")
    table: list[Row]
    codes: list[Codes]
    labels: dict[str, str] = Field({}, description="What people call the features and levels that are shown.")
    units: dict[str, str] = Field({}, description="Of the features that are shown and have one.")


class CohortProfile(TableOne):
    left_out: Count = Field(description="Not eligible, without data, or in a subtype that is too small.")
    ambiguous: Count
    out_of_distribution: Count
    outcomes: list[Row]
    survival: findings.SurvivalComparison | None = Field(
        description="Null unless the dataset has the option `survival`."
    )


class Share(BaseModel):
    share: float
    interval: Interval


class SubtypeComparison(BaseModel):
    subtype: int
    training: Share | None
    second: Share | None
    correlation: float | None = Field(
        description="Of its profiles here and there. Assigning makes it high, even in noise."
    )


class FeatureDrift(BaseModel):
    feature: str
    level: str | None
    summary: str
    share: bool = Field(description="Whether `training` and `second` are shares, or else means.")
    training: float | None
    second: float | None
    difference: float | None = Field(description="Standardised. For a hidden count, from the middle of its range.")
    missing: tuple[float, float] = Field(description="The share without a value: in training, and in the second.")
    drifted: bool
    approximate: bool = Field(False, description="A count is hidden, so shares are those of its range's middle.")


class Validation(BaseModel):
    model_id: str
    dataset_id: str
    dataset_name: str | None
    findings: list[str]
    replication: Replication | None = Field(None, description="Null in a result from 0.2.0.")
    subtypes: list[SubtypeComparison]
    drift: list[FeatureDrift] = Field(description="The largest first.")
    training: CohortProfile
    second: CohortProfile
    pictures: list[ReportFigure]


class Methods(BaseModel):
    text: str
    data_checksum: str = Field(description="SHA-256 of the dataset as it was read, whatever the order of its rows.")
    params: dict[str, Any]
    frame: dict[str, Any]
    seed: int
    versions: dict[str, str]


class Assessment(BaseModel):
    verdict: findings.Verdict
    reasons: list[str]
    stability: list[float] = Field(
        description="Each subtype's mean Jaccard index over bootstrap samples, or `retrained` if that is lower."
    )
    retrained: list[float] | None = Field(None, description="Its Jaccard index with a model from another seed.")
    null: findings.NullTest | None
    restated: list[str] = Field([], description="Columns such as sex, if the subtypes differ in nothing else.")
    artefacts: list[findings.Artefact] = Field(description="Those found.")
    checks: list[findings.ArtefactCheck]
    giveaways: list[findings.Giveaway] = Field([], description="Inputs that nearly give an outcome away.")


class Unmapped(BaseModel):
    """Shares of what the code map or the roll-up could not place."""

    system: str = Field(description="A code system, `other`, or `all`.")
    codes: float = Field(description="Of the different codes.")
    records: float = Field(description="Of the times that a code was recorded.")


class Report(CohortProfile, Assessment):
    model_id: str
    names: list[str] = Field([], description="As they are now.")
    suggested_names: list[str]
    trajectories: list[findings.Trajectory]
    rule: findings.Rule | None
    unmapped: list[Unmapped] = Field([], description="Empty unless the model groups codes.")
    choice: Choice
    methods: Methods
    pictures: list[ReportFigure]
    validations: list[Validation] = Field([], description="The latest jobs of the kind `validate`, newest first.")


class Waiting(BaseModel):
    status: str
    stage: str
    progress: float
