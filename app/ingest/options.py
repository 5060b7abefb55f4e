"""What a user may say about an upload."""

from datetime import date
from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from app.ingest.values.spelling import name_key
from app.limits import NAME_LENGTH
from models.data.cohort import TimeUnit
from models.data.table import ColumnType, Role

Name = Annotated[str, StringConstraints(min_length=1, max_length=NAME_LENGTH, pattern=r"^[^\x00]*$")]
CellText = Annotated[Name, Field(coerce_numbers_to_str=True)]
DateOrder = Literal["day_first", "month_first"]
DecimalMark = Literal[".", ","]
MissingValues = list[CellText] | dict[Name, list[CellText]]

EVERY_COLUMN = "*"
KEY_OPTIONS = ("patient_column", "time_column", "code_column", "value_column", "unit_column")


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Survival(Strict):
    time: Name = Field(description="The column of follow-up times.")
    event: Name = Field(description="The column that says whether follow-up ended in the event.")
    origin: Literal["time_zero", "inputs_end"] = Field("time_zero", description="Where follow-up time counts from.")


class FileOptions(Strict):
    """Those that may differ from file to file."""

    patient_column: Name | None = None
    time_column: Name | None = None
    code_column: Name | None = None
    value_column: Name | None = None
    unit_column: Name | None = None
    fallback_time_columns: list[Name] = Field([], description="In order, for rows whose `time_column` is empty.")
    layout: Literal["table", "visits", "events", "wide"] | None = Field(None, description="Settles what a row is.")
    time_unit: TimeUnit | None = Field(
        None, description="Of numeric times. By default from their column's name, or else days."
    )
    visit_times: dict[Name, float] = Field({}, description="The time of each named visit, in `time_unit`.")
    units: dict[Name, Name] = Field({}, description="For a column or code, its unit or the column that holds it.")
    missing_values: MissingValues = Field(
        [], description="More spellings of a missing value in files, such as `-9`: a list, or one for each column."
    )
    date_order: DateOrder | None = Field(None, description="Settles dates such as 01/02/2024.")
    date_origin: date | None = Field(None, description="Day 0 of dates that are saved as numbers.")
    decimal_mark: DecimalMark | None = Field(None, description="Settles numbers such as 1,234.")
    bracket_negatives: bool = Field(False, description="Whether (1.5) and 1.5- are negative.")

    def key_columns(self) -> dict[str, str]:
        """By option."""
        return {option: name for option in KEY_OPTIONS if (name := getattr(self, option))}

    def missing_by_column(self) -> dict[str, list[str]]:
        given = self.missing_values
        return given if isinstance(given, dict) else {EVERY_COLUMN: given} if given else {}

    def missing_in(self, column: str) -> frozenset[str]:
        """As name keys."""
        wanted = (EVERY_COLUMN, name_key(column))
        listed = self.missing_by_column().items()
        return frozenset(name_key(one) for name, some in listed if name_key(name) in wanted for one in some)

    def under(self, *others: "FileOptions") -> Self:
        """A copy in which these win, the last of them first. Missing values, units and visits' times add up."""
        merged = self.model_copy()
        for other in others:
            update = other.model_dump(exclude_defaults=True)
            update |= {"units": merged.units | other.units, "visit_times": merged.visit_times | other.visit_times}
            if other.missing_values:
                ours, theirs = merged.missing_by_column(), other.missing_by_column()
                update["missing_values"] = ours | {name: ours.get(name, []) + theirs[name] for name in theirs}
            merged = merged.model_copy(update=update)
        return merged


def matches_file(pattern: str, file: str) -> bool:
    """By its whole name, or without its folder, its zip or its sheet."""
    name = file.casefold()
    path = name.partition(", sheet '")[0]
    spellings = (name, path, path.rpartition("/")[2])
    return any(one == pattern.casefold() or fnmatchcase(one, pattern.casefold()) for one in spellings)


class DatasetOptions(FileOptions):
    name: Name | None = Field(None, description="The title in lists and reports.")
    files: dict[Name, FileOptions] = Field({}, description="Options for the files whose names match, as `lab*.csv`.")
    types: dict[Name, ColumnType] = Field({}, description="Types to use over the inferred ones.")
    levels: dict[Name, list[Name]] = Field({}, description="The levels of ordinal text columns, lowest first.")
    periods: dict[Name, Annotated[float, Field(gt=0)]] = Field({}, description="The periods of periodic columns.")
    outcomes: list[Name] = Field([], description="Columns that are kept, but that no model takes as input.")
    survival: Survival | None = Field(None, description="Two more outcome columns.")
    event_values: list[CellText] = Field([], description="The values of the event's column that mean it happened.")
    competing_values: list[CellText] = Field([], description="Those of a competing event, such as a transplant.")
    inputs: list[Name] = Field([], description="Columns to learn from, though they seem to be outcomes or ids.")
    site: Name | None = Field(None, description="The column that says where a patient was seen. It is no input.")
    covariates: list[Name] = Field([], description="Columns to adjust subtypes or outcomes for. They are no inputs.")
    ignore: list[Name] = Field([], description="Columns whose values are not stored.")
    relational: bool | None = Field(None, description="False reads a known export, or linked files, as plain tables.")
    code_systems: list[Name] = Field([], max_length=20, description="FHIR: those whose codes name a concept first.")

    def of_file(self, file: str) -> list[FileOptions]:
        return [own for pattern, own in self.files.items() if matches_file(pattern, file)]

    @property
    def competing_column(self) -> str | None:
        """The yes or no that `competing_values` makes of the event's column."""
        return f"{self.survival.event} (competing)" if self.survival and self.competing_values else None

    @property
    def survival_columns(self) -> list[str]:
        return self.named_columns()["survival"] + ([self.competing_column] if self.competing_column else [])

    def roles(self) -> dict[str, Role]:
        """By name key."""
        roles: dict[str, Role] = {
            "covariates": "covariate",
            "site": "site",
            "outcomes": "outcome",
            "survival": "outcome",
            "ignore": "ignored",
        }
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
            "covariates": self.covariates,
            "ignore": self.ignore,
        }


class TableFindings(BaseModel):
    """How one table was read. A model keeps it, to read new files with the same columns in the same way."""

    columns: list[str]  # name keys
    n_unnamed: int = 0  # further columns, which too few patients have for a model to name them
    options: FileOptions


class ReadOptions(DatasetOptions):
    """The options, with what the upload as a whole or a model's training files add to them."""

    unit: TimeUnit = "days"  # of the dataset's times
    time_names: frozenset[str] = frozenset()  # bare names that are times even where each patient has one row
    usual_order: DateOrder | None = None  # for dates that do not show theirs
    usual_mark: DecimalMark | None = None  # for a file that does not show its own
    model_typed: frozenset[str] = frozenset()  # name keys of the columns whose type is a model's
    model_units: dict[str, str | None] = {}  # of a model's columns other than codes, by name
    model_timed: frozenset[str] = frozenset()  # name keys of the columns that a model has at visits
    model_names: frozenset[str] = frozenset()  # name keys of all that a model's training data held
    findings: list[TableFindings] | None = None  # of a model's training files
    overridden: frozenset[str] = frozenset()  # the options given with new files, which win over the findings
    by_content: bool = True  # not for a model of 0.2.0, whose files go by names and stored numbers, as they did
