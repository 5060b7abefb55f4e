"""Probes, which need no key, and metrics."""

from fastapi import APIRouter, HTTPException, Request, Response
from sqlalchemy import select

from app.api.dependencies import services
from app.api.middleware.metrics import exposition
from app.api.openapi import example
from app.api.schemas import Health
from app.store.rows import ModelRow

router = APIRouter(tags=["Health"])

_METRIC = 'phenoserve_jobs{kind="train",status="queued"} 2.0\n'


@router.get("/healthz", responses=example({"status": "ok"}), response_model_exclude_none=True)
async def check_alive() -> Health:
    """The process is up."""
    return Health()


@router.get("/readyz", responses=example({"status": "ok", "broker": True}))
def check_ready(request: Request) -> Health:
    """503 unless the database answers and, if it holds a model, the kernels are compiled. Without the broker it is
    `degraded`: lookups go on, and new jobs wait."""
    has_models = services(request).all_projects.first(select(ModelRow.id)) is not None
    if has_models and not services(request).warmed_up.is_set():
        raise HTTPException(503, "The kernels are being loaded or compiled; try again", {"Retry-After": "1"})
    has_broker = services(request).broker.answers()
    return Health(status="ok" if has_broker else "degraded", broker=has_broker)


@router.get("/metrics", response_class=Response, responses=example(_METRIC, media_type="text/plain"))
def read_metrics(request: Request) -> Response:
    """For Prometheus. It needs a key of the default project, of the scope train or admin."""
    return Response(exposition(services(request).all_projects), media_type="text/plain; version=0.0.4")
