"""The speed-up from one single-threaded worker to two, for the jobs that come in parts.

python -m benchmarks.scaling_out
"""

import os
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
import psutil

from benchmarks.simulators import Simulation, simulate
from benchmarks.tables import print_table
from benchmarks.timing import timed
from tests.support.servers import Postgres, Redis
from tests.support.service import launched, serving


def main() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings = {
            "PHENOSERVE_DATABASE_URL": stack.enter_context(Postgres()).new_database(),
            "PHENOSERVE_BROKER_URL": stack.enter_context(Redis()).url,
        }
        service = stack.enter_context(serving(folder, "--no-worker", **settings))

        def add_worker(core: int) -> None:
            # A child inherits the cores that this process may use.
            every = os.sched_getaffinity(0)
            psutil.Process().cpu_affinity([sorted(every)[core]])
            stack.enter_context(launched(folder, ["worker"], settings))
            psutil.Process().cpu_affinity(list(every))

        add_worker(0)
        frame, ids, labels, _ = simulate(Simulation("visits", patients=500, features=8))
        histories = service.upload(frame, pl.DataFrame({"patient_id": ids, "ill": labels == 0}), outcomes=["ill"])
        table, many = (service.upload(simulate(Simulation(patients=n, features=40)).frame) for n in (2000, 120_000))
        model = service.train(table, n_subtypes=4).rpartition("/")[2]
        comparison = {"kind": "compare", "targets": ["ill"], "params": {"cells": ["tlstm"], "repeats": 8}}
        jobs: dict[str, Any] = {
            "Cross-validation, 6 folds": partial(service.result, table, kind="cross_validate", params={"folds": 6}),
            "Comparison, 8 splits": partial(service.result, histories, **comparison),
            "Assigning 120,000 patients": partial(service.result, many, kind="assign", model_id=model),
        }

        def second_run() -> list[tuple[float, Any]]:
            """The first loads the libraries."""
            return [(job(), timed(job))[1] for job in jobs.values()]

        alone = second_run()
        add_worker(1)
        rows = (
            [name, one, two, one / two, "yes" if first == second else "NO"]
            for name, (one, first), (two, second) in zip(jobs, alone, second_run(), strict=True)
        )
        print_table("One worker and two", ["Job", "One, s", "Two, s", "Speed-up", "Same result"], rows)


if __name__ == "__main__":
    main()
