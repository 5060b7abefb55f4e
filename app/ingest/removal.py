"""A dataset without some of its patients, and without the levels, codes and columns that only they had."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from app.ingest.dataset import ColumnSummary, Summary
from app.ingest.recoding import TABLES, Recoding, TableName, Tally, by_level, recode, table_of
from models.data.cohort import Cohort
from models.data.table import Columns

_FILE_NAME = re.compile(r"\S+\.(csv|tsv|txt|xlsx|parquet|json|jsonl|ndjson)\b", re.IGNORECASE)
_WORD = re.compile(r"[^\W_]+")
_ERASED = "(erased)"


def without_patients(
    blocks: Callable[[], Iterable[Cohort]], summary: Summary, ids: set[str]
) -> tuple[Iterator[Cohort], Summary]:
    """`ids` are some of its patients, but not all. The blocks are read twice, and none is kept."""

    def rest() -> Iterator[Cohort]:
        for block in blocks():
            kept = np.flatnonzero([id_ not in ids for id_ in block.ids])
            if len(kept):
                yield block if len(kept) == len(block) else block.take(kept)

    tallies: dict[TableName, Tally] = {}
    for block in rest():
        tallies = tallies or {name: Tally(table_of(block, name).columns) for name in TABLES}
        for name, tally in tallies.items():
            tally.add(table_of(block, name))
    recodings = {name: _only_what_is_used(tally) for name, tally in tallies.items()}
    columns = [column.without_patients(len(ids)) for column in _summarise_again(summary, tallies, recodings)]
    sizes = {"n_patients": tallies["record"].n_rows, "n_visits": tallies["visits"].n_rows}
    return (recode(block, recodings) for block in rest()), _with_columns(summary, columns, ids).model_copy(update=sizes)


def _with_columns(summary: Summary, columns: list[ColumnSummary], ids: set[str]) -> Summary:
    """Nothing else in it names the columns that are gone, or these patients' files."""
    gone = {column.name for column in summary.columns} - {column.name for column in columns}
    id_words = set(map(_as_words, ids))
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
        "columns": columns,
        "warnings": [_without_file_names(warning, id_words) for warning in warnings],
        "read": dict(read),
    }
    return summary.model_copy(update=changes)


def _only_what_is_used(tally: Tally) -> Recoding:
    """A column stays if an option names it, as it does an outcome, or if it is a flag that is no for everyone.
    An ordinal column's levels are a scale that the user gave, and stay."""
    found = np.array([column.role in ("input", "anchor") for column in tally.columns], bool)
    kept = np.flatnonzero((tally.stored > 0) | ~found | tally.columns.are_sparse_flags).tolist()
    columns, conversions = list(tally.columns), {}
    for place in kept:
        if columns[place].type == "categorical" and not (used := tally.used_levels(place)).all():
            columns[place] = replace(columns[place], levels=tuple(compress(columns[place].levels, used)))
            conversions[place] = by_level(np.cumsum(used) - 1)
    return Recoding(*Columns(columns).select(kept), conversions)


def _summarise_again(
    summary: Summary, tallies: dict[TableName, Tally], recodings: dict[TableName, Recoding]
) -> Iterator[ColumnSummary]:
    left = {
        (name, recoding.columns[place].name): (recoding.columns[place].levels, missing)
        for name, recoding in recodings.items()
        for place, missing in zip(recoding.places.tolist(), tallies[name].missing_shares(), strict=True)
        if place >= 0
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
