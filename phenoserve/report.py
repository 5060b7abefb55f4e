"""A report in a notebook."""

from dataclasses import dataclass
from html import escape
from os import PathLike
from pathlib import Path

import pandas as pd

from app.local import write_report
from app.report import schemas
from app.report.page import report_page
from app.report.spreadsheet import table_frame


@dataclass(frozen=True, repr=False)
class Report:
    """It shows as a page in a notebook. `details` has all that the API's JSON has."""

    details: schemas.Report

    @property
    def verdict(self) -> str:
        return self.details.verdict

    @property
    def reasons(self) -> list[str]:
        return self.details.reasons

    @property
    def table(self) -> pd.DataFrame:
        """Table 1. Counts are text, since a small one is given as a range."""
        return table_frame(self.details, self.details.names).to_pandas()

    def to_html(self) -> str:
        return report_page(self.details)

    def save(self, path: str | PathLike[str]) -> None:
        """As one page that needs no other file. A name that ends in .zip gets the files for a manuscript."""
        write_report(Path(path).expanduser(), self.details)

    def __repr__(self) -> str:
        return "\n".join([f"Verdict: {self.verdict}", *(f"- {reason}" for reason in self.reasons)])

    def _repr_html_(self) -> str:
        """In a frame, so that the page's styles and the notebook's leave each other alone."""
        style = "width: 100%; height: 48rem; border: 0"
        return f'<iframe sandbox title="Subtype report" style="{style}" srcdoc="{escape(self.to_html())}"></iframe>'
