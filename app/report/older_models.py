"""A model that was trained under a lower count floor has inputs that its report may not name, and a report
that an earlier release stored has figures without their data.
"""

from dataclasses import replace
from typing import TypeVar

from app.ingest.schema.input_schema import InputSchema
from app.report.document import Chart, Section, parts_of
from app.report.schemas import CohortProfile, Report, ReportFigure, TableOne, Validation
from models.evidence.findings import Row

Table = TypeVar("Table", bound=TableOne)

_FIGURES_OF_EVERY_INPUT = ("latent_features", "dendrogram")


def with_stored_figures(sections: list[Section], pictures: list[ReportFigure]) -> list[Section]:
    """Each takes the place of its chart, and those without one end the last section."""
    stored, charted = {one.name: one for one in pictures}, {one.name for one in parts_of(sections, Chart)}
    *others, last = (
        replace(section, parts=[stored.get(one.name, one) if isinstance(one, Chart) else one for one in section.parts])
        for section in sections
    )
    return [*others, replace(last, parts=[*(one for one in pictures if one.name not in charted), *last.parts])]


def limit_report(report: Report, schema: InputSchema) -> Report:
    """A figure stays only if Table 1 shows that all which it may name is common."""
    if schema.count_floor >= report.count_floor:
        return report
    n_rows, report = len(report.table), limit_table(report, schema)
    if len(report.table) < n_rows:
        report.pictures = [one for one in report.pictures if one.name != "heat_map"]
    shown = {(row.feature, level) for row in report.table for level in (None, row.level)}
    inputs = [one for one in schema.records + schema.visits if one.role == "input"]
    if any((one.name, level) not in shown for one in inputs for level in (None, *one.levels)):
        report.pictures = [one for one in report.pictures if one.name not in _FIGURES_OF_EVERY_INPUT]
        report.low_rank = report.low_rank and report.low_rank.model_copy(update={"loadings": {}})
    report.validations = [limit_validation(one, schema) for one in report.validations]
    return report


def limit_validation(validation: Validation, schema: InputSchema) -> Validation:
    if schema.count_floor >= validation.training.count_floor:
        return validation
    training, second = limit_table(validation.training, schema), limit_table(validation.second, schema)
    limited = validation.model_copy(update={"training": training, "second": second})
    if rare := {row.feature for row in validation.training.table} - {row.feature for row in training.table}:
        limited.drift = [one for one in limited.drift if one.feature not in rare]
        limited.findings = [
            one for one in limited.findings if not ("drifted:" in one and any(name in one for name in rare))
        ]
        limited.pictures = [one for one in limited.pictures if one.name != "heat_maps"]
    return limited


def limit_table(table: Table, schema: InputSchema) -> Table:
    if schema.count_floor >= table.count_floor:
        return table

    def common(rows: list[Row]) -> list[Row]:
        return [row for row in rows if table.n_patients - row.overall.missing.at_most >= table.count_floor]

    parts = {"table": common(table.table)}
    if isinstance(table, CohortProfile):
        parts["outcomes"] = common(table.outcomes)
    shown = {name for rows in parts.values() for row in rows for name in (row.feature, row.level)}
    labels = {name: label for name, label in table.labels.items() if name in shown}
    return table.model_copy(update={**parts, "labels": labels})
