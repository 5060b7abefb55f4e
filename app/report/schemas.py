"""The JSON of a report and of a validation."""

from datetime import date
from typing import Any

from pydantic import BaseModel, Field

from models.data.cohort import TimeUnit
from models.evidence import findings
from models.evidence.findings import Count, Interval, Replication, Row, TableCell
from models.evidence.robustness import Agreement, Certainty, Consensus, Transitions
from models.evidence.suppression import count_range
from models.stages.findings import StageFindings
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


class Flow(BaseModel):
    sampled_from: int | None = Field(description="The dataset's size, if `uploaded` is of a random sample.")
    uploaded: Count
    left_out: dict[str, Count] = Field(description="By each patient's first reason.")


class CohortProfile(TableOne):
    flow: Flow | None = Field(None, description="Null in a result from 0.2.0.")
    event: str | None = Field(None, description="That of `survival`.")
    competing: str | None = Field(None, description="The competing event.")
    left_out: Count = Field(description="Not eligible, without data, or in a subtype that is too small.")
    ambiguous: Count
    out_of_distribution: Count
    outcomes: list[Row]
    survival: findings.SurvivalComparison | None = Field(
        description="Null unless the dataset has the option `survival`."
    )

    @property
    def is_older(self) -> bool:
        """Release 0.2.0 kept the figures, but not all of their data."""
        return self.flow is None

    def paired_with(self, second: "CohortProfile") -> list[tuple[Row, Row]]:
        """The rows of the inputs, here and in a second dataset."""

        def key(row: Row) -> tuple[str | None, ...]:
            return row.feature, row.kind, row.level, row.swing

        now = {key(row): row for row in second.table if row.descriptive}
        pairs = [(row, now.get(key(row))) for row in self.table if row.descriptive]
        # A column that the second dataset lacks has no levels there, and is drift all the same.
        absent = TableCell(missing=count_range(second.n_patients, second.n_patients))
        present = {row.feature for row in second.table}
        empty = {"overall": absent, "subtypes": [absent] * len(second.described)}
        return [(row, new or row.model_copy(update=empty)) for row, new in pairs if new or row.feature not in present]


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
    made_on: date | None = None
    software: str = Field("", description="A sentence for the methods.")
    names: list[str] = Field([], exclude=True)  # for a page, which sets them to the subtypes' current ones
    findings: list[str]
    replication: Replication | None = Field(None, description="Null in a result from 0.2.0.")
    subtypes: list[SubtypeComparison]
    drift: list[FeatureDrift] = Field(description="The largest first.")
    training: CohortProfile
    second: CohortProfile
    pictures: list[ReportFigure]


class Methods(BaseModel):
    text: str = Field(description="Paragraphs, with an empty line between them.")
    data_checksum: str = Field(description="SHA-256 of the dataset as it was read, whatever the order of its rows.")
    params: dict[str, Any]
    frame: dict[str, Any]
    seed: int
    versions: dict[str, str]


class Assessment(BaseModel):
    verdict: findings.Verdict
    reasons: list[str]
    reasons_for: list[str] = Field([], description="Those of `reasons` that speak for the subtypes.")
    reasons_against: list[str] = Field([], description="Those that speak against them.")
    next_steps: list[str] = Field([], description="What to try, unless the verdict is `supported`.")
    stability: list[float] = Field(
        description="Each subtype's mean Jaccard index over bootstrap samples, or `retrained` if that is lower."
    )
    retrained: list[float] | None = Field(None, description="Its Jaccard index with a model from another seed.")
    refit: Agreement | None = Field(None, description="With that model.")
    consensus: Consensus | None = Field(None, description="Over the bootstrap samples.")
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


class MapDot(BaseModel):
    """Some neighbouring patients on a flat map, and never fewer than the floor."""

    subtype: int
    patients: int
    x: float
    y: float
    x_deviation: float
    y_deviation: float


class LowRankFit(BaseModel):
    rank: int
    loadings: dict[str, list[float]] = Field(description="Of the strongest columns, the strongest first.")
    errors: dict[str, list[list[float | None]]] = Field(description="Each a rank, and its error when hidden and seen.")


class Sensitivity(BaseModel):
    """The subtypes against those that are derived anew under other seeds, in other windows and from complete cases."""

    refits: list[Agreement] = Field(description="Empty for a model with fewer than two subtypes to describe.")


class Robustness(BaseModel):
    classifications: list[Certainty] | None = Field(
        default=None, description="For each number of subtypes from 2 up. Null in a report from 0.2.0."
    )
    rivals: list[Agreement] = Field(default=[], description="With a latent class model and with k-means.")
    transitions: Transitions | None = Field(default=None, description="Null without two subtypes to move between.")
    sensitivity: Sensitivity | None = Field(default=None, description="The latest job of the kind `sensitivity`.")


class Report(CohortProfile, Assessment, Robustness):
    model_id: str
    dataset_name: str | None = Field(None, description="Its `name`, or else a phrase with its id.")
    made_on: date | None = None
    names: list[str] = Field([], description="As they are now.")
    suggested_names: list[str]
    trajectories: list[findings.Trajectory]
    stages: StageFindings | None = Field(None, description="For a model with `stages`.")
    rule: findings.Rule | None
    unmapped: list[Unmapped] = Field([], description="Empty unless the model groups codes.")
    choice: Choice
    map: list[MapDot] = []
    losses: dict[str, list[float | None]] = Field({}, description="The training curves.")
    low_rank: LowRankFit | None = Field(None, description="For a GLRM.")
    methods: Methods
    pictures: list[ReportFigure]
    validations: list[Validation] = Field([], description="The latest jobs of the kind `validate`, newest first.")


class Waiting(BaseModel):
    status: str
    stage: str
    progress: float
