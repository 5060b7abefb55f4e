"""Files kept in the database, in folders. A folder counts only once a row points to it."""

import io
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from sqlalchemy import delete, exists, insert, select
from sqlalchemy.orm import Session

from app.errors import NotFoundError
from app.limits import MEGABYTE
from app.store.database import Database
from app.store.rows import RESOURCES, Chunk, Resource, new_id

_CHUNK_BYTES = 4 * MEGABYTE
_ABANDONED_SECONDS = 6 * 3600


@contextmanager
def new_folder(db: Database) -> Iterator[str]:
    """Fill the folder and commit the row that points to it inside this block. If that fails, nothing is left."""
    folder = new_id()
    try:
        yield folder
    except BaseException:
        _remove_unowned(db, folder)
        raise


def write(db: Database, folder: str, name: str, content: bytes | BinaryIO) -> None:
    """Each chunk has its own transaction, since SQLite has one writer at a time."""
    stream, position = io.BytesIO(content) if isinstance(content, bytes) else content, 0
    while (piece := stream.read(_CHUNK_BYTES)) or position == 0:
        with db.transaction() as session:
            session.execute(insert(Chunk).values(folder=folder, name=name, position=position, content=piece))
        position += 1


def read(db: Database, owner: Resource, name: str) -> bytes:
    query = select(Chunk.content).where(Chunk.folder == owner.folder, Chunk.name == name).order_by(Chunk.position)
    with db.transaction() as session:
        pieces = session.scalars(query).all()
    if not pieces:
        raise NotFoundError(f"{owner.noun} content; it may have been deleted")
    return b"".join(pieces)


def remove(session: Session, folder: str | None, name: str | None = None) -> None:
    query = delete(Chunk).where(Chunk.folder == folder)
    session.execute(query.where(Chunk.name == name) if name else query)


def delete_with_chunks(session: Session, row: Resource) -> None:
    session.delete(row)
    remove(session, row.folder)


def remove_abandoned(db: Database) -> None:
    """What killed processes left. A folder's name tells its age."""
    newest = f"{int((time.time() - _ABANDONED_SECONDS) * 1e6):014x}"
    owned = [select(kind.folder).where(kind.folder.is_not(None)) for kind in RESOURCES]
    with db.transaction() as session:
        query = select(Chunk.folder).distinct().where(Chunk.folder < newest, *map(Chunk.folder.not_in, owned))
        abandoned = session.scalars(query).all()
    for folder in abandoned:
        _remove_unowned(db, folder)


def _remove_unowned(db: Database, folder: str) -> None:
    # A commit that seemed to fail may have landed.
    unowned = (~exists().where(kind.folder == folder) for kind in RESOURCES)
    with db.transaction() as session:
        session.execute(delete(Chunk).where(Chunk.folder == folder, *unowned))
