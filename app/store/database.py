"""The connection to SQLite or PostgreSQL, and the queries that all resources share."""

import re
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

from alembic import command
from alembic.config import Config
from filelock import FileLock
from sqlalchemy import ColumnElement, Double, cast, create_engine, event, extract, func, make_url, select
from sqlalchemy.orm import Session, sessionmaker

import migrations
from app.errors import NotFoundError
from app.store.rows import Resource

AnyResource = TypeVar("AnyResource", bound=Resource)

ID = re.compile(r"[0-9a-f]{32}")

_MIGRATION_LOCK = 0x7068656E6F
_UNIX_EPOCH_DAY = 2440587.5


class Database:
    def __init__(self, url: str) -> None:
        parsed = make_url(url)
        self.embedded = parsed.get_backend_name() == "sqlite"
        self.engine = create_engine(
            parsed if self.embedded else parsed.set(drivername="postgresql+psycopg"),
            connect_args={"timeout": 30} if self.embedded else {"connect_timeout": 3},
            pool_pre_ping=not self.embedded,
            max_overflow=20,
            hide_parameters=True,
        )
        if self.embedded:
            event.listen(self.engine, "connect", _configure_sqlite)
        self._sessions = sessionmaker(self.engine, expire_on_commit=False)

    def transaction(self) -> AbstractContextManager[Session]:
        return self._sessions.begin()

    def now(self) -> ColumnElement[float]:
        """By the database's clock, which all machines share."""
        if self.embedded:
            return (func.julianday("now", type_=Double) - _UNIX_EPOCH_DAY) * 86400
        return cast(extract("epoch", func.clock_timestamp()), Double)

    def migrate(self) -> None:
        """Several processes may call this at once."""
        config = Config()
        config.set_main_option("script_location", str(Path(migrations.__file__).parent).replace("%", "%%"))
        lock = FileLock(f"{self.engine.url.database}.lock", mode=0o600) if self.embedded else nullcontext()
        with lock, self.engine.begin() as connection:
            if self.embedded:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
                connection.exec_driver_sql("BEGIN IMMEDIATE")  # the driver would commit each DDL statement
            else:
                connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            config.attributes["connection"] = connection
            command.upgrade(config, "head")

    def get(self, kind: type[AnyResource], id_: str) -> AnyResource:
        with self.transaction() as session:
            return find(session, kind, id_)

    def page(
        self, kind: type[AnyResource], limit: int, cursor: str | None, *where: ColumnElement[bool]
    ) -> tuple[list[AnyResource], str | None]:
        """Newest first, with the cursor of the next page."""
        query = select(kind).where(*where).order_by(kind.id.desc()).limit(limit + 1)
        with self.transaction() as session:
            rows = list(session.scalars(query.where(kind.id < cursor) if cursor else query))
        return rows[:limit], rows[limit - 1].id if len(rows) > limit else None


def find(session: Session, kind: type[AnyResource], id_: str) -> AnyResource:
    row = session.get(kind, id_) if ID.fullmatch(id_) else None
    if row is None:
        raise NotFoundError(kind.noun)
    return row


def _configure_sqlite(connection: Any, _: Any) -> None:
    connection.execute("PRAGMA foreign_keys=ON")
    connection.execute("PRAGMA secure_delete=ON")
