"""Joining sources on the patient id into one cohort."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from app import limits
from app.errors import InputError, TooLargeError
from app.ingest.assembly.builder import Builder, Piece, Rows
from app.ingest.assembly.column_reader import ColumnReader
from app.ingest.assembly.source import Field, Notes, SourceTable
from app.ingest.options import ReadOptions
from app.ingest.tables.code_columns import find_code_columns, is_code
from app.ingest.values.cells import Cells
from app.ingest.values.spelling import name_key
from models.data.cohort import Cohort, Conventions, Timeline
from models.data.table import Column


def assemble(sources: list[SourceTable], options: ReadOptions, notes: Notes) -> tuple[Cohort, list[Column], set[str]]:
    """Also returns the ignored columns, whose values are not kept, and the name keys of all columns."""
    _check_joinable(sources)
    ids, timeline, rows = _locate_rows(sources, notes)
    pieces = [Piece(source, own, field) for source, own in zip(sources, rows, strict=True) for field in source.fields]
    dated = any(source.dated for source in sources)
    last_visits = np.full(len(ids), np.nan)
    if dated:
        seen = np.diff(timeline.starts) > 0
        last_visits[seen] = timeline.times[timeline.starts[1:][seen] - 1]
    reader = ColumnReader(options, notes, [piece.field.name for piece in pieces], last_visits)
    builder = Builder(len(ids), notes)
    inputs = [piece.field for piece in pieces if name_key(piece.field.name) not in reader.roles]
    code_columns = find_code_columns(inputs, reader.types)
    codes = [Piece(source, own, source.codes) for source, own in zip(sources, rows, strict=True)]
    by_name = defaultdict[str, list[Piece]](list)
    for piece in pieces:
        key = name_key(piece.field.name)
        if key in code_columns:
            codes.append(piece._replace(field=_as_codes(piece.field, code_columns[key], reader.more_missing)))
        else:
            by_name[key].append(piece)
    if len(by_name) > limits.COLUMNS:
        raise TooLargeError(f"The upload has more than {limits.COLUMNS:,} columns")
    # By name, so that the order of columns, rows and files does not change a model.
    known = set(by_name) | set(code_columns)
    for key in sorted(by_name):
        for column, own_pieces, values in reader.read(by_name[key]):
            builder.add_column(column, own_pieces, values)
            known.add(name_key(column.name))
    known |= builder.add_codes(codes, reader.roles)
    conventions = Conventions(options.unit, dated, code_columns)
    records, visits = builder.records.build(len(ids)), builder.visits.build(len(timeline.times))
    cohort = Cohort(ids, records, visits, timeline, conventions).without_empty_visits()
    notes.drop("visit without a value or code", len(visits) - len(cohort.visits))
    if not len(cohort.visits):
        cohort = replace(cohort, conventions=replace(conventions, dated=False))
    return cohort, builder.ignored, known


def _check_joinable(sources: list[SourceTable]) -> None:
    for source in sources:
        if len(sources) > 1 and not source.has_ids:
            raise InputError(f"{source.name} has no patient ids to join on; name them with the option `patient_column`")
    timed = {source.dated: source.name for source in sources if not np.isnan(source.times).all()}
    if len(timed) > 1:
        raise InputError(f"The times of {timed[True]} are dates, but those of {timed[False]} are numbers")


def _locate_rows(sources: list[SourceTable], notes: Notes) -> tuple[list[str], Timeline, list[Rows]]:
    joined = Cells.concat([source.ids for source in sources])
    ends = np.cumsum([len(source.ids) for source in sources])
    ids = joined.labels.sort().to_list()
    everyone = (joined.labels.rank("ordinal").to_numpy().astype(np.int64) - 1)[joined.index]
    patients = np.split(everyone, ends[:-1])
    if len(sources) > 1:
        seen = [np.bincount(own, minlength=len(ids)) > 0 for own in patients]
        only_once = np.sum(seen, axis=0) == 1
        for source, own in zip(sources, seen, strict=True):
            if alone := int((own & only_once).sum()):
                notes.warnings.append(f"{alone} of the {own.sum()} patients of {source.name} are in no other file")
    times = np.concatenate([source.times for source in sources])
    # The events of one visit mostly follow each other, and then only the first needs sorting.
    firsts = np.append(True, (everyone[1:] != everyone[:-1]) | (times[1:] != times[:-1]))[: len(times)]
    timed = firsts & ~np.isnan(times)
    visits = np.full(len(times), -1)
    timeline, visits[timed] = Timeline.of(everyone[timed], times[timed], len(ids))
    visits = visits[firsts][np.cumsum(firsts) - 1]
    return ids, timeline, [Rows(*pair) for pair in zip(patients, np.split(visits, ends[:-1]), strict=True)]


def _as_codes(field: Field, prefix: str, more_missing: frozenset[str]) -> Field:
    cells = field.cells
    given = cells.where(np.array([is_code(label) and name_key(label) not in more_missing for label in cells.labels]))
    return Field(field.name, field.rows[given], cells.relabel(f"{prefix}:" + cells.labels).take(given))
