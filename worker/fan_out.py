"""Spreading a job's parts over all workers. Its own worker takes parts too, so one worker is enough."""

import time
from collections.abc import Callable, Iterable, Iterator

from app.analysis.training import Announce
from app.errors import UserError
from app.store import chunks, jobs, leases
from app.store.database import Database
from app.store.rows import JobRow
from models.encoder import Progress, part_of
from worker.context import Heartbeat, JobContext

_WAIT_SECONDS = 0.1

# A part's result depends on its number alone, so it does not matter who computes it.
Compute = Callable[[int, Progress], bytes]


def fan_out(context: JobContext, job: JobRow, size: int, compute: Compute, progress: Progress) -> list[bytes]:
    return list(fan_out_lazily(context, job, size, compute, progress))


def fan_out_lazily(
    context: JobContext, job: JobRow, size: int, compute: Compute, progress: Progress
) -> Iterator[bytes]:
    """It returns once all parts are done. Each result is then read as it is asked for."""
    if size == 1:
        return iter([compute(0, progress)])
    db = context.db
    with leases.holding(db, job) as session:
        jobs.add_parts(db, session, job, size)
    # The others start from the end, and this worker from the beginning.
    for part in reversed(jobs.parts_of(db, job)[1:]):
        if part.status == "queued" and not context.broker.send(part):
            break
    while True:
        every = jobs.parts_of(db, job)
        if len(every) < size:
            raise leases.LeaseLostError
        if failed := next((part for part in every if part.status == "failed"), None):
            raise UserError(failed.error)
        done = sum(part.status == "succeeded" for part in every)
        if done == size:
            return (chunks.read(db, part, "result") for part in every)
        progress(done / size)
        waiting = next((part for part in every if part.status == "queued"), None)
        if waiting and (claimed := leases.claim(db, waiting.id, context.settings.lease_seconds)):
            _compute_here(context, job, claimed, compute, part_of(progress, done, size))
        elif not waiting:
            time.sleep(_WAIT_SECONDS)


def compute_part(context: JobContext, part: JobRow, compute: Compute, announce: Announce) -> None:
    publish(context.db, part, compute(part.request["number"], lambda share: announce("computing", share)))


def publish(db: Database, job: JobRow, result: bytes) -> None:
    publish_files(db, job, [result])


def publish_files(db: Database, job: JobRow, files: Iterable[bytes]) -> None:
    with leases.new_folder(db, job) as folder:
        for number, content in enumerate(files):
            chunks.write(db, folder, jobs.result_name(number), content)
        with leases.succeeding(db, job, folder=folder) as session:
            chunks.adopt(session, folder)


def _compute_here(context: JobContext, job: JobRow, part: JobRow, compute: Compute, progress: Progress) -> None:
    try:
        with Heartbeat(context, part, job):
            compute_part(context, part, compute, lambda _, share: progress(share))
    except leases.LeaseLostError:
        pass  # if the whole job is lost too, its next progress report says so
    except (SystemExit, KeyboardInterrupt):
        leases.hand_back(context.db, part)
        raise
