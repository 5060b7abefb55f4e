"""Files kept in the database, in folders. A folder is a draft while it is written, and then a row owns it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, delete, exists, insert, or_, select, update
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from app.errors import ConflictError, NotFoundError
from app.limits import MEGABYTE
from app.store.database import Database
from app.store.rows import FILED, Chunk, DraftRow, Filed, new_id

Owner = TypeVar("Owner", bound=Filed)

DRAFT_SECONDS = 60  # without a write, after which its writer is taken for dead
OWNED = or_(*(Chunk.folder.in_(select(kind.folder).where(kind.folder.is_not(None))) for kind in FILED))

_CHUNK_BYTES = 4 * MEGABYTE


class DraftLostError(ConflictError):
    def __init__(self) -> None:
        super().__init__("Storing this stalled for too long, and nothing of it was kept; try again")


@contextmanager
def new_folder(
    db: Database, dataset_id: str | None = None, fence: AbstractContextManager[Session] | None = None
) -> Iterator[str]:
    """Fill the folder and `adopt` it inside this block. If that fails, nothing is left.

    A folder that is made from a dataset names it, and begins in `fence`: a transaction that fails if the dataset has
    changed since it was read. So `remove_drafts` reaches every copy of an erased patient."""
    folder = new_id()
    with fence or db.transaction() as session:
        session.add(DraftRow(folder=folder, dataset_id=dataset_id, expires_at=db.now() + DRAFT_SECONDS))
    try:
        yield folder
    except BaseException:
        # A commit that seemed to fail may have landed, but then the draft is gone.
        with suppress(SQLAlchemyError), db.transaction() as session:  # or else the sweeper will
            remove_drafts(session, DraftRow.folder == folder)
        raise


def write(db: Database, folder: str, name: str, content: bytes | Iterable[bytes]) -> None:
    """Each chunk has its own transaction, since SQLite has one writer at a time."""
    for row in _rows(folder, name, content):
        _commit(db, folder, [row])


def write_small(db: Database, folder: str, files: dict[str, bytes]) -> None:
    """In one transaction, which takes far longer than a small file does."""
    if rows := [row for name, content in files.items() for row in _rows(folder, name, content)]:
        _commit(db, folder, rows)


def _commit(db: Database, folder: str, rows: list[dict[str, Any]]) -> None:
    renewal = update(DraftRow).where(DraftRow.folder == folder).values(expires_at=db.now() + DRAFT_SECONDS)
    with db.transaction() as session:
        if session.scalar(renewal.returning(DraftRow.folder)) is None:
            raise DraftLostError
        session.execute(insert(Chunk), rows)


def adopt(session: Session, folder: str | None) -> None:
    """In the transaction that gives the folder its owner."""
    if session.scalar(delete(DraftRow).where(DraftRow.folder == folder).returning(DraftRow.folder)) is None:
        raise DraftLostError


def add_owner(db: Database, owner: Owner) -> Owner:
    with db.transaction() as session:
        adopt(session, owner.folder)
        session.add(owner)
    return owner


def rewrite(
    db: Database, owner: Filed, name: str, change: Callable[[bytes], bytes | None], also: Callable[[Session], None]
) -> None:
    """In one transaction with `also`, unless `change` gives None."""
    while (changed := change(content := read(db, owner, name))) is not None:
        with db.transaction() as session:
            _lock(session, type(owner), type(owner).id == owner.id)
            if _read(session, owner, name) == content:  # or two changes would undo each other
                remove(session, owner.folder, name)
                session.execute(insert(Chunk), list(_rows(owner.folder, name, changed)))
                also(session)
                return


def _lock(session: Session, kind: type[Filed], *where: ColumnElement[bool]) -> list[str | None]:
    """By a write that changes nothing, since SQLite has no other way. Returns the owners' folders."""
    return list(session.scalars(update(kind).where(*where).values(folder=kind.folder).returning(kind.folder)))


def _rows(folder: str | None, name: str, content: bytes | Iterable[bytes]) -> Iterator[dict[str, Any]]:
    if isinstance(content, bytes):
        content = [content[start : start + _CHUNK_BYTES] for start in range(0, len(content) or 1, _CHUNK_BYTES)]
    for position, piece in enumerate(content):
        yield {"folder": folder, "name": name, "position": position, "content": piece}


def read(db: Database, owner: Filed, name: str) -> bytes:
    with db.transaction() as session:
        return _read(session, owner, name)


def count_files(db: Database, owner: Filed) -> int:
    return len(db.all(select(Chunk.name).where(Chunk.folder == owner.folder, Chunk.position == 0)))


def _read(session: Session, owner: Filed, name: str) -> bytes:
    query = select(Chunk.content).where(Chunk.folder == owner.folder, Chunk.name == name).order_by(Chunk.position)
    pieces = session.scalars(query).all()
    if not pieces:
        raise NotFoundError(f"{owner.noun} content; it may have been deleted")
    return b"".join(pieces)


def remove(session: Session, folder: str | None, name: str | None = None) -> None:
    query = delete(Chunk).where(Chunk.folder == folder)
    session.execute(query.where(Chunk.name == name) if name else query)


def delete_owners(session: Session, kind: type[Filed], *where: ColumnElement[bool]) -> int:
    """With the folders that they have at this very moment, which a worker may just have changed. Counts those."""
    folders = [folder for folder in session.scalars(delete(kind).where(*where).returning(kind.folder)) if folder]
    for folder in folders:
        remove(session, folder)
    return len(folders)


def remove_files(session: Session, kind: type[Filed], name: str, *where: ColumnElement[bool]) -> int:
    """The file of this name from each of these owners. Says how many had one."""
    named = delete(Chunk).where(Chunk.folder.in_(_lock(session, kind, *where)), Chunk.name == name)
    return len(set(session.scalars(named.returning(Chunk.folder))))


def remove_drafts(session: Session, *where: ColumnElement[bool]) -> None:
    """A writer that is still alive can add nothing more to them."""
    for folder in session.scalars(delete(DraftRow).where(*where).returning(DraftRow.folder)).all():
        remove(session, folder)


def remove_abandoned(db: Database) -> bool:
    """What killed processes left, in any project. Says whether there was any."""
    expired = DraftRow.expires_at < db.now()
    abandoned = ~OWNED, Chunk.folder.not_in(select(DraftRow.folder))  # by 0.2.0, which kept no drafts
    # Not through a project's session, to which other projects' folders would seem to have no owner.
    with Session(db.engine) as session:
        if any_expired := session.scalar(select(exists().where(expired))):
            remove_drafts(session, expired)
        folders = session.scalars(select(Chunk.folder).distinct().where(*abandoned)).all()
        session.commit()
        for folder in folders:
            remove(session, folder)
            session.commit()
    return bool(any_expired or folders)
