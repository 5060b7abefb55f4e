"""The `phenoserve` command. Each subcommand imports what it needs when it runs, so that --help is quick."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from app.collector import collect_rarely, skip_last_collection
from app.errors import UserError
from models.errors import ModelError
from models.methods import METHODS

cli = typer.Typer(
    help="Find patient subtypes, and tell an EHR which one a new patient belongs to.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=1, max=65535)]
Files = Annotated[
    list[Path], typer.Argument(exists=True, help="Tables, JSON patients, or FHIR, OMOP or MEDS files or folders.")
]
OptionsJson = Annotated[str, typer.Option(metavar="JSON", help="""Dataset options, such as '{"ignore": ["name"]}'.""")]


@cli.command()
def serve(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    workers: Annotated[int, typer.Option(min=1, help="The number of API processes.")] = 1,
    worker: Annotated[bool, typer.Option(help="Run a Celery worker too.")] = True,
    tls_cert: Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="Serve HTTPS with this.")] = None,
    tls_key: Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="The certificate's key.")] = None,
) -> None:
    """Migrate the database, then run the API and a worker."""
    from app.cli.service import run_service

    run_service(host, port, workers, worker, tls_cert, tls_key)


@cli.command()
def worker(
    check: Annotated[bool, typer.Option("--check", help="Only check that this machine's worker is well.")] = False,
) -> None:
    """Run one more Celery worker."""
    from app.cli.workers import check_workers, run_worker

    if check:
        check_workers()
    else:
        run_worker()


@cli.command()
def migrate() -> None:
    """Bring the database up to date, and stop."""
    from app.cli.administration import prepare

    prepare()


@cli.command()
def key(
    name: Annotated[str, typer.Argument(help="Who or what will use it.")],
    project: Annotated[str, typer.Option(help="A new name starts a new project.")] = "default",
    scope: Literal["lookup", "train", "admin"] = "lookup",
) -> None:
    """Make an API key, and print it this once."""
    from app.cli.administration import make_key

    make_key(project, name, scope)


@cli.command()
def backup(file: Annotated[Path, typer.Argument(dir_okay=False)]) -> None:
    """Copy the whole database to a new file, also while the service runs."""
    from app.cli.administration import back_up

    back_up(file)


@cli.command()
def restore(file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)]) -> None:
    """Fill an empty database, SQLite or PostgreSQL, from a backup."""
    from app.cli import administration

    administration.restore(file)


@cli.command("compile")
def compile_code() -> None:
    """Compile the numerical code now, so that the first fit or lookup does not have to."""
    from app.cli.compilation import compile_kernels

    compile_kernels()


@cli.command()
def demo(host: Host = "127.0.0.1", port: Port = 8000) -> None:
    """Serve, train both methods on a generated cohort, and look up a new patient."""
    from app.cli.demo import run_demo

    run_demo(host, port)


@cli.command()
def fit(
    files: Files,
    out: Annotated[Path, typer.Option(dir_okay=False, metavar="MODEL", help="The model file to write.")],
    method: Annotated[Literal[*METHODS] | None, typer.Option(help="[default: tlstm for visits]")] = None,  # type: ignore[valid-type]
    n_subtypes: Annotated[int | None, typer.Option(help="[default: chosen from the data]")] = None,
    seed: int = 0,
    options: OptionsJson = "{}",
    params: Annotated[str, typer.Option(metavar="JSON", help="The method's parameters.")] = "{}",
    frame: Annotated[str, typer.Option(metavar="JSON", help="Time zero, the window, and who is eligible.")] = "{}",
    code_map: Annotated[
        list[Path] | None, typer.Option(exists=True, dir_okay=False, help="A file of a code map. Repeatable.")
    ] = None,
    code_kind: Annotated[Literal["dx", "pr"] | None, typer.Option(help="What bare codes are, for the map.")] = None,
    roll_up: Annotated[
        Literal["subcategory", "category", "chapter"] | None, typer.Option(help="Gather ICD and ATC codes with no map.")
    ] = None,
    stages: Annotated[
        bool, typer.Option("--stages", help="Also place each patient on their subtype's course.")
    ] = False,
    job: Annotated[str, typer.Option(metavar="JSON", help="Any other fields of a job, such as `adjust_for`.")] = "{}",
    report: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Write the report too: a page, .json, or .zip for a manuscript.")
    ] = None,
    sensitivity: Annotated[
        bool, typer.Option("--sensitivity", help="Add refits under other seeds, windows and complete cases to it.")
    ] = False,
) -> None:
    """Train a model on files, with no server."""
    from app.cli.offline import fit_files
    from app.validation import parse_json, validate

    plan = {"method": method, "n_subtypes": n_subtypes, "seed": seed, "frame": parse_json(frame, "--frame")}
    plan |= {"params": parse_json(params, "--params"), "roll_up": roll_up, "stages": stages}
    plan |= {"code_kind": code_kind} if roll_up or code_map else {}
    plan |= validate(dict, parse_json(job, "--job"), "--job")
    fit_files(files, out, plan, options, code_map or [], report, sensitivity)


@cli.command()
def assign(
    model: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A file that `fit` wrote.")],
    files: Files,
    options: OptionsJson = "{}",
    out: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Write whole assignments to this .csv or .parquet file instead.")
    ] = None,
) -> None:
    """Print each patient's subtype as CSV, with no server. Files are read as the training files were."""
    from app.cli.offline import assign_files

    assign_files(model, files, options, out)


def main() -> None:
    # Child processes must not find a user's own app.py or models.py in the current folder.
    os.environ["PYTHONSAFEPATH"] = "1"
    collect_rarely()
    skip_last_collection()
    try:
        cli()
    except (UserError, ModelError, OSError) as error:
        sys.exit(f"Error: {error}")
