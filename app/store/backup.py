"""A backup is a SQLite database, whichever kind of database it came from or goes to."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from alembic.util import CommandError
from sqlalchemy import Connection, insert, inspect, select
from sqlalchemy.exc import DatabaseError

from app.errors import ConflictError, InputError
from app.store.chunks import OWNED
from app.store.database import Database
from app.store.rows import BaseRow, Chunk, DraftRow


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
    """Without what is half written, or was left by a killed process."""
    for table in BaseRow.metadata.sorted_tables:
        if table.name == DraftRow.__tablename__:
            continue
        query = select(table).execution_options(yield_per=1000)
        if table.name == Chunk.__tablename__:
            query = query.where(OWNED).execution_options(yield_per=8)
        for rows in source.execute(query).mappings().partitions():
            target.execute(insert(table), [dict(row) for row in rows])
