"""What every request passes before its body is read: its key, scope and rate, and the limit on its size."""

import re
import secrets
from typing import NamedTuple, cast

from limits import RateLimitItemPerSecond
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from sqlalchemy.exc import SQLAlchemyError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app import limits
from app.api.problems import database_problem, problem
from app.api.serving.caches import TtlCache
from app.settings import DEFAULT_PROJECT
from app.store import keys
from app.store.database import Database

# Whatever is not listed here needs a key of the scope train.
_FOR_LOOKUP = re.compile(
    r"POST /v1/models/[^/]+/(assign|assign-batch|impute|predict|explain)|GET /v1/models/[^/]+(/inputs)?"
)
_FOR_ADMIN = re.compile(r"\w+ /v1/(keys|audit|erasures)(/.*)?|POST /v1/models/?", re.DOTALL)
_RANKS: dict[keys.Scope, int] = {"lookup": 0, "train": 1, "admin": 2}
_ONE_RECORD_BYTES = 128 * limits.MEGABYTE  # a long life in FHIR is tens of megabytes


class Caller(NamedTuple):
    actor: str  # as the audit trail names it
    project: str
    scope: keys.Scope

    def may(self, scope: keys.Scope) -> bool:
        return _RANKS[self.scope] >= _RANKS[scope]


OPERATOR = Caller("operator", DEFAULT_PROJECT, "admin")


def scope_needed(method: str, path: str) -> keys.Scope:
    call = f"{method} {path}"
    if _FOR_LOOKUP.fullmatch(call):
        return "lookup"
    return "admin" if _FOR_ADMIN.fullmatch(call) else "train"


class AuthMiddleware:
    def __init__(self, app: ASGIApp, db: Database, admin_key: str, rate_limit: int) -> None:
        self.app, self._db = app, db
        self._operator = keys.digest(admin_key)
        self._known = TtlCache(self._with_digest)
        self._limiter = FixedWindowRateLimiter(MemoryStorage())
        self._rate = RateLimitItemPerSecond(rate_limit)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers, path = Headers(scope=scope), scope["path"]
        if path.startswith(("/v1", "/metrics")) and (refusal := await self._refusal(scope, headers)):
            return await refusal(scope, receive, send)
        limit = _body_limit(path)
        if int(headers.get("content-length", 0)) > limit:
            return await problem(413, _too_large(limit))(scope, receive, send)

        received = 0

        async def counting() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise HTTPException(413, _too_large(limit))
            return message

        return await self.app(scope, counting, send)

    async def _refusal(self, scope: Scope, headers: Headers) -> Response | None:
        try:
            caller = await self._caller(headers.get("authorization", ""))
        except SQLAlchemyError as error:
            return database_problem(error)
        if caller is None:
            return problem(401, "Send a valid key as `Authorization: Bearer KEY`", {"WWW-Authenticate": "Bearer"})
        if caller is not OPERATOR and not self._limiter.hit(self._rate, caller.actor):
            return problem(429, "This key has passed its limit of requests a second", {"Retry-After": "1"})
        scope["state"]["caller"] = caller
        if not caller.may(needed := scope_needed(scope["method"], scope["path"])):
            return problem(403, f"This needs a key of the scope {needed}")
        if scope["path"].startswith("/metrics") and caller.project != OPERATOR.project:
            return problem(403, "Metrics cover all projects, and need a key of the default one")
        return None

    async def _caller(self, authorization: str) -> Caller | None:
        scheme, _, secret = authorization.partition(" ")
        if scheme.lower() != "bearer":
            return None
        digest = keys.digest(secret.strip())
        return OPERATOR if secrets.compare_digest(digest, self._operator) else await self._known.get(digest)

    async def _with_digest(self, digest: str) -> Caller | None:
        row = await run_in_threadpool(keys.with_digest, self._db, digest)
        return None if row is None else Caller(row.id, row.project, cast(keys.Scope, row.scope))


def _body_limit(path: str) -> int:
    if path == "/v1/datasets":
        return limits.UPLOAD_BYTES
    if path.endswith("/assign") or path.startswith("/cds-services/"):
        return _ONE_RECORD_BYTES
    is_large = path.endswith(("-batch", "/impute", "/predict")) or path == "/v1/models"
    return limits.PATIENTS_JSON_BYTES if is_large else limits.OTHER_BODY_BYTES


def _too_large(limit: int) -> str:
    return f"The request is larger than this route's limit of {limit // limits.MEGABYTE:,} MB"
