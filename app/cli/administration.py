"""`key`, `backup` and `restore`, which work on the database directly."""

from pathlib import Path

import typer
from pydantic import TypeAdapter

from app.cli.startup import prepare
from app.settings import Project
from app.store import backup, keys
from app.store.database import Database
from app.store.keys import Scope
from app.validation import validate


def make_key(project: str, name: str, scope: Scope) -> None:
    db = Database(prepare().database).for_project(validate(TypeAdapter(Project), project, "--project"))
    typer.echo(keys.create(db, name, scope)[1])


def back_up(file: Path) -> None:
    backup.back_up(Database(prepare().database), file)


def restore(file: Path) -> None:
    settings = prepare()
    backup.restore(Database(settings.database), file, settings.own_folder())
