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
    stored = datasets.stored(db, asked.dataset_id)
    plan = settle(Plan.model_validate(asked.model_dump(exclude={"dataset_id"})), stored.summary)
    # A dataset in parts gives a sample of this size at most.
    if not stored.row.parts and max(stored.header.n_cells, stored.summary.n_visits) > limits.SAMPLE_CELLS:
        raise TooLargeError(f"Eligibility is previewed for an upload of at most {limits.SAMPLE_CELLS:,} values")
    dataset = stored.load()
    found = count_eligible(dataset.cohort, plan, code_maps.load_groups(db, plan), floor)
    return found.model_copy(update={"sampled_from": dataset.sampled_from})
