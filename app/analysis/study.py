"""A dataset as one job sees it: codes grouped, the frame applied once, and then only the columns that are in use."""

from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from app.ingest.codes.rules import CodeRules
from app.ingest.values.spelling import name_key
from models.data.cohort import Cohort
from models.data.study_frame import (
    AGE,
    BIRTH_DATES,
    REQUIRED_CODE,
    UNUSED_CODES,
    UNUSED_VALUES,
    ZERO_CODE,
    Frame,
    Framed,
    apply_frame,
)
from models.data.table import Column, Columns, Role, Table
from models.errors import ModelError
from models.numerics.arrays import Bools, Ints, owners, starts_of, take_runs


class Grouping(BaseModel):
    mapped_codes: int = Field(0, description="Different codes that went into a group.")
    unmapped_codes: int = Field(0, description="Different codes that the map lacks. Each stays a feature of its own.")
    unmapped_events: int = Field(0, description="How often the unmapped codes occur.")


class Study(NamedTuple):
    framed: Framed  # every patient of the dataset, with the inputs that a model keeps
    outcomes: Cohort
    record_anchors: tuple[Column, ...]  # what a lookup must read besides, to frame its patient alike
    visit_anchors: tuple[Column, ...]
    grouping: Grouping | None

    def only_eligible(self) -> "Study":
        if self.framed.eligible.all():
            return self
        patients = np.flatnonzero(self.framed.eligible)
        return self._replace(framed=self.framed.take(patients), outcomes=self.outcomes.take(patients))


def prepare_study(dataset: Cohort, rules: CodeRules) -> Study:
    frame, grouping = rules.frame, Grouping()
    cohort = _with_anchors(dataset, frame)
    _check_listed_codes(cohort, rules)
    cohort = replace(
        cohort,
        records=_group_codes(cohort.records, rules, grouping),
        visits=_group_codes(cohort.visits, rules, grouping),
    )
    if rules.code_map and not grouping.mapped_codes:
        if rules.code_map.roll_up:
            raise ModelError("`roll_up` finds no ICD, ATC or NDC code; for bare ICD-9 codes, set `code_kind`")
        raise ModelError("The code map holds none of the dataset's codes")
    _check_anchors(cohort, frame)
    framed = apply_frame(cohort, frame)
    if not framed.eligible.any():
        raise ModelError("No patient is eligible under this frame")

    inputs, patients = framed.inputs, np.arange(len(cohort))
    records = _narrow(inputs.records, patients, framed.eligible, rules, timed=False)
    visits = _narrow(inputs.visits, owners(inputs.timeline.starts), framed.eligible, rules, timed=True)
    if not records.columns + visits.columns:
        raise ModelError("This frame leaves no input")
    return Study(
        framed=framed._replace(inputs=replace(inputs, records=records, visits=visits).without_empty_visits()),
        outcomes=dataset.with_roles("outcome"),
        record_anchors=_anchors(cohort.records, records, frame),
        visit_anchors=_anchors(cohort.visits, visits, frame),
        grouping=grouping if rules.code_map else None,
    )


def _with_anchors(cohort: Cohort, frame: Frame) -> Cohort:
    """The column of time zero stops being an input, a birth date brings an age, and unused records get a count."""
    in_record, at_visits = list(cohort.records.columns), list(cohort.visits.columns)
    if frame.zero_column:
        place = _zero_column(cohort, frame.zero_column)
        in_record[place] = replace(in_record[place], role="anchor")
    has_age = any(name_key(column.name) == AGE for column in in_record + at_visits)
    if cohort.conventions.dated and cohort.records.find("anchor", *BIRTH_DATES) is not None and not has_age:
        in_record.append(Column(AGE, "real"))
    if frame.min_values:
        in_record += [_count_column(UNUSED_VALUES), _count_column(UNUSED_CODES)]
    # A kind of record that the dataset lacks, such as codes beside a table of labs, never sets time zero.
    kinds = {UNUSED_CODES if column.type == "code" else UNUSED_VALUES for column in at_visits if column.role == "input"}
    at_visits += map(_count_column, sorted(kinds))
    return replace(
        cohort,
        records=Table(Columns(in_record), cohort.records.cells),
        visits=Table(Columns(at_visits), cohort.visits.cells),
    )


def _count_column(name: str) -> Column:
    return Column(name, "code", "anchor", sparse=True)


def _zero_column(cohort: Cohort, name: str) -> int:
    dated = cohort.conventions.dated
    for place, column in enumerate(cohort.records.columns):
        if column.name == name and column.role != "outcome" and not column.levels and (column.type == "date") == dated:
            return place
    wanted = "date" if dated else "number"
    raise ModelError(f"`zero_column` must name a column of the record that holds a {wanted}, as the times do")


