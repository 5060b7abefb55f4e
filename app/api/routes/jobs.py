"""Starting, watching and stopping jobs."""

import json
from contextlib import suppress
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Body, Request, Response
from fastapi.responses import HTMLResponse, StreamingResponse
from starlette.concurrency import run_in_threadpool

from app.analysis.assignment_table import CSV, PARQUET, tabulate_assignments, write_table
from app.analysis.plan import Plan, settle
from app.api import examples
from app.api.dependencies import Cursor, Db, IdempotencyKey, Limit, services
from app.api.formats import JSON, accepted, with_tables
from app.api.openapi import example
from app.api.routes.reports import MANUSCRIPT, manuscript_response, page_response
from app.api.schemas import Assignments, Job, JobRequest, Jobs
from app.errors import ConflictError, InputError, NotFoundError
from app.report.outcomes.schemas import Outcomes
from app.report.schemas import Sensitivity, Validation
from app.store import code_maps, datasets, idempotency, jobs, keys, models, reports
from app.store.database import Database
from app.store.rows import JobRow

router = APIRouter(prefix="/v1/jobs", tags=["Jobs"])

Asked = Annotated[JobRequest, Body(openapi_examples=examples.JOB_REQUESTS)]

_CANCELLED = examples.JOB | {"status": "cancelled", "stage": "cancelled", "seconds_left": None}


@router.post("", status_code=202, responses=example(examples.JOB, 202))
def start_job(
    asked: Asked, request: Request, response: Response, db: Db, idempotency_key: IdempotencyKey = None
) -> Job:
    """Queue a job. Training ends in a model, and every other kind in a result."""

    def fingerprint() -> str:
        return keys.digest(json.dumps(asked.model_dump(mode="json"), sort_keys=True))

    def create(fields: dict[str, str]) -> JobRow:
        job = jobs.create(db, asked.kind, asked.dataset_id, _settled(db, asked), **fields)
        services(request).broker.send(job)
        return job

    job = idempotency.once(db, JobRow, idempotency_key, fingerprint, create)
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return _show(job)


@router.get("", responses=example({"jobs": [examples.JOB], "next": None}))
def list_jobs(db: Db, limit: Limit = 100, cursor: Cursor = None) -> Jobs:
    """Newest first."""
    rows, next_cursor = db.page(JobRow, limit, cursor, jobs.VISIBLE)
    return Jobs(jobs=[_show(row) for row in rows], next=next_cursor)


@router.get("/{job_id}", responses=example(examples.JOB))
def read_job(job_id: str, db: Db) -> Job:
    """A training job has succeeded once its model answers lookups."""
    return _show(jobs.get(db, job_id))


@router.get(
    "/{job_id}/result",
    responses=with_tables(
        example({"assignments": [examples.ASSIGNMENT]}, 200, Assignments | Outcomes | Sensitivity),
        examples.ASSIGNMENTS_CSV,
    ),
)
async def read_result(job_id: str, request: Request, db: Db) -> Response:
    """The result of any job but training. Assignments also come as CSV or Parquet."""
    media_type = accepted(request, JSON, CSV, PARQUET)
    if media_type == JSON:
        return await run_in_threadpool(_result_as_json, db, job_id)
    table = await services(request).offloader.run("datasets", _result_as_table, db, job_id, media_type)
    return Response(table, media_type=media_type)


@router.get(
    "/{job_id}/result.html",
    response_class=HTMLResponse,
    responses=example(examples.OUTCOMES_PAGE, media_type="text/html"),
)
async def read_result_page(job_id: str, request: Request, db: Db) -> Response:
    """The result of a job of the kind `outcomes` or `validate`, as one self-contained file."""
    return await page_response(request, await run_in_threadpool(_named_result, db, job_id))


@router.get("/{job_id}/result.zip", response_class=Response, responses=MANUSCRIPT)
async def read_result_manuscript(job_id: str, request: Request, db: Db) -> Response:
    """The same for a manuscript: the methods, the tables for Word and Excel, and each figure with its data."""
    result = await run_in_threadpool(_named_result, db, job_id)
    return await manuscript_response(request, result, f"result-{job_id}")


@router.post("/{job_id}/cancel", responses=example(_CANCELLED))
def cancel_job(job_id: str, db: Db) -> Job:
    """Stop a queued or running job. It publishes nothing."""
    return _show(jobs.cancel(db, job_id))


@router.delete("/{job_id}", status_code=204)
def delete_job(job_id: str, db: Db) -> None:
    """Remove a job that has ended, with its result. Its model stays."""
    jobs.delete(db, job_id)


def _result_as_json(db: Database, job_id: str) -> Response:
    if jobs.get(db, job_id).kind == "assign":
        return StreamingResponse(jobs.as_one_result(jobs.result_files(db, job_id)), media_type=JSON)
    return Response(jobs.result(db, job_id), media_type=JSON)


def _named_result(db: Database, job_id: str) -> Outcomes | Validation:
    """With the subtypes' names as they are now, for as long as the model exists."""
    kind = jobs.get(db, job_id).kind
    if kind not in ("outcomes", "validate"):
        raise ConflictError("Only a job of the kind outcomes or validate has a page and a manuscript")
    result = (Outcomes if kind == "outcomes" else Validation).model_validate_json(jobs.result(db, job_id))
    with suppress(NotFoundError):
        names = models.names_of(models.get(db, result.model_id))
        if isinstance(result, Outcomes) and names != result.names:
            result.pictures = []
        result.names = names
    return result


def _result_as_table(db: Database, job_id: str, media_type: str) -> bytes:
    if jobs.get(db, job_id).kind != "assign":
        raise ConflictError("Only a job of the kind assign has a table as its result; accept JSON")
    assignments = (one for content in jobs.result_files(db, job_id) for one in orjson.loads(content)["assignments"])
    return write_table(tabulate_assignments(assignments), media_type)


def _settled(db: Database, asked: JobRequest) -> dict[str, Any]:
    plan = Plan.model_validate(asked.model_dump(exclude={"dataset_id"}))
    plan = settle(plan, datasets.ready(db, asked.dataset_id)[1])
    if plan.code_map_id:
        code_maps.get(db, plan.code_map_id, "groups")
    if plan.model_id and plan.reference and plan.reference >= len(models.get(db, plan.model_id).subtypes):
        raise InputError(f"reference: the model has no subtype {plan.reference}")
    if plan.kind == "sensitivity" and plan.model_id:
        trained = reports.job_of(db, _with_subtypes(db, plan.model_id))
        if trained.dataset_id != asked.dataset_id:
            raise InputError("dataset_id: sensitivity needs the model's training dataset; `validate` takes another")
    stored = plan.model_dump(exclude_none=True)
    # An alias means the model that it points to now.
    return stored | {name: _with_subtypes(db, stored[name]) for name in ("earlier_model", "model_id") if name in stored}


def _with_subtypes(db: Database, model: str) -> str:
    row = models.get(db, model)
    if not row.subtypes:
        raise ConflictError("That model predicts targets and has no subtypes")
    return row.id


def _show(row: JobRow) -> Job:
    return Job.model_validate(vars(row) | {"seconds_left": row.seconds_left if row.status == "running" else None})
