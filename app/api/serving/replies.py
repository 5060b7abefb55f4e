"""Answering with patients' data, wherever the work is done."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import Any, NamedTuple

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.responses import StreamingResponse

from app import limits
from app.api.dependencies import services
from app.api.serving.bodies import Body, LargeBody
from app.api.serving.caches import Served
from app.api.serving.offload import Lane
from app.store.audit import Answer, is_batch
from app.store.audit_batches import Hasher, PackedBatch, pack

# Sending or freeing a longer byte string would stop the event loop for milliseconds.
_PIECE_BYTES = 256 * 1024


class Reply(NamedTuple):
    content: bytes | deque[bytes]  # a child's long one comes in pieces
    answers: list[Answer] | PackedBatch  # for the audit trail
    media_type: str = "application/json"
    headers: dict[str, str] | None = None


async def work_on(
    request: Request, work: Callable[..., Reply], served: Served, body: Body, *more: Any, heavy: bool = False
) -> Reply:
    """In a thread, or in a child process if the body is large or is known to be `heavy` for its size."""
    if isinstance(body, bytes) and not heavy:
        return await run_in_threadpool(work, served, body, *more)
    lane: Lane = "large" if len(body) > limits.OTHER_BODY_BYTES else "lookups"
    try:
        return await offload(request, lane, work, served, body, *more)
    finally:
        if isinstance(body, LargeBody):
            body.free()


async def offload(request: Request, lane: Lane, work: Callable[..., Reply], *arguments: Any) -> Reply:
    """The child also packs a batch's audit entries, which this process stores before it answers."""
    hasher = await run_in_threadpool(services(request).trail.hasher, request.state.caller.project)
    return await services(request).offloader.run(lane, _work_and_pack, hasher, work, *arguments)


def _work_and_pack(hasher: Hasher, work: Callable[..., Reply], *arguments: Any) -> Reply:
    reply = work(*arguments)
    content, answers = reply.content, reply.answers
    if isinstance(content, bytes) and len(content) > _PIECE_BYTES:
        content = deque(content[start : start + _PIECE_BYTES] for start in range(0, len(content), _PIECE_BYTES))
    if isinstance(answers, list) and is_batch(answers):
        answers = pack(answers, hasher)
    return reply._replace(content=content, answers=answers)


def respond(request: Request, reply: Reply) -> Response:
    request.scope["state"]["answers"] = reply.answers
    if isinstance(reply.content, bytes):
        return Response(reply.content, headers=reply.headers, media_type=reply.media_type)
    headers = (reply.headers or {}) | {"Content-Length": str(sum(map(len, reply.content)))}
    return StreamingResponse(_one_by_one(reply.content), headers=headers, media_type=reply.media_type)


async def _one_by_one(pieces: deque[bytes]) -> AsyncIterator[bytes]:
    while pieces:
        yield pieces.popleft()
        await asyncio.sleep(0)  # sending waits only for a slow reader, and lookups need a turn beside a quick one
