"""Names that point to a model and can be moved."""

import re

from sqlalchemy import select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import IntegrityError

from app.errors import InputError, NotFoundError
from app.store.database import ID, Database
from app.store.rows import AliasRow

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


def get(db: Database, name: str) -> AliasRow:
    with db.transaction() as session:
        row = session.get(AliasRow, name) if _NAME.fullmatch(name) else None
    if row is None:
        raise NotFoundError("model or alias")
    return row


def every(db: Database) -> list[AliasRow]:
    with db.transaction() as session:
        return list(session.scalars(select(AliasRow).order_by(AliasRow.name)))


def point(db: Database, name: str, model_id: str) -> AliasRow:
    if not _NAME.fullmatch(name) or ID.fullmatch(name):
        raise InputError("name: an alias has up to 64 letters, digits, dots, dashes or underscores, and is not an id")
    created = (sqlite if db.embedded else postgresql).insert(AliasRow).values(name=name, model_id=model_id, version=1)
    moved = {"model_id": model_id, "previous_model_id": AliasRow.model_id, "version": AliasRow.version + 1}
    try:
        with db.transaction() as session:
            session.execute(
                created.on_conflict_do_update(index_elements=["name"], set_=moved, where=AliasRow.model_id != model_id)
            )
    except IntegrityError:
        raise NotFoundError("model") from None
    return get(db, name)


def delete(db: Database, name: str) -> None:
    row = get(db, name)
    with db.transaction() as session:
        session.delete(row)
