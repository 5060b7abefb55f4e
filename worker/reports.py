"""Reporting on a model, and validating it on a second dataset."""

from app.analysis.training import Report
from app.errors import ConflictError
from app.store.database import Database
from app.store.rows import JobRow


def make_report(db: Database, job: JobRow, report: Report) -> None:
    raise ConflictError("Reports are not built yet")


def validate_dataset(db: Database, job: JobRow, report: Report) -> None:
    raise ConflictError("Validation is not built yet")
