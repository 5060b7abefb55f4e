"""A dataset without some of its patients, and without the levels, codes and columns that only they had."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from app.ingest.dataset import ColumnSummary, Dataset, Summary, missing_shares
from models.data.cohort import Cohort
from models.data.table import Columns, Table
from models.numerics.arrays import starts_of

_FILE_NAME = re.compile(r"\S+\.(csv|tsv|txt|xlsx|parquet|json|jsonl|ndjson)\b", re.IGNORECASE)
_WORD = re.compile(r"[^\W_]+")
_ERASED = "(erased)"


def without_patients(dataset: Dataset, ids: set[str]) -> Dataset:
    cohort, summary = dataset
    rest = cohort.take(np.flatnonzero([id_ not in ids for id_ in cohort.ids]))
    rest = replace(rest, records=_only_what_is_used(rest.records), visits=_only_what_is_used(rest.visits))
    columns = [column.without_patients(len(cohort) - len(rest)) for column in _summarise_again(summary, rest)]
    gone = {column.name for column in summary.columns} - {column.name for column in columns}
    id_words = {_as_words(id_) for id_ in ids.intersection(cohort.ids)}
    warnings = [one for one in summary.warnings if not any(_as_words(name) in _as_words(one) for name in gone)]
    read = Counter[str]()
    for name, count in summary.read.items():
        read[_without_file_names(name, id_words)] += count
    options = summary.options
    if isinstance(options.missing_values, dict):
        codes = {name: own for name, own in options.missing_values.items() if name not in gone}
        options = options.model_copy(update={"missing_values": codes})
    changes = {
        "options": options,
        "n_patients": len(rest),
        "n_visits": len(rest.visits),
        "columns": columns,
        "warnings": [_without_file_names(warning, id_words) for warning in warnings],
        "read": dict(read),
    }
    return Dataset(rest, summary.model_copy(update=changes))


def _only_what_is_used(table: Table) -> Table:
    """A column stays if an option names it, as it does an outcome, or if it is a flag that is no for everyone."""
    used = np.bincount(table.cells.columns, minlength=len(table.columns)) > 0
    found = np.array([column.role in ("input", "anchor") for column in table.columns], bool)
    return _only_used_levels(table.select(np.flatnonzero(used | ~found | table.columns.are_sparse_flags).tolist()))


def _only_used_levels(table: Table) -> Table:
    """An ordinal column's levels are a scale that the user gave, and stay."""
    cells = table.cells
    sizes = np.array([len(column.levels) * (column.type == "categorical") for column in table.columns], np.int64)
    starts = starts_of(sizes)  # of each column's levels, among those of all columns
    has_level = sizes[cells.columns] > 0
    firsts = starts[cells.columns[has_level]]
    levels = firsts + cells.values[has_level].astype(np.int64)
    used = np.bincount(levels, minlength=starts[-1]) > 0
    used_before = starts_of(used.astype(np.int64))
    values = cells.values.copy()
    values[has_level] = used_before[levels] - used_before[firsts]
    columns = (
        replace(column, levels=tuple(compress(column.levels, used[start : start + size]))) if size else column
        for column, start, size in zip(table.columns, starts[:-1], sizes, strict=True)
    )
    return Table(Columns(columns), cells._replace(values=values))


def _summarise_again(summary: Summary, rest: Cohort) -> Iterator[ColumnSummary]:
    left = {
        (part, column.name): (column.levels, missing)
        for part, table in (("record", rest.records), ("visits", rest.visits))
        for column, missing in zip(table.columns, missing_shares(table), strict=True)
    }
    for column in summary.columns:
        if column.part is None:
            yield column
        elif (column.part, column.name) in left:
            levels, missing = left[column.part, column.name]
            labels = {level: label for level, label in column.level_labels.items() if level in levels}
            yield column.model_copy(update={"levels": levels, "level_labels": labels, "missing": missing})


def _without_file_names(text: str, id_words: Iterable[str]) -> str:
    """Some exports have a file for each patient, named by their id and often their name."""

    def shown(name: re.Match[str]) -> str:
        words = _as_words(name[0])
        return _ERASED if any(id_ in words for id_ in id_words) else name[0]

    return _FILE_NAME.sub(shown, text)


def _as_words(text: str) -> str:
    return f" {' '.join(_WORD.findall(text))} "
