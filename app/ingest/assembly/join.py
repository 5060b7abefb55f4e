"""Joining sources on the patient id into a cohort's two tables."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import polars as pl

from app import limits
from app.errors import InputError, TooLargeError
from app.ingest.assembly.column_reader import ColumnReader
from app.ingest.assembly.outcomes import death_codes, evident_outcomes, outcome_warning
from app.ingest.assembly.source import ColumnPart, Notes, RowPositions, SourceField, SourceTable, checked_name, rows_of
from app.ingest.options import ReadOptions
from app.ingest.tables.codes import find_code_columns, is_code
from app.ingest.values.cells import Cells, renumber
from app.ingest.values.spelling import name_key
from models.data.cohort import Cohort, Conventions, Timeline
from models.data.constants import record_cells
from models.data.study_frame import RECORDED
from models.data.table import Column, Columns, Role, Table
from models.numerics.arrays import Bools, Floats, Growing, Ints

_FEWEST_SPLIT = 3


def assemble(sources: list[SourceTable], options: ReadOptions, notes: Notes) -> tuple[Cohort, list[Column], set[str]]:
    """Also returns the ignored columns, whose values are not kept, and the name keys of all columns."""
    _check_joinable(sources)
    if options.by_content:
        check_leading_zeros([(source.name, source.ids.labels) for source in sources])
    ids, timeline, rows = _locate_rows(sources, notes)
    parts = [
        ColumnPart(source, own, field) for source, own in zip(sources, rows, strict=True) for field in source.fields
    ]
    dated = any(source.dated for source in sources)
    last_visits = np.full(len(ids), np.nan)
    if dated:
        seen = np.diff(timeline.starts) > 0
        last_visits[seen] = timeline.times[timeline.starts[1:][seen] - 1]
    reader = ColumnReader(options, notes, evident_outcomes(parts, timeline, dated), last_visits)
    builder = _CohortBuilder(len(ids), notes)
    inputs = [part.field for part in parts if name_key(part.field.name) not in reader.roles]
    code_columns = find_code_columns(inputs, reader.types)
    codes = [ColumnPart(source, own, source.codes) for source, own in zip(sources, rows, strict=True)]
    by_name = defaultdict[str, list[ColumnPart]](list)
    for part in parts:
        key = name_key(part.field.name)
        if key in code_columns:
            codes.append(part._replace(field=_as_codes(part.field, code_columns[key], reader.missing_in(part))))
        else:
            by_name[key].append(part)
    if len(by_name) > limits.COLUMNS:
        raise TooLargeError(f"The upload has more than {limits.COLUMNS:,} columns")
    # By name, so that the order of columns, rows and files does not change a model.
    known = set(by_name) | set(code_columns)
    for key in sorted(by_name):
        for column, own_parts, values in reader.read(by_name[key]):
            builder.add_column(column, own_parts, values)
            known.add(name_key(column.name))
    reader.check_missing_codes()
    deaths = sorted(death_codes(codes) - reader.roles.keys() - reader.inputs)
    notes.warnings += map(outcome_warning, deaths)
    known |= builder.add_codes(codes, reader.roles | dict.fromkeys(deaths, "outcome"))
    conventions = Conventions(options.unit, dated, code_columns, allergies_apart=True)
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


def check_leading_zeros(files: list[tuple[str, pl.Series]]) -> None:
    """Of each file's name and distinct ids. A spreadsheet drops them, and each patient would then count as two."""
    unpadded = [(name, ids) for name, ids in files if not ids.str.starts_with("0").any()]
    for padded, ids in files if 0 < len(unpadded) < len(files) else ():
        bare = ids.filter(ids.str.contains(r"^0+[1-9]\d*$")).str.strip_chars_start("0")
        bare = bare.filter(~bare.is_in(ids.implode()))
        for other, theirs in unpadded if len(bare) else ():
            if bare.is_in(theirs.implode()).sum() >= _FEWEST_SPLIT:
                raise InputError(
                    f"The patient ids of {padded} have leading zeros, which those of {other} seem to have "
                    "lost, so they would not join; save them alike, as text, or give different patients different ids"
                )


def _locate_rows(sources: list[SourceTable], notes: Notes) -> tuple[list[str], Timeline, list[RowPositions]]:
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
    notes.order = pl.Series(everyone[firsts]).unique(maintain_order=True).to_numpy(writable=True)
    timed = firsts & ~np.isnan(times)
    visits = np.full(len(times), -1)
    timeline, visits[timed] = Timeline.of(everyone[timed], times[timed], len(ids))
    visits = visits[firsts][np.cumsum(firsts) - 1]
    return ids, timeline, [RowPositions(*pair) for pair in zip(patients, np.split(visits, ends[:-1]), strict=True)]


