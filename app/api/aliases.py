"""Stable names for models."""

import time
from typing import Annotated

from fastapi import APIRouter, Body

from app.api import examples
from app.api.dependencies import Db
from app.api.model_cache import FRESH_SECONDS
from app.api.openapi import example
from app.api.schemas import Alias, Aliases, AliasTarget
from app.store import aliases, models

router = APIRouter(prefix="/v1/aliases", tags=["Aliases"])

Target = Annotated[AliasTarget, Body(examples=[{"model_id": examples.MODEL["id"]}])]


@router.get("", responses=example({"aliases": [examples.ALIAS], "next": None}))
def list_aliases(db: Db) -> Aliases:
    """By name."""
    return Aliases(aliases=[Alias.model_validate(row) for row in aliases.every(db)], next=None)


@router.get("/{name}", responses=example(examples.ALIAS))
def read_alias(name: str, db: Db) -> Alias:
    """Where it points, and where it pointed before."""
    return Alias.model_validate(aliases.get(db, name))


@router.put("/{name}", responses=example(examples.ALIAS))
def point_alias(name: str, target: Target, db: Db) -> Alias:
    """Make or move an alias. Once this answers, every API process uses the new model."""
    model = models.get(db, target.model_id)
    models.load(db, model)  # a damaged model must not replace one that serves
    row = aliases.point(db, name, model.id)
    time.sleep(FRESH_SECONDS)
    return Alias.model_validate(row)


@router.delete("/{name}", status_code=204)
def delete_alias(name: str, db: Db) -> None:
    """Remove the name. Its model stays."""
    aliases.delete(db, name)
    time.sleep(FRESH_SECONDS)
