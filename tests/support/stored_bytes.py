"""Searching all that a database holds for a planted marker."""

import io
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import pyarrow as pa

from app.store import backup
from app.store.rows import BaseRow


def everything_stored(db):
    """Every row, with compressed files unpacked, then a new backup, and for SQLite each byte of its files."""
    with db.engine.connect() as connection:
        rows = [row for table in BaseRow.metadata.sorted_tables for row in connection.execute(table.select())]
    found = [_readable(value) for row in rows for value in row]
    with TemporaryDirectory() as folder:
        found.append(backed_up(db, Path(folder) / "backup"))
    if db.embedded:
        found += [_read_elsewhere(path) for path in Path(db.engine.url.database).parent.glob("*.db*")]
    return b"\n".join(found)


def backed_up(db, file):
    backup.back_up(db, file)
    with closing(sqlite3.connect(file)) as connection:
        files = [_readable(content) for (content,) in connection.execute("SELECT content FROM chunks")]
    return b"\n".join([file.read_bytes(), *files])


def _read_elsewhere(path):
    """Closing a file that SQLite has open would drop this process's locks on it."""
    return subprocess.check_output(["cat", path])


def _readable(value):
    if not isinstance(value, bytes):
        return str(value).encode()
    if value.startswith(b"PAR1"):
        return value + pl.read_parquet(io.BytesIO(value)).write_csv().encode()
    with suppress(OSError):
        return value + pa.input_stream(pa.py_buffer(value), "zstd").read()
    return value
