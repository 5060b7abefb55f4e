"""Cohorts that no upload or worker could hold, through HTTP."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from subprocess import Popen
from typing import Any

import polars as pl
from sklearn.metrics import adjusted_rand_score

from app.analysis.assignment_table import PARQUET
from benchmarks.scale.cohorts import N_SUBTYPES, kept, meds_patients, visits
from benchmarks.scale.measuring import verdict, with_peak
from tests.support.servers import Postgres, Redis
from tests.support.service import NO_REPORTS, Json, Service, launched, serving

_N_PARTS = 10
_MOST_SECONDS, _MOST_GIGABYTES = 600, 8


def in_parts(cache: Path, n_patients: int, make: Callable[[int, int], pl.DataFrame]) -> list[Path]:
    size = n_patients // _N_PARTS
    return [kept(cache / f"{first}.parquet", partial(make, first, size)) for first in range(0, n_patients, size)]


def store(service: Service, files: list[Path], *commands: Popen[bytes]) -> Iterator[list[Any]]:
    """The combined dataset is then the service's only one."""
    seconds, gigabytes, parts = with_peak(lambda: [service.upload(file)["id"] for file in files], *commands)
    yield [f"Uploading {len(files)} parts", seconds, gigabytes, "", "", ""]

    def combine() -> Json:
        started = service.call("POST", "/v1/datasets/combine", {"dataset_ids": parts})
        return service.ended(f"/v1/datasets/{started['id']}", "ready")

    seconds, gigabytes, dataset = with_peak(combine, *commands)
    yield [
        "Combining",
        seconds,
        gigabytes,
        f"{dataset['n_patients']:,} patients, {dataset['n_visits']:,} visits",
        "",
        "",
    ]
    for part in parts:
        service.call("DELETE", f"/v1/datasets/{part}")


def _combined(service: Service) -> Json | None:
    every = service.call("GET", "/v1/datasets")["datasets"]
    return next((one for one in every if one["parts"] and one["status"] == "ready"), None)


def _coverage(service: Service, model: str) -> str:
    about = service.call("GET", model)
    return f"on {about['n_patients']:,} patients; {sum(one['size'] for one in about['subtypes']):,} have a subtype"


def real_shapes(demo: Path, cache: Path, share: float) -> Iterator[list[Any]]:
    """The server's folder is kept in the cache, so a second run only trains."""
    n_patients = round(1000 * share) * _N_PARTS
    (folder := cache / f"meds-{n_patients}").mkdir(parents=True, exist_ok=True)
    with serving(folder, **NO_REPORTS) as service:
        for job in service.call("GET", "/v1/jobs")["jobs"]:
            service.post(f"/v1/jobs/{job['id']}/cancel")  # one that an interrupted run has left
        if _combined(service) is None:
            yield from store(service, in_parts(folder, n_patients, partial(meds_patients, demo)), service.process)
        seconds, gigabytes, model = with_peak(partial(service.train, _combined(service) or {}), service.process)
        is_met = seconds < _MOST_SECONDS and gigabytes < _MOST_GIGABYTES
        target = f"{_MOST_SECONDS} s, {_MOST_GIGABYTES} GB"
        yield ["Training", seconds, gigabytes, _coverage(service, model), target, verdict(is_met)]
        service.call("DELETE", model)


def million(folder: Path, cache: Path, share: float) -> Iterator[list[Any]]:
    n_patients = round(100_000 * share) * _N_PARTS
    files = in_parts(cache / f"visits-{n_patients}", n_patients, visits)
    with ExitStack() as stack:
        settings = NO_REPORTS | {
            "PHENOSERVE_DATABASE_URL": stack.enter_context(Postgres()).new_database(),
            "PHENOSERVE_BROKER_URL": stack.enter_context(Redis()).url,
        }
        service = stack.enter_context(serving(folder, "--no-worker", **settings))
        commands = service.process, *(stack.enter_context(launched(folder, ["worker"], settings)) for _ in range(2))
        yield from store(service, files, *commands)
        dataset = _combined(service) or {}

        seconds, gigabytes, model = with_peak(partial(service.train, dataset, n_subtypes=N_SUBTYPES), *commands)
        members = service.members(model)
        score = adjusted_rand_score(members["patient_id"].cast(int) % N_SUBTYPES, members["subtype"].fill_null(-1))
        result = f"{_coverage(service, model)}; adjusted Rand index {score:.3f}"
        yield ["Training", seconds, gigabytes, result, "everybody is a member", verdict(len(members) == n_patients)]

        job = service.submit(dataset, kind="assign", model_id=model.rpartition("/")[2])
        seconds, gigabytes, _ = with_peak(partial(service.ended, job, "succeeded"), *commands)
        n_shared = service.log().count("(part) started")
        result = f"{n_shared} parts were done by the other worker"
        yield ["Assigning", seconds, gigabytes, result, "both workers take part", verdict(n_shared > 0)]

        download = partial(service.get, f"{job}/result", headers={"Accept": PARQUET})
        seconds, gigabytes, answer = with_peak(download, *commands)
        assigned = pl.read_parquet(answer.raise_for_status().content, columns=["patient_id", "subtype"])
        is_same = assigned.sort("patient_id").equals(members.drop("confidence"))
        yield ["Its result as Parquet", seconds, gigabytes, f"{len(assigned):,} rows", "the members", verdict(is_same)]
