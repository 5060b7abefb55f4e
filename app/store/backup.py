"""A backup is a SQLite database, whichever kind of database it came from or goes to."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from alembic.util import CommandError
from sqlalchemy import Connection, insert, inspect, select
from sqlalchemy.exc import DatabaseError

from app.errors import ConflictError, InputError
from app.store.database import Database
from app.store.rows import BaseRow, Chunk


def back_up(db: Database, file: Path) -> None:
    """Of one moment, while the service goes on. The file appears only when it is whole."""
    if file.exists():
        raise ConflictError(f"{file} exists already")
    with TemporaryDirectory(dir=file.parent) as folder:
        draft = Path(folder) / "backup"
        draft.touch(mode=0o600)
        copy = Database(f"sqlite:///{draft}")
        copy.migrate()
        with db.snapshot() as source, copy.engine.begin() as target:
            _copy_rows(source, target)
        with copy.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=DELETE")  # one file, with no log beside it
        copy.engine.dispose()
        draft.replace(file)


def restore(db: Database, file: Path, scratch: Path) -> None:
    """Into an empty database, all or nothing. An older backup is migrated in a copy."""
    with TemporaryDirectory(dir=scratch) as folder:
        backup = Database(f"sqlite:///{shutil.copy(file, Path(folder) / 'backup')}")
        try:
            with backup.engine.connect() as connection:
                whole = connection.exec_driver_sql("PRAGMA quick_check").scalar() == "ok"
                if not whole or not inspect(connection).has_table(Chunk.__tablename__):
                    raise InputError(f"{file} is not a whole phenoserve backup")
            backup.migrate()
        except DatabaseError:
            raise InputError(f"{file} is not a whole phenoserve backup") from None
        except CommandError:
            raise InputError(f"{file} needs a newer phenoserve") from None
        with backup.snapshot() as source, db.engine.begin() as target:
            tables = BaseRow.metadata.sorted_tables
            if any(target.execute(select(1).select_from(table).limit(1)).first() for table in tables):
                raise ConflictError("The database is not empty; restore into a new one")
            _copy_rows(source, target)
        backup.engine.dispose()


def _copy_rows(source: Connection, target: Connection) -> None:
    for table in BaseRow.metadata.sorted_tables:
        at_once = 8 if table.name == Chunk.__tablename__ else 1000
        for rows in source.execute(select(table).execution_options(yield_per=at_once)).mappings().partitions():
            target.execute(insert(table), [dict(row) for row in rows])
