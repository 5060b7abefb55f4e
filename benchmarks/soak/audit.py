"""Which answers about patients never reached the audit trail."""

from bisect import bisect
from collections import defaultdict
from typing import NamedTuple

from sqlalchemy import func, select

from app.store.database import Database
from app.store.rows import AuditRow


class Answered(NamedTuple):
    request_id: str
    n_patients: int
    sent_at: float
    received_at: float
    by_doomed: bool


def without_entries(db: Database, answered: list[Answered]) -> list[Answered]:
    sizes = select(AuditRow.request_id, func.sum(func.coalesce(AuditRow.batch_size, 1))).group_by(AuditRow.request_id)
    with db.transaction() as session:
        stored = dict(session.execute(sizes).all())
    return [one for one in answered if stored.get(one.request_id, 0) < one.n_patients]


def longest_stretch(lost: list[Answered], killed_at: list[float]) -> float:
    """The seconds between the first and the last answer that one kill lost, without their time on the way."""
    by_kill = defaultdict(list)
    for one in lost:
        by_kill[bisect(killed_at, one.sent_at)].append(one)
    stretches = [max(one.sent_at for one in own) - min(one.received_at for one in own) for own in by_kill.values()]
    return max([0.0, *stretches])
