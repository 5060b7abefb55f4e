"""What lookups share: a pass through the model, and the database's answers."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.analysis.assignment import assign_one, assign_parsed
from app.api.serving import batching, caches
from tests.support.samples import CLINIC_OPTIONS, clinic_patients, fit, read

PATIENTS = clinic_patients()


@pytest.fixture(scope="module")
def pipeline():
    return fit(read(PATIENTS, **CLINIC_OPTIONS), method="tlstm", n_subtypes=3).pipeline


def test_lookups_at_once_get_their_own_answers_and_audit_rows(service, model):
    def ask(patient):
        answer = service.post(f"{model}/assign", json=patient)
        return answer.status_code, answer.json()

    sent = [patient | {"id": f"at once {number}"} for number, patient in enumerate(PATIENTS)]
    sent[::9] = [{"record": {"age": "old"}}] * len(sent[::9])
    with ThreadPoolExecutor(16) as pool:
        together = list(pool.map(ask, sent))
    assert together == list(map(ask, sent))
    assert [status for status, _ in together[:2]] == [422, 200]
    entries = service.call("POST", "/v1/audit/search", {"patient_ids": ["at once 1"]})["entries"]
    assert [entry["subtype"] for entry in entries] == [together[1][1]["subtype"]] * 2


def test_a_lookup_that_fails_or_leaves_does_not_touch_its_batch(pipeline, monkeypatch):
    sizes = []

    def failing_for_one(pipeline, model_id, patients):
        sizes.append(len(patients))
        if any(patient.id == "p002" for patient in patients):
            raise ArithmeticError
        return assign_parsed(pipeline, model_id, patients)

    async def ask():
        shared = batching.MicroBatcher(pipeline, "m")
        waiting = [shared.assign(pipeline.reader.parse_sent(patient)) for patient in PATIENTS[:5]]
        waiting[0].cancel()
        return await asyncio.gather(*waiting[1:], return_exceptions=True)

    monkeypatch.setattr(batching, "assign_parsed", failing_for_one)
    answers = asyncio.run(ask())
    assert sizes[0] == 4
    assert isinstance(answers.pop(1), ArithmeticError)
    assert answers == [assign_one(pipeline, "m", PATIENTS[number]) for number in (1, 3, 4)]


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
