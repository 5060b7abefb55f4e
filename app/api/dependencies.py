"""What routes are given."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from threading import Event
from typing import Annotated, Any

from fastapi import Depends, Header, Query, Request

from app.api.serving.caches import ModelCache, Served
from app.broker import Broker
from app.settings import Settings
from app.store import models
from app.store.audit import Answer, AuditTrail
from app.store.database import ID, Database
from app.store.rows import ModelRow


@dataclass(frozen=True)
class Services:
    settings: Settings
    db: Database
    broker: Broker
    trail: AuditTrail
    cache: ModelCache
    warmed_up: Event
    _projects: dict[str, "Services"] = field(default_factory=dict)

    def for_project(self, project: str) -> "Services":
        if project not in self._projects:
            db = self.db.for_project(project)
            self._projects[project] = replace(self, db=db, cache=self.cache.for_project(db))
        return self._projects[project]


def all_projects(request: Request) -> Services:
    found: Services = request.app.state.services
    return found


def services(request: Request) -> Services:
    """Those of the caller's project, which see no other."""
    return all_projects(request).for_project(request.scope["state"]["caller"].project)


def note_answers(request: Request, answers: Iterable[Mapping[str, Any]]) -> None:
    """For the audit trail."""
    noted = [Answer(answer["patient_id"], answer["subtype"], answer.get("flags")) for answer in answers]
    request.scope["state"]["answers"] = noted


def note_patients(request: Request, ids: Iterable[Any]) -> None:
    request.scope["state"]["answers"] = [Answer(str(id_)) for id_ in ids if id_ is not None]


async def _database(request: Request) -> Database:
    return services(request).db


async def serve_model(model: str, request: Request) -> Served:
    served = await services(request).cache.get(model)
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
