"""How quickly commands and servers start."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.simulators import Simulation, simulate
from benchmarks.timing import timed
from tests.support.service import COMMAND, serving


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
