"""`key`, `backup` and `restore`, which work on the database directly."""

from pathlib import Path

import typer
from pydantic import TypeAdapter

from app.cli.startup import prepare
from app.errors import InputError
from app.settings import DATABASE_FILE, Project, Settings
from app.store import backup, keys
from app.store.database import Database
from app.store.keys import Scope
from app.validation import validate


def make_key(project: str, name: str, scope: Scope) -> None:
    db = Database(prepare().database).for_project(validate(TypeAdapter(Project), project, "--project"))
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
