"""Files out of a request."""

import io
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from tempfile import SpooledTemporaryFile
from typing import Any, BinaryIO, NamedTuple, cast

from fastapi import Request
from starlette.datastructures import UploadFile

from app import limits
from app.errors import InputError, MediaTypeError
from app.ingest.formats.archives import File
from app.ingest.formats.detection import likely_size
from app.validation import parse_json


class Upload(NamedTuple):
    streams: list[tuple[str, BinaryIO]]
    options: Any

    def files(self) -> list[File]:
        return [File(name, stream.read()) for name, stream in self.streams]

    def in_memory(self) -> "Upload":
        """So that it can be sent to a child process."""
        return Upload([(name, io.BytesIO(content)) for name, content in self.files()], self.options)

    def likely_size(self) -> int:
        total = 0
        for _, stream in self.streams:
            total += likely_size(stream.read(8), stream.seek(0, 2))
            stream.seek(0)
        return total


@asynccontextmanager
async def receive_upload(request: Request) -> AsyncIterator[Upload]:
    """Multipart `file` parts with `options`, or else the body as one file."""
    media_type = request.headers.get("content-type", "").lower()
    if not media_type.startswith("multipart/form-data"):
        if media_type.startswith(("multipart/", "application/xml", "text/xml", "text/html")):
            raise MediaTypeError("Send JSON, one file as the body, or multipart/form-data with `file` parts")
        with SpooledTemporaryFile(limits.MEGABYTE) as spooled:
            body = UploadFile(cast(BinaryIO, spooled))  # it writes to the disk from a thread
            async for piece in request.stream():
                await body.write(piece)
            await body.seek(0)
            yield Upload([("The body", body.file)], {})
        return
    async with request.form(max_files=limits.FILES, max_fields=10, max_part_size=limits.OTHER_BODY_BYTES) as form:
        # Dropping a misplaced `outcomes` in silence would turn an outcome into an input.
        if set(form) - {"file", "options"} or len(form.getlist("options")) > 1:
            raise InputError("A multipart upload has `file` parts and one `options` part with JSON, and no others")
        parts = form.getlist("file")
        options = form.get("options") or "{}"
        streams = [(_name(part, n), part.file) for n, part in enumerate(parts, 1) if isinstance(part, UploadFile)]
        if not streams or len(streams) < len(parts):
            raise InputError("file: send at least one, each as a file with a name and not as a text field")
        text = options if isinstance(options, str) else await options.read(limits.OTHER_BODY_BYTES)
        yield Upload(streams, parse_json(text, "options"))


def _name(part: UploadFile, number: int) -> str:
    return "".join(filter(str.isprintable, part.filename or ""))[: limits.NAME_LENGTH] or f"File {number}"
