"""People who are signed in to the pages. As with keys, only a digest of each token is kept."""

import secrets
from typing import NamedTuple

from sqlalchemy import delete, select

from app.store.database import Database
from app.store.keys import digest
from app.store.rows import SessionRow

PREFIX = "phs-session-"


class Person(NamedTuple):
    actor: str  # as the audit trail names them
    groups: list[str]


def begin(db: Database, person: Person, seconds: float) -> str:
    """Returns the token."""
    token = PREFIX + secrets.token_urlsafe(32)
    with db.transaction() as session:
        session.execute(delete(SessionRow).where(SessionRow.expires_at < db.now()))
        session.add(SessionRow(digest=digest(token), expires_at=db.now() + seconds, **person._asdict()))
    return token


def with_digest(db: Database, token_digest: str) -> Person | None:
    row = db.first(select(SessionRow).where(SessionRow.digest == token_digest, SessionRow.expires_at > db.now()))
    return None if row is None else Person(row.actor, row.groups)


def end(db: Database, token: str) -> None:
    if with_digest(db, digest(token)):  # a stranger must not take SQLite's one write lock
        with db.transaction() as session:
            session.execute(delete(SessionRow).where(SessionRow.digest == digest(token)))
