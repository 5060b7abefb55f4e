"""The audit trail reads the same however its entries are stored, and no answer leaves whose entry could be lost."""

import asyncio
import hmac
import random
import time
from contextlib import contextmanager
from datetime import UTC, datetime

import httpx
import pytest
from sqlalchemy import event, func, select
from sqlalchemy.exc import OperationalError
from starlette.responses import Response

from app.api.middleware.auth import Caller
from app.api.middleware.telemetry import TelemetryMiddleware
from app.store import audit, audit_entries
from app.store.audit import Answer, AuditTrail
from app.store.rows import AuditBucket, AuditRow
from worker.sweeper import clean_up

DAY = 86400


@pytest.fixture
def trail(db):
    return AuditTrail(db, "key")


def request_at(moment, project="test"):
    fields = {"actor": "key", "address": None, "request_id": "", "action": "assign", "resource": None}
    return fields | {"created_at": moment, "project": project, "status": 200, "model_id": "model"}


def hashed(patient_id):
    return patient_id and hmac.new(b"key", f"test {patient_id}".encode(), "sha256").hexdigest()


def told(entries):
    return [(one["created_at"], one["patient_hash"], one["subtype"], one["flags"]) for one in entries]


def every_page(db, limit, hashes=None):
    entries, cursor = audit_entries.page(db, limit, None, hashes)
    while cursor:
        more, cursor = audit_entries.page(db, limit, cursor, hashes)
        entries += more
    return entries


def test_batches_and_single_entries_read_as_one_list(db, trail):
    rng, expected = random.Random(0), []
    ids, flag_sets = [None, *(f"p{number}" for number in range(150))], [None, [], ["sparse"], ["sparse", "ambiguous"]]
    for moment in range(1, 13):
        answers = [
            Answer(rng.choice(ids), rng.choice([None, 0, 7]), rng.choice(flag_sets))
            for _ in range(rng.choice([1, 3, 90]))
        ]
        for project in ("test", "other"):
            rng.choice([trail.add, trail.store_batch])(request_at(moment, project), answers)
        expected += [(moment, hashed(id_), subtype, flags and " ".join(flags)) for id_, subtype, flags in answers]
    expected = [(*one[:3], "" if one[3] == [] else one[3]) for one in expected]
    trail.flush()
    assert told(every_page(db, 37)) == expected[::-1]
    assert told(audit_entries.between(db, 3, 9)) == [one for one in expected if 3 <= one[0] < 9]
    assert (
        audit_entries.recent_answers(db, "model", 100)
        == [one[2:] for one in expected[::-1] if one[3] is not None][:100]
    )
    for wanted in (ids[1:9], ids[1:]):
        hashes = set(map(hashed, wanted))
        assert told(every_page(db, len(wanted), hashes)) == [one for one in expected[::-1] if one[1] in hashes]


def test_a_period_that_starts_at_an_entrys_shown_time_holds_it(db, trail):
    moments = [1.8e9 + number + random.Random(number).random() for number in range(100)]
    for moment in moments:
        trail.add(request_at(moment), [])
    trail.flush()
    for moment in moments:
        shown = datetime.fromtimestamp(moment, UTC).timestamp()
        assert [one["created_at"] for one in audit_entries.between(db, shown, shown + 1e-6)] == [moment]


def test_the_largest_batch_takes_40_bytes_a_patient_and_each_is_found(db, trail):
    trail.store_batch(request_at(1), [Answer(f"p{number}", number % 5, []) for number in range(100_000)])
    assert db.all(select(func.count()).select_from(AuditRow)) == [1]
    assert db.all(select(func.sum(func.length(AuditBucket.patients)))) == [40 * 100_000]
    assert told(every_page(db, 10, {hashed("p77773"), hashed("nobody")})) == [(1, hashed("p77773"), 3, "")]


def test_entries_are_kept_until_they_are_older_than_the_setting(db, trail):
    now = time.time()
    for age in (31, 29):
        trail.add(request_at(now - age * DAY), [Answer("single")])
        trail.store_batch(request_at(now - age * DAY), [Answer("in a batch")])
    clean_up(db, None)
    assert len(every_page(db, 10)) == 4
    clean_up(db, 30)
    assert [one["created_at"] for one in every_page(db, 10)] == [now - 29 * DAY] * 2
    assert db.all(select(func.count()).select_from(AuditBucket)) == [1]


async def answering(scope, receive, send):
    """For as many patients as the path says."""
    scope["state"]["caller"] = Caller("key", "test", "lookup")
    if size := int(scope["path"][1:]):
        scope["state"]["answers"] = [Answer(f"p{number}", 0, []) for number in range(size)]
    await Response("patients' data")(scope, receive, send)


async def ask(trail, size):
    transport = httpx.ASGITransport(TelemetryMiddleware(answering, trail))
    async with httpx.AsyncClient(transport=transport, base_url="http://test") as client:
        return await client.post(f"/{size}")


@contextmanager
def refusing_writes(db):
    def refuse(connection):
        connection.connection.rollback()
        raise OperationalError("commit", None, OSError("full"))

    event.listen(db.engine, "commit", refuse)
    try:
        yield
    finally:
        event.remove(db.engine, "commit", refuse)


def test_a_batch_is_stored_before_it_is_answered_or_is_not_answered(db, trail):
    assert (asyncio.run(ask(trail, 500)).status_code, len(every_page(db, 1000))) == (200, 500)
    with refusing_writes(db):
        refused = asyncio.run(ask(trail, 500))
    assert (refused.status_code, "patients' data" in refused.text) == (503, False)
    trail.flush()
    assert [one["status"] for one in every_page(db, 1000)] == [503] + [200] * 500


def test_a_lookup_waits_while_earlier_entries_are_overdue(trail, monkeypatch):
    async def ask_when_behind():
        waiting = asyncio.create_task(ask(trail, 1))
        assert (await ask(trail, 0)).status_code == 200  # it tells of no patient
        await asyncio.sleep(0.1)
        assert not waiting.done()
        trail.flush()
        return await waiting

    assert asyncio.run(ask(trail, 1)).status_code == 200
    monkeypatch.setattr(audit, "LOSABLE_SECONDS", 0)
    assert asyncio.run(ask_when_behind()).status_code == 200


def test_lookups_are_refused_while_entries_cannot_be_written_and_none_is_dropped(db, trail, monkeypatch):
    monkeypatch.setattr(audit, "LOSABLE_SECONDS", 0)
    with refusing_writes(db):
        statuses = [asyncio.run(ask(trail, 1)).status_code]
        trail.close()
        statuses += [asyncio.run(ask(trail, size)).status_code for size in (1, 0)]
    trail.close()
    statuses.append(asyncio.run(ask(trail, 1)).status_code)
    trail.close()
    assert statuses == [200, 503, 200, 200] == [one["status"] for one in every_page(db, 10)][::-1]
