"""The JSON of a study's outcome models."""

from datetime import date

from pydantic import BaseModel, Field

from app.analysis.outcomes_plan import OutcomesPlan
from app.report.schemas import Flow, ReportFigure
from models.data.cohort import TimeUnit
from models.evidence.findings import Count
from models.outcomes.findings import Interaction, Membership, OutcomeModel, Risks, SubtypeEffect


class Classification(BaseModel):
    subtypes: list[int]
    table: list[list[float]] = Field(description="For each true subtype, the chance of being assigned to each.")


class Outcomes(BaseModel):
    model_id: str
    dataset_id: str
    dataset_name: str | None
    made_on: date
    plan: OutcomesPlan
    names: list[str] = Field(description="Of the subtypes, when the job ran.")
    labels: dict[str, str] = Field(description="Of the columns and levels that have one.")
    count_floor: int
    time_unit: TimeUnit
    reference: int
    landmark: float | None = Field(description="How long after time zero follow-up starts. Null without survival.")
    competing: str | None = Field(description="The competing event.")
    hazard_ratios: list[SubtypeEffect] = Field(description="Of the `survival` event, for all but the reference.")
    interaction: Interaction | None = Field(description="With `treatment`: that of the first of `models`.")
    models: list[OutcomeModel] = Field(description="The `survival` event, a competing one, and then other outcomes.")
    not_modelled: dict[str, str] = Field(description="Outcomes, each with the reason.")
    risks: Risks | None
    membership: Membership | None
    classification: Classification
    flow: Flow = Field(description="Up to the patients who have a subtype.")
    n_patients: int = Field(description="Who have one.")
    left_out: dict[str, Count] = Field(description="By reason. A patient may have several.")
    cautions: list[str]
    methods: str
    pictures: list[ReportFigure] = []
