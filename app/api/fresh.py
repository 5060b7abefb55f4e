"""What the database said a moment ago."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from time import monotonic
from typing import Any, Generic, TypeVar

# An answer is trusted this long. Whoever changes one waits as long, so then every process knows.
FRESH_SECONDS = 0.25

Answer = TypeVar("Answer")


class Fresh(Generic[Answer]):
    """Requests that need the same answer share one query. A failure, or None, is not remembered."""

    def __init__(self, ask: Callable[..., Coroutine[Any, Any, Answer]]) -> None:
        self._ask = ask
        self._known: dict[Hashable, tuple[float, asyncio.Task[Answer]]] = {}  # oldest first

    async def get(self, *question: Hashable) -> Answer:
        now = monotonic()
        while self._known and now - self._known[oldest := next(iter(self._known))][0] >= FRESH_SECONDS:
            del self._known[oldest]
        known = self._known.get(question)
        if known is None or _came_to_nothing(known[1]):
            self._known.pop(question, None)
            known = self._known[question] = now, asyncio.create_task(self._ask(*question))
        return await asyncio.shield(known[1])


def _came_to_nothing(query: asyncio.Task[Any]) -> bool:
    return query.done() and (query.cancelled() or query.exception() is not None or query.result() is None)
