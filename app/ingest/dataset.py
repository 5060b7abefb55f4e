"""From uploaded files to a dataset: a cohort, and a summary of how it was read."""

from collections.abc import Collection, Iterator
from itertools import chain
from typing import Any, NamedTuple, Self

from pydantic import BaseModel, Field

from app.collector import collection_paused
from app.errors import InputError
from app.ingest.assembly.join import assemble
from app.ingest.assembly.source import Layout, Notes, SourceTable
from app.ingest.codes.hierarchy import lineage
from app.ingest.codes.icd import classify
from app.ingest.codes.labels import LabelCollector
from app.ingest.codes.name_tables import NameRow, match_names
from app.ingest.formats.archives import File
from app.ingest.formats.sheet import Sheet
from app.ingest.intake import Intake
from app.ingest.options import (
    EVERY_COLUMN,
    DatasetOptions,
    FileOptions,
    ReadOptions,
    Survival,
    TableFindings,
    matches_file,
)
from app.ingest.recoding import TableName, Tally
from app.ingest.relational.encounters import with_encounter_times
from app.ingest.standards.facts import DEATH, FOLLOW_UP_END
from app.ingest.tables.follow_up import without_follow_up_times
from app.ingest.tables.layouts import share_time_names
from app.ingest.values.spelling import level_key, name_key
from app.ingest.values.units import code_of
from app.validation import validate
from models.data.cohort import Cohort, Conventions
from models.data.table import Column, ColumnType, Role, Table

_MOST_WARNINGS = 100


class ColumnSummary(BaseModel):
    name: str
    type: ColumnType
    role: Role
    missing: float | None = Field(description="The share of patients, or of visits, without a value.")
    part: TableName | None = Field(description="Where it stands in a patient; null if ignored.")
    levels: tuple[str, ...] = ()
    period: float | None = None
    unit: str | None = None
    label: str | None = Field(default=None, description="What the upload calls it, such as the name of a code.")
    level_labels: dict[str, str] = Field(default={}, description="Likewise for levels that are codes.")
    category_labels: dict[str, str] = Field(default={}, description="Likewise for the codes that it rolls up to.")
    label_patients: dict[str, int] = Field(
        default={}, description="Where a label comes from the records, and no dictionary: how many patients have it."
    )

    @classmethod
    def of(cls, column: Column, part: TableName, missing: float, **labels: Any) -> Self:
        fields = {name: getattr(column, name) for name in ("name", "type", "role", "levels", "period", "unit")}
        return cls(**fields, **labels, missing=missing, part=part)

    def labels(self, floor: int) -> dict[str, str]:
        own = self.category_labels | self.level_labels | ({self.name: self.label} if self.label else {})
        return {name: label for name, label in own.items() if self.label_patients.get(name, floor) >= floor}

    def without_patients(self, n_patients: int) -> Self:
        """It is not known whose a label was, so those go that these patients alone could have had."""
        left = {name: count - n_patients for name, count in self.label_patients.items()}
        gone = {name for name, count in left.items() if count <= 0}
        changes = {
            "label": None if self.name in gone else self.label,
            "level_labels": {level: label for level, label in self.level_labels.items() if level not in gone},
            "label_patients": {name: count for name, count in left.items() if name not in gone},
        }
        return self.model_copy(update=changes)


class Summary(BaseModel):
    layout: Layout
    n_patients: int
    n_visits: int
    has_ids: bool = Field(description="Without ids, patients are named by their row, from `row-1`.")
    numbered_ids: list[str] | None = Field(None, description="Where only some have ids, the row numbers of the rest.")
    columns: list[ColumnSummary]
    conventions: Conventions
    options: DatasetOptions = Field(description="As given, with the key columns and spellings that were found.")
    tables: list[TableFindings] | None = Field(None, description="How each table was read, as options would say it.")
    standards: list[str] = Field([], description="The standards and exports that were recognised.")
    read: dict[str, int] = Field({}, description="The records that were read, by resource type, table or file.")
    dropped: dict[str, int]
    warnings: list[str]

    def labels(self, floor: int = 1) -> dict[str, str]:
        """By the name of a column, level or category. Without those that fewer patients have than `floor`."""
        return {name: label for column in self.columns for name, label in column.labels(floor).items()}


