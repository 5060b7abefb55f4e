"""What every request passes before its body is read: the key, and the limit on its size."""

import hashlib
import secrets

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app import limits
from app.api.problems import problem

_ONE_RECORD_BYTES = 128 * limits.MEGABYTE  # a long life in FHIR is tens of megabytes


class Gate:
    def __init__(self, app: ASGIApp, admin_key: str) -> None:
        self.app, self._admin_digest = app, _digest(admin_key)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers, path = Headers(scope=scope), scope["path"]
        scheme, _, key = headers.get("authorization", "").partition(" ")
        known = scheme.lower() == "bearer" and secrets.compare_digest(_digest(key.strip()), self._admin_digest)
        if path.startswith("/v1") and not known:
            refusal = problem(401, "Send a valid key as `Authorization: Bearer KEY`", {"WWW-Authenticate": "Bearer"})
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


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()


def _body_limit(path: str) -> int:
    if path == "/v1/datasets":
        return limits.UPLOAD_BYTES
    if path.endswith("/assign") or path.startswith("/cds-services/"):
        return _ONE_RECORD_BYTES
    return limits.PATIENTS_JSON_BYTES if path.endswith(("-batch", "/impute", "/predict")) else limits.OTHER_BODY_BYTES


def _too_large(limit: int) -> str:
    return f"The request is larger than this route's limit of {limit // limits.MEGABYTE:,} MB"
