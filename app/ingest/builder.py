"""Typing the fields of every source, and gathering their cells into a cohort's two tables."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from app import limits
from app.errors import InputError, TooLargeError
from app.ingest.column_types import infer_type, read_column, read_dates, reason_to_ignore
from app.ingest.entries import Entries
from app.ingest.options import DatasetOptions
from app.ingest.source import Field, Notes, Source, distinct
from app.ingest.spelling import name_key
from models.arrays import Bools, Floats, Ints
from models.framing import RECORDED
from models.table import FLAG_TYPES, Column, ColumnType, Table, merge_rules, pack


class Rows(NamedTuple):
    """Where each row of a source belongs."""

    patients: Ints
    visits: Ints  # -1 if static


class Piece(NamedTuple):
    source: Source
    rows: Rows
    field: Field


class _Cells:
    def __init__(self) -> None:
        self.columns: list[Column] = []
        self.triples: list[tuple[Ints, Ints, Floats]] = [(np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0))]

    def add(self, columns: list[Column], rows: Ints, offsets: Ints, values: Floats) -> None:
        self.triples.append((rows, (offsets + len(self.columns)).astype(np.int32), values))
        self.columns += columns

    def table(self, n_rows: int) -> Table:
        rows, columns, values = (np.concatenate(part) for part in zip(*self.triples, strict=True))
        return Table(tuple(self.columns), pack(rows, columns, values, n_rows, merge_rules(tuple(self.columns))))


class Builder:
    def __init__(self, n_patients: int, options: DatasetOptions, notes: Notes) -> None:
        self.n_patients, self.options, self.notes = n_patients, options, notes
        self.records, self.visits = _Cells(), _Cells()
        self.ignored: list[Column] = []
        self.roles = options.roles()
        self.levels = {name_key(name): tuple(levels) for name, levels in options.levels.items()}
        self.periods = {name_key(name): period for name, period in options.periods.items()}
        self.types: dict[str, ColumnType] = {
            **dict.fromkeys(self.levels, "ordinal"),
            **dict.fromkeys(self.periods, "periodic"),
            **{name_key(name): kind for name, kind in options.types.items()},
        }
        self.more_missing = frozenset(map(name_key, options.missing_values))

    def add_column(self, pieces: list[Piece]) -> None:
        name = _checked_name(pieces[0].field.name, pieces[0].source.name)
        key = name_key(name)
        role, kind = self.roles.get(key, "input"), self.types.get(key)
        as_numbers = role != "ignored" and kind != "categorical" and key not in self.levels
        entries = Entries.join(
            [Entries.read(source, field, self.more_missing, as_numbers) for source, _, field in pieces]
        )
        column = Column(name, kind or ("categorical" if role == "site" else infer_type(entries)), role)
        unvouched = role == "input" and (kind is None or entries.missing.all())
        if unvouched and (reason := reason_to_ignore(name, column.type, entries)):
            self.notes.warnings.append(f"Column '{name}' {reason}")
            role = "ignored"
        if role == "ignored":
            self.ignored.append(replace(column, role=role))
            return
        levels = self.levels.get(key, ()) if column.type == "ordinal" else ()
        period = self.periods.get(key) if column.type == "periodic" else None
        if column.type != "date":
            column, by_label = read_column(replace(column, levels=levels, period=period), entries, self.notes)
        else:
            column = replace(column, role="anchor" if role == "input" else role)
            try:
                by_label = read_dates(name, entries, self.options)
            except InputError as error:
                if not unvouched:
                    raise
                self.notes.warnings.append(f"{error}. Until then, the column is ignored")
                self.ignored.append(replace(column, role="ignored"))
                return
        values = by_label[entries.index]
        known = ~np.isnan(values)
        patients, visits = _rows_of(pieces)
        self._add_cells(column, patients[known], visits[known], values[known])

    def _add_cells(self, column: Column, patients: Ints, visits: Ints, values: Floats) -> None:
        timed: Bools = visits >= 0
        # An outcome that is repeated on each of a patient's visits is one fact about that patient.
        if column.role != "input" and column.name != RECORDED and self._one_value_each(patients, values):
            timed = np.zeros_like(timed)
        if timed.any():
            self.visits.add([column], visits[timed], np.zeros(timed.sum(), np.int32), values[timed])
        if timed.any() and timed.all():
            return
        patients, values = patients[~timed], values[~timed]
        if not self._one_value_each(patients, values):
            self.notes.warnings.append(f"Some patients have several static values of '{column.name}'; they are merged")
        if column.type in FLAG_TYPES:
            flags = np.full(self.n_patients, np.nan)
            flags[patients] = 0
            flags[patients[values == 1]] = 1
            if (flags == 0).sum() > np.isnan(flags).sum():
                column, patients = replace(column, sparse=True), np.flatnonzero(flags != 0)
                values = flags[patients]
        self.records.add([column], patients, np.zeros(len(patients), np.int32), values)

    def _one_value_each(self, patients: Ints, values: Floats) -> bool:
        last = np.empty(self.n_patients)
        last[patients] = values
        return bool((last[patients] == values).all())

    def add_codes(self, pieces: list[Piece]) -> set[str]:
        """Returns the name keys of the codes."""
        labels, index = distinct(pl.concat([piece.field.texts for piece in pieces]))
        if len(labels) > limits.CODES:
            raise TooLargeError(f"The upload has more than {limits.CODES:,} different codes")
        counts = Counter(dict(zip(labels, np.bincount(index, minlength=len(labels)).tolist(), strict=True)))
        spellings = {name_key(code): code for code in sorted(counts, key=lambda code: (counts[code], code)) if code}
        columns = [
            Column(_checked_name(spellings[key], "The codes"), "code", self.roles.get(key, "input"), sparse=True)
            for key in sorted(spellings)
        ]
        self.ignored += [column for column in columns if column.role == "ignored"]
        kept = {name_key(column.name): j for j, column in enumerate(columns) if column.role != "ignored"}
        codes = np.array([kept.get(name_key(label), -1) for label in labels], np.int32)[index]
        patients, visits = _rows_of(pieces)
        # As an outcome, a code says whether it ever happened.
        visits = np.where(np.array([column.role == "input" for column in columns] + [False])[codes], visits, -1)
        for cells, rows, here in ((self.records, patients, visits < 0), (self.visits, visits, visits >= 0)):
            here &= codes >= 0
            present, offsets = np.unique(codes[here], return_inverse=True)
            cells.add([columns[j] for j in present], rows[here], offsets, np.ones(len(offsets)))
        return set(spellings)


def _rows_of(pieces: list[Piece]) -> Rows:
    patients = np.concatenate([rows.patients[field.rows] for _, rows, field in pieces])
    return Rows(patients, np.concatenate([rows.visits[field.rows] for _, rows, field in pieces]))


def _checked_name(name: str, place: str) -> str:
    if not name or len(name) > limits.NAME_LENGTH or "\0" in name:
        raise InputError(f"{place}: a name is empty, over {limits.NAME_LENGTH} characters, or holds a NUL character")
    return name