def _check_listed_codes(cohort: Cohort, rules: CodeRules) -> None:
    """A misspelt entry would leave its column among the inputs, or out of them."""
    if not (rules.frame.include_codes or rules.frame.exclude_codes):
        return
    columns = cohort.records.columns + cohort.visits.columns
    names = [column.name for column in columns]
    names += [group for column in columns if _is_input_code(column) for group in _groups_of(column.name, rules)]
    for field, entries in rules.unmatched(names).items():
        if entries:
            raise ModelError(f"`{field}`: no code or column of the dataset matches '{entries[0]}'")


def _check_anchors(cohort: Cohort, frame: Frame) -> None:
    def lacks(role: Role, name: str) -> bool:
        return cohort.records.find(role, name) is None and cohort.visits.find(role, name) is None

    if frame.zero_codes and cohort.visits.find("anchor", ZERO_CODE) is None:
        raise ModelError("No visit has any of the frame's `zero_codes`")
    if frame.required_codes and lacks("anchor", REQUIRED_CODE):
        raise ModelError("No patient has any of the frame's `required_codes`")
    if frame.has_age_range and lacks("input", AGE):
        raise ModelError("An age range needs an input column `age`, or a column `birth_date` and dated visits")


def _is_input_code(column: Column) -> bool:
    return column.role == "input" and column.type == "code"


def _groups_of(code: str, rules: CodeRules) -> list[str]:
    try:
        return rules.groups_of(code)
    except ValueError:
        raise ModelError("Some codes could be diagnoses or procedures; set `code_kind` to dx or pr") from None


def _group_codes(table: Table, rules: CodeRules, grouping: Grouping) -> Table:
    """Each code's cells go to its groups or to the count of unused codes, and to the anchors that stand beside it."""
    events = np.bincount(table.cells.columns, table.cells.values, len(table.columns))
    places: dict[Column, int] = {}
    targets: list[list[int]] = []
    for column, n_events in zip(table.columns, events.tolist(), strict=True):
        becomes = [column]
        if _is_input_code(column):
            if _groups_of(column.name, rules):
                grouping.mapped_codes += 1
            else:
                grouping.unmapped_codes += 1
                grouping.unmapped_events += int(n_events)
            features, anchors = rules.apply(column.name)
            becomes = [replace(column, name=feature) for feature in features] or [_count_column(UNUSED_CODES)]
            becomes += map(_count_column, anchors)
        targets.append([places.setdefault(one, len(places)) for one in becomes])
    if tuple(places) == table.columns:
        return table
    cells = table.cells
    copies, picks = take_runs(starts_of(np.array([len(own) for own in targets])), cells.columns)
    columns = np.array([place for own in targets for place in own], np.int32)[picks]
    sources = owners(copies)
    return Table.packed(Columns(places), owners(cells.starts)[sources], columns, cells.values[sources], len(table))


def _narrow(table: Table, patients: Ints, eligible: Bools, rules: CodeRules, timed: bool) -> Table:
    """Not even the existence of a column or level may tell of what lies outside the frame."""
    kept: list[int] = []
    seen_levels: dict[int, Bools] = {}
    for place, (column, (rows, values)) in enumerate(zip(table.columns, table.each_stored(), strict=True)):
        counted = eligible[patients[rows]]
        n_patients = np.count_nonzero(np.diff(patients[rows[counted]], prepend=-1))
        if _is_used(column, int(n_patients), rules, timed):
            if column.type == "categorical":
                seen_levels[len(kept)] = np.bincount(values[counted].astype(int), minlength=len(column.levels)) > 0
            kept.append(place)
    table = table.select(kept)
    for place, seen in seen_levels.items():
        if not seen.all():
            table = _keep_levels(table, place, seen)
    return table


def _is_used(column: Column, n_patients: int, rules: CodeRules, timed: bool) -> bool:
    if column.type == "code":  # those that the frame leaves out are gone already
        return n_patients >= rules.frame.min_code_patients
    if timed:
        return n_patients >= rules.frame.min_code_patients and rules.keeps(column.name)
    return (n_patients > 0 or column.sparse) and not rules.excludes(column.name)


def _keep_levels(table: Table, column: int, kept: Bools) -> Table:
    own = table.cells.columns == column
    values = table.cells.values.copy()
    values[own] = np.where(kept, np.cumsum(kept) - 1, -1)[values[own].astype(int)]
    columns = list(table.columns)
    columns[column] = replace(columns[column], levels=tuple(compress(columns[column].levels, kept)))
    return Table(Columns(columns), table.cells._replace(values=values)).keep_cells(~own | (values >= 0))


def _anchors(read: Table, inputs: Table, frame: Frame) -> tuple[Column, ...]:
    anchors = [column for column in read.columns if column.role == "anchor"]
    age = read.find("input", AGE)
    if frame.has_age_range and age is not None and inputs.find("input", AGE) is None:
        anchors.append(replace(read.columns[age], role="anchor"))
    return tuple(anchors)
