"""The frame of a study: its time zero, its window, its codes, and who is eligible."""

from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from models.params import Params

Text = Annotated[str, StringConstraints(min_length=1, max_length=256, pattern=r"^[^\x00]*$")]
Patterns = Annotated[tuple[Text, ...], Field(max_length=10_000)]
Time = Annotated[float, Field(ge=-1e15, le=1e15)]


class Frame(Params):
    """Times are in the dataset's unit. Case and dots do not matter in a code, and a `*` at its end matches any rest."""

    zero_column: Text | None = Field(None, description="The record's column that holds time zero.")
    zero_codes: Patterns = Field((), description="Time zero is the first of these. By default it is the first record.")
    start: Time = Field(0, description="Where the window opens. It is negative for records before time zero.")
    end: Time | None = Field(None, description="Where the window closes. A record at that very time is inside.")
    merge_within: Time = Field(0, ge=0, description="Records this soon after a visit's first one belong to that visit.")
    include_codes: Patterns = Field((), description="Of the codes and of the values at visits, use only these.")
    exclude_codes: Patterns = Field((), description="Codes and columns to leave out.")
    min_code_patients: int = Field(1, ge=1, le=10**9, description="Leave out codes that fewer patients have.")
    min_age: float | None = Field(None, description="In years at time zero, from the column `age` or `birth_date`.")
    max_age: float | None = Field(None, description="A patient of this very age is eligible.")
    required_codes: Patterns = Field((), description="Codes that a patient must have had by the window's end.")
    min_required_codes: int = Field(1, ge=1, le=10**9, description="How often, all together.")
    min_visits: int = Field(0, ge=0, le=10**9, description="Visits that a patient must have in the window.")
    min_values: int = Field(0, ge=0, le=10**9, description="Values and codes that a patient must have in the window.")

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.zero_column and self.zero_codes:
            raise ValueError("give `zero_column` or `zero_codes`, not both")
        if self.end is not None and self.end < self.start:
            raise ValueError("`end` lies before `start`")
        if self.start < 0 and not (self.zero_column or self.zero_codes):
            raise ValueError("nothing lies before the first record; a negative `start` needs another time zero")
        if self.min_age is not None and self.max_age is not None and self.max_age < self.min_age:
            raise ValueError("`max_age` is below `min_age`")
        if self.min_required_codes > 1 and not self.required_codes:
            raise ValueError("`min_required_codes` needs `required_codes`")
        return self
