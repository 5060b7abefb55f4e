"""What a new model may hold: nothing that rests on fewer patients than the floor."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import TypeVar

import numpy as np

from app.ingest.options import DatasetOptions, FileOptions, TableFindings
from app.ingest.values.spelling import name_key
from models.data.cohort import Cohort
from models.data.knots import count_patients
from models.data.table import FLAG_TYPES, Column, Columns, Table
from models.data.targets import Target
from models.errors import ModelError
from models.evidence.suppression import suppress_parts
from models.model import Model
from models.numerics.arrays import Bools, Floats, Ints, owners

Options = TypeVar("Options", bound=FileOptions)

LOWER_THE_FLOOR = "a model holds nothing of fewer patients than PHENOSERVE_COUNT_FLOOR"


def each_column(cohort: Cohort) -> Iterator[tuple[Column, Floats, Ints]]:
    """With its stored values, and whose each is."""
    for table, patients in ((cohort.records, np.arange(len(cohort))), (cohort.visits, owners(cohort.timeline.starts))):
        for column, (rows, values) in zip(table.columns, table.each_stored(), strict=True):
            yield column, values, patients[rows]


def skipped_names(dataset: Cohort, read: set[str], floor: int) -> set[str]:
    """The name keys of the common columns that a model does not read."""
    # A code that is sent without its system is taken for one of the model's, unless it is known to be another.
    bare = {key.partition(":")[2] for key in read}
    return {
        key
        for column, values, patients in each_column(dataset)
        if (key := name_key(column.name)) not in read
        and (key in bare or _count_holders(column, values, patients, len(dataset)) >= floor)
    }


def common_options(options: DatasetOptions, rare: set[str]) -> DatasetOptions:
    """Those that reading new files needs. The model's own columns give their types, levels and periods."""
    unused: dict[str, object] = {"name": None, "types": {}, "levels": {}, "periods": {}, "inputs": []}
    outcomes = [name for name in options.outcomes if name_key(name) not in rare]
    files = {pattern: _without_columns(own, rare) for pattern, own in options.files.items()}
    return _without_columns(options, rare).model_copy(update=unused | {"outcomes": outcomes, "files": files})


def common_findings(tables: list[TableFindings] | None, rare: set[str]) -> list[TableFindings] | None:
    def common(table: TableFindings) -> TableFindings:
        columns = [key for key in table.columns if key not in rare]
        n_unnamed = len(table.columns) - len(columns)
        return TableFindings(columns=columns, n_unnamed=n_unnamed, options=_without_columns(table.options, rare))

    return None if tables is None else list(map(common, tables))


def _without_columns(options: Options, keys: set[str]) -> Options:
    by_column = {field: getattr(options, field) for field in ("units", "missing_values")}
    return options.model_copy(
        update={
            field: {name: value for name, value in given.items() if name_key(name) not in keys}
            for field, given in by_column.items()
            if isinstance(given, dict)
        }
    )


def is_common(column: Column, values: Floats, patients: Ints, n_patients: int, floor: int) -> bool:
    """A flag is not if few have a yes, or few a no: its weights would be theirs."""
    n_holders = _count_holders(column, values, patients, n_patients)
    if n_holders < floor:
        return False
    if column.type == "categorical":
        return bool(common_levels(column, values, patients, floor).any())
    if column.type not in FLAG_TYPES:
        return True
    n_yes = count_patients(patients[values == 1])
    n_no = n_holders - n_yes if column.sparse else count_patients(patients[values == 0])
    return not (0 < n_yes < floor or 0 < n_no < floor)


def common_levels(column: Column, values: Floats, patients: Ints, floor: int) -> Bools:
    size, known = len(column.levels), values >= 0
    pairs = np.unique(patients[known].astype(np.int64) * size + values[known].astype(int))
    return np.bincount(pairs % size, minlength=size) >= floor


def keep_levels(table: Table, kept: dict[int, Bools]) -> Table:
    """Of some columns, by place. The cells of the other levels stay, with the value -1."""
    if not kept:
        return table
    columns, values = list(table.columns), table.cells.values.copy()
    for place, levels in kept.items():
        own = table.cells.columns == place
        columns[place], values[own] = _renumber(columns[place], values[own], levels)
    return Table(Columns(columns), table.cells._replace(values=values))


def common_target(target: Target, floor: int) -> Target:
    """A rare class becomes unknown."""
    column, values = replace(target.column, sparse=False), target.values
    patients = np.arange(len(values)) if target.timeline is None else owners(target.timeline.starts)
    if floor > 1 and not is_common(column, values, patients, len(values), floor):
        few = f"fewer than {floor} patients have a value of the target '{column.name}', or its yes, or its no"
        raise ModelError(f"{few}; {LOWER_THE_FLOOR}")
    if floor == 1 or column.type != "categorical":
        return target
    column, values = _renumber(column, np.nan_to_num(values, nan=-1), common_levels(column, values, patients, floor))
    return Target(column, np.where(values < 0, np.nan, values), target.timeline)


def without_small_sizes(model: Model, floor: int) -> Model:
    """A hidden size becomes the least that it could be."""
    if model.subtypes is None:
        return model
    sizes = np.array([size.at_least for size in suppress_parts(model.subtypes.sizes, floor)])
    return replace(model, subtypes=replace(model.subtypes, sizes=sizes))


def _renumber(column: Column, values: Floats, kept: Bools) -> tuple[Column, Floats]:
    numbers = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1).astype(float)  # -1 stays as it is
    return replace(column, levels=tuple(compress(column.levels, kept))), numbers[values.astype(int)]


def _count_holders(column: Column, values: Floats, patients: Ints, n_patients: int) -> int:
    if column.sparse and column.type != "code":
        return n_patients - int(np.isnan(values).sum())
    return count_patients(patients[~np.isnan(values)])
