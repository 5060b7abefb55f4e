"""python -m benchmarks.busy: lookups beside each kind of heavy request, and a report beside other work. Needs curl."""

import gzip
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import orjson
import polars as pl
import psutil
import typer

from benchmarks.tables import print_table
from benchmarks.timing import slowest_percent, timed
from benchmarks.writers import bundles, generate, one_life
from tests.support.service import Json, Service, serving

_SECONDS = 20
_MOST_SLOWDOWN = 3


class Heavy(NamedTuple):
    name: str
    path: str
    body: bytes


def heavy_requests(model: str, patients: list[Json]) -> Iterator[Heavy]:
    some = islice(cycle(patients), 100_000)
    batch = [one | {"id": f"p{number}", "visits": one["visits"][: 3 + number % 2]} for number, one in enumerate(some)]
    yield Heavy("A batch of 100,000 patients", f"{model}/assign-batch", orjson.dumps({"patients": batch}))

    visits = islice(cycle(patients[0]["visits"]), 157_000)
    hours = pl.datetime_range(pl.datetime(2000, 1, 1), pl.datetime(2020, 1, 1), "1h", eager=True).dt.to_string("iso")
    history = patients[0] | {"visits": [visit | {"time": hour} for visit, hour in zip(visits, hours, strict=False)]}
    yield Heavy("A history of 157,000 visits", f"{model}/assign", orjson.dumps(history))

    life = one_life(1430)
    yield Heavy(f"A Bundle of {len(life.events):,} resources", f"{model}/assign", bundles(life)[0].content)

    rows = [[f"x{column}" for column in range(10_000)], *([f"{row}.5"] * 10_000 for row in range(3))]
    yield Heavy("A CSV of 3 rows and 10,000 columns", "/v1/datasets", "\n".join(map(",".join, rows)).encode())

    lines = "".join(",".join(f"{row * (7 + column**2) % 97}.5" for column in range(8)) + "\n" for row in range(97))
    table = ("a,b,c,d,e,f,g,h\n" + lines * 21_500).encode()
    yield Heavy(f"A gzip of {len(table) / 1e6:.0f} MB of CSV", "/v1/datasets", gzip.compress(table))


def keep_sending(service: Service, heavy: Heavy) -> list[float]:
    """The seconds that each took. curl sends them, so that this process's own lookups do not wait for its GIL."""
    command = ["curl", "--silent", "--show-error", "--fail", "--noproxy", "*", "--output", os.devnull]
    command += ["--header", f"Authorization: {service.headers['Authorization']}", "--request", "POST"]
    command += ["--upload-file", str(service.folder / "body"), str(service.base_url.join(heavy.path))]
    seconds: list[float] = []
    while sum(seconds) < _SECONDS:
        seconds.append(timed(lambda: subprocess.run(command, check=True))[0])
    return seconds


def lookups_beside(service: Service, model: str, patients: list[Json]) -> Iterator[list[Any]]:
    key = service.call("POST", "/v1/keys", {"name": "benchmark", "scope": "lookup"})["key"]
    lookup = service, f"{model}/assign", orjson.dumps(patients[0]), {"Authorization": f"Bearer {key}"}
    api, end = psutil.Process(service.process.pid), time.monotonic() + _SECONDS
    idle = slowest_percent(*lookup, lambda: time.monotonic() > end)
    yield ["Nothing", None, None, api.memory_info().rss >> 20, idle, None, None]
    for heavy in heavy_requests(model, patients):
        (service.folder / "body").write_bytes(heavy.body)
        os.sync()  # or the audit trail would wait for the disk to take this file
        with ThreadPoolExecutor() as pool:
            sending = pool.submit(keep_sending, service, heavy)
            busy = slowest_percent(*lookup, sending.done)
        verdict = "met" if busy <= _MOST_SLOWDOWN * idle else "**missed**"
        size, memory = len(heavy.body) / 1e6, api.memory_info().rss >> 20
        yield [heavy.name, size, min(sending.result()), memory, busy, busy / idle, verdict]


def report_seconds(service: Service, dataset: Json, seed: int, n_rivals: int) -> float:
    """From the end of training. Each rival wants a whole core, at the usual priority."""
    model = service.train(dataset, n_subtypes=3, seed=seed)
    with ExitStack() as rivals:
        for _ in range(n_rivals):
            rival = rivals.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            rivals.callback(rival.kill)
        return timed(lambda: service.report(model))[0]


def main(reports: bool = False) -> None:
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder)) as service:
        dataset = service.upload(*generate(300))
        model = service.train(dataset, n_subtypes=3)
        service.report(model)
        if reports:
            counts = enumerate((0, len(os.sched_getaffinity(0))), 1)
            rows = ([n_rivals, report_seconds(service, dataset, seed, n_rivals)] for seed, n_rivals in counts)
            print_table("A report on 300 patients", ["Busy processes", "Seconds"], rows)
            return
        header = ["Beside", "MB", "Seconds each", "API's MB after", "Slowest 1%, ms", "Ratio", f"≤ {_MOST_SLOWDOWN}"]
        print_table("Lookups beside heavy requests", header, lookups_beside(service, model, service.patients(dataset)))


if __name__ == "__main__":
    typer.run(main)
