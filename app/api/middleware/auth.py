"""What every request passes before its body is read: its key or token, scope and rate, and the limit on its size."""

import re
import secrets
from collections.abc import Mapping
from typing import NamedTuple, cast

from sqlalchemy.exc import SQLAlchemyError
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Send
from starlette.types import Scope as Connection

from app import limits
from app.api.identity import IdentityProvider
from app.api.middleware.rate_limit import RateLimit
from app.api.problems import database_problem, problem
from app.api.serving.caches import TtlCache
from app.errors import ForbiddenError, UserError
from app.settings import DEFAULT_PROJECT, Grant, Scope, Settings
from app.store import keys, sessions
from app.store.database import Database
from app.store.sessions import Person

PROJECT_HEADER = "Phenoserve-Project"

# Whatever is not listed here needs a key of the scope train.
_FOR_LOOKUP = re.compile(
    r"POST /v1/models/[^/]+/(assign|assign-batch|impute|predict|explain)|GET /v1/(models/[^/]+(/inputs)?|caller)"
)
_FOR_ADMIN = re.compile(r"\w+ /v1/(keys|audit|erasures)(/.*)?|POST /v1/models/?", re.DOTALL)
_RANKS: dict[Scope, int] = {"lookup": 0, "train": 1, "admin": 2}
_ONE_RECORD_BYTES = 128 * limits.MEGABYTE  # a long life in FHIR is tens of megabytes


class Caller(NamedTuple):
    actor: str  # as the audit trail names it
    project: str
    scope: Scope

    def may(self, scope: Scope) -> bool:
        return _RANKS[self.scope] >= _RANKS[scope]


OPERATOR = Caller("operator", DEFAULT_PROJECT, "admin")


def scope_needed(method: str, path: str) -> Scope:
    call = f"{method} {path}"
    if _FOR_LOOKUP.fullmatch(call):
        return "lookup"
    return "admin" if _FOR_ADMIN.fullmatch(call) else "train"


def bearer_token(headers: Mapping[str, str]) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def scopes_of(person: Person, grants: list[Grant]) -> dict[str, Scope]:
    """In each of the person's projects, the widest that any of their groups has."""
    held = [grant for grant in grants if grant.group in person.groups]
    if not held:
        raise ForbiddenError("The identity provider lists you in no group that has access here")
    held.sort(key=lambda grant: (grant.project, _RANKS[grant.scope]))
    return {grant.project: grant.scope for grant in held}


class AuthMiddleware:
    def __init__(self, app: ASGIApp, db: Database, settings: Settings, provider: IdentityProvider | None) -> None:
        self.app, self._db, self._provider, self._grants = app, db, provider, settings.oidc_groups
        self._operator = keys.digest(settings.admin_key())
        self._known = TtlCache(self._holder)
        self._rate_limit = RateLimit(settings.rate_limit)

    async def __call__(self, scope: Connection, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        # The first of each name, as Starlette's `Headers` would give, but without a search for each.
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in reversed(scope["headers"])}
        path = scope["path"]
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

    async def _refusal(self, scope: Connection, headers: dict[str, str]) -> Response | None:
        try:
            caller = await self._caller(bearer_token(headers), headers.get(PROJECT_HEADER.lower()))
        except UserError as error:
            return problem(error.status, str(error))
        except SQLAlchemyError as error:
            return database_problem(error)
        if caller is None:
            return problem(401, "Send a valid key as `Authorization: Bearer KEY`", {"WWW-Authenticate": "Bearer"})
        if caller is not OPERATOR and not self._rate_limit.admits(caller.actor):
            return problem(429, "This key has passed its limit of requests a second", {"Retry-After": "1"})
        scope["state"]["caller"] = caller
        if not caller.may(needed := scope_needed(scope["method"], scope["path"])):
            return problem(403, f"This needs a key of the scope {needed}")
        if scope["path"].startswith("/metrics") and caller.project != OPERATOR.project:
            return problem(403, "Metrics cover all projects, and need a key of the default one")
        return None

    async def _caller(self, token: str, project: str | None) -> Caller | None:
        if not token:
            return None
        is_operator = secrets.compare_digest(keys.digest(token), self._operator)
        holder = OPERATOR if is_operator else await self._known.get(token)
        if isinstance(holder, Person):
            return _in_project(holder, scopes_of(holder, self._grants), project)
        if holder and project and project != holder.project:
            raise ForbiddenError(f"{PROJECT_HEADER}: this key belongs to another project")
        return holder

    async def _holder(self, token: str) -> Caller | Person | None:
        if self._provider and token.startswith(sessions.PREFIX):
            return await run_in_threadpool(sessions.with_digest, self._db, keys.digest(token))
        if self._provider and "." in token:  # which a JSON Web Token has, and no stored key
            return await self._provider.token_holder(token)
        row = await run_in_threadpool(keys.with_digest, self._db, keys.digest(token))
        return None if row is None else Caller(row.id, row.project, cast(Scope, row.scope))


def _in_project(person: Person, scopes: dict[str, Scope], project: str | None) -> Caller:
    if not project and len(scopes) > 1:
        raise UserError(f"Name one of your projects in the header {PROJECT_HEADER}: {', '.join(scopes)}")
    project = project or next(iter(scopes))
    if project not in scopes:
        raise ForbiddenError(f"{PROJECT_HEADER}: none of your groups has access to this project")
    return Caller(person.actor, project, scopes[project])


def _body_limit(path: str) -> int:
    if path == "/v1/datasets":
        return limits.UPLOAD_BYTES
    if path.endswith("/assign") or path.startswith("/cds-services/"):
        return _ONE_RECORD_BYTES
    is_large = path.endswith(("-batch", "/impute", "/predict")) or path == "/v1/models"
    return limits.PATIENTS_JSON_BYTES if is_large else limits.OTHER_BODY_BYTES


def _too_large(limit: int) -> str:
    return f"The request is larger than this route's limit of {limit // limits.MEGABYTE:,} MB"
