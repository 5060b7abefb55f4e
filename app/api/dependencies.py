"""What routes are given."""

from collections.abc import Callable, Iterable, Mapping
from threading import Event
from typing import Annotated, Any, NamedTuple

from fastapi import Depends, Header, Query, Request

from app.api.identity import IdentityProvider
from app.api.serving.caches import ModelCache, Served
from app.api.serving.offload import Offloader
from app.broker import Broker
from app.settings import Settings
from app.store import models
from app.store.audit import Answer, AuditTrail
from app.store.database import ID, Database
from app.store.rows import ModelRow


class Services(NamedTuple):
    settings: Settings
    all_projects: Database
    of_project: Callable[[str], Database]
    broker: Broker
    trail: AuditTrail
    cache: ModelCache
    offloader: Offloader
    warmed_up: Event
    provider: IdentityProvider | None


def services(request: Request) -> Services:
    found: Services = request.app.state.services
    return found


def database(request: Request) -> Database:
    """That of the caller's project, which sees no other."""
    return services(request).of_project(request.scope["state"]["caller"].project)


def noted_answers(answers: Iterable[Mapping[str, Any]]) -> list[Answer]:
    """For the audit trail."""
    return [Answer(answer["patient_id"], answer["subtype"], answer.get("flags")) for answer in answers]


def noted_patients(ids: Iterable[Any]) -> list[Answer]:
    return [Answer(str(id_)) for id_ in ids if id_ is not None]


def note_patients(request: Request, ids: Iterable[Any]) -> None:
    request.scope["state"]["answers"] = noted_patients(ids)


async def _database(request: Request) -> Database:
    return database(request)


async def serve_model(model: str, request: Request) -> Served:
    served = await services(request).cache.get(database(request), model)
    request.scope["state"]["model_id"] = served.id
    return served


Db = Annotated[Database, Depends(_database)]


def _model_row(model: str, request: Request, db: Db) -> ModelRow:
    row = models.get(db, model)
    request.scope["state"]["model_id"] = row.id
    return row


ServedModel = Annotated[Served, Depends(serve_model)]
StoredModel = Annotated[ModelRow, Depends(_model_row)]
Limit = Annotated[int, Query(ge=1, le=10_000)]
Cursor = Annotated[str | None, Query(pattern=f"^{ID.pattern}$", description="`next` of the page before.")]
CodeMapId = Annotated[str | None, Query(description="A map to columns, in place of that of the alias.")]
IdempotencyKey = Annotated[
    str | None,
    Header(min_length=1, max_length=256, description="Repeating a request with the same one repeats no work."),
]
