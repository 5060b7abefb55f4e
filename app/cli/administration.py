"""Opening the database, which every command that needs it does first, and `key`, `backup` and `restore`."""

from pathlib import Path
from typing import get_args

import typer
from filelock import FileLock
from pydantic import ValidationError
from pydantic_settings import SettingsError
from sqlalchemy.exc import ArgumentError, OperationalError

from app.broker import Broker
from app.errors import InputError
from app.logs import set_up_logs
from app.settings import DATABASE_FILE, Project, Queue, Scope, Settings
from app.store import backup, keys
from app.store.database import Database
from app.validation import validate


def prepare() -> Settings:
    set_up_logs()
    try:
        settings = Settings()
        db = Database(settings.database)
        db.migrate()
    except ValidationError as error:
        causes = (f"PHENOSERVE_{str(one['loc'][0]).upper()}: {one['msg']}" for one in error.errors())
        raise InputError("; ".join(causes)) from None
    except SettingsError as error:
        raise InputError(f"A PHENOSERVE_ variable is not valid JSON: {error}") from None
    except ArgumentError:
        raise InputError("PHENOSERVE_DATABASE_URL must start with postgresql:// or sqlite:///") from None
    except OperationalError as error:
        raise InputError(f"The database cannot be opened: {error.orig}") from None
    db.engine.dispose()
    if (broker := Broker(settings)).embedded:
        # The transport makes its tables and queues on first use, and fails if two processes do so at once.
        with FileLock(settings.own_folder() / "broker.lock", mode=0o600):
            for queue in get_args(Queue):
                broker.waiting(queue)
    return settings


def make_key(project: str, name: str, scope: Scope) -> None:
    db = Database(prepare().database).for_project(validate(Project, project, "--project"))
    typer.echo(keys.create(db, name, scope)[1])


def back_up(file: Path) -> None:
    settings = Settings()
    # Starting up would make an empty database, and a backup of that would seem to have worked.
    if settings.database_url is None and not (settings.data_dir / DATABASE_FILE).exists():
        raise InputError(f"{settings.data_dir} holds no database; set PHENOSERVE_DATA_DIR or PHENOSERVE_DATABASE_URL")
    backup.back_up(Database(prepare().database), file)


def restore(file: Path) -> None:
    settings = prepare()
    backup.restore(Database(settings.database), file, settings.own_folder())
