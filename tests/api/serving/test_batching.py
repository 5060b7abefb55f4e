"""Lookups that share a pass through the model."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.analysis.assignment import assign_one, assign_parsed
from app.api.serving import batching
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
