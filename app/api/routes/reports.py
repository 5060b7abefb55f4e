"""The evidence for a model's subtypes."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from app.api import examples
from app.api.dependencies import Db, ServedModel, StoredModel, noted_answers, services
from app.api.openapi import example, file_response, json_body
from app.api.serving.bodies import read_body
from app.api.serving.caches import Served
from app.api.serving.replies import Reply, respond, work_on
from app.errors import ConflictError, InputError, NotFoundError, TooLargeError
from app.ingest.schema.patients import Patient
from app.ingest.values.times import LARGEST_TIME
from app.report.explanation import Explanation, explain
from app.report.manuscript import ZIP, manuscript
from app.report.older_models import limit_report, limit_table
from app.report.page import POLICY, Result, report_page, waiting_page
from app.report.robustness.methods import add_sensitivity
from app.report.schemas import Report, Sensitivity, TableOne, Validation, Waiting
from app.report.spreadsheet import table_csv
from app.store import datasets, jobs, models, reports
from app.store.database import Database
from app.store.rows import JobRow, ModelRow
from app.validation import parse_json

router = APIRouter(prefix="/v1/models/{model}", tags=["Reports"])

At = Annotated[
    float | None,
    Query(ge=-LARGEST_TIME, le=LARGEST_TIME, description="A follow-up time, from time zero, in the dataset's unit."),
]
Exact = Annotated[
    bool, Query(description="Hide no count. Not for sharing. Without `at`, the JSON also has outcomes and survival.")
]

_NOT_READY = example(examples.WAITING, 202, Waiting)
_RETRY = {"Retry-After": "2"}
MANUSCRIPT = file_response(ZIP, "(a zip file)")
_PAGE_HEADERS = {
    "Content-Security-Policy": f"{POLICY}; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}
_MOST_VALIDATIONS = 5
_MOST_VISITS = 5_000_000  # for a table that is made while its caller waits


@router.get("/report", responses=example(examples.REPORT, 200, Report) | _NOT_READY)
def read_report(row: StoredModel, served: ServedModel, db: Db) -> Response:
    """Whether to believe the subtypes, and what they are. It is made after the model starts serving."""
    return _json(_report(db, row, served))


@router.get(
    "/report.html", response_class=HTMLResponse, responses=example(examples.REPORT_PAGE, media_type="text/html")
)
async def read_report_page(row: StoredModel, served: ServedModel, db: Db, request: Request) -> Response:
    """The report as one self-contained file. The status is 202 until it is ready."""
    found = await run_in_threadpool(_report, db, row, served)
    if isinstance(found, Waiting):
        return HTMLResponse(waiting_page(found), 202, _PAGE_HEADERS | _RETRY)
    return await page_response(request, found)


@router.get("/report.zip", response_class=Response, responses=MANUSCRIPT | _NOT_READY)
async def read_report_manuscript(row: StoredModel, served: ServedModel, db: Db, request: Request) -> Response:
    """For a manuscript: the methods, the tables for Word and Excel, and each figure with its data."""
    found = await run_in_threadpool(_report, db, row, served)
    return _json(found) if isinstance(found, Waiting) else await manuscript_response(request, found, f"report-{row.id}")


@router.get("/report/table", responses=example(examples.TABLE, 200, TableOne) | _NOT_READY)
async def read_table(
    row: StoredModel, served: ServedModel, request: Request, at: At = None, exact: Exact = False
) -> Response:
    """Table 1. With `at` it has the last values up to then, of the patients who were followed that long."""
    return _json(await _table(request, row, served, at, exact))


@router.get(
    "/report/table.csv",
    response_class=Response,
    responses=example(examples.TABLE_CSV, media_type="text/csv") | _NOT_READY,
)
async def read_table_csv(
    row: StoredModel, served: ServedModel, request: Request, at: At = None, exact: Exact = False
) -> Response:
    """The same table, for a spreadsheet."""
    found = await _table(request, row, served, at, exact)
    if isinstance(found, Waiting):
        return _json(found)
    return Response(table_csv(found, models.names_of(row)), media_type="text/csv")


@router.post(
    "/explain",
    responses=example(examples.EXPLANATION, 200, Explanation),
    openapi_extra=json_body(Patient, examples.PATIENT),
)
async def explain_patient(served: ServedModel, request: Request) -> Response:
    """The features and visits that most favour the subtype over the runner-up, and the subtype after each visit."""
    return respond(request, await work_on(request, _explain, served, await read_body(request)))


async def page_response(request: Request, result: Result) -> Response:
    return HTMLResponse(await services(request).offloader.run("datasets", report_page, result), headers=_PAGE_HEADERS)


async def manuscript_response(request: Request, result: Result, name: str) -> Response:
    content = await services(request).offloader.run("datasets", manuscript, result)
    return Response(content, headers={"Content-Disposition": f'attachment; filename="{name}.zip"'}, media_type=ZIP)


def _explain(served: Served, body: bytes) -> Reply:
    answer = explain(served.pipeline, served.id, parse_json(body, "The body"))
    return Reply(answer.model_dump_json().encode(), noted_answers([dict(answer)]))


def _report(db: Database, row: ModelRow, served: Served) -> Report | Waiting:
    stored = reports.read(db, row.id)
    if stored is None:
        return _waiting(db, row)
    report = Report.model_validate_json(stored)
    report.names = models.names_of(row)
    report.validations = list(map(Validation.model_validate_json, _results(db, row, "validate", _MOST_VALIDATIONS)))
    for result in _results(db, row, "sensitivity", 1):
        add_sensitivity(report, Sensitivity.model_validate_json(result))
    return limit_report(report, served.pipeline.schema)


def _results(db: Database, row: ModelRow, kind: str, most: int) -> list[bytes]:
    """Of the model's latest jobs of that kind, newest first."""
    of_model = JobRow.request["model_id"].as_string() == row.id
    results = []
    for job in db.page(JobRow, most, None, of_model, JobRow.kind == kind, JobRow.status == "succeeded")[0]:
        with suppress(NotFoundError):  # deleted just now
            results.append(jobs.result(db, job.id))
    return results


