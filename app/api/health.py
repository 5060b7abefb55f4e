"""Probes. They need no key."""

from fastapi import APIRouter, Request
from sqlalchemy import select

from app.api.dependencies import Db, services
from app.api.openapi import example
from app.api.schemas import Health
from app.store.rows import ModelRow

router = APIRouter(tags=["Health"])


@router.get("/healthz", responses=example({"status": "ok"}), response_model_exclude_none=True)
async def check_alive() -> Health:
    """The process is up."""
    return Health()


@router.get("/readyz", responses=example({"status": "ok", "broker": True}))
def check_ready(request: Request, db: Db) -> Health:
    """The database answers, so lookups can be served. Otherwise 503."""
    with db.transaction() as session:
        session.scalar(select(ModelRow.id).limit(1))
    return Health(broker=services(request).broker.answers())
