"""Stable names for models."""

import time
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Body

from app.api import examples
from app.api.dependencies import Db
from app.api.openapi import example
from app.api.schemas import Alias, Aliases, AliasTarget
from app.api.serving.caches import FRESH_SECONDS
from app.ehr.sources import Sources
from app.errors import ConflictError, NotFoundError
from app.store import aliases, code_maps, models, reports
from app.store.database import Database
from app.store.rows import ModelRow

router = APIRouter(prefix="/v1/aliases", tags=["Aliases"])

TargetBody = Annotated[AliasTarget, Body(examples=[{"model_id": examples.MODEL["id"]}])]


@router.get("", responses=example({"aliases": [examples.ALIAS], "next": None}))
def list_aliases(db: Db) -> Aliases:
    """By name."""
    return Aliases(aliases=[Alias.model_validate(row) for row in aliases.every(db)], next=None)


@router.get("/{name}", responses=example(examples.ALIAS))
def read_alias(name: str, db: Db) -> Alias:
    """Where it points, and where it pointed before."""
    return Alias.model_validate(aliases.get(db, name))


@router.put("/{name}", responses=example(examples.ALIAS))
def point_alias(name: str, target: TargetBody, db: Db) -> Alias:
    """Make or move an alias. Once this answers, every API process uses the new model."""
    with suppress(NotFoundError):
        kept = {field: getattr(aliases.get(db, name), field) for field in ("code_map_id", "cds_hooks")}
        target = target.model_copy(update=kept | target.model_dump(exclude_unset=True))
    model = models.get(db, target.model_id)
    # Loading also keeps a damaged model from replacing one that serves.
    sources = Sources(models.load(db, model), code_maps.load_inputs(db, target.code_map_id))
    if target.cds_hooks:
        _check_fit_to_publish(db, model, sources)
    row = aliases.point(db, name, model.id, target.code_map_id, target.cds_hooks)
    time.sleep(FRESH_SECONDS)
    return Alias.model_validate(row)


@router.delete("/{name}", status_code=204)
def delete_alias(name: str, db: Db) -> None:
    """Remove the name. Its model stays."""
    aliases.delete(db, name)
    time.sleep(FRESH_SECONDS)


def _check_fit_to_publish(db: Database, model: ModelRow, sources: Sources) -> None:
    verdict = reports.verdict(db, model)
    if verdict is None:
        reports.read(db, model.id)  # raises if there will never be one
        raise ConflictError("The model cannot be published until its report is ready")
    if verdict == "none":
        raise ConflictError("The model cannot be published, since its report finds no subtypes")
    if sources.lacking_zero:
        raise ConflictError("No Bundle holds this model's `zero_column`; set its time zero with `zero_codes`")
    if not sources.resource_types():
        raise ConflictError("No code of an EHR fills this model's inputs; name a map under `code_map_id`")
