"""Gathering typed cells into a cohort's two tables."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from app import limits
from app.errors import InputError, TooLargeError
from app.ingest.assembly.source import Field, Notes, SourceTable
from app.ingest.values.cells import Cells, renumber
from app.ingest.values.spelling import name_key
from models.data.study_frame import RECORDED
from models.data.table import FLAG_TYPES, Column, Columns, Role, Table
from models.numerics.arrays import Bools, Floats, Growing, Ints


class Rows(NamedTuple):
    """Where each row of a source belongs."""

    patients: Ints
    visits: Ints  # -1 if static


class Piece(NamedTuple):
    source: SourceTable
    rows: Rows
    field: Field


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


class Builder:
    def __init__(self, n_patients: int, notes: Notes) -> None:
        self.n_patients, self.notes = n_patients, notes
        self.records, self.visits = _TableBuilder(), _TableBuilder()
        self.ignored: list[Column] = []

    def add_column(self, column: Column, pieces: list[Piece], values: Floats) -> None:
        """`values` has a number, or NaN, for each cell of the pieces."""
        if column.role == "ignored":
            self.ignored.append(column)
            return
        patients, visits = rows_of(pieces)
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
        if column.type in FLAG_TYPES:
            flags = np.full(self.n_patients, np.nan)
            flags[patients] = 0
            flags[patients[values == 1]] = 1
            if (flags == 0).sum() > np.isnan(flags).sum():
                column = replace(column, sparse=True)
                patients = np.flatnonzero(flags != 0)
                values = flags[patients]
        self.records.add([column], patients, np.zeros(len(patients), np.int32), values)

    def _one_value_each(self, patients: Ints, values: Floats) -> bool:
        last = np.empty(self.n_patients)
        last[patients] = values
        return bool((last[patients] == values).all())

    def add_codes(self, pieces: list[Piece], roles: dict[str, Role]) -> set[str]:
        """Returns the name keys of the codes."""
        given = Cells.concat([piece.field.cells for piece in pieces])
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
        patients, visits = rows_of(pieces)
        # As an outcome, a code says whether it ever happened.
        visits = np.where(np.array([column.role == "input" for column in columns] + [False])[codes], visits, -1)
        for table, rows, here in ((self.records, patients, visits < 0), (self.visits, visits, visits >= 0)):
            here &= codes >= 0
            present, offsets = renumber(codes[here], len(columns))
            table.add([columns[j] for j in present], rows[here], offsets, np.ones(len(offsets)))
        return set(spellings)


def rows_of(pieces: list[Piece]) -> Rows:
    patients = np.concatenate([rows.patients[field.rows] for _, rows, field in pieces])
    return Rows(patients, np.concatenate([rows.visits[field.rows] for _, rows, field in pieces]))


def checked_name(name: str, place: str) -> str:
    if not name or len(name) > limits.NAME_LENGTH or "\0" in name:
        raise InputError(f"{place}: a name is empty, over {limits.NAME_LENGTH} characters, or holds a NUL character")
    return name
