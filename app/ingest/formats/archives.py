"""Zip and gzip, unpacked in memory, one file at a time and up to a limit for the whole upload."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

from app import limits
from app.errors import InputError, TooLargeError

GZIP, ZIP = b"\x1f\x8b", b"PK"
DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zlib.error, zipfile.BadZipFile)

_KEPT_UNMEASURED = 128 * limits.MEGABYTE
_ZIP_STARTS = (b"PK\x03\x04", b"PK\x05\x06")
_HIDDEN = re.compile(r"(^|/)(\.[^/.]|__MACOSX/|~\$|Thumbs\.db$|_SUCCESS$)")
_DOCUMENT = re.compile(
    r"(^|/)(readme|codebook|licen[cs]e|notice|change(log|s)|sha\d+sums|md5sums)[^/]*$|\.(md|pdf|docx?|html?|names|log|ya?ml)$",
    re.IGNORECASE,
)


class File(NamedTuple):
    name: str
    content: bytes


class Unpacker:
    def __init__(self) -> None:
        self.documents: list[str] = []  # that came with the data, and are not read
        self._bytes_left = limits.UNPACKED_BYTES
        self._members_left = limits.ZIP_MEMBERS

    def unpack(self, files: list[File]) -> Iterator[File]:
        for file in files:
            if len(files) > 1 and not self._is_data(file.name):
                continue
            file = self._gunzip(file)
            members = self._members(file) if _is_archive(file) else [file]
            for member in map(self._gunzip, members):
                if _is_archive(member):
                    raise InputError(f"{member.name} is a zip inside a zip; unpack it first")
                if is_zip(member.content):
                    self._count_workbook(member)
                yield member

    def _is_data(self, name: str) -> bool:
        if is_hidden(name):
            return False
        if _DOCUMENT.search(name):
            self.documents.append(name)
            return False
        return True

    def _members(self, file: File) -> Iterator[File]:
        with _opened(file) as archive:
            for member in self._listed(archive, file):
                name = "".join(filter(str.isprintable, member.filename))[-limits.NAME_LENGTH :]
                if member.flag_bits & 1:
                    raise InputError(f"{file.name} is protected by a password; unpack it first")
                if not member.is_dir() and self._is_data(name):
                    with archive.open(member) as stream:
                        content = self._read(stream, file)
                    yield File(name, content)

    def _count_workbook(self, file: File) -> None:
        """Its reader unpacks no more of a part than the zip declares."""
        with _opened(file) as archive:
            self._bytes_left -= sum(member.file_size for member in self._listed(archive, file))

    def _listed(self, archive: zipfile.ZipFile, file: File) -> list[zipfile.ZipInfo]:
        members = archive.infolist()
        self._members_left -= len(members)
        if self._members_left < 0:
            raise TooLargeError(f"With {file.name}, the upload's zips hold more than {limits.ZIP_MEMBERS:,} files")
        if sum(member.file_size for member in members) > self._bytes_left:
            raise _too_large(file)
        # Other methods unpack a block at once, whatever its size.
        if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
            raise InputError(f"{file.name} is compressed by another method than Deflate; zip it again, or use gzip")
        return sorted(members, key=lambda member: member.filename)

    def _gunzip(self, file: File) -> File:
        if not file.content.startswith(GZIP):
            return file
        try:
            with gzip.open(io.BytesIO(file.content)) as stream:
                return File(file.name, self._read(stream, file))
        except DAMAGE:
            raise InputError(f"{file.name} is a gzip file that is cut short or corrupt") from None

    def _read(self, stream: IO[bytes] | gzip.GzipFile, file: File) -> bytes:
        """A large file is first measured without being kept, so that refusing it takes no memory."""
        head = stream.read(_KEPT_UNMEASURED)
        size = len(head)
        while size <= self._bytes_left and (piece := stream.read(limits.MEGABYTE)):
            size += len(piece)
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise _too_large(file)
        if size == len(head):
            return head
        stream.seek(0)
        return stream.read(size)


def is_zip(content: bytes) -> bool:
    return content.startswith(_ZIP_STARTS)


def is_hidden(name: str) -> bool:
    return bool(_HIDDEN.search(name))


def _is_archive(file: File) -> bool:
    """A workbook is a zip too."""
    if not is_zip(file.content):
        return False
    with _opened(file) as archive:
        return "xl/workbook.xml" not in archive.namelist()


@contextmanager
def _opened(file: File) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(io.BytesIO(file.content)) as archive:
            yield archive
    except DAMAGE:
        raise InputError(f"{file.name} is a zip or a workbook that is cut short or corrupt") from None


def _too_large(file: File) -> TooLargeError:
    return TooLargeError(f"With {file.name}, the upload unpacks to more than {limits.UNPACKED_BYTES >> 20:,} MB")
