"""What every request passes before its body is read: its key, scope and rate, and the limit on its size."""

from sqlalchemy.exc import SQLAlchemyError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app import limits
from app.api.access import OPERATOR, Callers, scope_needed
from app.api.problems import database_problem, problem

_ONE_RECORD_BYTES = 128 * limits.MEGABYTE  # a long life in FHIR is tens of megabytes


class Gate:
    def __init__(self, app: ASGIApp, callers: Callers) -> None:
        self.app, self._callers = app, callers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers, path = Headers(scope=scope), scope["path"]
        if path.startswith(("/v1", "/metrics")) and (refusal := await self._refusal(scope, headers)):
            return await refusal(scope, receive, send)
        limit, received = _body_limit(path), 0
        if int(headers.get("content-length", 0)) > limit:
            return await problem(413, _too_large(limit))(scope, receive, send)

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
            caller = await self._callers.find(headers.get("authorization", ""))
        except SQLAlchemyError as error:
            return database_problem(error)
        if caller is None:
            return problem(401, "Send a valid key as `Authorization: Bearer KEY`", {"WWW-Authenticate": "Bearer"})
        if not self._callers.is_within_rate(caller):
            return problem(429, "This key has passed its limit of requests a second", {"Retry-After": "1"})
        scope["state"]["caller"] = caller
        if not caller.may(needed := scope_needed(scope["method"], scope["path"])):
            return problem(403, f"This needs a key of the scope {needed}")
        if scope["path"].startswith("/metrics") and caller.project != OPERATOR.project:
            return problem(403, "Metrics cover all projects, and need a key of the default one")
        return None


def _body_limit(path: str) -> int:
    if path == "/v1/datasets":
        return limits.UPLOAD_BYTES
    if path.endswith("/assign") or path.startswith("/cds-services/"):
        return _ONE_RECORD_BYTES
    is_large = path.endswith(("-batch", "/impute", "/predict")) or path == "/v1/models"
    return limits.PATIENTS_JSON_BYTES if is_large else limits.OTHER_BODY_BYTES


def _too_large(limit: int) -> str:
    return f"The request is larger than this route's limit of {limit // limits.MEGABYTE:,} MB"
