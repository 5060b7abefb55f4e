"""`fit` and `assign`: the service's readers and models, on files."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import typer

from app.analysis.assignment import Assignment, assign_cohort
from app.analysis.description import describe
from app.analysis.members import members_of, to_csv
from app.analysis.pipeline import Pipeline
from app.analysis.plan import Plan, settle
from app.analysis.training import train
from app.cli.progress import progress_bar
from app.errors import InputError
from app.ingest.codes.icd import CodeKind
from app.ingest.codes.map_files import read_code_map
from app.ingest.dataset import Summary, read_dataset
from app.ingest.formats.archives import File, is_hidden
from app.ingest.options import DatasetOptions
from app.settings import Settings
from app.validation import parse_json, validate


def fit_files(
    paths: list[Path], out: Path, job: dict[str, Any], options: str, map_paths: list[Path], code_kind: CodeKind | None
) -> None:
    if any(out.resolve().is_relative_to(path.resolve()) for path in paths + map_paths):
        raise InputError("--out: the model would overwrite one of the input files, or lie among them")
    if not os.access(out.parent, os.W_OK):
        raise InputError("--out: its folder is missing or cannot be written to")
    plan, floor = validate(Plan, job), Settings().count_floor
    with progress_bar("Fitting") as announce:
        announce("reading", 0)
        dataset = read_dataset(_files(paths), validate(DatasetOptions, parse_json(options, "--options"), "options"))
        _show_notes(dataset.summary)
        code_map = read_code_map(_files(map_paths)).model_copy(update={"bare_kind": code_kind}) if map_paths else None
        plan = settle(plan, dataset.summary)
        trained = train(dataset, plan, announce, code_map, floor=floor)
    # Written beside its place and then moved, so that a failure leaves an earlier model whole.
    about = describe(trained, plan, len(dataset.cohort)).for_sharing(floor)
    with NamedTemporaryFile(dir=out.parent, delete=False) as draft:
        draft.write(trained.pipeline.to_bytes(about.model_dump_json()))
    Path(draft.name).replace(out)
    sizes = Counter([] if trained.members is None else trained.members["subtype"].drop_nulls())
    listed = ", ".join(str(sizes[k]) for k in sorted(sizes))
    found = f"subtypes of {listed} patients" if len(sizes) > 1 else "no subtypes"
    typer.echo(f"Wrote {out}: {trained.pipeline.model.method} found {found}", err=True)


def assign_files(model: Path, paths: list[Path], options: str) -> None:
    pipeline = Pipeline.from_bytes(model.read_bytes(), str(model))
    given = validate(DatasetOptions, parse_json(options, "--options"), "options")
    flags: Counter[str] = Counter()
    with progress_bar("Assigning") as announce:
        announce("reading", 0)
        cohort, summary = read_dataset(_files(paths), given, pipeline.options_for_new_files())
        _show_notes(summary)

        def assignments() -> Iterator[Assignment]:
            for done, assignment in enumerate(assign_cohort(pipeline, "", cohort.batches(1000))):
                announce("encoding", done / len(cohort))
                flags.update(assignment["flags"])
                if "error" in assignment and flags["invalid"] == 1:
                    typer.echo(f"The first invalid patient, in the order of ids: {assignment['error']}", err=True)
                yield assignment

        members = members_of(assignments())
    typer.echo(to_csv(members), nl=False)
    for flag, count in sorted(flags.items()):
        typer.echo(f"Flagged {flag}: {count}", err=True)


def _files(paths: list[Path]) -> list[File]:
    """A folder stands for all the files below it."""
    files = []
    for path in paths:
        inside = {one.relative_to(path).as_posix(): one for one in sorted(path.rglob("*")) if one.is_file()}
        named = inside if path.is_dir() else {path.name: path}
        files += [File(name, one.read_bytes()) for name, one in named.items() if one is path or not is_hidden(name)]
    return files


def _show_notes(summary: Summary) -> None:
    for line in (*summary.warnings, *(f"Dropped {count}: {reason}" for reason, count in summary.dropped.items())):
        typer.echo(line, err=True)
