"""The report as one HTML file, which needs no script and fetches nothing."""

from base64 import b64encode
from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined

from app.report import formatting
from app.report.document import as_cell
from app.report.outcomes.schemas import Outcomes
from app.report.outcomes.wording import MEASURES, with_interval
from app.report.schemas import Report, Waiting
from app.report.wording import Wording
from models.evidence.findings import Row

POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"

_MOST_FEATURES = 40


def _by_effect(rows: list[Row]) -> list[list[Row]]:
    """Each feature's rows, the feature that differs most first, and of equals the one that more patients have."""
    features = [list(own) for _, own in groupby(rows, lambda row: (row.feature, row.summary, row.kind))]
    return sorted(features, key=lambda own: (-own[0].rough_effect, own[0].overall.missing.middle))


_templates = Environment(
    loader=PackageLoader("app.report"),
    extensions=["jinja2.ext.do"],
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"policy": POLICY, "most_features": _MOST_FEATURES}
_templates.filters |= {
    "number": formatting.number,
    "effect": formatting.effect,
    "ratio": formatting.ratio,
    "percent": formatting.percent,
    "percents": formatting.percents,
    "patients": formatting.count,
    "p_value": formatting.p_value,
    "p_is": formatting.p_is,
    "with_interval": with_interval,
    "wording": Wording,
    "as_cell": as_cell,
    "kind": lambda part: type(part).__name__,
    "colour": formatting.colour,
    "by_effect": _by_effect,
    "base64": lambda text: b64encode(text.encode()).decode(),
}


def report_page(report: Report) -> str:
    from app.report.sections import sections_of  # loads the plotting library

    drawn = {one.name: one.svg for one in report.pictures}
    return _templates.get_template("report.html").render(report=report, sections=sections_of(report), drawn=drawn)


def outcomes_page(outcomes: Outcomes) -> str:
    return _templates.get_template("outcomes.html").render(report=outcomes, measures=MEASURES)


def waiting_page(waiting: Waiting) -> str:
    return _templates.get_template("waiting.html").render(waiting=waiting)
