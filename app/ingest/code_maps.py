"""Gathering raw codes into groups, with diagnoses and procedures kept apart."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from app.ingest.spelling import name_key
from models.arrays import owners
from models.cohort import Cohort
from models.errors import ModelError
from models.table import Column, Table, merge_rules, pack

CodeKind = Literal["dx", "pr"]

ANY_KIND = ""
_DIGITS_BEFORE_DOT = {"dx": 3, "pr": 2}


class CodeMap(BaseModel):
    """For diagnoses (`dx`), procedures (`pr`) and codes of any kind (empty), the group of each plain code."""

    groups: dict[str, dict[str, str]]
    bare_kind: CodeKind | None = None

    @cached_property
    def _stems(self) -> dict[str, dict[str, str]]:
        """A shortened ICD code has a group if all the codes below it share one."""
        stems: dict[str, dict[str, str]] = {}
        for kind in self.groups.keys() & _DIGITS_BEFORE_DOT:
            below = defaultdict(set)
            for code, group in self.groups[kind].items():
                for length in range(_DIGITS_BEFORE_DOT[kind], len(code)):
                    below[code[:length]].add(group)
            stems[kind] = {stem: groups.pop() for stem, groups in below.items() if len(groups) == 1}
        return stems

    def group_of(self, code: str) -> str | None:
        """Raises ValueError if the code could be a diagnosis as well as a procedure."""
        prefix, _, bare = name_key(code).rpartition(":")
        if group := self._find(ANY_KIND, code) or self._find(ANY_KIND, bare):
            return group
        if kind := prefix or self.bare_kind:
            return self._find(kind, bare)
        diagnosis, procedure = self._find("dx", bare), self._find("pr", bare)
        if diagnosis and procedure:
            if "." not in bare:
                raise ValueError("could be a diagnosis or a procedure; write dx: or pr: before it")
            return procedure if bare.index(".") <= 2 else diagnosis
        return diagnosis or procedure

    def _find(self, kind: str, code: str) -> str | None:
        plain = plain_code(kind, code)
        return self.groups.get(kind, {}).get(plain) or self._stems.get(kind, {}).get(plain)


class Grouping(BaseModel):
    mapped_codes: int = Field(0, description="Different codes that went into a group.")
    unmapped_codes: int = Field(0, description="Different codes that the map lacks. Each stays a feature of its own.")
    unmapped_events: int = Field(0, description="How often the unmapped codes occur.")


def group_codes(cohort: Cohort, code_map: CodeMap) -> tuple[Cohort, Grouping]:
    grouping = Grouping()
    records, visits = (_group_table(table, code_map, grouping) for table in (cohort.records, cohort.visits))
    if not grouping.mapped_codes:
        raise ModelError("The code map holds none of the dataset's codes")
    return replace(cohort, records=records, visits=visits), grouping


def _group_table(table: Table, code_map: CodeMap, grouping: Grouping) -> Table:
    totals = np.bincount(table.cells.columns, table.cells.values, len(table.columns))
    positions: dict[Column, int] = {}
    moved = np.empty(len(table.columns), np.int32)
    for j, column in enumerate(table.columns):
        if column.type == "code" and column.role == "input":
            try:
                group = code_map.group_of(column.name)
            except ValueError:
                raise ModelError("Some codes could be diagnoses or procedures; set `code_kind` to dx or pr") from None
            grouping.mapped_codes += group is not None
            grouping.unmapped_codes += group is None
            grouping.unmapped_events += 0 if group else int(totals[j])
            column = replace(column, name=group or column.name)
        moved[j] = positions.setdefault(column, len(positions))
    columns, cells = tuple(positions), table.cells
    return Table(
        columns, pack(owners(cells.starts), moved[cells.columns], cells.values, len(table), merge_rules(columns))
    )


def plain_code(kind: str, code: str) -> str:
    """Without its dot, and for ICD-9 with the leading zeros that spreadsheets lose."""
    head, _, tail = name_key(code).partition(".")
    return (head.zfill(_DIGITS_BEFORE_DOT.get(kind, 0)) if head.isdigit() else head) + tail
