"""Large cohorts as files, a part each. They are kept in a folder, so that a second run does not make them again."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

_MEDS_COLUMNS = ["subject_id", "time", "code", "numeric_value", "text_value", "unit"]
_FIRST_ID = 20_000_000
N_SUBTYPES = 4


def kept(file: Path, make: Callable[[], pl.DataFrame]) -> Path:
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        make().write_parquet(draft := file.with_suffix(".draft"), compression_level=1)
        draft.rename(file)
    return file


def meds_patients(demo: Path, first: int, count: int) -> pl.DataFrame:
    """Each has the events of one of the demo's patients in turn, on other days, and with fractions moved by 5%."""
    rng = np.random.default_rng(first)
    shapes = pl.read_parquet(sorted(demo.glob("data/*/*.parquet")), columns=_MEDS_COLUMNS).partition_by("subject_id")
    events = pl.concat(
        shapes[number % len(shapes)].with_columns(
            pl.col("time") + pl.duration(days=int(rng.integers(3650))), subject_id=pl.lit(_FIRST_ID + number, pl.Int64)
        )
        for number in range(first, first + count)
    )
    value, noise = pl.col("numeric_value"), pl.Series(rng.standard_normal(events.height, np.float32))
    is_measured = 2 * value % 1 != 0
    return events.with_columns(
        pl.when(is_measured).then((value * (1 + 0.05 * noise)).round_sig_figs(3)).otherwise(value)
    )


def visits(first: int, count: int, length: int = 10, measures: int = 6) -> pl.DataFrame:
    """Histories of `length` visits on average. A patient's subtype is their id modulo `N_SUBTYPES`."""
    rng = np.random.default_rng(first)
    numbers = np.repeat(np.arange(first, first + count), 1 + rng.poisson(length - 1, count))
    frame = pl.DataFrame({"patient_id": numbers, "time": rng.uniform(0, 730, len(numbers)).round(2)})
    drifts = np.random.default_rng(0).normal(0, 1.5, (N_SUBTYPES, measures))
    values = drifts[numbers % N_SUBTYPES] * frame["time"].to_numpy()[:, None] / 730 + rng.standard_normal(
        (len(numbers), measures)
    )
    columns = {f"lab_{j}": (10 + values[:, j]).round(2) for j in range(measures)}
    return frame.with_columns(**columns).sort("patient_id", "time")