class Dataset(NamedTuple):
    cohort: Cohort  # of a dataset that is too large to hold, a sample
    summary: Summary

    @property
    def sampled_from(self) -> int | None:
        return self.summary.n_patients if len(self.cohort) < self.summary.n_patients else None

    def sample_notes(self) -> list[str]:
        """What any result must say of itself."""
        if self.sampled_from is None:
            return []
        sizes = f"{len(self.cohort):,} of the dataset's {self.sampled_from:,} patients"
        return [f"These results, and their counts, are of a random sample: {sizes}."]


def notes_of(warnings: list[str], dropped: dict[str, int]) -> list[str]:
    """What to tell whoever sent the files."""
    return [*warnings, *(f"Dropped {count}: {reason}" for reason, count in dropped.items())]


@collection_paused()
def read_dataset(
    files: list[File], options: DatasetOptions, defaults: ReadOptions | None = None, notes: Notes | None = None
) -> Dataset:
    """`options` wins over those beside `patients` in a JSON file, and both over `defaults`, which alone may name
    columns that these files lack."""
    notes = notes or Notes()
    intake = Intake(files, notes, defaults.by_content if defaults else True)
    given = validate(DatasetOptions, intake.inline_options | options.model_dump(exclude_unset=True))
    options = (defaults or ReadOptions()).model_copy(
        update={name: getattr(given, name) for name in given.model_fields_set}
        | {"overridden": frozenset(given.model_fields_set)}
    )
    tables = with_encounter_times(share_time_names(intake.tables(options), options), options, notes)
    tables = without_follow_up_times(tables, options, notes)
    options.unit = options.time_unit or (defaults.unit if defaults else intake.time_unit(tables))
    _check_files(given, [table.sheet for table in tables])
    sources = intake.sources(tables, options)
    standards = intake.standards
    name_tables = intake.name_tables
    del intake, tables  # they hold what the sources were made from
    if standards:
        options = _with_death_as_outcome(options, sources)
    cohort, ignored, known = assemble(sources, options, notes)
    _check_names(given, sources, known)
    for source in sources:
        ignored += [Column(name, "categorical", "ignored") for name in source.unread]
        notes.warnings += [
            f"{source.name}: column '{name}' is ignored; events have no use for it" for name in source.unread
        ]
    if name_tables:
        _apply_name_tables(name_tables, cohort, notes)
    columns = [*_summarise(cohort.records, "record", notes.labels), *_summarise(cohort.visits, "visits", notes.labels)]
    if not any(column.role == "input" for column in columns):
        raise _nothing_left(notes)
    for one in ignored:
        missing = 1 if one.name in notes.empty_columns else None
        columns.append(ColumnSummary(name=one.name, type=one.type, role=one.role, missing=missing, part=None))
    notes.warnings = first_warnings(notes.warnings)
    summary = Summary(
        layout=widest_layout({source.layout for source in sources}),
        n_patients=len(cohort),
        n_visits=len(cohort.visits),
        has_ids=all(source.has_ids for source in sources),
        numbered_ids=sources[0].numbered_ids,  # such a source is joined with no other
        columns=columns,
        conventions=cohort.conventions,
        options=_with_findings(options, sources, notes),
        tables=list({one.findings.model_dump_json(): one.findings for one in sources if one.findings}.values()),
        standards=standards,
        read=dict(sorted(notes.read.items())),
        dropped=dict(sorted(notes.dropped.items())),
        warnings=notes.warnings,
    )
    return Dataset(cohort, summary)


def _with_findings(options: ReadOptions, sources: list[SourceTable], notes: Notes) -> DatasetOptions:
    found = {option: name for source in reversed(sources) for option, name in source.key_columns.items()}
    shown: dict[str, Collection[str]] = {"date_order": notes.date_orders, "decimal_mark": notes.decimal_marks}
    found |= {option: next(iter(ways)) for option, ways in shown.items() if len(ways) == 1}
    kept = {name: getattr(options, name) for name in DatasetOptions.model_fields}
    if notes.missing_codes:
        kept["missing_values"] = options.under(FileOptions(missing_values=notes.missing_codes)).missing_values
    return DatasetOptions.model_validate(kept | {option: kept[option] or one for option, one in found.items()})


