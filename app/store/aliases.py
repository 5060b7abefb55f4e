"""Names that point to a model and can be moved."""

import re

from sqlalchemy import case, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import IntegrityError

from app.errors import InputError, NotFoundError
from app.store.database import ID, Database
from app.store.rows import AliasRow

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


def get(db: Database, name: str) -> AliasRow:
    row = db.first(select(AliasRow).filter_by(project=db.project, name=name)) if _NAME.fullmatch(name) else None
    if row is None:
        raise NotFoundError("model or alias")
    return row


def every(db: Database) -> list[AliasRow]:
    return db.all(select(AliasRow).order_by(AliasRow.name))


def point(db: Database, name: str, model_id: str, code_map_id: str | None, cds_hooks: bool) -> AliasRow:
    if not _NAME.fullmatch(name) or ID.fullmatch(name):
        raise InputError("name: an alias has up to 64 letters, digits, dots, dashes or underscores, and is not an id")
    fields = {"model_id": model_id, "code_map_id": code_map_id, "cds_hooks": cds_hooks}
    moved = AliasRow.model_id != model_id
    history = {
        "previous_model_id": case((moved, AliasRow.model_id), else_=AliasRow.previous_model_id),
        "version": AliasRow.version + case((moved, 1), else_=0),
    }
    insert = sqlite.insert if db.embedded else postgresql.insert
    created = insert(AliasRow).values(project=db.project, name=name, version=1, **fields)
    try:
        with db.transaction() as session:
            session.execute(created.on_conflict_do_update(index_elements=["project", "name"], set_=fields | history))
    except IntegrityError:
        raise NotFoundError("model or code map") from None
    return get(db, name)


def delete(db: Database, name: str) -> None:
    row = get(db, name)
    with db.transaction() as session:
        session.delete(row)
