"""Who a key belongs to, and what it may do."""

import re
import secrets
from typing import NamedTuple, cast

from limits import RateLimitItemPerSecond
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from starlette.concurrency import run_in_threadpool

from app.api.fresh import Fresh
from app.settings import DEFAULT_PROJECT, Settings
from app.store import keys
from app.store.database import Database
from app.store.keys import Scope

# Whatever is not listed here needs a key of the scope train.
_FOR_LOOKUP = re.compile(
    r"POST /v1/models/[^/]+/(assign|assign-batch|impute|predict|explain)|GET /v1/models/[^/]+(/inputs)?"
)
_FOR_ADMIN = re.compile(r"\w+ /v1/(keys|audit|erasures)(/.*)?|POST /v1/models/?", re.DOTALL)
_RANKS: dict[Scope, int] = {"lookup": 0, "train": 1, "admin": 2}


class Caller(NamedTuple):
    actor: str  # as the audit trail names it
    project: str
    scope: Scope

    def may(self, scope: Scope) -> bool:
        return _RANKS[self.scope] >= _RANKS[scope]


OPERATOR = Caller("operator", DEFAULT_PROJECT, "admin")


def scope_needed(method: str, path: str) -> Scope:
    call = f"{method} {path}"
    return "lookup" if _FOR_LOOKUP.fullmatch(call) else "admin" if _FOR_ADMIN.fullmatch(call) else "train"


class Callers:
    def __init__(self, db: Database, settings: Settings) -> None:
        self._db, self._operator = db, keys.digest(settings.admin_key())
        self._known = Fresh(self._with_digest)
        self._limiter, self._rate = FixedWindowRateLimiter(MemoryStorage()), RateLimitItemPerSecond(settings.rate_limit)

    async def find(self, authorization: str) -> Caller | None:
        scheme, _, secret = authorization.partition(" ")
        if scheme.lower() != "bearer":
            return None
        digest = keys.digest(secret.strip())
        return OPERATOR if secrets.compare_digest(digest, self._operator) else await self._known.get(digest)

    async def _with_digest(self, digest: str) -> Caller | None:
        row = await run_in_threadpool(keys.with_digest, self._db, digest)
        return None if row is None else Caller(row.id, row.project, cast(Scope, row.scope))

    def is_within_rate(self, caller: Caller) -> bool:
        return caller is OPERATOR or self._limiter.hit(self._rate, caller.actor)
