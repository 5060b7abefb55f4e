"""Throwaway PostgreSQL, PgBouncer and Redis servers on loopback."""

import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psycopg
import redis

from tests.support.service import free_port, wait_for


def find_program(name: str) -> str | None:
    """Debian keeps PostgreSQL and PgBouncer off the path. Canaille is where `.ci/run` puts it."""
    folders = [
        f"{sys.prefix}/canaille/bin",
        os.environ["PATH"],
        "/usr/sbin",
        *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)),
    ]
    return shutil.which(name, path=os.pathsep.join(folders))


class _Server:
    process: subprocess.Popen[bytes]

    def __init__(self) -> None:
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="phenoserve-"))
        self.user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        if self.user:
            shutil.chown(self.folder, self.user)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.folder)

    def start(self) -> None:
        raise NotImplementedError

    def stop(self) -> None:
        self.process.send_signal(signal.SIGCONT)
        self.process.send_signal(signal.SIGINT)
        self.process.wait(30)

    def _run(self, program: str, *arguments: Any) -> subprocess.Popen[bytes]:
        command = [find_program(program) or program, *map(str, arguments)]
        quiet = subprocess.DEVNULL
        return subprocess.Popen(command, cwd=self.folder, user=self.user, stdout=quiet, stderr=quiet)


class Postgres(_Server):
    def start(self) -> None:
        if not (self.folder / "data").exists():
            self._run("initdb", "data", "--username=phenoserve", "--auth=trust", "--encoding=UTF8", "--no-sync").wait()
        self.process = self._run("postgres", "-D", "data", "-h", "127.0.0.1", "-p", self.port, "-k", "", "-N", 200)
        wait_for(lambda: _takes_connections(self._url("postgres")), 60)

    def new_database(self) -> str:
        """Returns its URL."""
        name = f"db{secrets.token_hex(6)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def skip_fsync(self) -> None:
        """Or stopping it would first write each test's database to the disk."""
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute("ALTER SYSTEM SET fsync = off")
            connection.execute("SELECT pg_reload_conf()")

    def _url(self, database: str) -> str:
        return f"postgresql://phenoserve@127.0.0.1:{self.port}/{database}"


class PgBouncer(_Server):
    """In its strictest usual mode: each transaction may get another connection, and unknown options are refused."""

    def __init__(self, postgres: Postgres) -> None:
        super().__init__()
        self._postgres = postgres

    def new_database(self) -> str:
        return self._postgres.new_database().replace(f":{self._postgres.port}/", f":{self.port}/")

    def start(self) -> None:
        lines = [
            "[databases]",
            f"* = host=127.0.0.1 port={self._postgres.port} user=phenoserve",
            "[pgbouncer]",
            "listen_addr = 127.0.0.1",
            f"listen_port = {self.port}",
            "unix_socket_dir =",
            "auth_type = any",
            "pool_mode = transaction",
            "server_round_robin = 1",
        ]
        (self.folder / "pgbouncer.ini").write_text("\n".join(lines))
        self.process = self._run("pgbouncer", "pgbouncer.ini")
        wait_for(lambda: _takes_connections(f"postgresql://phenoserve@127.0.0.1:{self.port}/postgres"), 60)

    def stop(self) -> None:
        self.process.kill()  # asked kindly, it would wait for its clients
        self.process.wait()


def _takes_connections(url: str) -> bool:
    with suppress(psycopg.OperationalError), psycopg.connect(url):
        return True
    return False


class Redis(_Server):
    @property
    def url(self) -> str:
        return f"redis://127.0.0.1:{self.port}/0"

    def start(self) -> None:
        self.process = self._run("redis-server", "--bind", "127.0.0.1", "--port", self.port, "--save", "")
        wait_for(self._answers, 60)

    def _answers(self) -> bool:
        with suppress(redis.ConnectionError), redis.Redis.from_url(self.url) as client:
            return bool(client.ping())
        return False
