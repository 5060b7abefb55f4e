"""Heavy requests are worked on in child processes, since a thread would share the GIL with every lookup.

The standard library's pool fails all its tasks when one process dies, and cannot stop a task that has begun.
"""

import asyncio
import logging
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import IO, Any, Literal, cast

from app import limits
from app.api.serving import offload_process
from app.api.serving.caches import Served
from app.api.serving.offload_process import DatabaseReference, ModelReference, Outcome, Task
from app.errors import CrashedError
from app.logs import request_id
from app.store.database import Database
from models.numerics.threads import Result

Lane = Literal["datasets", "lookups", "large"]

# Slow uploads must not hold up lookups. Parsed, a large body takes many times its size, so those go one at a time.
_LANE_WIDTHS: dict[Lane, int] = {"datasets": 2, "lookups": 2, "large": 1}
_NICENESS = 10  # single lookups come first
_IDLE_SECONDS = 60
_MOST_IDLE_BYTES = 600 * limits.MEGABYTE
_logger = logging.getLogger(__name__)


class _Child:
    def __init__(self) -> None:
        command = [sys.executable, "-P", "-c", f"from {offload_process.__name__} import main; main()"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if hasattr(os, "setpriority"):  # from here, so that it holds for the child's imports and the threads they start
            os.setpriority(os.PRIO_PROCESS, self.process.pid, os.nice(0) + _NICENESS)
        self._tasks, self._outcomes = cast(IO[bytes], self.process.stdin), cast(IO[bytes], self.process.stdout)

    def exchange(self, task: Task) -> Outcome:
        """Long byte strings go straight to and from the pipes, so this seldom holds the GIL."""
        try:
            offload_process.send(task, self._tasks)
            return cast(Outcome, pickle.load(self._outcomes))
        except (OSError, EOFError, pickle.UnpicklingError):
            self.process.kill()
            _logger.warning("A child process ended with status %d", self.process.wait())
            with suppress(BrokenPipeError):
                self._tasks.close()
            raise CrashedError("The process that worked on this request ended, perhaps for lack of memory") from None

    def stop(self) -> None:
        self.process.kill()
        asyncio.get_running_loop().run_in_executor(None, self.process.wait)


class Offloader:
    """A child starts when none is idle. One that has grown ends at once, and all but one end when left idle."""

    def __init__(self) -> None:
        self._lanes = {lane: asyncio.Semaphore(width) for lane, width in _LANE_WIDTHS.items()}
        # The allocator keeps a reply's memory for the thread that received it, so only these few threads do.
        self._threads = {lane: ThreadPoolExecutor(width) for lane, width in _LANE_WIDTHS.items()}
        self._idle: dict[_Child, asyncio.TimerHandle] = {}

    async def run(self, lane: Lane, work: Callable[..., Result], *arguments: Any) -> Result:
        """`work` is a module's own function. The child opens any database or model among the arguments for itself."""
        task = Task(work, tuple(map(_portable, arguments)), request_id.get())
        loop = asyncio.get_running_loop()
        async with self._lanes[lane]:
            child = self._take_idle() or await asyncio.to_thread(_Child)
            try:
                outcome = await loop.run_in_executor(self._threads[lane], copy_context().run, child.exchange, task)
            except BaseException:  # also when the server stops waiting for this request
                child.stop()
                raise
            if outcome.resident_bytes > _MOST_IDLE_BYTES:
                child.stop()
            else:
                self._idle[child] = loop.call_later(_IDLE_SECONDS, self._retire, child)
        return cast(Result, outcome.unwrap())

    def close(self) -> None:
        while child := self._take_idle():
            child.stop()

    def _take_idle(self) -> _Child | None:
        while self._idle:
            child, timer = self._idle.popitem()  # the last used, whose models are loaded
            timer.cancel()
            if child.process.poll() is None:
                return child
        return None

    def _retire(self, child: _Child) -> None:
        if len(self._idle) > 1:
            del self._idle[child]
            child.stop()


def _portable(argument: Any) -> Any:
    if isinstance(argument, Served):
        return ModelReference.of(argument)
    return DatabaseReference.of(argument) if isinstance(argument, Database) else argument