async def _table(request: Request, row: ModelRow, served: Served, at: float | None, exact: bool) -> TableOne | Waiting:
    if at is None and not exact:
        return await run_in_threadpool(_stored_table, row, served)
    floor = 1 if exact else services(request).settings.count_floor
    return await services(request).offloader.run("datasets", _make_table, served, row.dataset_id or "", at, floor)


def _stored_table(row: ModelRow, served: Served) -> TableOne | Waiting:
    stored = reports.read(served.db, row.id)
    if stored is None:
        return _waiting(served.db, row)
    return limit_table(TableOne.model_validate_json(stored), served.pipeline.schema)


def _make_table(served: Served, dataset_id: str, at: float | None, floor: int) -> TableOne:
    from app.report.profile import profile_cohort, table_at  # SciPy's statistics are slow to load
    from app.report.subjects import read_subjects

    reports.job_of(served.db, served.id)  # refuses a model without subtypes
    option = "exact" if at is None else "at"
    try:
        n_visits = datasets.ready(served.db, dataset_id)[1].n_visits
    except NotFoundError:
        raise ConflictError(f"{option}: the table would need the training dataset, which was deleted") from None
    if at is not None and not n_visits:
        raise InputError("at: the dataset has no visits, and so no follow-up times")
    if n_visits > _MOST_VISITS:
        raise TooLargeError(f"{option}: a table is made on request for at most {_MOST_VISITS:,} visits")
    subjects = read_subjects(served.pipeline, datasets.load(served.db, dataset_id), floor, lambda _: None)
    table = profile_cohort(subjects, lambda _: None) if at is None else table_at(subjects, at)
    return limit_table(table, served.pipeline.schema)


def _waiting(db: Database, row: ModelRow) -> Waiting:
    return Waiting.model_validate(vars(reports.job_of(db, row.id)))


def _json(answer: BaseModel) -> Response:
    if isinstance(answer, Waiting):
        return Response(answer.model_dump_json(), 202, _RETRY, "application/json")
    return Response(answer.model_dump_json(), media_type="application/json")
