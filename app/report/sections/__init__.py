"""The sections of a model's report, in their order.

Each is a function of the report's JSON alone, since it is made again when a subtype is renamed and for a manuscript.
So what a new section shows is first a field of `Report`, with a default for the reports that were stored without it.
"""

from collections.abc import Callable

from app.report.document import Section
from app.report.schemas import Report

SECTIONS: list[Callable[[Report], Section | None]] = []


def sections_of(report: Report) -> list[Section]:
    return [section for make in SECTIONS if (section := make(report))]
