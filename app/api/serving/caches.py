"""What an API process remembers: the database's answers of a moment ago, and models that are ready to answer."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Hashable
from functools import lru_cache
from time import monotonic
from typing import Any, Generic, NamedTuple, TypeVar

from starlette.concurrency import run_in_threadpool

from app.analysis.assignment import assign_one
from app.analysis.pipeline import Pipeline
from app.api.serving.batching import MicroBatcher
from app.ehr.translation import Translator
from app.store import code_maps, models, reports
from app.store.database import Database
from app.store.rows import ModelRow

# An answer is trusted this long. Whoever changes one waits as long, so then every process knows.
FRESH_SECONDS = 0.25

_MOST_MODELS = 16

Cached = TypeVar("Cached")


class TtlCache(Generic[Cached]):
    """Requests that need the same answer share one query. A failure, or None, is not remembered."""

    def __init__(self, load: Callable[..., Coroutine[Any, Any, Cached]]) -> None:
        self._load = load
        self._entries: dict[Hashable, tuple[float, asyncio.Task[Cached]]] = {}  # oldest first

    async def get(self, *key: Hashable) -> Cached:
        now = monotonic()
        while self._entries and now - self._entries[oldest := next(iter(self._entries))][0] >= FRESH_SECONDS:
            del self._entries[oldest]
        entry = self._entries.get(key)
        if entry is None or _is_miss(entry[1]):
            self._entries.pop(key, None)
            entry = self._entries[key] = now, asyncio.create_task(self._load(*key))
        return await asyncio.shield(entry[1])


def _is_miss(query: asyncio.Task[Any]) -> bool:
    return query.done() and (query.cancelled() or query.exception() is not None or query.result() is None)


class Served(NamedTuple):
    db: Database
    id: str
    code_map_id: str | None
    pipeline: Pipeline
    names: dict[int, str]
    translator: Translator
    published: bool
    batcher: MicroBatcher


class ModelCache:
    """Names are a project's own, so they go by its database. The bound on loaded models is the process's."""

    def __init__(self) -> None:
        self._names = TtlCache(self._find)
        self._loads: OrderedDict[tuple[str, str | None], asyncio.Future[Pipeline]] = OrderedDict()
        self._translator = lru_cache(_MOST_MODELS)(new_translator)

    async def get(self, db: Database, model: str, code_map_id: str | None = None) -> Served:
        return await self._names.get(db, model, code_map_id)

    async def _find(self, db: Database, model: str, code_map_id: str | None) -> Served:
        row, alias = await run_in_threadpool(models.resolve, db, model)
        pipeline = await self._loaded(db, row)
        map_id = code_map_id or (alias.code_map_id if alias else None)
        translator = await run_in_threadpool(self._translator, db, pipeline, map_id)
        names = {subtype["subtype"]: subtype["name"] for subtype in row.subtypes}
        published = bool(alias and alias.cds_hooks)
        return Served(db, row.id, map_id, pipeline, names, translator, published, MicroBatcher(pipeline, row.id))

    async def _loaded(self, db: Database, row: ModelRow) -> Pipeline:
        """Requests that arrive during a load share it. A model is loaded once more when its verdict comes."""
        key = row.id, await run_in_threadpool(reports.verdict, db, row)
        if key[1]:
            self._loads.pop((row.id, None), None)
        load = self._loads.pop(key, None) or asyncio.ensure_future(run_in_threadpool(self._load, db, row))
        self._loads[key] = load
        if len(self._loads) > _MOST_MODELS:
            self._loads.popitem(last=False)
        try:
            return await asyncio.shield(load)
        except Exception:
            self._loads.pop(key, None)
            raise

    def _load(self, db: Database, row: ModelRow) -> Pipeline:
        pipeline = models.load(db, row)
        if pipeline.model.subtypes:
            assign_one(pipeline, row.id, {})  # what a first lookup sets up happens here, and not on the event loop
        return pipeline


def new_translator(db: Database, pipeline: Pipeline, code_map_id: str | None) -> Translator:
    return Translator(pipeline, code_maps.load_inputs(db, code_map_id))
