"""Claims a job, runs it, and sees that it ends in exactly one state."""

import logging
from collections.abc import Callable
from contextlib import suppress

from sqlalchemy.exc import InterfaceError, OperationalError

from app.analysis.training import Announce
from app.errors import UserError
from app.store import leases
from app.store.chunks import DraftLostError
from app.store.database import Database
from app.store.leases import LeaseLostError
from app.store.rows import JobRow
from models.errors import ModelError
from worker import datasets, models, outcomes, reports, results
from worker.context import Heartbeat, JobContext
from worker.fan_out import Compute, compute_part

_logger = logging.getLogger(__name__)

_SPLITS: dict[str, Callable[[Database, JobRow], tuple[int, Compute]]] = {
    "compare": results.split_comparison,
    "cross_validate": results.split_cross_validation,
    "assign": results.split_assignment,
    "report": reports.split_report,
}


def _compute_part(context: JobContext, part: JobRow, announce: Announce) -> None:
    parent = context.db.get(JobRow, part.parent_id or "")
    _, compute = _SPLITS[parent.kind](context.db, parent)
    compute_part(context, part, compute, announce)


_WORK: dict[str, Callable[[JobContext, JobRow, Announce], None]] = {
    "read": datasets.read,
    "train": models.train_and_publish,
    "compare": results.compare_cells,
    "cross_validate": results.cross_validate_ranks,
    "assign": results.assign_dataset,
    "report": reports.make_report,
    "validate": reports.validate_dataset,
    "sensitivity": reports.check_sensitivity,
    "outcomes": outcomes.model_outcomes,
    "part": _compute_part,
}


def run(context: JobContext, job_id: str) -> None:
    job = leases.claim(context.db, job_id, context.settings.lease_seconds)
    if job is None:
        return
    db = context.db.for_project(job.project)
    context = context._replace(db=db)
    _logger.info("Job %s (%s) started, attempt %d", job.id, job.kind, job.attempt)
    with suppress(LeaseLostError):
        try:
            with Heartbeat(context, job) as heartbeat:
                _WORK[job.kind](context, job, heartbeat.announce)
            _logger.info("Job %s succeeded", job.id)
        except LeaseLostError:
            _logger.info("Job %s was cancelled or taken over", job.id)
        except DraftLostError:
            _logger.info("Job %s lost what it was storing", job.id)
            leases.release(db, job)
        except (UserError, ModelError) as error:
            _logger.info("Job %s failed", job.id)
            leases.fail(db, job, str(error))
        except (OperationalError, InterfaceError):
            _logger.warning("Job %s lost the database; it is tried again when its lease ends", job.id)
        except MemoryError:
            leases.fail(db, job, "The worker ran out of memory")
        except Exception as error:
            _logger.exception("Job %s failed", job.id)
            leases.fail(db, job, f"An internal error ({type(error).__name__}); the worker's log has its place")
        except BaseException:  # the worker is being stopped between two heartbeats
            leases.hand_back(db, job)
            raise
