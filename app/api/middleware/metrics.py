"""Prometheus metrics. Labels come from fixed sets, never from what users send."""

import os
from collections.abc import Iterator
from functools import cache
from typing import Any

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from app.store import jobs
from app.store.database import Database

_REQUESTS = Counter("phenoserve_requests", "Requests, by route and status.", ["route", "status"])
_SECONDS = Histogram(
    "phenoserve_request_seconds", "Time to answer.", ["route"], buckets=(0.001, 0.003, 0.01, 0.03, 0.1, 0.5, 2, 10, 60)
)


def record_request(route: str, status: int, seconds: float) -> None:
    requests, durations = _series(route, status)
    requests.inc()
    durations.observe(seconds)


@cache
def _series(route: str, status: int) -> tuple[Any, Any]:
    return _REQUESTS.labels(route, status), _SECONDS.labels(route)


class _Jobs(Collector):
    def __init__(self, db: Database) -> None:
        self._db = db

    def collect(self) -> Iterator[GaugeMetricFamily]:
        counts = GaugeMetricFamily("phenoserve_jobs", "Jobs, by kind and status.", labels=["kind", "status"])
        waits = GaugeMetricFamily("phenoserve_oldest_queued_seconds", "The oldest waiting job's age.", labels=["kind"])
        for kind, status, count, oldest_seconds in jobs.census(self._db):
            counts.add_metric([kind, status], count)
            if status == "queued":
                waits.add_metric([kind], oldest_seconds)
        yield from (counts, waits)


def exposition(db: Database) -> bytes:
    """Requests are those of all this server's processes. Jobs are those of the whole database."""
    registry = CollectorRegistry()
    registry.register(_Jobs(db))
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        return generate_latest(registry)
    return generate_latest(registry) + generate_latest(REGISTRY)
