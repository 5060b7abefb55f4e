"""Large generated cohorts in one upload, and how each stage of a job grows with the patients."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.scale.measuring import fit_file, with_peak
from benchmarks.simulators import FOLLOW_UP_DAYS, Simulation, simulate
from tests.support.service import Service, serving

STAYS = Simulation(patients=100_000, features=557, flags=0.97, shares=(0.125,) * 8, seed=7001)
HISTORIES = Simulation("events", patients=100_000, visits=25, features=10_000, irrelevant=0.9, seed=7002)
LARGE = {
    "100,000 × 557": (STAYS, "60 s, 2 GB"),
    "1,000,000 × 557": (replace(STAYS, patients=1_000_000), "8 GB"),
    "100,000 × 25 visits, 10,000 codes": (HISTORIES, "600 s, 4 GB"),
}


def fit_frame(folder: Path, frame: pl.DataFrame, n_subtypes: int) -> tuple[float, float]:
    frame.write_csv(file := folder / "cohort.csv")
    return fit_file(folder, file, n_subtypes)


def large_cohorts(folder: Path) -> Iterator[list[Any]]:
    for layout in ("table", "events"):  # compiles the kernels
        fit_frame(folder, simulate(Simulation(layout, patients=60)).frame, 2)
    for name, (plan, target) in LARGE.items():
        yield [name, *fit_frame(folder, simulate(plan).frame, len(plan.shares)), target]
    usual = simulate(plan := Simulation("visits", patients=3000, visits=25, features=12, seed=7008)).frame
    long = simulate(replace(plan, patients=1, visits=10_000)).frame.with_columns(
        patient_id=pl.lit("long"), time=pl.int_range(pl.len()) * FOLLOW_UP_DAYS / pl.len()
    )
    yield ["3,000 × 25 visits", *fit_frame(folder, usual, 4), None]
    yield ["The same, and one with 10,000 visits", *fit_frame(folder, pl.concat([usual, long]), 4), "about the same"]


def stages(service: Service, plan: Simulation) -> dict[str, tuple[float, float]]:
    measured = {}
    file = service.folder / "cohort.csv"

    def stage(name: str, work: Callable[[], Any]) -> Any:
        seconds, gigabytes, result = with_peak(work, service.process)
        measured[name] = seconds, gigabytes
        return result

    simulate(plan).frame.write_csv(file)
    dataset = stage("Reading", lambda: service.upload(file))
    model = stage("Fitting", lambda: service.train(dataset, n_subtypes=4))
    stage("The report", lambda: service.report(model))
    stage("/members", lambda: service.members(model))
    service.call("DELETE", stage("Choosing the number", lambda: service.train(dataset)))
    return measured


def growth(folder: Path) -> Iterator[list[Any]]:
    for plan in (Simulation(patients=5000, features=60, flags=0.7), Simulation("visits", patients=3000, features=8)):
        with serving(Path(tempfile.mkdtemp(dir=folder))) as service:
            _, small, large = (
                stages(service, replace(plan, patients=n)) for n in (200, plan.patients, 10 * plan.patients)
            )
        for name, (seconds, gigabytes) in large.items():
            yield [
                f"{plan.layout}, {10 * plan.patients:,}",
                name,
                seconds,
                seconds / small[name][0],
                gigabytes,
                gigabytes / small[name][1],
            ]