def _as_codes(field: SourceField, prefix: str, more_missing: frozenset[str]) -> SourceField:
    cells = field.cells
    given = cells.where(np.array([is_code(label) and name_key(label) not in more_missing for label in cells.labels]))
    return SourceField(field.name, field.rows[given], cells.relabel(f"{prefix}:" + cells.labels).take(given))


class _TableBuilder:
    def __init__(self) -> None:
        self.columns: list[Column] = []
        self._triples = Growing(np.int32), Growing(np.int32), Growing(float)

    def add(self, columns: list[Column], rows: Ints, offsets: Ints, values: Floats) -> None:
        for grown, new in zip(self._triples, (rows, offsets.astype(np.int32) + len(self.columns), values), strict=True):
            grown.extend(new)
        self.columns += columns

    def build(self, n_rows: int) -> Table:
        """Call it once: the triples are let go, so that they are not held beside the next table."""
        rows, positions, values = map(Growing.whole, self._triples)
        del self._triples
        return Table.packed(Columns(self.columns), rows, positions, values, n_rows)


class _CohortBuilder:
    def __init__(self, n_patients: int, notes: Notes) -> None:
        self.n_patients, self.notes = n_patients, notes
        self.records, self.visits = _TableBuilder(), _TableBuilder()
        self.ignored: list[Column] = []

    def add_column(self, column: Column, parts: list[ColumnPart], values: Floats) -> None:
        """`values` has a number, or NaN, for each cell of the parts."""
        if column.role == "ignored":
            self.ignored.append(column)
            return
        patients, visits = rows_of(parts)
        if not (known := ~np.isnan(values)).all():
            patients, visits, values = patients[known], visits[known], values[known]
        timed: Bools = visits >= 0
        # An outcome that is repeated on each of a patient's visits is one fact about that patient.
        if not timed.any() or (
            column.role != "input" and column.name != RECORDED and self._one_value_each(patients, values)
        ):
            self._add_static(column, patients, values)
            return
        self.visits.add([column], visits[timed], np.zeros(timed.sum(), np.int32), values[timed])
        if not timed.all():
            self.notes.warnings.append(f"{(~timed).sum()} values of '{column.name}' have no time, and count as static")
            self._add_static(column, patients[~timed], values[~timed])

    def _add_static(self, column: Column, patients: Ints, values: Floats) -> None:
        if not self._one_value_each(patients, values):
            self.notes.warnings.append(f"Some patients have several static values of '{column.name}'; they are merged")
        column, patients, values = record_cells(column, patients, values, self.n_patients)
        self.records.add([column], patients, np.zeros(len(patients), np.int32), values)

    def _one_value_each(self, patients: Ints, values: Floats) -> bool:
        last = np.empty(self.n_patients)
        last[patients] = values
        return bool((last[patients] == values).all())

    def add_codes(self, parts: list[ColumnPart], roles: dict[str, Role]) -> set[str]:
        """Returns the name keys of the codes."""
        given = Cells.concat([part.field.cells for part in parts])
        labels, index = given.labels.to_list(), given.index
        if len(labels) > limits.CODES:
            raise TooLargeError(f"The upload has more than {limits.CODES:,} different codes")
        counts = Counter(dict(zip(labels, np.bincount(index, minlength=len(labels)).tolist(), strict=True)))
        spellings = {name_key(code): code for code in sorted(counts, key=lambda code: (counts[code], code)) if code}
        columns = [
            Column(checked_name(spellings[key], "The codes"), "code", roles.get(key, "input"), sparse=True)
            for key in sorted(spellings)
        ]
        self.ignored += [column for column in columns if column.role == "ignored"]
        kept = {name_key(column.name): j for j, column in enumerate(columns) if column.role != "ignored"}
        codes = np.array([kept.get(name_key(label), -1) for label in labels], np.int32)[index]
        patients, visits = rows_of(parts)
        # As an outcome, a code says whether it ever happened.
        visits = np.where(np.array([column.role == "input" for column in columns] + [False])[codes], visits, -1)
        for table, rows, here in ((self.records, patients, visits < 0), (self.visits, visits, visits >= 0)):
            here &= codes >= 0
            present, offsets = renumber(codes[here], len(columns))
            table.add([columns[j] for j in present], rows[here], offsets, np.ones(len(offsets)))
        return set(spellings)
