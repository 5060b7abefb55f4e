"""Lookups that share the database's answers."""

import asyncio

from app.api.serving import caches


def test_an_answer_is_shared_until_it_is_stale_and_a_failure_is_not_kept(monkeypatch):
    clock, answers = [0.0], iter([KeyError(), None, "first", "second"])

    async def ask(_):
        await asyncio.sleep(0)
        if isinstance(answer := next(answers), Exception):
            raise answer
        return answer

    async def rounds():
        known, found = caches.TtlCache(ask), []
        for clock[0] in (0, 0, 0, 0.9 * caches.FRESH_SECONDS, caches.FRESH_SECONDS):
            found.append(set(await asyncio.gather(known.get("a"), known.get("a"), return_exceptions=True)))
        return found

    monkeypatch.setattr(caches, "monotonic", lambda: clock[0])
    (failure,), *later = asyncio.run(rounds())
    assert isinstance(failure, KeyError)
    assert later == [{None}, {"first"}, {"first"}, {"second"}]
