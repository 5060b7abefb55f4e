"""python -m benchmarks.speed.real_patients FOLDER…: lookups, explanations and the report, on an export such as a
MIMIC-IV demo and on generated patients who each have as many values."""

import io
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import orjson
import polars as pl
import typer

from app.local import files_at
from benchmarks.simulators import Simulation, simulate
from benchmarks.speed import Ratio, print_ratios
from benchmarks.timing import Times, timed
from benchmarks.writers import zipped
from tests.support.service import Json, Service, serving

_MEASURES = 16  # at a generated visit
_EXPLAINED = 20
_MOST_SLOWDOWN = 2


def ratios(service: Service, folder: Path) -> Iterator[Ratio]:
    real = service.upload(zipped(files_at(folder))[0].content)
    generated = service.upload(_generate(list(map(_count_values, service.patients(real)))))
    ours, theirs = _measure(service, real), _measure(service, generated)
    for work, seconds in ours.items():
        slowdown = seconds / theirs[work]
        times = f"{1000 * seconds:,.1f} ms", f"generated {1000 * theirs[work]:,.1f} ms"
        yield Ratio(f"{folder.name}, {work}", *times, slowdown, f"≤ {_MOST_SLOWDOWN}", slowdown <= _MOST_SLOWDOWN)


def _count_values(patient: Json) -> int:
    """A code counts as one."""
    at_visits = sum(len(visit["values"]) + len(visit["codes"]) for visit in patient["visits"])
    return at_visits + len(patient["record"]) + len(patient["codes"])


def _generate(n_values: list[int]) -> pl.DataFrame:
    """Long histories, of which each patient keeps some visits."""
    lengths = [math.ceil(count / _MEASURES) for count in n_values]
    plan = Simulation("visits", patients=len(lengths), features=_MEASURES, visits=round(1.2 * max(lengths)) + 10)
    histories = simulate(plan).frame.unique(["patient_id", "time"], maintain_order=True).partition_by("patient_id")
    return pl.concat(visits.sample(length, seed=0) for visits, length in zip(histories, lengths, strict=True))


def _measure(service: Service, dataset: Json) -> Times:
    """In seconds: the mean over patients of every size, and the report from the end of training."""
    model = service.train(dataset, n_subtypes=3)
    report, _ = timed(lambda: service.report(model))
    bodies = [orjson.dumps(patient) for patient in sorted(service.patients(dataset), key=_count_values)]
    explained = [bodies[place] for place in np.linspace(0, len(bodies) - 1, _EXPLAINED, dtype=int)]

    def mean_seconds(route: str, sent: list[bytes]) -> float:
        def ask(body: bytes) -> None:
            service.call("POST", f"{model}/{route}", content=io.BytesIO(body))

        ask(sent[-1])  # the longest may start a child process, which loads the model
        return timed(lambda: list(map(ask, sent)))[0] / len(sent)

    lookup, explanation = mean_seconds("assign", bodies), mean_seconds("explain", explained)
    return {"a lookup": lookup, "an explanation": explanation, "the report": report}


def main(folders: list[Path]) -> None:
    with tempfile.TemporaryDirectory() as scratch, serving(Path(scratch)) as service:
        service.report(service.train(service.upload(_generate([100] * 100)), n_subtypes=3))  # wakes the worker
        print_ratios("Beside generated patients", (ratio for folder in folders for ratio in ratios(service, folder)))


if __name__ == "__main__":
    typer.run(main)
