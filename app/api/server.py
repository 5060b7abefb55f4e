"""The API as an ASGI app."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI

from app.api import aliases, cds_hooks, code_maps, datasets, health, jobs, lookups, models, reports
from app.api.dependencies import Services
from app.api.gate import Gate
from app.api.model_cache import ModelCache
from app.api.openapi import document
from app.api.problems import handle_errors
from app.broker import Broker
from app.logs import set_up_logs
from app.settings import Settings
from app.store.database import Database
from app.web.pages import add_pages


class Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        return document(self)


def create_api() -> FastAPI:
    set_up_logs()
    settings = Settings()
    api = Api(
        title="phenoserve",
        summary="Finds patient subtypes, and tells an EHR which one a new patient belongs to.",
        version=version("phenoserve"),
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    db = Database(settings.database)
    api.state.services = Services(settings, db, Broker(settings), ModelCache(db))
    # Routes are tried in this order.
    for module in (lookups, cds_hooks, datasets, jobs, models, reports, aliases, code_maps, health):
        api.include_router(module.router)
    add_pages(api)
    handle_errors(api)
    api.add_middleware(Gate, admin_key=settings.admin_key())
    if settings.cds_origins:
        api.add_middleware(cds_hooks.Cors, settings.cds_origins)
    return api
