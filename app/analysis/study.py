"""A dataset as one job sees it: codes grouped, and only the columns and levels that its frame leaves in use."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from app.ingest.codes.rules import CodeRules
from app.ingest.values.spelling import name_key
from models.data.cohort import Cohort
from models.data.csr import Csr
from models.data.study_frame import AGE, BIRTH_DATES, REQUIRED_CODE, ZERO_CODE, Frame, apply_frame
from models.data.table import Column, Table
from models.errors import ModelError
from models.numerics.arrays import Bools, Ints, owners, starts_of, take_runs


class Grouping(BaseModel):
    mapped_codes: int = Field(0, description="Different codes that went into a group.")
    unmapped_codes: int = Field(0, description="Different codes that the map lacks. Each stays a feature of its own.")
    unmapped_events: int = Field(0, description="How often the unmapped codes occur.")


class Study(NamedTuple):
    cohort: Cohort  # not yet cut to the window, which is the model's work; it keeps its outcomes and sites
    grouping: Grouping | None


def prepare_study(cohort: Cohort, rules: CodeRules) -> Study:
    grouping, frame = Grouping(), rules.frame
    records = _regroup(_with_anchors(cohort, frame), rules, grouping, timed=False)
    cohort = replace(cohort, records=records, visits=_regroup(cohort.visits, rules, grouping, timed=True))
    if rules.code_map and not grouping.mapped_codes:
        raise ModelError("The code map holds none of the dataset's codes")
    _check(cohort, frame)
    inputs, _, _, eligible = apply_frame(cohort, frame)
    if not eligible.any():
        raise ModelError("No patient is eligible under this frame")
    inputs = inputs if eligible.all() else inputs.take(np.flatnonzero(eligible))
    records = _narrow(cohort.records, inputs.records, np.arange(len(inputs)), frame, timed=False)
    visits = _narrow(cohort.visits, inputs.visits, owners(inputs.timeline.starts), frame, timed=True)
    if not any(column.role == "input" for column in records.columns + visits.columns):
        raise ModelError("This frame leaves no input")
    return Study(replace(cohort, records=records, visits=visits), grouping if rules.code_map else None)


def _with_anchors(cohort: Cohort, frame: Frame) -> Table:
    """The column of time zero stops being an input, and a birth date brings an age."""
    records, columns = cohort.records, list(cohort.records.columns)
    if frame.zero_column:
        wanted = "date" if cohort.conventions.dated else "number"
        found = [j for j, column in enumerate(columns) if column.name == frame.zero_column and column.role != "outcome"]
        if not found or columns[found[0]].levels or (columns[found[0]].type == "date") != cohort.conventions.dated:
            raise ModelError(f"`zero_column` must name a column of the record that holds a {wanted}, as the times do")
        columns[found[0]] = replace(columns[found[0]], role="anchor")
    has_age = any(name_key(column.name) == AGE for column in records.columns + cohort.visits.columns)
    if cohort.conventions.dated and records.find("anchor", *BIRTH_DATES) is not None and not has_age:
        columns.append(Column(AGE, "real"))
    return Table(tuple(columns), records.cells)


def _check(cohort: Cohort, frame: Frame) -> None:
    def lacks(name: str, role: str, *tables: Table) -> bool:
        return not any(name_key(one.name) == name and one.role == role for table in tables for one in table.columns)

    if frame.zero_codes and lacks(ZERO_CODE, "anchor", cohort.visits):
        raise ModelError("No visit has any of the frame's `zero_codes`")
    if frame.required_codes and lacks(REQUIRED_CODE, "anchor", cohort.records, cohort.visits):
        raise ModelError("No patient has any of the frame's `required_codes`")
    if (frame.min_age, frame.max_age) != (None, None) and lacks(AGE, "input", cohort.records, cohort.visits):
        raise ModelError("An age range needs an input column `age`, or a column `birth_date` and dated visits")


def _regroup(table: Table, rules: CodeRules, grouping: Grouping, timed: bool) -> Table:
    """Each column's cells go to its group, to the frame's anchors, to both or to nowhere."""
    totals = np.bincount(table.cells.columns, table.cells.values, len(table.columns))
    positions: dict[Column, int] = {}
    targets: list[list[int]] = []
    for column, total in zip(table.columns, totals.tolist(), strict=True):
        becomes = [column]
        if column.role == "input" and column.type == "code":
            group = _count_group(column.name, int(total), rules, grouping) or column.name
            becomes = [replace(column, name=group)] * rules.keeps(column.name, group)
            becomes += [Column(mark, "code", "anchor", sparse=True) for mark in rules.marks(column.name, group)]
        elif column.role == "input" and (not rules.keeps(column.name) if timed else rules.excludes(column.name)):
            becomes = []
        targets.append([positions.setdefault(one, len(positions)) for one in becomes])
    columns, cells = tuple(positions), table.cells
    if columns == table.columns:
        return table
    copies, picks = take_runs(starts_of(np.array([len(own) for own in targets])), cells.columns)
    moved, sources = np.array([j for own in targets for j in own], np.int32)[picks], owners(copies)
    rows = owners(cells.starts)[sources]
    return Table.packed(columns, rows, moved, cells.values[sources], len(table))


def _count_group(code: str, events: int, rules: CodeRules, grouping: Grouping) -> str | None:
    try:
        group = rules.group_of(code)
    except ValueError:
        raise ModelError("Some codes could be diagnoses or procedures; set `code_kind` to dx or pr") from None
    grouping.mapped_codes += group is not None
    grouping.unmapped_codes += group is None
    grouping.unmapped_events += 0 if group else events
    return group


def _narrow(table: Table, used: Table, patients: Ints, frame: Frame, timed: bool) -> Table:
    """Not even the existence of a column or level may tell of what lies outside the frame."""
    inputs, kept = used.each_stored(), []
    seen_levels: dict[int, Bools] = {}
    for j, column in enumerate(table.columns):
        if column.role != "input":
            kept.append(j)
            continue
        rows, values = next(inputs)
        needed = frame.min_code_patients if timed or column.type == "code" else 0 if column.sparse else 1
        if np.count_nonzero(np.diff(patients[rows], prepend=-1)) >= needed:
            kept.append(j)
            if column.type == "categorical":
                seen_levels[len(kept) - 1] = np.bincount(values.astype(int), minlength=len(column.levels)) > 0
    table = table.select(kept)
    for j, seen in seen_levels.items():
        table = table if seen.all() else _keep_levels(table, j, seen)
    return table


def _keep_levels(table: Table, column: int, kept: Bools) -> Table:
    own, values, columns = table.cells.columns == column, table.cells.values.copy(), list(table.columns)
    values[own] = np.where(kept, np.cumsum(kept) - 1, -1)[values[own].astype(int)]
    levels = tuple(level for level, keep in zip(columns[column].levels, kept, strict=True) if keep)
    columns[column] = replace(columns[column], levels=levels)
    return Table(tuple(columns), Csr(table.cells.starts, table.cells.columns, values)).keep_cells(~own | (values >= 0))
