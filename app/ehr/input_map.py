"""A map from an EHR's codes and units to the columns of a research table."""

import re
from typing import Literal

from pydantic import BaseModel, Field, TypeAdapter

from app import limits
from app.errors import InputError, TooLargeError
from app.ingest.codes.systems import column_name
from app.ingest.formats.csv import decode, read_delimited
from app.ingest.formats.detection import File, unpacked
from app.ingest.options import Name, Strict
from app.ingest.values.spelling import name_key
from app.validation import validate

ResourceType = Literal[
    "Observation",
    "Condition",
    "AllergyIntolerance",
    "Procedure",
    "Encounter",
    "MedicationRequest",
    "MedicationStatement",
    "MedicationAdministration",
    "Immunization",
]

GENDER, AGE_IN_YEARS = "patient:gender", "patient:age"


class MappingRule(Strict):
    system: Name = Field(description="Its address or short name, or `patient` for the codes `gender` and `age`.")
    code: Name
    column: Name
    unit: Name | None = Field(None, description="A result is converted to this unit, or else left out.")
    factor: float = Field(1, gt=0, lt=1e30, description="Then it is multiplied by this.")
    answer: Name | None = Field(None, description="The rule holds only for this coded answer.")
    value: Name | None = Field(None, description="What the column gets, in place of the result.")
    resource: ResourceType | None = Field(None, description="Where the code is found, to keep prefetch small.")

    @property
    def source(self) -> str:
        return name_key(column_name(self.system, self.code))


class InputMap(BaseModel):
    rules: list[MappingRule] = []


_HEADER = re.compile(r'(^|[,;\t|])[ "]*column[ "]*($|[,;\t|])', re.IGNORECASE | re.MULTILINE)
_HEAD_LENGTH = 2000
_RULE = TypeAdapter(MappingRule)


def is_input_map(file: File) -> bool:
    """By a header that has a column `column`."""
    return _HEADER.search(decode(unpacked(file), file.name)[:_HEAD_LENGTH]) is not None


def read_input_map(files: list[File]) -> InputMap:
    sheets = [read_delimited(decode(unpacked(file), file.name), file.name) for file in files]
    if sum(sheet.frame.height for sheet in sheets) > limits.CODES:
        raise TooLargeError(f"The map has more than {limits.CODES:,} rows")
    rules = []
    for sheet in sheets:
        for row, cells in enumerate(sheet.frame.iter_rows(named=True)):
            given = {name_key(name): cell.strip() for name, cell in cells.items() if cell and cell.strip()}
            given.pop("note", None)
            rules.append(validate(_RULE, given, sheet.place(row)))
    if not rules:
        raise InputError("The map has no rows")
    return InputMap(rules=rules)
