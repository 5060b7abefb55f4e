"""Models that are loaded and ready to answer."""

import asyncio
import time
from collections import OrderedDict
from typing import NamedTuple

from starlette.concurrency import run_in_threadpool

from app.analysis.assignment import assign_one
from app.analysis.pipeline import Pipeline
from app.store import models
from app.store.database import Database
from app.store.rows import ModelRow

# A name's meaning is trusted this long. Whoever changes one waits as long, so then every process knows.
FRESH_SECONDS = 0.25

_MOST_MODELS = 16


class Served(NamedTuple):
    id: str
    pipeline: Pipeline


class ModelCache:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._names: dict[str, tuple[float, Served]] = {}
        self._loads: OrderedDict[str, asyncio.Future[Pipeline]] = OrderedDict()

    async def get(self, model: str) -> Served:
        asked_at = time.monotonic()
        if (known := self._names.get(model)) and asked_at - known[0] < FRESH_SECONDS:
            return known[1]
        row = await run_in_threadpool(models.get, self._db, model)
        served = Served(row.id, await self._loaded(row))
        self._names = {name: old for name, old in self._names.items() if asked_at - old[0] < FRESH_SECONDS}
        self._names[model] = asked_at, served
        return served

    async def _loaded(self, row: ModelRow) -> Pipeline:
        """Requests that arrive during a load share it."""
        load = self._loads.pop(row.id, None) or asyncio.ensure_future(run_in_threadpool(self._load, row))
        self._loads[row.id] = load
        if len(self._loads) > _MOST_MODELS:
            self._loads.popitem(last=False)
        try:
            return await asyncio.shield(load)
        except Exception:
            self._loads.pop(row.id, None)
            raise

    def _load(self, row: ModelRow) -> Pipeline:
        pipeline = models.load(self._db, row)
        if pipeline.model.subtypes:
            assign_one(pipeline, row.id, {})  # loads the kernels here, and not on the event loop
        return pipeline
