"""`fit` and `assign`: the service's readers and models, on files."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

import typer

from app.analysis.assignment_table import CSV, PARQUET, remarks_on, write_table
from app.analysis.members import to_csv
from app.analysis.new_files import ReadFiles, read_files
from app.analysis.pipeline import Pipeline
from app.analysis.plan import Plan
from app.errors import InputError
from app.ingest.formats.archives import File
from app.ingest.options import DatasetOptions
from app.local import LocalModel, files_at, write_report, write_whole
from app.progress import progress_bar
from app.settings import Settings
from app.validation import parse_json, validate
from models.stages.staging import Stages

_TABLE_TYPES = {".csv": CSV, ".parquet": PARQUET}


def fit_files(
    paths: list[Path],
    out: Path,
    job: dict[str, Any],
    options: str,
    map_paths: list[Path],
    report: Path | None,
    sensitivity: bool = False,
) -> None:
    if sensitivity and not report:
        raise InputError("--sensitivity: has no use without --report")
    _check_output("--out", "model", out, paths + map_paths)
    if report:
        _check_output("--report", "report", report, [*paths, *map_paths, out])
    validate(Plan, job)  # before the reading, which may take long
    with progress_bar("Fitting") as announce:
        announce("reading", 0)
        model = LocalModel.fit(_read(paths, options), job, _files(map_paths), Settings().count_floor, announce)
    write_whole(out, model.to_bytes())
    members = model.training and model.training.members
    sizes = Counter([] if members is None else members["subtype"].drop_nulls())
    listed = ", ".join(str(sizes[k]) for k in sorted(sizes))
    found = f"subtypes of {listed} patients" if len(sizes) > 1 else "no subtypes"
    typer.echo(f"Wrote {out}: {model.pipeline.model.method} found {found}", err=True)
    for subtype, course in enumerate(model.about.description.courses):
        if course is None:
            typer.echo(f"The patients of subtype {subtype} were not seen to progress, and get no stage", err=True)
    if report:
        _write_report(model, report, paths, sensitivity)
        write_whole(out, model.to_bytes())  # now with the verdict


def assign_files(model_path: Path, paths: list[Path], options: str, out: Path | None = None) -> None:
    if out:
        _check_output("--out", "table", out, [model_path, *paths])
        if out.suffix.lower() not in _TABLE_TYPES:
            raise InputError("--out: its name must end in .csv or .parquet")
    model = LocalModel.from_bytes(model_path.read_bytes(), str(model_path))
    with progress_bar("Assigning") as announce:
        announce("reading", 0)
        table = model.assign(_read(paths, options, model.pipeline), announce)
    if out:
        write_whole(out, write_table(table, _TABLE_TYPES[out.suffix.lower()]))
    else:
        shown = ["patient_id", "subtype", "confidence", *(name for name in Stages._fields if name in table.columns)]
        typer.echo(to_csv(table.select(shown).sort("patient_id")), nl=False)
    for line in remarks_on(table):
        typer.echo(line, err=True)


def _write_report(model: LocalModel, path: Path, inputs: list[Path], sensitivity: bool) -> None:
    with progress_bar("Reporting") as announce:
        report = model.report(announce, sensitivity)
    if len(inputs) == 1:  # several files may each be named after a patient
        report.dataset_name = report.dataset_name or inputs[0].name
    write_report(path, report)
    typer.echo(f"Wrote {path}: the verdict is {report.verdict}", err=True)


def _check_output(flag: str, what: str, path: Path, others: list[Path]) -> None:
    if any(path.resolve().is_relative_to(other.resolve()) for other in others):
        raise InputError(f"{flag}: the {what} would overwrite one of the other files, or lie among the inputs")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"{flag}: its folder is missing or cannot be written to")


def _read(paths: list[Path], options: str, pipeline: Pipeline | None = None) -> ReadFiles:
    read = read_files(_files(paths), validate(DatasetOptions, parse_json(options, "--options"), "options"), pipeline)
    for line in read.warnings:
        typer.echo(line, err=True)
    return read


def _files(paths: list[Path]) -> list[File]:
    return [file for path in paths for file in files_at(path)]
