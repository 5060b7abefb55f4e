"""Tokens that may be used once. They are kept in the database, so that every API process knows them."""

import hashlib
import json

from sqlalchemy import delete
from sqlalchemy.exc import IntegrityError

from app.store.database import Database
from app.store.rows import UsedToken


def use_once(db: Database, issuer: str, token_id: str, expires_at: float) -> bool:
    digest = hashlib.sha256(json.dumps([issuer, token_id]).encode()).hexdigest()
    try:
        with db.transaction() as session:
            session.execute(delete(UsedToken).where(UsedToken.expires_at < db.now()))
            session.add(UsedToken(digest=digest, expires_at=expires_at))
    except IntegrityError:
        return False
    return True
