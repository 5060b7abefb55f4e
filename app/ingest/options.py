"""What a user may say about an upload."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from app.ingest.values.spelling import name_key
from app.limits import NAME_LENGTH
from models.data.cohort import TimeUnit
from models.data.table import ColumnType, Role

Name = Annotated[str, StringConstraints(min_length=1, max_length=NAME_LENGTH, pattern=r"^[^\x00]*$")]
EventValue = Annotated[Name, Field(coerce_numbers_to_str=True)]
DateOrder = Literal["day_first", "month_first"]
DecimalMark = Literal[".", ","]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Survival(Strict):
    time: Name = Field(description="The column of follow-up times.")
    event: Name = Field(description="The column that says whether follow-up ended in the event.")
    origin: Literal["time_zero", "inputs_end"] = Field("time_zero", description="Where follow-up time counts from.")


class DatasetOptions(Strict):
    name: Name | None = Field(None, description="A label.")
    patient_column: Name | None = None
    time_column: Name | None = None
    code_column: Name | None = None
    value_column: Name | None = None
    time_unit: TimeUnit | None = Field(None, description="Of numeric times. By default from the name, or else days.")
    types: dict[Name, ColumnType] = Field({}, description="Types to use over the inferred ones.")
    levels: dict[Name, list[Name]] = Field({}, description="The levels of ordinal text columns, lowest first.")
    periods: dict[Name, Annotated[float, Field(gt=0)]] = Field({}, description="The periods of periodic columns.")
    outcomes: list[Name] = Field([], description="Columns that are kept, but that no model takes as input.")
    survival: Survival | None = Field(None, description="Two more outcome columns.")
    event_values: list[EventValue] = Field([], description="The values of the `survival` event that mean it happened.")
    inputs: list[Name] = Field([], description="Columns to learn from, though they seem to be outcomes or ids.")
    site: Name | None = Field(None, description="The column that says where a patient was seen. It is no input.")
    ignore: list[Name] = Field([], description="Columns whose values are not stored.")
    missing_values: list[Name] = Field([], description="More spellings of a missing value in files, such as `-9`.")
    relational: bool | None = Field(None, description="False reads a known export, or linked files, as plain tables.")
    code_systems: list[Name] = Field([], max_length=20, description="FHIR: those whose codes name a concept first.")
    date_order: DateOrder | None = Field(None, description="Settles dates such as 01/02/2024.")
    decimal_mark: DecimalMark | None = Field(None, description="Settles numbers such as 1,234.")

    def roles(self) -> dict[str, Role]:
        """By name key."""
        roles: dict[str, Role] = {"site": "site", "outcomes": "outcome", "survival": "outcome", "ignore": "ignored"}
        named = self.named_columns()
        return {name_key(name): role for option, role in roles.items() for name in named[option]}

    def named_columns(self) -> dict[str, list[str]]:
        """The feature columns that each option names."""
        return {
            "types": list(self.types),
            "levels": list(self.levels),
            "periods": list(self.periods),
            "inputs": self.inputs,
            "outcomes": self.outcomes,
            "survival": [self.survival.time, self.survival.event] if self.survival else [],
            "site": [self.site] if self.site else [],
            "ignore": self.ignore,
        }


class ReadOptions(DatasetOptions):
    """The options, with what the upload as a whole or a model's training files add to them."""

    unit: TimeUnit = "days"  # of the dataset's times
    time_names: frozenset[str] = frozenset()  # bare names that are times even where each patient has one row
    usual_order: DateOrder | None = None  # for dates that do not show theirs
    usual_mark: DecimalMark | None = None  # for a file that does not show its own
    model_typed: frozenset[str] = frozenset()  # name keys of the columns whose type is a model's
    model_timed: frozenset[str] = frozenset()  # name keys of the columns that a model has at visits
    model_names: frozenset[str] = frozenset()  # name keys of all that a model's training data held
