"""Gives each request an id, and leaves its trace in the metrics, the log and the audit trail."""

import logging
import re
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.middleware.metrics import record_request
from app.api.problems import problem
from app.logs import request_id
from app.store.audit import AuditTrail
from app.store.rows import new_id

_GIVEN_ID = re.compile(rb"[0-9a-fA-F-]{16,64}")  # anything freer could carry a patient's id into the log
_RESOURCE = re.compile(r"[\w.-]{1,64}", re.ASCII)
# Asking how work is going reads no patient, and clients do it many times a second.
_POLLS = frozenset({"read_job", "read_dataset_summary", "read_metrics"})
_logger = logging.getLogger(__name__)


class TelemetryMiddleware:
    def __init__(self, app: ASGIApp, trail: AuditTrail) -> None:
        self.app, self._trail = app, trail

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        given = next((value for name, value in scope["headers"] if name == b"x-request-id"), b"")
        own_id = given.decode() if _GIVEN_ID.fullmatch(given) else new_id()
        request_id.set(own_id)
        started = time.perf_counter()
        status, location = 500, b""
        scope.setdefault("state", {})

        async def watching(message: Message) -> None:
            nonlocal status, location
            if message["type"] == "http.response.start":
                status, headers = message["status"], message["headers"]
                location = dict(headers).get(b"location", b"")
                private = [(b"cache-control", b"no-store")] if "caller" in scope["state"] else []
                message["headers"] = [*headers, *private, (b"x-request-id", own_id.encode())]
            await send(message)

        try:
            if self._trail.is_full and scope["path"] != "/healthz":
                await problem(503, "The audit trail cannot be written; try again")(scope, receive, watching)
            else:
                await self.app(scope, receive, watching)
        finally:
            self._record(scope, own_id, status, location.decode(), time.perf_counter() - started)

    def _record(self, scope: Scope, own_id: str, status: int, location: str, seconds: float) -> None:
        state = scope["state"]
        action = getattr(scope.get("route"), "name", "refused" if status != 404 else "unknown")
        record_request(action, status, seconds)
        is_poll = scope["method"] == "GET" and status < 400 and (action in _POLLS or status == 202)
        caller = state.get("caller")
        # Lookups are too many to log. The audit trail has each of them.
        if status >= 400 or (caller and scope["method"] != "GET" and "answers" not in state):
            _logger.info("%s answered %d in %.0f ms", action, status, 1000 * seconds)
        if caller is None or is_poll:
            return
        named = location.rpartition("/")[2] or next(iter(scope.get("path_params", {}).values()), "")
        entry = {
            "created_at": time.time(),
            "project": caller.project,
            "actor": caller.actor,
            "address": scope["client"][0] if scope.get("client") else None,
            "request_id": own_id,
            "action": action,
            # A name that matches nothing may be anything, also a patient's id.
            "resource": named if status < 400 and _RESOURCE.fullmatch(named) else None,
            "status": status,
            "model_id": state.get("model_id"),
        }
        self._trail.add(entry, state.get("answers", []))
