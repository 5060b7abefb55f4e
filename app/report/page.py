"""A report, a validation or a study's outcome models as one HTML file, which needs no script and fetches nothing."""

from base64 import b64encode
from collections.abc import Mapping

from jinja2 import Environment, PackageLoader, StrictUndefined

from app.report.document import Chart, Document, as_cell, parts_of
from app.report.formatting import colour, percent
from app.report.outcomes.schemas import Outcomes
from app.report.schemas import Report, Validation, Waiting

POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"

Result = Report | Validation | Outcomes

_templates = Environment(
    loader=PackageLoader("app.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"policy": POLICY}
_templates.filters |= {
    "as_cell": as_cell,
    "colour": colour,
    "percent": percent,
    "kind": lambda part: type(part).__name__,
    "base64": lambda text: b64encode(text.encode()).decode(),
}


def document_of(result: Result) -> Document:
    """This loads the plotting library, so the API calls it only in a child process."""
    from app.report.outcomes.sections import outcomes_document
    from app.report.sections import report_document
    from app.report.sections.validation import validation_document

    if isinstance(result, Report):
        return report_document(result)
    return validation_document(result) if isinstance(result, Validation) else outcomes_document(result)


def report_page(result: Result) -> str:
    """A figure is drawn anew only if the stored one lacks the subtypes' names."""
    from app.report.figures.drawing import picture

    document = document_of(result)
    charts = parts_of(document.sections, Chart)
    return render(document, {one.name: document.drawn.get(one.name) or picture(one).svg for one in charts})


def render(document: Document, drawn: Mapping[str, str]) -> str:
    return _templates.get_template("document.html").render(document=document, drawn=drawn)


def waiting_page(waiting: Waiting) -> str:
    return _templates.get_template("waiting.html").render(waiting=waiting)
