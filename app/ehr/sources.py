"""Where in a FHIR record each of a model's columns comes from."""

from collections import defaultdict
from collections.abc import Container
from typing import NamedTuple, get_args

from pydantic import BaseModel, Field

from app.analysis.pipeline import Pipeline
from app.ehr.input_map import AGE_IN_YEARS, GENDER, InputMap, MappingRule, ResourceType
from app.ingest.standards.facts import Concept
from app.ingest.values.spelling import name_key
from app.ingest.values.units import code_of
from models.data.study_frame import AGE, BIRTH_DATES
from models.data.table import Column

_SEXES = {"female": ("female", "f", "woman"), "male": ("male", "m", "man"), "other": ("other",)}
_KINDS_OF_CODE = ("dx:", "pr:")


class Route(NamedTuple):
    rule: MappingRule
    column: Column
    static: bool
    row: int  # of the map


class Coverage(BaseModel):
    mapped: dict[str, list[str]] = Field(description="For each column that the map fills, the codes that fill it.")
    unmapped: list[str] = Field(description="Inputs that no Bundle can fill yet.")
    unknown_columns: list[str] = Field(description="Columns that the map names, but the model lacks.")

    def among(self, columns: Container[str]) -> "Coverage":
        mapped = {name: codes for name, codes in self.mapped.items() if name in columns}
        unmapped = [name for name in self.unmapped if name in columns]
        return Coverage(mapped=mapped, unmapped=unmapped, unknown_columns=self.unknown_columns)


class Sources:
    def __init__(self, pipeline: Pipeline, input_map: InputMap) -> None:
        schema, zero = pipeline.schema, pipeline.model.frame.zero_column
        self.lacking_zero = zero if zero and name_key(zero) not in BIRTH_DATES else None  # no rule gives a time
        self._columns = schema.records + schema.visits
        places = {name_key(one.name): (one, True) for one in schema.records}
        places |= {name_key(one.name): (one, False) for one in schema.visits}
        self.birth_date = next((one.name for one in schema.records if name_key(one.name) in BIRTH_DATES), None)
        # A model that was trained on a standard export already goes by the EHR's codes.
        self.native = any(map(_is_native, schema.visits)) or bool(schema.code_map and schema.conventions.dated)
        self._unknown = sorted({rule.column for rule in input_map.rules if name_key(rule.column) not in places})
        self.routes = defaultdict[str, list[Route]](list)
        mapped = {rule.source for rule in input_map.rules}
        usual = [rule for rule in self._usual_rules() if rule.source not in mapped]
        for row, rule in enumerate(input_map.rules + usual):
            if place := places.get(name_key(rule.column)):
                self.routes[rule.source].append(Route(rule, *place, row))

    def _usual_rules(self) -> list[MappingRule]:
        rules = [] if self.birth_date else [MappingRule(system="patient", code="age", column=AGE)]
        for column in (one for one in self._columns if name_key(one.name) in ("sex", "gender")):
            rules += [
                MappingRule(system="patient", code="gender", column=column.name, answer=sex, value=level)
                for sex, spellings in _SEXES.items()
                for level in column.levels
                if name_key(level) in spellings
            ]
        return rules

    def routes_of(self, concept: Concept) -> list[Route]:
        """Of all its codings, in the map's order."""
        found = [route for name in concept.names for route in self.routes.get(name_key(name), ())]
        return sorted(found, key=lambda route: route.row)

    def observation_codes(self) -> list[str]:
        """Of the results that the model uses, as a search takes them."""
        rules = [route.rule for source in self.routes.keys() - {GENDER, AGE_IN_YEARS} for route in self.routes[source]]
        codes = {rule.code for rule in rules if rule.resource in (None, "Observation")}
        results = (one for one in self._columns if self.native and one.type != "code" and _is_native(one))
        codes |= {code_of(one).partition(":")[2] for one in results}
        return sorted(codes)

    def coverage(self) -> Coverage:
        mapped = defaultdict[str, set[str]](set)
        for source, routes in self.routes.items():
            for route in routes:
                mapped[route.column.name].add(source)
        filled = {*mapped, *([AGE] if self.birth_date else [])}
        inputs = (one for one in self._columns if one.role != "anchor" and not (self.native and ":" in one.name))
        return Coverage(
            mapped={name: sorted(sources) for name, sources in sorted(mapped.items())},
            unmapped=[one.name for one in inputs if one.name not in filled] + [*filter(None, [self.lacking_zero])],
            unknown_columns=self._unknown,
        )

    def resource_types(self) -> list[str]:
        """Empty if nothing but age and sex can be filled."""
        every: tuple[str, ...] = get_args(ResourceType)
        usual = set(every) - {"AllergyIntolerance"}  # a rule takes an allergy only if it says so
        needed = set(every if self.native else ())
        for source in self.routes.keys() - {GENDER, AGE_IN_YEARS}:
            for rule, *_ in self.routes[source]:
                is_result = rule.unit or rule.answer or source.startswith("loinc:")
                needed.update([rule.resource] if rule.resource else ["Observation"] if is_result else usual)
        if needed - {"Observation"}:
            needed.add("Encounter")  # which dates whatever has no date of its own
        return [kind for kind in every if kind in needed]


def _is_native(column: Column) -> bool:
    system, colon, _ = column.name.partition(":")
    return bool(colon) and system == system.lower() and not column.name.startswith(_KINDS_OF_CODE)
