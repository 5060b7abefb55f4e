"""The API as an ASGI app."""

import gc
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from importlib.metadata import version
from threading import Event, Thread

from fastapi import FastAPI

from app.api.dependencies import Services
from app.api.identity import IdentityProvider
from app.api.middleware.auth import AuthMiddleware
from app.api.middleware.telemetry import TelemetryMiddleware
from app.api.openapi import document, operation_id
from app.api.problems import handle_errors
from app.api.routes import (
    administration,
    aliases,
    cds_hooks,
    code_maps,
    datasets,
    eligibility,
    health,
    jobs,
    lookups,
    models,
    reports,
    sign_in,
)
from app.api.serving.caches import ModelCache
from app.api.serving.offload import Offloader
from app.api.serving.warmup import warm_up
from app.broker import Broker
from app.logs import set_up_logs
from app.settings import Settings
from app.store.audit import AuditTrail
from app.store.database import Database
from app.web.pages import add_pages

_OBJECTS_BETWEEN_COLLECTIONS = 10_000


def create_api() -> FastAPI:
    set_up_logs()
    settings = Settings()
    db = Database(settings.database)
    trail = AuditTrail(db, settings.audit_key.get_secret_value() if settings.audit_key else None)
    provider = IdentityProvider(settings) if settings.oidc_issuer else None
    services = Services(
        settings, db, cache(db.for_project), Broker(settings), trail, ModelCache(), Offloader(), Event(), provider
    )

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        Thread(target=trail.keep_flushing, daemon=True).start()
        Thread(target=_warm_up, args=(services.warmed_up,), daemon=True).start()
        # Looking for cycles among the libraries' objects, again and again, would stall lookups.
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        yield
        services.offloader.close()
        trail.close()

    api = FastAPI(
        lifespan=lifespan,
        title="phenoserve",
        summary="Finds patient subtypes, and tells an EHR which one a new patient belongs to.",
        version=version("phenoserve"),
        telemetry={"tracing": False, "metrics": False, "logs": False},  # it would export the text of exceptions
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=operation_id,
    )
    api.state.services = services
    api.openapi = cache(lambda: document(api))  # type: ignore[method-assign]
    # Routes are tried in this order. An included router is matched twice, which lookups cannot afford.
    api.router.routes += lookups.router.routes
    for module in (cds_hooks, datasets, jobs, models, reports, aliases, code_maps, administration, health):
        api.include_router(module.router)
    api.include_router(eligibility.router)
    api.include_router(sign_in.router)
    add_pages(api, has_provider=provider is not None)
    handle_errors(api)
    api.add_middleware(AuthMiddleware, db, settings, provider)
    api.add_middleware(TelemetryMiddleware, trail)
    if settings.cds_origins:
        api.add_middleware(cds_hooks.Cors, settings.cds_origins)
    return api


def _warm_up(done: Event) -> None:
    try:
        warm_up()
    except Exception:  # lookups then compile what they need
        logging.getLogger(__name__).exception("The kernels could not be loaded in advance")
    done.set()
