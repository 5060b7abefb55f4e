"""How `phenoserve fit` grows at ten times the patients, the length of their histories, or the codes."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.scale.cohorts import N_SUBTYPES, kept, visits
from benchmarks.scale.measuring import fit_file, verdict
from benchmarks.simulators import Simulation, simulate

_MOST_GROWTH = 11


def tenfold(folder: Path, cache: Path, share: float) -> Iterator[list[Any]]:
    n_patients = round(5000 * share)

    def with_codes(n_codes: int) -> pl.DataFrame:
        return simulate(Simulation("events", patients=n_patients, features=n_codes, irrelevant=0.9, seed=7003)).frame

    cohorts: dict[str, tuple[int, Callable[[int], pl.DataFrame]]] = {
        "patients": (2 * n_patients, partial(visits, 0)),
        "visits": (20, partial(visits, 0, n_patients)),
        "codes": (500, with_codes),
    }
    for name, (size, make) in cohorts.items():
        files = (kept(cache / f"tenfold-{n_patients}/{n}-{name}.parquet", partial(make, n)) for n in (size, 10 * size))
        small, large = (fit_file(folder, file, N_SUBTYPES) for file in files)
        slower, larger = large[0] / small[0], large[1] / small[1]
        is_met = max(slower, larger) <= _MOST_GROWTH
        yield [f"{10 * size:,} {name}", large[0], slower, large[1], larger, f"≤ {_MOST_GROWTH}", verdict(is_met)]