def _with_death_as_outcome(options: ReadOptions, sources: list[SourceTable]) -> ReadOptions:
    present = {field.name for source in sources for field in source.fields}
    roles = options.roles()
    offered = [name for name in (DEATH, FOLLOW_UP_END) if name in present and roles.get(name, "outcome") == "outcome"]
    if len(offered) == 2 and options.survival is None:
        return options.model_copy(update={"survival": Survival(time=FOLLOW_UP_END, event=DEATH)})
    return options.model_copy(update={"outcomes": options.outcomes + [name for name in offered if name not in roles]})


def _nothing_left(notes: Notes) -> InputError:
    reasons = [*notes.warnings[:3], *(f"Dropped {count}: {reason}" for reason, count in notes.dropped.most_common(5))]
    return InputError(" ".join(["No column is left as an input.", *(f"{reason}." for reason in reasons)]))


def _check_files(options: DatasetOptions, sheets: list[Sheet]) -> None:
    for pattern in options.files:
        if not any(matches_file(pattern, sheet.name) for sheet in sheets):
            raise InputError(f"files: no plain table of the upload is named '{pattern}'")
    columns = {name for sheet in sheets for name in sheet.header}
    for own in (options, *options.files.values()):
        if unknown := [name for name in own.fallback_time_columns if name_key(name) not in columns]:
            raise InputError(f"fallback_time_columns: no file has a column '{unknown[0]}'")


def _check_names(options: DatasetOptions, sources: list[SourceTable], known: set[str]) -> None:
    """A misspelt outcome would otherwise leave the real one among the inputs."""
    keys = {name_key(name) for source in sources for name in source.key_columns.values()}
    for own in (options, *options.files.values()):
        for option, name in own.key_columns().items():
            if name_key(name) not in keys:
                raise InputError(f"{option}: no file has a column '{name}' that can serve as one")
        for option, columns in (("missing_values", own.missing_by_column()), ("units", own.units)):
            if unknown := [name for name in columns if name_key(name) not in {*known, EVERY_COLUMN}]:
                raise InputError(f"{option}: there is no feature column '{unknown[0]}'")
    if options.event_values and not options.survival:
        raise InputError("event_values: name the event's column under `survival`")
    if options.competing_values and not options.event_values:
        raise InputError("competing_values: give `event_values` too")
    if set(map(level_key, options.competing_values)) & set(map(level_key, options.event_values)):
        raise InputError("competing_values: one of them is among the `event_values` too")
    roles = options.roles()
    if both := [name for name in options.inputs if name_key(name) in roles]:
        raise InputError(f"inputs: another option gives column '{both[0]}' another role")
    for option, names in options.named_columns().items():
        for name in names:
            if name_key(name) not in known:
                raise InputError(f"{option}: there is no feature column '{name}'")


def first_warnings(warnings: list[str]) -> list[str]:
    unshown = len(warnings) - _MOST_WARNINGS
    return [*warnings[:_MOST_WARNINGS], f"{unshown} more warnings are not shown"] if unshown > 0 else warnings


def widest_layout(layouts: set[Layout]) -> Layout:
    return "events" if "events" in layouts else "visits" if "visits" in layouts else "table"


def _summarise(table: Table, part: TableName, labels: LabelCollector) -> Iterator[ColumnSummary]:
    for column, missing in zip(table.columns, Tally(table.columns, [table]).missing_shares(), strict=True):
        yield ColumnSummary.of(column, part, missing, **_label_fields(column, labels))


def _label_fields(column: Column, labels: LabelCollector) -> dict[str, Any]:
    own, of_levels = labels.find(code_of(column)), labels.among(_coded_levels(column))
    found = of_levels | ({column.name: own} if own else {})
    return {
        "label": own.text if own else None,
        "level_labels": {level: label.text for level, label in of_levels.items()},
        "category_labels": {name: one.text for name, one in labels.among(_above(column)).items() if not one.patients},
        "label_patients": {name: label.patients for name, label in found.items() if label.patients},
    }


def _coded_levels(column: Column) -> list[str]:
    return [level for level in column.levels if ":" in level]


def _above(column: Column) -> list[str]:
    known = classify(column.name) if column.type == "code" else None
    return lineage(known)[:-1] if known else []


def _apply_name_tables(tables: list[list[NameRow]], cohort: Cohort, notes: Notes) -> None:
    columns = cohort.records.columns + cohort.visits.columns
    names = {name for column in columns for name in (code_of(column), *_coded_levels(column), *_above(column))}
    notes.labels.add_given(match_names(chain(*tables), names, notes.warnings))
