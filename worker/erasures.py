"""Taking up an erasure that could not finish in its request."""

import logging

from app.store import erasure
from app.store.database import Database
from app.store.rows import ErasureRow

_logger = logging.getLogger(__name__)


def resume(db: Database, erasure_id: str) -> None:
    row = db.get(ErasureRow, erasure_id)
    if row.status == "pending":
        _logger.info("Erasure %s is %s", row.id, erasure.resume(db.for_project(row.project), row).status)
