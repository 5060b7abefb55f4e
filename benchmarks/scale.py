"""Time and memory on large cohorts, their growth at ten times the patients, and how quickly commands start.

python -m benchmarks.scale
"""

import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from subprocess import DEVNULL
from typing import Any

import polars as pl
import psutil
import typer

from benchmarks.simulators import FOLLOW_UP_DAYS, Simulation, simulate
from benchmarks.tables import print_table
from benchmarks.timing import timed
from tests.support.service import COMMAND, Service, serving

STAYS = Simulation(patients=100_000, features=557, flags=0.97, shares=(0.125,) * 8, seed=7001)
HISTORIES = Simulation("events", patients=100_000, visits=25, features=10_000, irrelevant=0.9, seed=7002)
LARGE = {
    "100,000 × 557": (STAYS, "60 s, 2 GB"),
    "1,000,000 × 557": (replace(STAYS, patients=1_000_000), "8 GB"),
    "100,000 × 25 visits, 10,000 codes": (HISTORIES, "600 s, 4 GB"),
}
_PEAK = (
    "import resource, subprocess, sys; subprocess.check_call(sys.argv[1:]);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def fit_file(folder: Path, frame: pl.DataFrame, n_subtypes: int) -> tuple[float, float]:
    """The seconds and gigabytes of `phenoserve fit`."""
    frame.write_csv(file := folder / "cohort.csv")
    command = [COMMAND, "fit", str(file), "--out", str(folder / "model"), "--n-subtypes", str(n_subtypes)]
    # A child's peak would start at that of this process, so a small one stands between them.
    seconds, peak = timed(lambda: subprocess.check_output([sys.executable, "-c", _PEAK, *command], stderr=DEVNULL))
    return seconds, int(peak) * 1024 / 1e9


def large_cohorts(folder: Path) -> Iterator[list[Any]]:
    for layout in ("table", "events"):  # compiles the kernels
        fit_file(folder, simulate(Simulation(layout, patients=60)).frame, 2)
    for name, (plan, target) in LARGE.items():
        yield [name, *fit_file(folder, simulate(plan).frame, len(plan.shares)), target]
    usual = simulate(plan := Simulation("visits", patients=3000, visits=25, features=12, seed=7008)).frame
    long = simulate(replace(plan, patients=1, visits=10_000)).frame.with_columns(
        patient_id=pl.lit("long"), time=pl.int_range(pl.len()) * FOLLOW_UP_DAYS / pl.len()
    )
    yield ["3,000 × 25 visits", *fit_file(folder, usual, 4), None]
    yield ["The same, and one with 10,000 visits", *fit_file(folder, pl.concat([usual, long]), 4), "about the same"]


def with_peak(service: Service, work: Callable[[], Any]) -> tuple[float, float, Any]:
    """Seconds, and the megabytes of the service's largest process meanwhile."""
    family = psutil.Process(service.process.pid)
    peak = [0]
    done = threading.Event()
    processes = [family, *family.children(recursive=True)]

    def watch() -> None:
        while not done.is_set():
            with suppress(psutil.NoSuchProcess):
                peak[0] = max(peak[0], *(process.memory_info().rss for process in processes))
            done.wait(0.05)

    (watcher := threading.Thread(target=watch)).start()
    seconds, result = timed(work)
    done.set()
    watcher.join()
    return seconds, peak[0] / 1e6, result


def stages(service: Service, plan: Simulation) -> dict[str, tuple[float, float]]:
    measured = {}
    file = service.folder / "cohort.csv"

    def stage(name: str, work: Callable[[], Any]) -> Any:
        seconds, megabytes, result = with_peak(service, work)
        measured[name] = seconds, megabytes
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
        for name, (seconds, megabytes) in large.items():
            yield [
                f"{plan.layout}, {10 * plan.patients:,}",
                name,
                seconds,
                seconds / small[name][0],
                megabytes,
                megabytes / small[name][1],
            ]


def start_up(folder: Path) -> Iterator[list[Any]]:
    yield [
        "`phenoserve --help`",
        min(timed(lambda: subprocess.check_output([COMMAND, "--help"]))[0] for _ in range(5)),
        0.3,
    ]
    with serving(folder) as service:
        dataset = service.upload(simulate(Simulation("visits", patients=100)).frame)
        model, (patient,) = service.train(dataset, n_subtypes=2), service.patients(dataset, 1)
        service.report(model)
    for name, settings, target in (
        ("A restarted server is ready", {}, 5),
        ("The same, with no compiled kernel on disk", {"NUMBA_CACHE_DIR": str(folder / "kernels")}, None),
    ):
        with ExitStack() as stack:
            seconds, service = timed(partial(stack.enter_context, serving(folder, **settings)))
            first = timed(partial(service.call, "POST", f"{model}/assign", patient))[0]
        yield from ([name, seconds, target], ["Its first lookup", first, None])


def main(only: str = "start,growth,large") -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if "start" in only:
            print_table("Starting", ["", "Seconds", "Target"], start_up(folder))
        if "growth" in only:
            print_table(
                "At ten times the patients", ["Cohort", "Stage", "Seconds", "Growth", "MB", "Growth"], growth(folder)
            )
        if "large" in only:
            print_table(
                "`phenoserve fit`, from file to model", ["Cohort", "Seconds", "GB", "Target"], large_cohorts(folder)
            )


if __name__ == "__main__":
    typer.run(main)
