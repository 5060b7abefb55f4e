"""Some columns of a sheet as a source, and which of its dates says when a row began."""

from collections.abc import Iterable

import numpy as np

from app.ingest.assembly.outcomes import names_death
from app.ingest.assembly.source import SourceField, SourceTable
from app.ingest.formats.sheet import Sheet
from app.ingest.options import ReadOptions
from app.ingest.tables.layouts import checked_ids
from app.ingest.values.cells import Cells
from app.ingest.values.spelling import name_key, names_birth
from app.ingest.values.times import DATE_LIKE
from models.numerics.arrays import Floats

_NEARLY_ALL = 0.95


def source_of(
    sheet: Sheet, patient: str, columns: Iterable[str], times: Floats | None, dated: bool, options: ReadOptions
) -> SourceTable:
    """Without times, it is static."""
    rows = np.arange(len(sheet))
    return SourceTable(
        name=sheet.name,
        layout="table" if times is None else "visits",
        ids=checked_ids(sheet, patient),
        times=np.full(len(sheet), np.nan) if times is None else times,
        dated=dated,
        fields=[SourceField(name, rows, sheet.columns[name]) for name in columns],
        codes=SourceField("codes", rows[:0], Cells.of([])),
        place=sheet.place,
        mark=lambda: sheet.mark_under(options),
    )


def named_in(options: ReadOptions) -> set[str]:
    """The name keys of all columns that an option names."""
    return {name_key(name) for names in options.named_columns().values() for name in names}


def date_columns(sheet: Sheet, among: Iterable[str], options: ReadOptions) -> list[str]:
    """Those that could date the rows: nearly every row has a date, which is neither a birth nor an outcome."""

    def holds_dates(cells: Cells) -> bool:
        return bool(cells.where(cells.labels.str.contains(DATE_LIKE)).sum() > _NEARLY_ALL * len(cells))

    roles = options.roles()
    free = [name for name in among if name_key(name) not in roles and not names_death(name)]
    return [name for name in free if not names_birth(name) and holds_dates(sheet.columns[name])]


def earliest(times: dict[str, Floats]) -> str | None:
    """The one column that comes first in nearly every row, as an admission comes before its discharge."""
    first = [
        name for name, own in times.items() if all((own > other).mean() <= 1 - _NEARLY_ALL for other in times.values())
    ]
    alike = all(np.array_equal(times[first[0]], times[name], equal_nan=True) for name in first)
    return min(first) if first and alike else None
