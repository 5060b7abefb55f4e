"""What routes are given."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Query, Request

from app.api.model_cache import ModelCache, Served
from app.broker import Broker
from app.settings import Settings
from app.store import models
from app.store.database import ID, Database
from app.store.rows import ModelRow


@dataclass(frozen=True)
class Services:
    settings: Settings
    db: Database
    broker: Broker
    cache: ModelCache


def services(request: Request) -> Services:
    found: Services = request.app.state.services
    return found


async def _database(request: Request) -> Database:
    return services(request).db


async def _served(model: str, request: Request) -> Served:
    return await services(request).cache.get(model)


Db = Annotated[Database, Depends(_database)]


def _model_row(model: str, db: Db) -> ModelRow:
    return models.get(db, model)


ServedModel = Annotated[Served, Depends(_served)]
StoredModel = Annotated[ModelRow, Depends(_model_row)]
Limit = Annotated[int, Query(ge=1, le=10_000)]
Cursor = Annotated[str | None, Query(pattern=f"^{ID.pattern}$", description="`next` of the page before.")]
CodeMapId = Annotated[str | None, Query(description="A map to columns, in place of that of the alias.")]
