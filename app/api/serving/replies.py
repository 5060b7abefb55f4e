"""Answering with patients' data, wherever the work is done."""

import io
from collections.abc import Callable
from typing import Any, NamedTuple

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool

from app import limits
from app.api.dependencies import services
from app.api.serving.caches import Served
from app.api.serving.offload import Lane
from app.store.audit import Answer, is_batch
from app.store.audit_batches import Hasher, PackedBatch, pack

# Up to this, a body takes a thread some milliseconds, and its caller never waits for a child process to start.
LIGHT_BYTES = 256 * 1024


class Reply(NamedTuple):
    content: bytes
    answers: list[Answer] | PackedBatch  # for the audit trail
    media_type: str = "application/json"
    headers: dict[str, str] | None = None


async def read_body(request: Request) -> bytes:
    """`Request.body` joins the pieces at the end, and a large copy would hold up the event loop."""
    body = io.BytesIO()
    async for piece in request.stream():
        body.write(piece)
    return body.getvalue()


async def work_on(
    request: Request, work: Callable[..., Reply], served: Served, body: bytes, *more: Any, heavy: bool = False
) -> Reply:
    """In a thread, or in a child process if the body is large or is known to be `heavy` for its size."""
    if len(body) <= LIGHT_BYTES and not heavy:
        return await run_in_threadpool(work, served, body, *more)
    is_large = len(body) > limits.OTHER_BODY_BYTES
    return await offload(request, "large" if is_large else "lookups", work, served, body, *more)


async def offload(request: Request, lane: Lane, work: Callable[..., Reply], *arguments: Any) -> Reply:
    """The child also packs a batch's audit entries, which this process stores before it answers."""
    hasher = await run_in_threadpool(services(request).trail.hasher, request.state.caller.project)
    return await services(request).offloader.run(lane, _work_and_pack, hasher, work, *arguments)


def _work_and_pack(hasher: Hasher, work: Callable[..., Reply], *arguments: Any) -> Reply:
    reply = work(*arguments)
    if isinstance(reply.answers, list) and is_batch(reply.answers):
        return reply._replace(answers=pack(reply.answers, hasher))
    return reply


def respond(request: Request, reply: Reply) -> Response:
    request.scope["state"]["answers"] = reply.answers
    return Response(reply.content, headers=reply.headers, media_type=reply.media_type)
