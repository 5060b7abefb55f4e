"""Files kept in the database, in folders. A folder counts only once a row points to it."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import ColumnElement, delete, exists, insert, select, update
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from app.errors import NotFoundError
from app.limits import MEGABYTE
from app.store.database import Database
from app.store.rows import FILED, Chunk, Filed, new_id

_CHUNK_BYTES = 4 * MEGABYTE
_ABANDONED_SECONDS = 6 * 3600


@contextmanager
def new_folder(db: Database) -> Iterator[str]:
    """Fill the folder and commit the row that points to it inside this block. If that fails, nothing is left."""
    folder = new_id()
    try:
        yield folder
    except BaseException:
        with suppress(SQLAlchemyError):  # then the sweeper will
            _remove_unowned(db, folder)
        raise


def write(db: Database, folder: str, name: str, content: bytes | Iterable[bytes]) -> None:
    """Each chunk has its own transaction, since SQLite has one writer at a time."""
    for row in _rows(folder, name, content):
        with db.transaction() as session:
            session.execute(insert(Chunk).values(row))


def rewrite(db: Database, owner: Filed, name: str, change: Callable[[bytes], bytes | None]) -> bool:
    """In one transaction, unless `change` gives None."""
    if change(read(db, owner, name)) is None:
        return False
    with db.transaction() as session:
        # Writing first takes the owner's lock, so that two changes do not undo each other.
        session.execute(update(type(owner)).where(type(owner).id == owner.id).values(folder=owner.folder))
        if (content := change(_read(session, owner, name))) is not None:
            remove(session, owner.folder, name)
            session.execute(insert(Chunk), list(_rows(owner.folder, name, content)))
    return True


def _rows(folder: str | None, name: str, content: bytes | Iterable[bytes]) -> Iterator[dict[str, Any]]:
    if isinstance(content, bytes):
        content = [content[start : start + _CHUNK_BYTES] for start in range(0, len(content) or 1, _CHUNK_BYTES)]
    for position, piece in enumerate(content):
        yield {"folder": folder, "name": name, "position": position, "content": piece}


def read(db: Database, owner: Filed, name: str) -> bytes:
    with db.transaction() as session:
        return _read(session, owner, name)


def _read(session: Session, owner: Filed, name: str) -> bytes:
    query = select(Chunk.content).where(Chunk.folder == owner.folder, Chunk.name == name).order_by(Chunk.position)
    pieces = session.scalars(query).all()
    if not pieces:
        raise NotFoundError(f"{owner.noun} content; it may have been deleted")
    return b"".join(pieces)


def remove(session: Session, folder: str | None, name: str | None = None) -> None:
    query = delete(Chunk).where(Chunk.folder == folder)
    session.execute(query.where(Chunk.name == name) if name else query)


def delete_owners(session: Session, kind: type[Filed], *where: ColumnElement[bool]) -> None:
    """With the folders that they have at this very moment, which a worker may just have changed."""
    for folder in session.scalars(delete(kind).where(*where).returning(kind.folder)).all():
        remove(session, folder)


def remove_abandoned(db: Database) -> None:
    """What killed processes left. A folder's name tells its age."""
    newest = f"{int((time.time() - _ABANDONED_SECONDS) * 1e6):014x}"
    owned = [select(kind.folder).where(kind.folder.is_not(None)) for kind in FILED]
    query = select(Chunk.folder).distinct().where(Chunk.folder < newest, *map(Chunk.folder.not_in, owned))
    for folder in db.all(query):
        _remove_unowned(db, folder)


def _remove_unowned(db: Database, folder: str) -> None:
    # A commit that seemed to fail may have landed.
    unowned = (~exists().where(kind.folder == folder) for kind in FILED)
    with db.transaction() as session:
        session.execute(delete(Chunk).where(Chunk.folder == folder, *unowned))
