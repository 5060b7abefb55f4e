"""Gives each request an id, and leaves its trace in the metrics, the log and the audit trail."""

import asyncio
import logging
import re
import time
from typing import Any

from sqlalchemy.exc import SQLAlchemyError
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.middleware.metrics import record_request
from app.api.problems import problem
from app.logs import request_id
from app.store.audit import AuditFields, AuditTrail, is_batch
from app.store.rows import new_id

_GIVEN_ID = re.compile(rb"[0-9a-fA-F-]{16,64}")  # anything freer could carry a patient's id into the log
_RESOURCE = re.compile(r"[\w.-]{1,64}", re.ASCII)
# Asking how work is going reads no patient, and clients do it many times a second.
_POLLS = frozenset({"read_job", "read_dataset_summary", "read_erasure", "read_metrics"})
# These answer with patients' data, although their entry names no patient.
_WHOLE_LISTS = frozenset({"read_members", "read_result"})
_CATCHING_UP_SECONDS = 10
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
        status: int | None = None
        is_withheld = False
        state = scope.setdefault("state", {})

        async def labelling(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                private = [(b"cache-control", b"no-store")] if "caller" in state else []
                message["headers"] = [*message["headers"], *private, (b"x-request-id", own_id.encode())]
            await send(message)

        async def auditing(message: Message) -> None:
            nonlocal is_withheld
            if message["type"] == "http.response.start":
                location = dict(message["headers"]).get(b"location", b"").decode()
                if not await self._audit(scope, own_id, message["status"], location):
                    is_withheld = True
                    await _unauditable()(scope, receive, labelling)
            if not is_withheld:
                await labelling(message)

        try:
            if self._trail.is_full and scope["path"] != "/healthz":
                await _unauditable()(scope, receive, labelling)
            else:
                await self.app(scope, receive, auditing)
        finally:
            if status is None:  # an exception, which is answered further out
                await self._audit(scope, own_id, 500, "")
            _log(scope, status or 500, time.perf_counter() - started)

    async def _audit(self, scope: Scope, own_id: str, status: int, location: str) -> bool:
        """Before the answer leaves. False if it must not, since its entry could be lost."""
        state, action = scope["state"], _action(scope, status)
        is_poll = scope["method"] == "GET" and status < 400 and (action in _POLLS or status == 202)
        if state.get("caller") is None or is_poll:
            return True
        entry = _entry(scope, own_id, action, status, location)
        if "answers" not in state and action not in _WHOLE_LISTS:
            self._trail.add(entry, ())
            return True
        if (self._trail.is_behind and not await self._caught_up()) or not await self._keep(entry, state):
            self._trail.add(entry | {"status": 503}, ())
            return False
        return True

    async def _caught_up(self) -> bool:
        deadline = time.monotonic() + _CATCHING_UP_SECONDS
        while self._trail.is_behind:
            if self._trail.is_failing or time.monotonic() > deadline:
                return False
            await asyncio.sleep(0.01)
        return True

    async def _keep(self, entry: AuditFields, state: dict[str, Any]) -> bool:
        answers = state.get("answers", ())
        if not is_batch(answers):
            self._trail.add(entry, answers)
            return True
        try:
            await run_in_threadpool(self._trail.store_batch, entry, answers)
        except SQLAlchemyError:
            return False
        return True


def _unauditable() -> Response:
    return problem(503, "The audit trail cannot be written; try again", {"Retry-After": "5"})


def _action(scope: Scope, status: int) -> str:
    return getattr(scope.get("route"), "name", "refused" if status != 404 else "unknown")


def _log(scope: Scope, status: int, seconds: float) -> None:
    state, action = scope["state"], _action(scope, status)
    record_request(action, status, seconds)
    # Lookups are too many to log. The audit trail has each of them.
    if status >= 400 or (state.get("caller") and scope["method"] != "GET" and "answers" not in state):
        _logger.info("%s answered %d in %.0f ms", action, status, 1000 * seconds)


def _entry(scope: Scope, own_id: str, action: str, status: int, location: str) -> AuditFields:
    state = scope["state"]
    named = location.rpartition("/")[2] or next(iter(scope.get("path_params", {}).values()), "")
    return {
        "created_at": time.time(),
        "project": state["caller"].project,
        "actor": state["caller"].actor,
        "address": scope["client"][0] if scope.get("client") else None,
        "request_id": own_id,
        "action": action,
        # A name that matches nothing may be anything, also a patient's id.
        "resource": named if status < 400 and _RESOURCE.fullmatch(named) else None,
        "status": status,
        "model_id": state.get("model_id"),
    }
