"""What a job of the kind `outcomes` is asked to do."""

from typing import Annotated, Any

from pydantic import Field, StrictInt

from app.errors import InputError
from app.ingest.dataset import ColumnSummary, Summary
from app.ingest.options import CellText, Name, Strict
from app.ingest.values.spelling import name_key
from app.ingest.values.times import LARGEST_TIME
from models.data.study_frame import AGE, BIRTH_DATES
from models.data.table import FLAG_TYPES

MOST_OUTCOMES = 20

_Names = Annotated[list[Name], Field(max_length=30)]
_Horizon = Annotated[float, Field(gt=0, le=LARGEST_TIME)]
_KNOWN_BEFOREHAND = ("covariates", "predictors", "treatment")
_OF_SURVIVAL = ("horizons", "entry", "competing")


class OutcomesPlan(Strict):
    covariates: _Names | None = Field(None, description="outcomes: inputs, covariates or the site to adjust for.")
    reference: Annotated[StrictInt, Field(ge=0, le=2**31)] | None = Field(
        None, description="outcomes: the subtype to compare with. By default the first that has enough events."
    )
    outcomes: Annotated[list[Name], Field(max_length=MOST_OUTCOMES)] | None = Field(
        None, description="outcomes: the outcome columns to model beside survival. By default all."
    )
    treatment: Name | None = Field(None, description="outcomes: the column of arms, to compare within each subtype.")
    control: CellText | None = Field(
        None, description="outcomes: the arm to compare with. By default placebo, control, no or the first."
    )
    randomised: bool | None = Field(None, description="outcomes: whether the treatment was assigned at random.")
    predictors: _Names | None = Field(None, description="outcomes: of membership. By default the covariates.")
    horizons: Annotated[list[_Horizon], Field(max_length=10)] | None = Field(
        None, description="outcomes: times from the end of the input window, for risks and restricted means."
    )
    entry: Name | None = Field(None, description="outcomes: the column of late entry, on the clock of follow-up.")
    competing: Name | None = Field(
        None, description="outcomes: a yes or no column for a competing event. By default from `competing_values`."
    )
    weights: Name | None = Field(None, description="outcomes: the column of survey weights.")
    strata: Name | None = Field(None, description="outcomes: the column of a survey's strata.")
    clusters: Name | None = Field(None, description="outcomes: the column of sampling units, or of other clusters.")
    exact: bool | None = Field(None, description="outcomes: shows what rests on few patients, so is not for sharing.")


def settled_outcomes(plan: OutcomesPlan, dataset: Summary) -> dict[str, Any]:
    """Checks the plan, and gives its columns as the dataset spells them."""
    columns = {name_key(one.name): one for one in dataset.columns if one.role != "ignored"}
    if any(name in columns for name in BIRTH_DATES):
        columns.setdefault(AGE, ColumnSummary(name=AGE, type="real", role="input", missing=None, part="record"))

    def spelt(field: str, name: str) -> str:
        if (column := columns.get(name_key(name))) is None:
            raise InputError(f"{field}: the dataset has no column '{name}'")
        if fault := _fault(field, column, dataset):
            raise InputError(f"{field}: '{name}' {fault}")
        return column.name

    settled: dict[str, Any] = {}
    for field in ("covariates", "predictors", "outcomes"):
        if names := getattr(plan, field):
            settled[field] = list(dict.fromkeys(spelt(field, name) for name in names))
    for field in ("treatment", "entry", "competing", "weights", "strata", "clusters"):
        if name := getattr(plan, field):
            settled[field] = spelt(field, name)
    if settled.get("treatment") in settled.get("covariates", ()):
        raise InputError("treatment: it is among the `covariates` too")
    for field in ("control", "randomised"):
        if getattr(plan, field) is not None and not plan.treatment:
            raise InputError(f"{field}: has no use without `treatment`")
    for field in _OF_SURVIVAL:
        if getattr(plan, field) and not dataset.options.survival:
            raise InputError(f"{field}: the dataset has no follow-up; name it under `survival` at upload")
    if not plan.predictors and not any(one.role == "outcome" for one in dataset.columns):
        raise InputError("dataset_id: it has no outcome; name some under `outcomes` or `survival` at upload")
    return settled


def _fault(field: str, column: ColumnSummary, dataset: Summary) -> str | None:
    is_survival = name_key(column.name) in map(name_key, dataset.options.named_columns()["survival"])
    if field in _KNOWN_BEFOREHAND and column.role == "outcome":
        return "is an outcome; if it is known beforehand, list it under `covariates` at upload"
    if field == "outcomes" and column.role != "outcome":
        return "is no outcome of the dataset; list it under `outcomes` at upload"
    if is_survival:
        return "is one of the `survival` columns, which are modelled together"
    if field == "competing" and column.type not in (*FLAG_TYPES, "code"):
        return "is not yes or no"
    if field in ("entry", "weights") and (column.levels or column.type == "code"):
        return "holds no numbers"
    if field != "entry" and column.type in ("date", "periodic"):
        return f"is of the type {column.type}, which these models do not take"
    return None
