"""The connection to SQLite or PostgreSQL, and the queries that all resources share."""

import re
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import copy
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock
from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Double,
    Engine,
    cast,
    create_engine,
    event,
    extract,
    func,
    make_url,
    select,
)
from sqlalchemy.orm import ORMExecuteState, Session, sessionmaker, with_loader_criteria
from sqlalchemy.sql import Select

import migrations
from app.errors import NotFoundError
from app.store.rows import Owned, Resource

AnyResource = TypeVar("AnyResource", bound=Resource)
Selected = TypeVar("Selected")

ID = re.compile(r"[0-9a-f]{32}")

_MIGRATION_LOCK = 0x7068656E6F
# A frozen or cut-off process must not keep its locks, nor anyone wait for them without end.
_CONNECTION_TIMEOUTS = {"connect_timeout": "3", "tcp_user_timeout": "10000"}
_TRANSACTION_TIMEOUTS = {"lock_timeout": "10s", "idle_in_transaction_session_timeout": "30s"}
_ENGINE_OPTIONS = {"max_overflow": 20, "hide_parameters": True}
_CHECKPOINT_TRIES = 20
_UNIX_EPOCH_DAY = 2440587.5


class _ProjectSession(Session):
    pass


@event.listens_for(_ProjectSession, "do_orm_execute")
def _hide_other_projects(execution: ORMExecuteState) -> None:
    project = execution.session.info["project"]
    own = with_loader_criteria(Owned, lambda kind: kind.project == project, include_aliases=True)
    execution.statement = execution.statement.options(own)


@event.listens_for(_ProjectSession, "transient_to_pending")
def _claim_for_project(session: Session, row: Any) -> None:
    if isinstance(row, Owned):
        row.project = session.info["project"]


class Database:
    def __init__(self, url: str) -> None:
        parsed = make_url(url)
        self.embedded = parsed.get_backend_name() == "sqlite"
        self.engine = _sqlite_engine(parsed) if self.embedded else _postgres_engine(parsed)
        self.project: str | None = None
        self._sessions = sessionmaker(self.engine, expire_on_commit=False)

    def for_project(self, project: str) -> "Database":
        """The same connections, through which no query can see or change another project's rows."""
        scoped = copy(self)
        scoped.project = project
        scoped._sessions = sessionmaker(self.engine, class_=_ProjectSession, expire_on_commit=False)
        scoped._sessions.configure(info={"project": project})
        return scoped

    def transaction(self) -> AbstractContextManager[Session]:
        return self._sessions.begin()

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """All that is read through it is of one moment."""
        with self.engine.connect() as connection:
            connection.exec_driver_sql("BEGIN" if self.embedded else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield connection

    def forget_deleted(self) -> bool:
        """SQLite overwrites deleted rows, but its log keeps them until it is emptied, which a backup can prevent."""
        if not self.embedded:
            return True
        with self.engine.connect() as connection:
            usual = connection.exec_driver_sql("PRAGMA busy_timeout").scalar()
            # In short tries, since nobody else can write while this waits for a reader.
            connection.exec_driver_sql("PRAGMA busy_timeout = 50")
            try:
                for _ in range(_CHECKPOINT_TRIES):
                    if not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                        return True
                    time.sleep(0.1)
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {usual}")
        return False

    def now(self) -> ColumnElement[float]:
        """By the database's clock, which all machines share."""
        if self.embedded:
            return (func.julianday("now", type_=Double) - _UNIX_EPOCH_DAY) * 86400
        return cast(extract("epoch", func.clock_timestamp()), Double)

    def migrate(self) -> None:
        """Several processes may call this at once."""
        from alembic import command  # slow to import, and workers do without it
        from alembic import config as alembic_config

        config = alembic_config.Config()
        config.set_main_option("script_location", str(Path(migrations.__file__).parent).replace("%", "%%"))
        lock = FileLock(f"{self.engine.url.database}.lock", mode=0o600) if self.embedded else nullcontext()
        with lock, self.engine.begin() as connection:
            if self.embedded:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
                connection.exec_driver_sql("BEGIN IMMEDIATE")  # the driver would commit each DDL statement
            else:
                connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
                connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            config.attributes["connection"] = connection
            command.upgrade(config, "head")

    def add(self, row: AnyResource) -> AnyResource:
        with self.transaction() as session:
            session.add(row)
        return row

    def all(self, query: Select[Selected]) -> list[Selected]:
        with self.transaction() as session:
            return list(session.scalars(query))

    def first(self, query: Select[Selected]) -> Selected | None:
        return next(iter(self.all(query.limit(1))), None)

    def get(self, kind: type[AnyResource], id_: str) -> AnyResource:
        with self.transaction() as session:
            return find(session, kind, id_)

    def page(
        self, kind: type[AnyResource], limit: int, cursor: str | None, *where: ColumnElement[bool]
    ) -> tuple[list[AnyResource], str | None]:
        """Newest first, with the cursor of the next page."""
        query = select(kind).where(*where).order_by(kind.id.desc()).limit(limit + 1)
        rows = self.all(query.where(kind.id < cursor) if cursor else query)
        return rows[:limit], rows[limit - 1].id if len(rows) > limit else None


def find(session: Session, kind: type[AnyResource], id_: str) -> AnyResource:
    row = session.get(kind, id_) if ID.fullmatch(id_) else None
    if row is None:
        raise NotFoundError(kind.noun)
    return row


def _postgres_engine(url: URL) -> Engine:
    """The URL's own options win. Nothing is left on a connection, since PgBouncer may give each transaction another."""
    engine = create_engine(
        url.set(drivername="postgresql+psycopg", query={**_CONNECTION_TIMEOUTS, **url.query}),
        connect_args={"prepare_threshold": None},
        pool_pre_ping=True,
        **_ENGINE_OPTIONS,
    )
    options = str(url.query.get("options", ""))
    unset = {name: value for name, value in _TRANSACTION_TIMEOUTS.items() if name not in options}
    if statements := "; ".join(f"SET LOCAL {name} = '{value}'" for name, value in unset.items()):
        event.listen(engine, "begin", lambda connection: connection.exec_driver_sql(statements))
    return engine


def _sqlite_engine(url: URL) -> Engine:
    engine = create_engine(url, connect_args={"timeout": 10}, **_ENGINE_OPTIONS)
    event.listen(engine, "connect", _configure_sqlite)
    return engine


def _configure_sqlite(connection: Any, _: Any) -> None:
    connection.execute("PRAGMA foreign_keys=ON")
    connection.execute("PRAGMA secure_delete=ON")
