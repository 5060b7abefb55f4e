"""A caller's data as the files that the service reads, and results as the caller's kind of data frame."""

import io
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from pyarrow import parquet
from pydantic_core import to_json
from scipy.sparse import issparse

from app.ingest.dataset import ColumnSummary
from app.ingest.formats.archives import File
from app.local import files_at
from phenoserve.errors import DataError

Table: TypeAlias = pd.DataFrame | pl.DataFrame
Source: TypeAlias = Table | str | PathLike[str]
# One table or path, several, several by name, patients as the API takes them, or an array.
Data: TypeAlias = Source | Sequence[Source] | Mapping[str, Source] | Sequence[Mapping[str, Any]] | np.ndarray


def is_table(data: Any) -> bool:
    return isinstance(data, pd.DataFrame | pl.DataFrame)


def is_array(data: Any) -> bool:
    """Or else something that only scikit-learn's own checks can judge."""
    items = data if isinstance(data, list | tuple) else [data]
    return issparse(data) or not any(is_table(one) or isinstance(one, str | PathLike | Mapping) for one in items)


def array_as_table(array: np.ndarray, names: Sequence[str] | None = None) -> pl.DataFrame:
    if array.ndim != 2:
        raise DataError("An array needs two dimensions: a row for each patient, and a column for each feature")
    return pl.DataFrame(array, [f"x{j}" for j in range(array.shape[1])] if names is None else list(names), orient="row")


def to_files(data: Data) -> list[File]:
    if isinstance(data, np.ndarray):
        data = array_as_table(data)
    if isinstance(data, Mapping):
        return [file for name, source in data.items() for file in _files_of(source, name)]
    if not isinstance(data, list | tuple):
        return _files_of(data, "The table")
    if data and all(isinstance(one, Mapping) for one in data):
        return [File("The patients", as_json(data))]
    return [file for number, source in enumerate(data, 1) for file in _files_of(source, f"Table {number}")]


def as_json(value: Any) -> bytes:
    """NumPy's numbers count as Python's, and pandas' missing values as null."""

    def plain(one: Any) -> Any:
        if isinstance(one, np.generic | np.ndarray | pd.Index):
            return one.tolist()
        if one is pd.NA:
            return None
        raise TypeError(f"a {type(one).__name__} cannot be sent as JSON")

    return to_json(value, inf_nan_mode="null", fallback=plain)


def like(data: Any, result: pl.DataFrame) -> Any:
    """Polars for a caller who gave that, and else pandas. With a row for each of a table's, it has the table's index,
    so that a column of it can be put in that table."""
    sources = list(data.values()) if isinstance(data, Mapping) else data if isinstance(data, list | tuple) else [data]
    if any(isinstance(one, pl.DataFrame) for one in sources):
        return result
    table = result.to_pandas().astype({name: "Int64" for name, kind in result.schema.items() if kind.is_integer()})
    if isinstance(data, pd.DataFrame) and len(data) == len(table):
        table.index = data.index.set_names([None if name in table else name for name in data.index.names])
    return table


def columns_table(columns: list[ColumnSummary]) -> pl.DataFrame:
    fields = {"name": str, "type": str, "role": str, "part": str, "missing": float, "unit": str, "label": str}
    return pl.DataFrame([[getattr(column, field) for field in fields] for column in columns], fields, orient="row")


def _files_of(source: Any, name: str) -> list[File]:
    if isinstance(source, str | PathLike):
        return files_at(Path(source).expanduser())
    if not is_table(source):
        raise DataError(f"{name} is a {type(source).__name__}; give a pandas or polars data frame, or a path")
    content = io.BytesIO()  # Parquet keeps every value's type
    if isinstance(source, pl.DataFrame):
        source.write_parquet(content)
    else:
        parquet.write_table(_as_arrow(source), content)
    return [File(name, content.getvalue())]


def _as_arrow(table: pd.DataFrame) -> pa.Table:
    """An index with a name is a column, as the patient's id often is."""
    levels = [name for name in table.index.names if name is not None and name not in table.columns]
    columns = [*((name, table.index.get_level_values(name).to_series()) for name in levels), *table.items()]
    return pa.table([_arrow_column(column) for _, column in columns], [str(name) for name, _ in columns])


def _arrow_column(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.CategoricalDtype | pd.IntervalDtype | pd.PeriodDtype | pd.SparseDtype):
        column = column.astype(object)
    if pd.api.types.infer_dtype(column) not in ("interval", "period"):
        try:
            return pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            pass  # such as numbers beside "<5", which are then read as in a CSV file
    return pa.array(column.map(str, na_action="ignore"), pa.string(), from_pandas=True)
