"""A request's body. Growing or freeing a long byte string would stop the event loop for many milliseconds."""

import asyncio
import mmap
from collections.abc import Callable
from contextlib import suppress
from pickle import PickleBuffer
from typing import Any

import numpy as np
from fastapi import Request
from starlette.requests import ClientDisconnect

from app import limits

# Up to this, a body takes a thread some milliseconds, and its caller never waits for a child process to start.
LIGHT_BYTES = 256 * 1024


class LargeBody:
    """It lies in pages of its own, which take memory only once they are written. A child process gets it as bytes."""

    def __init__(self, most_bytes: int) -> None:
        self._pages = mmap.mmap(-1, most_bytes, access=mmap.ACCESS_COPY)
        self._size = 0

    def __len__(self) -> int:
        return self._size

    async def write(self, piece: bytes) -> None:
        """On a virtual machine the first use of a page is slow, so NumPy copies in a thread, without the GIL."""
        place = np.frombuffer(self._pages, np.uint8, count=len(piece), offset=self._size)
        await asyncio.to_thread(np.copyto, place, np.frombuffer(piece, np.uint8))
        self._size += len(piece)

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[PickleBuffer]]:
        return bytes, (PickleBuffer(memoryview(self._pages)[: len(self)].toreadonly()),)

    def free(self) -> None:
        asyncio.get_running_loop().run_in_executor(None, self._close)

    def _close(self) -> None:
        with suppress(BufferError):  # an abandoned request may still be sending it
            self._pages.close()


Body = bytes | LargeBody


async def read_body(request: Request) -> Body:
    """The middleware has refused any that passes its route's limit."""
    pieces: list[bytes] = []
    size, has_more = 0, True
    while has_more and size <= LIGHT_BYTES:
        piece, has_more = await _next_piece(request)
        pieces.append(piece)
        size += len(piece)
    if size <= LIGHT_BYTES:
        return b"".join(pieces)
    body = LargeBody(max(size, int(request.headers.get("content-length", limits.PATIENTS_JSON_BYTES))))
    await body.write(b"".join(pieces))
    while has_more:
        piece, has_more = await _next_piece(request)
        await body.write(piece)
    return body


async def _next_piece(request: Request) -> tuple[bytes, bool]:
    message = await request.receive()
    if message["type"] == "http.disconnect":
        raise ClientDisconnect
    return message.get("body", b""), message.get("more_body", False)
