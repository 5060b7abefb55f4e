"""API keys and single-use tokens. Only digests are kept: a key is random and long, so a fast hash is enough."""

import hashlib
import json
import secrets

from sqlalchemy import delete, select
from sqlalchemy.exc import IntegrityError

from app.settings import Scope
from app.store.database import Database, find
from app.store.rows import KeyRow, UsedToken


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def create(db: Database, name: str, scope: Scope) -> tuple[KeyRow, str]:
    """Also returns the key itself, which cannot be had again."""
    secret = f"phs_{secrets.token_urlsafe(32)}"
    return db.add(KeyRow(name=name, scope=scope, digest=digest(secret), revoked=False)), secret


def with_digest(db: Database, key_digest: str) -> KeyRow | None:
    return db.first(select(KeyRow).where(KeyRow.digest == key_digest, ~KeyRow.revoked))


def revoke(db: Database, key_id: str) -> None:
    """The row stays, so that the audit trail can still name it."""
    with db.transaction() as session:
        find(session, KeyRow, key_id).revoked = True


def spend_token(db: Database, issuer: str, token_id: str, expires_at: float) -> bool:
    """False if any API process has seen it before."""
    try:
        with db.transaction() as session:
            session.execute(delete(UsedToken).where(UsedToken.expires_at < db.now()))
            session.add(UsedToken(digest=digest(json.dumps([issuer, token_id])), expires_at=expires_at))
    except IntegrityError:
        return False
    return True
