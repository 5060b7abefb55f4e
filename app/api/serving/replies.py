"""Answering with patients' data, wherever the work is done."""

from collections.abc import Callable
from typing import Any, NamedTuple

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool

from app import limits
from app.api.dependencies import services
from app.api.serving.bodies import Body, LargeBody
from app.api.serving.caches import Served
from app.api.serving.offload import Lane
from app.store.audit import Answer, is_batch
from app.store.audit_batches import Hasher, PackedBatch, pack


class Reply(NamedTuple):
    content: bytes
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
    if isinstance(reply.answers, list) and is_batch(reply.answers):
        return reply._replace(answers=pack(reply.answers, hasher))
    return reply


def respond(request: Request, reply: Reply) -> Response:
    request.scope["state"]["answers"] = reply.answers
    return Response(reply.content, headers=reply.headers, media_type=reply.media_type)
