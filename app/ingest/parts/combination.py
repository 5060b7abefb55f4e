"""Each part's patients in the columns that the parts agree on, and the summary of them all."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from app.errors import InputError
from app.ingest.assembly.join import check_leading_zeros
from app.ingest.dataset import ColumnSummary, Summary, first_warnings, widest_layout
from app.ingest.options import DatasetOptions
from app.ingest.parts.agreement import Agreement, Part
from app.ingest.parts.columns import NUMBERS, Agreed
from app.ingest.recoding import TABLES, Conversion, Recoding, TableName, Tally, recode, table_of
from app.ingest.values.numbers import plain_numbers
from app.ingest.values.spelling import name_key
from app.ingest.values.types import MOST_GRADES, type_of_numbers
from models.data.cohort import Cohort
from models.data.table import Columns, Table


def check_apart(ids: list[pl.Series]) -> None:
    """`ids` has those of each part."""
    check_leading_zeros([(f"part {number}", own) for number, own in enumerate(ids, 1)])
    everyone = pl.concat([own.to_frame("id").with_columns(part=number) for number, own in enumerate(ids, 1)])
    repeated = everyone.filter(pl.col("id").is_duplicated())
    if len(repeated):
        first, second, *_ = repeated.filter(pl.col("id") == repeated["id"][0])["part"]
        raise InputError(
            f"Parts {first} and {second} share patients ({repeated['id'].n_unique():,} are in more than one part); "
            "all of a patient's records must be in the same part"
        )


class Combination:
    """Pass every block through `recoded`, and then ask for the `columns` and the `summary`."""

    def __init__(self, parts: list[Part], name: str | None) -> None:
        self._parts, self._agreement = parts, Agreement(parts)
        self._options = _merged_options([part.summary.options for part in parts], name)
        agreed = self._agreement.columns
        self._tallies = {table: Tally(Columns(one.column for one in agreed[table])) for table in TABLES}
        self._grades = {table: _Grades(agreed[table], self._options) for table in TABLES}
        self._n_dropped = 0

    def recoded(self, part: int, blocks: Iterable[Cohort]) -> Iterator[Cohort]:
        recodings = {table: self._recoding(part, table) for table in TABLES}
        for block in blocks:
            new = replace(recode(block, recodings), conventions=self._agreement.conventions).without_empty_visits()
            for table in TABLES:
                self._tallies[table].add(table_of(new, table))
                self._grades[table].add(table_of(new, table))
            self._n_dropped += _n_values(block) - _n_values(new)
            yield new

    def columns(self, table: TableName) -> Columns:
        return self._grades[table].typed(self._tallies[table])

    def summary(self) -> Summary:
        summaries = [part.summary for part in self._parts]
        dropped = sum((Counter(one.dropped) for one in summaries), Counter[str]())
        dropped += Counter({"value that does not fit its column in the other parts": self._n_dropped})
        warnings = [f"Part {number}: {text}" for number, one in enumerate(summaries, 1) for text in one.warnings]
        tables = {table.model_dump_json(): table for one in summaries for table in one.tables or ()}
        return Summary(
            layout=widest_layout({one.layout for one in summaries}),
            n_patients=self._tallies["record"].n_rows,
            n_visits=self._tallies["visits"].n_rows,
            has_ids=True,
            columns=[*chain.from_iterable(map(self._column_summaries, TABLES)), *self._agreement.ignored()],
            conventions=self._agreement.conventions,
            options=self._options,
            tables=None if summaries[0].tables is None else list(tables.values()),
            standards=list(dict.fromkeys(name for one in summaries for name in one.standards)),
            read=dict(sorted(sum((Counter(one.read) for one in summaries), Counter[str]()).items())),
            dropped=dict(sorted(dropped.items())),
            warnings=first_warnings(self._agreement.warnings + warnings),
        )

    def _recoding(self, part: int, table: TableName) -> Recoding:
        places, conversions = np.full(len(self._parts[part].columns[table]), -1), {}
        for place, agreed in enumerate(self._agreement.columns[table]):
            for source in (one for one in agreed.sources if one.part == part):
                places[source.place] = place
                conversion = agreed.conversion(source.column)
                if source.column.type in ("real", "ordinal") and not source.column.levels:
                    conversion = self._without_missing_codes(part, source.column.name, conversion)
                if conversion:
                    conversions[source.place] = conversion
        return Recoding(self._tallies[table].columns, places, conversions)

    def _without_missing_codes(self, part: int, name: str, then: Conversion | None) -> Conversion | None:
        """A 999 that stands for a missing value may repeat too seldom in this part for it to have been found."""
        unfound = self._options.missing_in(name) - self._parts[part].summary.options.missing_in(name)
        if not unfound:
            return then
        codes = plain_numbers(pl.Series(sorted(unfound)))
        return lambda values: np.where(np.isin(values, codes), np.nan, then(values) if then else values)

    def _column_summaries(self, table: TableName) -> Iterator[ColumnSummary]:
        shares = self._tallies[table].missing_shares()
        for column, agreed, missing in zip(self.columns(table), self._agreement.columns[table], shares, strict=True):
            labels = _merged_labels(column.name, [one.about for one in agreed.sources])
            yield ColumnSummary.of(column, table, missing, **labels)


def _n_values(cohort: Cohort) -> int:
    """A no counts, whether or not it is stored."""
    is_flag = cohort.records.columns.are_sparse_flags
    n_noes = is_flag.sum() * len(cohort) - is_flag[cohort.records.cells.columns].sum()
    return int(n_noes + sum((~np.isnan(table.cells.values)).sum() for table in (cohort.records, cohort.visits)))


class _Grades:
    """Whether numbers are grades shows only in all parts together: a small part has too few of them to tell."""

    def __init__(self, columns: list[Agreed], options: DatasetOptions) -> None:
        declared = set(map(name_key, options.types))
        self._open = np.array(
            [_may_be_grades(one) and name_key(one.column.name) not in declared for one in columns], bool
        )
        self._seen = defaultdict[int, set[float]](set)

    def add(self, table: Table) -> None:
        wanted = self._open[table.cells.columns]
        pairs = pl.DataFrame({"column": table.cells.columns[wanted], "value": table.cells.values[wanted]}).unique()
        for column, value in pairs.iter_rows():
            self._seen[column].add(value)
            self._open[column] = len(self._seen[column]) <= MOST_GRADES

    def typed(self, tally: Tally) -> Columns:
        columns = list(tally.columns)
        for place, seen in self._seen.items():
            numbers = np.fromiter(seen, float)
            columns[place] = replace(columns[place], type=type_of_numbers(numbers, int(tally.stored[place])))
        return Columns(columns)


def _may_be_grades(agreed: Agreed) -> bool:
    types = {one.column.type for one in agreed.sources}
    return agreed.column.type in NUMBERS[1:] and not agreed.column.levels and types != {"real"}


def _merged_labels(name: str, columns: list[ColumnSummary]) -> dict[str, Any]:
    """The first part's label wins, and counts the patients of each part that has that very label."""
    # A label is shown by the number of its patients, which goes by the name as that part spells it.
    columns = [one for one in columns if one.name == name]
    labels = {key: label for one in reversed(columns) for key, label in one.labels(0).items()}
    patients = Counter[str]()
    for one in columns:
        own = one.labels(0)
        patients.update({key: count for key, count in one.label_patients.items() if own.get(key) == labels.get(key)})
    return {
        "label": labels.get(name),
        "level_labels": {level: labels[level] for one in columns for level in one.level_labels},
        "category_labels": {code: labels[code] for one in columns for code in one.category_labels},
        "label_patients": dict(patients),
    }


def _merged_options(every: list[DatasetOptions], name: str | None) -> DatasetOptions:
    """Lists and mappings add up. Any other option on which the parts differ is left for new files to show."""
    given = defaultdict[str, list[Any]](list)
    for options in every:
        for option, value in options.model_dump(exclude_defaults=True, exclude={"name"}).items():
            if value not in given[option]:
                given[option].append(value)
    merged: dict[str, Any] = {"name": name}
    for option, values in given.items():
        if len(values) == 1:
            merged[option] = values[0]
        elif option == "missing_values":
            codes = defaultdict[str, set[str]](set)
            for column, own in chain.from_iterable(options.missing_by_column().items() for options in every):
                codes[column].update(own)
            merged[option] = {column: sorted(own) for column, own in codes.items()}
        elif isinstance(values[0], dict):
            merged[option] = {key: one for value in values for key, one in value.items()}
        elif isinstance(values[0], list):
            merged[option] = list(dict.fromkeys(chain(*values)))
    return DatasetOptions.model_validate(merged)
