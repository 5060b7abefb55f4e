"""Units that are written in a cell, as in `70 kg` or `<5mg/L`."""

import numpy as np

from app.ingest.assembly.source import SourceField
from app.ingest.values.cells import Cells, is_missing
from app.ingest.values.numbers import plain_numbers
from app.ingest.values.ucum import is_unit

_QUANTITY = r"^(?<number>(?<bound>[<>≤≥]=?)?\s*[+-]?[\d.,]*\d)(?<space>\s*)(?<unit>[\p{L}°/\[]\S*|10[*^]\d\S*)$"
_MOST_UNITS = 10


def split_by_written_unit(field: SourceField) -> list[SourceField]:
    """A field of bare numbers for each unit, so that two are never pooled. A column of other text stays as it is."""
    cells = field.cells
    if not (cells.has_text and cells.labels.str.contains(r"[0-9]( |[^0-9.,:eE-])").any()):
        return [field]
    parts = cells.labels.str.extract_groups(_QUANTITY).struct.unnest()
    # 3a is a stage, and 120/80 is no unit.
    is_quantity = (
        (parts["space"] != "") | parts["bound"].is_not_null() | (parts["unit"].str.len_chars() > 1)
    ).fill_null(False)
    units = parts["unit"].set(~is_quantity, None)
    distinct = units.drop_nulls().unique().sort().to_list()
    if not 0 < len(distinct) <= _MOST_UNITS or not all(map(is_unit, distinct)):
        return [field]
    numbers = parts["number"].zip_with(is_quantity, cells.labels)
    is_number = np.isfinite(plain_numbers(numbers.str.replace_all(r"[<>≤≥=\s,.]", "")))
    is_exact = is_number & parts["bound"].is_null().to_numpy()
    if not is_exact.any() or 2 * cells.where(is_number).sum() <= cells.where(~is_missing(cells.labels)).sum():
        return [field]
    bare = cells.replaced(is_quantity.to_numpy(), Cells.of(numbers.filter(is_quantity)))
    masks = {unit: cells.where(units.eq_missing(unit)) for unit in (*distinct, None)}
    return [
        field._replace(rows=field.rows[own], cells=bare.take(own), unit=unit or field.unit)
        for unit, own in masks.items()
        if own.any() and (unit or bare.take(own).filled.any())
    ]
