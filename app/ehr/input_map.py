"""A map from an EHR's codes and units to the columns of a research table."""

from typing import Literal

from pydantic import BaseModel, Field

from app import limits
from app.errors import InputError, TooLargeError
from app.ingest.codes.map_files import open_maps, to_code_map
from app.ingest.codes.maps import CodeMap
from app.ingest.codes.systems import ALLERGY, column_name, qualified
from app.ingest.formats.archives import File
from app.ingest.formats.sheet import Sheet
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
    resource: ResourceType | None = Field(None, description="Where the code is found. An allergy needs it.")

    @property
    def source(self) -> str:
        name = column_name(self.system, self.code)
        return name_key(qualified(ALLERGY, name) if self.resource == "AllergyIntolerance" else name)


class InputMap(BaseModel):
    rules: list[MappingRule] = []


def read_map(files: list[File]) -> InputMap | CodeMap:
    """An input map is known by a column `column` in its first file."""
    maps = open_maps(files)
    sheets = [sheet for sheet in maps if isinstance(sheet, Sheet)]
    if not sheets or "column" not in map(name_key, sheets[0].columns):
        return to_code_map(maps)
    if len(sheets) < len(maps):
        raise InputError("Send an input map and published code maps in separate requests")
    if sum(map(len, sheets)) > limits.CODES:
        raise TooLargeError(f"The map has more than {limits.CODES:,} rows")
    rules = []
    for sheet in sheets:
        for row, given in enumerate(sheet.rows()):
            given.pop("note", None)
            rules.append(validate(MappingRule, given, sheet.place(row)))
    if not rules:
        raise InputError("The map has no rows")
    return InputMap(rules=rules)
