"""Models that are loaded and ready to answer."""

import asyncio
import time
from collections import OrderedDict
from functools import lru_cache
from typing import NamedTuple

from starlette.concurrency import run_in_threadpool

from app.analysis.assignment import assign_one
from app.analysis.pipeline import Pipeline
from app.ehr.translation import Translator
from app.store import code_maps, models
from app.store.database import Database
from app.store.rows import ModelRow

# A name's meaning is trusted this long. Whoever changes one waits as long, so then every process knows.
FRESH_SECONDS = 0.25

_MOST_MODELS = 16


class Served(NamedTuple):
    id: str
    pipeline: Pipeline
    names: dict[int, str]
    translator: Translator
    published: bool


class ModelCache:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._names: dict[tuple[str, str | None], tuple[float, Served]] = {}
        self._loads: OrderedDict[str, asyncio.Future[Pipeline]] = OrderedDict()
        self._translator = lru_cache(_MOST_MODELS)(_new_translator)

    def for_project(self, db: Database) -> "ModelCache":
        """Names are a project's own. The bound on loaded models is the process's."""
        cache = ModelCache(db)
        cache._loads, cache._translator = self._loads, self._translator
        return cache

    async def get(self, model: str, code_map_id: str | None = None) -> Served:
        asked_at = time.monotonic()
        if (known := self._names.get((model, code_map_id))) and asked_at - known[0] < FRESH_SECONDS:
            return known[1]
        row, alias = await run_in_threadpool(models.resolve, self._db, model)
        pipeline, map_id = await self._loaded(row), code_map_id or (alias.code_map_id if alias else None)
        translator = await run_in_threadpool(self._translator, self._db, pipeline, map_id)
        names = {subtype["subtype"]: subtype["name"] for subtype in row.subtypes}
        served = Served(row.id, pipeline, names, translator, published=bool(alias and alias.cds_hooks))
        self._names = {name: old for name, old in self._names.items() if asked_at - old[0] < FRESH_SECONDS}
        self._names[model, code_map_id] = asked_at, served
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


def _new_translator(db: Database, pipeline: Pipeline, code_map_id: str | None) -> Translator:
    return Translator(pipeline, code_maps.load_inputs(db, code_map_id))
