"""Seeing whom a job would train on, before it is started."""

from typing import Annotated

from fastapi import APIRouter, Body, Request

from app import limits
from app.analysis.eligibility import Eligibility, count_eligible
from app.analysis.plan import Plan, settle
from app.api import examples
from app.api.dependencies import Db, services
from app.api.openapi import example
from app.api.schemas import JobRequest
from app.errors import InputError, TooLargeError
from app.store import code_maps, datasets
from app.store.database import Database

router = APIRouter(prefix="/v1/eligibility", tags=["Jobs"])

Asked = Annotated[JobRequest, Body(examples=[examples.FRAMED_JOB])]


@router.post("", responses=example(examples.ELIGIBILITY))
async def preview_eligibility(asked: Asked, request: Request, db: Db) -> Eligibility:
    """Takes the body of a training job, and starts nothing. A count under the count floor comes as a range, and so
    does one that would give it away."""
    if asked.kind != "train":
        raise InputError("kind: eligibility is previewed for a job of the kind train")
    return await services(request).offloader.run("datasets", _count, db, asked, services(request).settings.count_floor)


def _count(db: Database, asked: JobRequest, floor: int) -> Eligibility:
    summary = datasets.ready(db, asked.dataset_id)[1]
    plan = settle(Plan.model_validate(asked.model_dump(exclude={"dataset_id"})), summary)
    if summary.n_visits > limits.VISITS_WHILE_WAITING:
        raise TooLargeError(f"Eligibility is previewed for at most {limits.VISITS_WHILE_WAITING:,} visits")
    return count_eligible(datasets.load(db, asked.dataset_id).cohort, plan, code_maps.load_groups(db, plan), floor)
