"""A dataset as one job sees it: codes grouped, the frame applied once, and then only the columns that are in use."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from app.analysis.covariates import adjustable, with_covariates
from app.analysis.rarity import LOWER_THE_FLOOR, common_levels, is_common, keep_levels
from app.ingest.codes.rules import CodeRules
from app.ingest.values.spelling import name_key
from models.data.cohort import Cohort
from models.data.constants import as_if_uploaded, constant_columns, is_same_for_all, move_to_record
from models.data.knots import count_patients
from models.data.study_frame import (
    AGE,
    BIRTH_DATES,
    RECORDED,
    REQUIRED_CODE,
    UNUSED_CODES,
    UNUSED_VALUES,
    ZERO_CODE,
    Frame,
    Framed,
    age_column,
    apply_frame,
)
from models.data.table import Column, Columns, Role, Table
from models.errors import ModelError
from models.numerics.arrays import Bools, Floats, Ints, owners, starts_of, take_runs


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
    floor: int
    from_visits: tuple[str, ...]  # the columns that went from the visits to the record

    def only_eligible(self) -> "Study":
        if self.framed.eligible.all():
            return self
        patients = np.flatnonzero(self.framed.eligible)
        return self._replace(framed=self.framed.take(patients), outcomes=self.outcomes.take(patients))


class FramedDataset(NamedTuple):
    """Who is eligible is known, and no column has been dropped yet."""

    cohort: Cohort  # with its anchors and groups of codes
    framed: Framed
    grouping: Grouping
    from_visits: tuple[str, ...]


def prepare_study(dataset: Cohort, rules: CodeRules, floor: int = 1, adjust_for: Collection[str] = ()) -> Study:
    return narrow_study(dataset, frame_dataset(dataset, rules, adjust_for), rules, floor, adjust_for)


def frame_dataset(dataset: Cohort, rules: CodeRules, adjust_for: Collection[str]) -> FramedDataset:
    frame, grouping = rules.frame, Grouping()
    cohort, from_visits = _with_constants_in_record(dataset, frame)
    cohort = with_covariates(_with_anchors(cohort, frame), adjust_for, frame.has_age_range)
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
    return FramedDataset(cohort, apply_frame(cohort, frame), grouping, from_visits)


def narrow_study(
    dataset: Cohort, whole: FramedDataset, rules: CodeRules, floor: int, adjust_for: Collection[str]
) -> Study:
    """Columns, codes and levels that fewer eligible patients have than `floor` are left out."""
    cohort, framed, grouping, from_visits = whole
    frame = rules.frame
    if not framed.eligible.any():
        raise ModelError("No patient is eligible under this frame")

    inputs, patients = _prefer_common_levels(cohort, frame, framed, floor), np.arange(len(cohort))
    records = _narrow(inputs.records, patients, framed.eligible, rules, floor, timed=False)
    unwanted = {name for name in from_visits if not rules.keeps(name) and name not in adjust_for}
    records = records.select([j for j, column in enumerate(records.columns) if column.name not in unwanted])
    visits = _narrow(inputs.visits, owners(inputs.timeline.starts), framed.eligible, rules, floor, timed=True)
    if not records.columns + visits.columns:
        few = f" that {floor} eligible patients share; {LOWER_THE_FLOOR}" if floor > 1 else ""
        raise ModelError(f"This frame leaves no input{few}")
    records = _varying(records, patients, framed.eligible, adjust_for)
    visits = _varying(visits, owners(inputs.timeline.starts), framed.eligible, adjust_for)
    if not records.columns + visits.columns:
        raise ModelError("Every input has the same value for all eligible patients")
    inputs = adjustable(replace(inputs, records=records, visits=visits), framed.eligible, adjust_for)
    return Study(
        framed=framed._replace(inputs=inputs.without_empty_visits()),
        outcomes=dataset.with_roles("outcome"),
        record_anchors=_anchors(cohort.records, records, frame),
        visit_anchors=_anchors(cohort.visits, visits, frame),
        grouping=grouping if rules.code_map else None,
        floor=floor,
        from_visits=from_visits,
    )


def _with_constants_in_record(cohort: Cohort, frame: Frame) -> tuple[Cohort, tuple[str, ...]]:
    """At visits, such a column would weigh as much as a patient has visits. Also gives their names."""
    # A first visit may lie outside any other window, and then its values must not be used.
    places = constant_columns(cohort, first_visits_count=not (frame.start or frame.zero_column or frame.zero_codes))
    if not places:
        return cohort, ()
    moved = move_to_record(cohort, places).without_empty_visits()
    records = as_if_uploaded(moved.records, order=lambda column: (column.type == "code", name_key(column.name)))
    return replace(moved, records=records), tuple(cohort.visits.columns[j].name for j in places)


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


def unmatched_entries(cohort: Cohort, rules: CodeRules) -> dict[str, list[str]]:
    """Those of `include_codes` and `exclude_codes` that match nothing in this cohort."""
    if not (rules.frame.include_codes or rules.frame.exclude_codes):
        return rules.unmatched(())
    columns = cohort.records.columns + cohort.visits.columns
    names = [column.name for column in columns]
    names += [group for column in columns if _is_input_code(column) for group in _groups_of(column.name, rules)]
    return rules.unmatched(names)


def _check_listed_codes(cohort: Cohort, rules: CodeRules) -> None:
    """A misspelt entry would leave its column among the inputs, or out of them."""
    for field, entries in unmatched_entries(cohort, rules).items():
        if entries:
            raise ModelError(f"`{field}`: no code or column of the dataset matches '{entries[0]}'")


def _check_anchors(cohort: Cohort, frame: Frame) -> None:
    def lacks(role: Role, name: str) -> bool:
        return cohort.records.find(role, name) is None and cohort.visits.find(role, name) is None

    if frame.zero_codes and cohort.visits.find("anchor", ZERO_CODE) is None:
        raise ModelError("No visit has any of the frame's `zero_codes`")
    if frame.required_codes and lacks("anchor", REQUIRED_CODE):
        raise ModelError("No patient has any of the frame's `required_codes`")
    if frame.has_age_range and age_column(cohort.records) is None and age_column(cohort.visits) is None:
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


def _prefer_common_levels(cohort: Cohort, frame: Frame, framed: Framed, floor: int) -> Cohort:
    """The framed inputs. Where visits merge, a rare level gives way to a common one, as it does at a lookup."""
    if not frame.merge_within:
        return framed.inputs
    visits, patients = framed.inputs.visits, owners(framed.inputs.timeline.starts)
    places = np.flatnonzero(cohort.visits.columns.are_inputs).tolist()
    levels = _levels_to_keep(visits, patients, framed.eligible, floor)
    if not levels:
        return framed.inputs
    marked = keep_levels(cohort.visits, {places[place]: kept for place, kept in levels.items()})
    return apply_frame(replace(cohort, visits=marked), frame).inputs


def _narrow(table: Table, patients: Ints, eligible: Bools, rules: CodeRules, floor: int, timed: bool) -> Table:
    """Not even the existence of a column or level may tell of what lies outside the frame, or of a few patients."""
    n_eligible = int(eligible.sum())
    table = table.select(
        [
            place
            for place, (column, values, holders) in enumerate(_among_eligible(table, patients, eligible))
            if _is_used(column, count_patients(holders), rules, timed)
            and is_common(column, values, holders, n_eligible, floor)
        ]
    )
    table = keep_levels(table, _levels_to_keep(table, patients, eligible, floor))
    has_levels = np.array([column.type == "categorical" for column in table.columns], bool)
    dropped = has_levels[table.cells.columns] & (table.cells.values < 0)
    return table.keep_cells(~dropped) if dropped.any() else table


def _varying(table: Table, patients: Ints, eligible: Bools, adjust_for: Collection[str]) -> Table:
    """One value for everybody teaches a model nothing, yet another value would move a lookup."""
    n_rows, n_eligible = int(eligible[patients].sum()), int(eligible.sum())
    places = [
        place
        for place, (column, values, _) in enumerate(_among_eligible(table, patients, eligible))
        if column.name in adjust_for or not is_same_for_all(column, values, n_rows, n_eligible)
    ]
    return table if len(places) == len(table.columns) else table.select(places)


def _levels_to_keep(table: Table, patients: Ints, eligible: Bools, floor: int) -> dict[int, Bools]:
    """For the columns that lose some."""
    if not any(column.type == "categorical" for column in table.columns):
        return {}
    return {
        place: kept
        for place, (column, values, holders) in enumerate(_among_eligible(table, patients, eligible))
        if column.type == "categorical" and not (kept := common_levels(column, values, holders, floor)).all()
    }


def _among_eligible(table: Table, patients: Ints, eligible: Bools) -> Iterator[tuple[Column, Floats, Ints]]:
    """Each column with its stored values, and whose each is."""
    for column, (rows, values) in zip(table.columns, table.each_stored(), strict=True):
        counted = eligible[patients[rows]]
        yield column, values[counted], patients[rows[counted]]


def _is_used(column: Column, n_patients: int, rules: CodeRules, timed: bool) -> bool:
    if column.type == "code":  # those that the frame leaves out are gone already
        return n_patients >= rules.frame.min_code_patients
    if timed:
        return n_patients >= rules.frame.min_code_patients and rules.keeps(column.name)
    return (n_patients > 0 or column.sparse) and not rules.excludes(column.name)


def _anchors(read: Table, inputs: Table, frame: Frame) -> tuple[Column, ...]:
    """Other dates place nobody, and their names may be a single patient's."""
    used = {name.casefold() for name in (*BIRTH_DATES, RECORDED, frame.zero_column or "")}
    anchors = [one for one in read.columns if one.role == "anchor"]
    anchors = [one for one in anchors if one.type != "date" or one.name.casefold() in used]
    age = read.find("input", AGE)
    if frame.has_age_range and age is not None and inputs.find("input", AGE) is None:
        anchors.append(replace(read.columns[age], role="anchor"))
    return tuple(anchors)
