"""How long each feature takes through HTTP and the command line, on small and large generated cohorts.

python -m benchmarks.timing
"""

import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

import typer

from benchmarks.service import COMMAND, Service, serving, wait_for
from benchmarks.simulators import Simulation, simulate
from benchmarks.tables import print_table

Result = TypeVar("Result")

_LOOKUPS = 200
_BATCH = 500


def cohorts(small: int, large: int) -> dict[str, Simulation]:
    return {
        f"{layout}, {patients:,}": Simulation(layout, patients=patients, seed=7000, **shape)  # type: ignore[arg-type]
        for layout, shape in (
            ("table", {"features": 100, "flags": 0.8}),
            ("visits", {"features": 12, "visits": 25, "missing": 0.3}),
            ("events", {"features": 300, "visits": 15}),
        )
        for patients in (small, large)
    }


def timed(work: Callable[[], Result]) -> tuple[float, Result]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def over_http(service: Service, file: Path) -> dict[str, float]:
    times = {}
    times["Upload, s"], dataset = timed(lambda: service.upload(file))

    def train(label: str, **job: Any) -> str:
        times[label], model = timed(lambda: service.train(dataset, **job))
        return model

    model = train("Train, s", n_subtypes=4)
    times["Report, s"], _ = timed(lambda: wait_for(lambda: service.get(f"{model}/report").status_code != 202))
    patients = service.patients(dataset, _BATCH)

    def each(route: str, count: int) -> float:
        calls = (partial(service.call, "POST", f"{model}/{route}", one) for one in patients[:count])
        return 1000 * median(timed(call)[0] for call in calls)

    def together(route: str) -> float:
        return 1000 * timed(lambda: service.call("POST", f"{model}/{route}", {"patients": patients}))[0] / len(patients)

    times["Lookup, ms"], times["Explain, ms"] = each("assign", _LOOKUPS), each("explain", 10)
    times["Batch, ms a patient"], times["Impute, ms a patient"] = together("assign-batch"), together("impute")
    times["Members, s"], _ = timed(lambda: service.members(model))
    service.call("DELETE", train("Another number, s", n_subtypes=3))
    service.call("DELETE", train("Choose the number, s"))
    return times


def on_the_command_line(file: Path) -> dict[str, float]:
    def run(*arguments: Any) -> float:
        return timed(lambda: subprocess.run([COMMAND, *arguments], check=True, capture_output=True))[0]

    model = file.with_name("model")
    return {
        "`fit`, s": run("fit", file, "--out", model, "--n-subtypes", "4"),
        "`assign`, s": run("assign", model, file),
    }


def main(small: int = 500, large: int = 10_000) -> None:
    results = {}
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder)) as service:
        file = Path(folder) / "cohort.csv"
        for layout in ("table", "visits"):  # so that no timing includes loading a library or a kernel
            simulate(Simulation(layout, patients=60)).frame.write_csv(file)
            over_http(service, file)
        for name, plan in cohorts(small, large).items():
            simulate(plan).frame.write_csv(file)
            results[name] = (
                {"File, MB": file.stat().st_size / 1e6} | over_http(service, file) | on_the_command_line(file)
            )
    rows = ([step, *(times[step] for times in results.values())] for step in next(iter(results.values())))
    print_table("By layout and number of patients", ["", *results], rows)


if __name__ == "__main__":
    typer.run(main)
