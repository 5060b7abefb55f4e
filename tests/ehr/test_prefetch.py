"""The same record from servers that each have their own rules."""

import asyncio

import pytest

from app.ehr.hooks import HookRequest
from app.ehr.input_map import read_map
from app.ehr.prefetch import gather_record
from app.ehr.translation import Translator
from app.errors import MissingDataError
from app.ingest.schema.export import to_patients
from app.ingest.standards.fhir.bundles import read_bundle
from tests.ehr.fhir import LOINC, RXNORM, bundle, concept, diagnosis, drug, fhir_server, person, result
from tests.support.samples import as_file, fit, read

MAP = """system,code,column,resource
loinc,1975-2,bili,
loinc,8480-6,systolic,
snomed,44054006,diabetes,Condition
rxnorm,1191,aspirin,MedicationRequest
rxnorm,6809,metformin,MedicationStatement
"""
PRESSURE = result("p", 0, "85354-9", 0) | {
    "valueQuantity": {},
    "component": [{"code": concept(LOINC, "8480-6"), "valueQuantity": {"value": 140}}],
}
RESOURCES = [
    person("p"),
    result("p", 0, "1975-2", 2.5) | {"id": "a", "category": [concept("", "laboratory")]},
    PRESSURE | {"id": "b", "category": [concept("", "vital-signs")]},
    diagnosis("p", 0, "44054006"),
    drug("p", None, medicationReference={"reference": "Medication/m"}),
    {"resourceType": "Medication", "id": "m", "code": concept(RXNORM, "1191")},
]
WHOLE = {"bili": 2.5, "systolic": 140, "diabetes": True, "aspirin": True, "metformin": False}


@pytest.fixture(scope="module")
def pipeline():
    rows = (f"{i / 7},{100.5 + i},{i % 2},{i % 3 % 2},{i % 5 % 2}\n" for i in range(60))
    return fit(read(",".join(WHOLE) + "\n" + "".join(rows)), method="glrm", n_subtypes=2).pipeline


def gather(pipeline, refusal=lambda kind, query: None, prefetch=None, trusted=True):
    """The record that the model gets, and the flags."""
    translator = Translator(pipeline, read_map([as_file(MAP)]))
    with fhir_server() as server:
        server.resources, server.refusal = RESOURCES, refusal
        call = {"hook": "patient-view", "hookInstance": "1", "context": {"userId": "u", "patientId": "p"}}
        call |= {"fhirServer": server.base, "fhirAuthorization": {"access_token": "access"}, "prefetch": prefetch or {}}
        record = asyncio.run(gather_record(HookRequest(**call), translator.sources, [server.base] * trusted))
    patient = translator.translate(read_bundle(bundle([]) | {"entry": record.entries}, record.lacking)).patient
    return next(to_patients(pipeline.reader.gather([patient]).cohort))["record"], patient.flags


def needs(*names):
    return lambda kind, query: 400 * (kind == "Observation" and query.keys().isdisjoint(names))


@pytest.mark.parametrize(
    "refusal",
    [
        needs("patient"),
        needs("code"),
        needs("category"),
        needs("code", "category"),
        lambda _, query: 400 * ("_include" in query),
    ],
    ids=["plain", "code", "category", "either", "no _include"],
)
def test_a_servers_rules_do_not_change_the_record(pipeline, refusal):
    assert gather(pipeline, refusal) == (WHOLE, set())


def test_a_busy_server_is_asked_again(pipeline):
    statuses = [429, 503]
    assert gather(pipeline, lambda *_: statuses.pop() if statuses else None) == (WHOLE, set())


@pytest.mark.parametrize(
    ("absent", "unknown"), [("MedicationStatement", {"metformin"}), ("Medication", {"aspirin", "metformin"})]
)
def test_what_a_server_lacks_is_unknown(pipeline, absent, unknown):
    """A drug whose Medication does not come could be either."""
    known = {name: value for name, value in WHOLE.items() if name not in unknown}
    assert gather(pipeline, lambda kind, _: 404 * (kind == absent)) == (known, {"unread_records"})


@pytest.mark.parametrize(
    ("failing", "status"), [("Observation", 404), ("Observation", 400), ("Condition", 403), ("Condition", 500)]
)
def test_a_failed_search_is_never_an_empty_one(pipeline, failing, status):
    with pytest.raises(MissingDataError):
        gather(pipeline, lambda kind, _: status * (kind == failing))


def test_a_prefetched_error_is_fetched_again_and_a_warning_is_not(pipeline):
    def prefetch(severity):
        outcome = {"resourceType": "OperationOutcome", "issue": [{"severity": severity}]}
        conditions = bundle([], "searchset", total=0, entry=[{"resource": outcome, "search": {"mode": "outcome"}}])
        return {"condition": conditions}

    assert gather(pipeline, prefetch=prefetch("error"))[0]["diabetes"] is True
    assert gather(pipeline, prefetch=prefetch("warning"))[0]["diabetes"] is False
    with pytest.raises(MissingDataError, match="condition"):
        gather(pipeline, prefetch=prefetch("fatal"), trusted=False)
