"""Reading and pruning the audit trail. A batch is stored as one row, and read as an entry for each of its patients."""

import heapq
import time
from collections.abc import Iterator
from itertools import islice
from operator import itemgetter
from typing import Any

from sqlalchemy import ColumnElement, delete, func, or_, select

from app.store.audit_batches import bucket_of, unpack
from app.store.database import Database
from app.store.rows import AuditBucket, AuditRow, first_id_at

Entry = dict[str, Any]

_POSITION_DIGITS = 6
_ROWS_AT_ONCE = 1000
_MOST_SOUGHT_IN_SQL = 100
_PRUNED_PATIENTS = 100_000  # in one transaction, which lookups may have to wait for


def entry_id(request_entry_id: str, position: int) -> str:
    """The entries of one request differ in their last digits, so a cursor can point into a batch."""
    return f"{request_entry_id[:-_POSITION_DIGITS]}{position:0{_POSITION_DIGITS}x}"


def page(
    db: Database, limit: int, cursor: str | None, hashes: set[str] | None = None
) -> tuple[list[Entry], str | None]:
    """Newest first, with the cursor of the next page. With `hashes`, only the entries about those patients."""
    older = [AuditRow.id < cursor] if cursor else []
    if hashes is None:
        entries = _entries(db, *older)
    else:
        in_buckets = AuditRow.id.in_(select(AuditBucket.entry_id).where(_may_hold(db, hashes)))
        singles = _entries(db, *older, AuditRow.patient_hash.in_(hashes))
        entries = heapq.merge(
            singles, _entries(db, *older, in_buckets, among=hashes), key=itemgetter("id"), reverse=True
        )
    found = list(islice((entry for entry in entries if cursor is None or entry["id"] < cursor), limit + 1))
    return found[:limit], found[limit - 1]["id"] if len(found) > limit else None


def between(db: Database, since: float, until: float) -> Iterator[Entry]:
    """Oldest first, from `since` up to but without `until`."""
    return _entries(db, AuditRow.id >= first_id_at(since), AuditRow.id < first_id_at(until), newest_first=False)


def recent_answers(db: Database, model_id: str, most: int) -> list[tuple[int | None, str]]:
    """The subtype and flags of a model's latest lookups, without those of stored datasets."""
    entries = _entries(db, AuditRow.model_id == model_id, AuditRow.flags.is_not(None))
    return list(islice(((one["subtype"], one["flags"]) for one in entries if one["flags"] is not None), most))


def prune(db: Database, days: float) -> int:
    """Deletes some of the entries that are older, in every project, and says how many."""
    old = AuditRow.id < first_id_at(time.time() - days * 86400)
    ids, n_entries = [], 0
    with db.transaction() as session:
        oldest = select(AuditRow.id, AuditRow.batch_size).where(old).order_by(AuditRow.id).limit(_ROWS_AT_ONCE)
        for id_, batch_size in session.execute(oldest).all():
            if n_entries < _PRUNED_PATIENTS:
                ids.append(id_)
                n_entries += batch_size or 1
        if ids:
            session.execute(delete(AuditRow).where(AuditRow.id.in_(ids)))
            session.execute(delete(AuditBucket).where(AuditBucket.entry_id.in_(ids)))
    return n_entries


def _may_hold(db: Database, hashes: set[str]) -> ColumnElement[bool]:
    """The database itself looks inside the buckets, unless that would take too long a statement."""
    if len(hashes) > _MOST_SOUGHT_IN_SQL:
        return AuditBucket.bucket.in_({bucket_of(one) for one in hashes})
    find = func.instr if db.embedded else func.pg_catalog.position
    return or_(
        *(
            (AuditBucket.bucket == bucket_of(one)) & (find(AuditBucket.patients, bytes.fromhex(one)) > 0)
            for one in hashes
        )
    )


def _entries(
    db: Database, *where: ColumnElement[bool], newest_first: bool = True, among: set[str] | None = None
) -> Iterator[Entry]:
    for row in _rows(db, *where, newest_first=newest_first):
        if row.batch_size is None:
            yield vars(row)
            continue
        buckets = select(AuditBucket.patients).where(AuditBucket.entry_id == row.id)
        packed = db.all(buckets.where(_may_hold(db, among)) if among else buckets)
        for patient in unpack(packed, row.flags, newest_first, among):
            yield vars(row) | patient._asdict() | {"id": entry_id(row.id, patient.position)}


def _rows(db: Database, *where: ColumnElement[bool], newest_first: bool) -> Iterator[AuditRow]:
    """In short transactions, since a long one would keep SQLite from emptying its log."""
    query = select(AuditRow).where(*where).order_by(AuditRow.id.desc() if newest_first else AuditRow.id)
    rest = query
    while rows := db.all(rest.limit(_ROWS_AT_ONCE)):
        yield from rows
        if len(rows) < _ROWS_AT_ONCE:
            return
        rest = query.where(AuditRow.id < rows[-1].id if newest_first else AuditRow.id > rows[-1].id)
