"""The sections of a model's report, in their order.

Each is a function of the report's JSON alone, since it is made again when a subtype is renamed and for a manuscript.
So what a new section shows is first a field of `Report`, with a default for the reports that were stored without it.
"""

from collections.abc import Callable

from app.report.document import Document, Section, has_own_names
from app.report.older_models import with_stored_figures
from app.report.schemas import Report
from app.report.sections import (
    agreement,
    checks,
    classification,
    cohort,
    model,
    stages,
    summary,
    transitions,
    validation,
)
from app.report.sections.about import about

SECTIONS: list[Callable[[Report], Section | None]] = [
    summary.verdict,
    summary.patients,
    summary.subtypes,
    stages.stages,
    cohort.outcomes,
    checks.artefacts,
    checks.separation,
    classification.classification,
    agreement.agreement,
    transitions.transitions,
    summary.bedside_rule,
    cohort.table_one,
]


def sections_of(report: Report) -> list[Section]:
    """Without the validations, which come later."""
    sections = [section for make in (*SECTIONS, model.fitting) if (section := make(report))]
    return with_stored_figures(sections, report.pictures) if report.is_older else sections


def report_document(report: Report) -> Document:
    *sections, last = sections_of(report)
    methods, drawn = report.methods.text.split("\n\n"), {one.name: one.svg for one in report.pictures}
    for number, one in enumerate(report.validations, 1):
        sections.append(validation.section(one, report.names, prefix=f"validation_{number}_"))
        drawn |= {f"validation_{number}_{picture.name}": picture.svg for picture in one.pictures}
    if any(map(validation.is_tested, report.validations)):
        methods.insert(-1, validation.METHODS)
    if not report.validations and len(report.sizes) > 1:
        absent = (
            "The subtypes have not been checked on a second dataset. “Validation” (a job of the kind `validate`) "
            "adds that here."
        )
        sections.append(Section("Validation", [absent]))
    heading = about(report.dataset_name, report.made_on, report.model_id, report.event, report.competing)
    drawn = {} if has_own_names(report.names) else drawn
    return Document("Subtype report", heading, report.names, [*sections, last], methods, drawn)
