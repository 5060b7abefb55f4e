"""`phenoserve fit`: the first after installing beside the second, and diabetes130 beside release 0.2.0."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import public_data
from benchmarks.speed import Ratio
from benchmarks.timing import command_seconds

_MOST_WAIT = 10


def first_fit(cohorts: Path) -> Iterator[Ratio]:
    """An empty cache of compiled code stands for a new installation."""
    with tempfile.TemporaryDirectory() as folder:
        fit = partial(_fit_seconds, Path(folder))
        installed = {"NUMBA_CACHE_DIR": f"{folder}/installed"}
        compiling = command_seconds("compile", **installed)
        for name in ("heart", "pbc"):
            first, second = (fit(cohorts / name / "records.csv.gz", **installed) for _ in range(2))
            yield _wait(f"The first fit of {name}, after `phenoserve compile` ({compiling:.0f} s)", first, second)
        unprepared = fit(cohorts / "pbc/records.csv.gz", NUMBA_CACHE_DIR=f"{folder}/empty")
        yield _wait("The same, where that step was left out", unprepared, second)


def diabetes(data: Path, release: Path) -> Iterator[Ratio]:
    """`release` holds the source of release 0.2.0."""
    if not (release / "app/cli").is_dir():
        raise FileNotFoundError(f"{release} holds no source of phenoserve")
    stays = public_data.first_stays(data).drop("readmitted")
    with tempfile.TemporaryDirectory() as folder:
        whole, few = Path(folder, "whole.csv"), Path(folder, "few.csv")
        stays.write_csv(whole)
        stays.head(200).write_csv(few)

        def seconds(**environment: str) -> float:
            _fit_seconds(Path(folder), few, **environment)  # compiles the kernels
            return _fit_seconds(Path(folder), whole, **environment)

        now, then = seconds(), seconds(PYTHONPATH=str(release.resolve()))
    yield Ratio("diabetes130, a fit", f"{now:.1f} s", f"release 0.2.0 {then:.1f} s", then / now, "5", then >= 5 * now)


def _fit_seconds(folder: Path, file: Path, **environment: str) -> float:
    return command_seconds("fit", file, "--out", folder / "fitted.model", **environment)


def _wait(work: str, first: float, second: float) -> Ratio:
    more = first - second
    return Ratio(
        work, f"{first:.1f} s", f"the second {second:.1f} s", more, f"≤ {_MOST_WAIT} s more", more <= _MOST_WAIT
    )
