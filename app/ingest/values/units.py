"""Which column takes a code in which unit. Two units are converted or kept apart, and never pooled."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from app.ingest.values.spelling import name_key
from app.ingest.values.ucum import convert, line
from models.data.table import Column, Columns, Table

_NO_UNIT = "no unit"


def unit_columns(code: str, counts: Counter[str | None]) -> dict[str | None, tuple[str, str | None]]:
    """For each unit that a code comes in, the name and unit of its column. The commonest keeps the code's name."""
    units = sorted(filter(None, counts), key=lambda unit: (-counts[unit], unit))
    heads = {unit: next(head for head in units if line(unit, head)) for unit in units}
    columns: dict[str | None, tuple[str, str | None]] = {
        unit: (code if head == units[0] else f"{code} [{head}]", head) for unit, head in heads.items()
    }
    if all(line(unit, units[0]) == (1, 0) for unit in units):
        return columns | {None: (code, units[0] if units else None)}
    return columns | {None: (f"{code} [{_NO_UNIT}]", None)}


class UnitColumns:
    """Finds which of a model's columns takes a code in a given unit."""

    def __init__(self, columns: Iterable[Column]) -> None:
        self._by_code = defaultdict[str, list[Column]](list)
        for column in columns:
            if column.type != "code":
                self._by_code[name_key(code_of(column))].append(column)

    def find(self, code: str, unit: str | None) -> Column | None:
        columns = self._by_code.get(name_key(code), ())
        # Its very unit comes first: a stored model may keep apart two units that can now be converted.
        if found := next((one for one in columns if one.unit == (unit or None)), None):
            return found
        if unit and (found := next((one for one in columns if one.unit and line(unit, one.unit)), None)):
            return found
        return next((one for one in columns if one.name == code_of(one) and not (unit and one.unit)), None)

    def has(self, code: str) -> bool:
        return name_key(code) in self._by_code

    def name_apart(self, code: str, unit: str | None) -> str:
        """For a value that no column takes: a name that none has."""
        return f"{code} [{unit or _NO_UNIT}?]" if self.has(code) else code


class UnitConversion:
    """Puts a table of another dataset under the names and in the units of a model's columns."""

    def __init__(self, theirs: Iterable[Column], ours: UnitColumns) -> None:
        columns = list(theirs)
        self._converted: dict[int, tuple[str, str]] = {}
        for j, column in enumerate(columns):
            if column.type == "code" or column.role != "input" or column.levels:
                continue
            target = ours.find(code_of(column), column.unit)
            columns[j] = replace(column, name=target.name if target else ours.name_apart(code_of(column), column.unit))
            if target and column.unit and target.unit and column.unit != target.unit:
                columns[j] = replace(columns[j], type="real", unit=target.unit)
                self._converted[j] = column.unit, target.unit
        self.columns = Columns(columns)

    def apply(self, table: Table) -> Table:
        values = table.cells.values.copy()
        for j, units in self._converted.items():
            cells = table.cells.columns == j
            values[cells] = [convert(value, *units) for value in values[cells].tolist()]
        return Table(self.columns, table.cells._replace(values=values))


def code_of(column: Column) -> str:
    """Its name without the unit that keeps it apart."""
    return column.name.removesuffix(f" [{column.unit or _NO_UNIT}]")
