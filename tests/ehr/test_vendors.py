"""One patient gets one answer, however a vendor codes the record."""

from dataclasses import replace

import pytest

from app.analysis.pipeline import Pipeline
from app.ehr.input_map import InputMap, read_map
from app.ehr.translation import Translator
from app.errors import InputError
from app.ingest.dataset import read_dataset
from app.ingest.options import DatasetOptions
from app.ingest.schema.export import to_patients
from app.ingest.standards.fhir.bundles import read_bundle
from app.ingest.values.units import UnitColumns
from models.data.table import Column
from tests.ehr.fhir import ICD10CM, LOINC, RXNORM, SNOMED, bundle, codings, diagnosis, drug, person, result
from tests.ehr.test_translation import as_read
from tests.support.samples import as_file, fit, patients_in, read

MAP = """system,code,column,answer,value,resource
icd10cm,E11.9,diabetes,,,Condition
rxnorm,1191,aspirin,,,MedicationRequest
rxnorm,1191,allergic,,,AllergyIntolerance
loinc,59408-5,oxygen,,,
loinc,8867-4,pulse,,,
loinc,9279-1,breaths,,,
loinc,72166-2,smoker,LA18976-3,yes,
"""
PULSE = result("p", 0, "8867-4", 80)
DIABETES = diagnosis("p", 0, "") | {"code": codings((SNOMED, "44054006"), (ICD10CM, "E11.9"))}
ALLERGY = {"resourceType": "AllergyIntolerance", "code": codings((RXNORM, "1191")), "recordedDate": "2020-01-01"}
ALLERGY |= {"patient": {"reference": "Patient/p"}}


def vital(value, *codes, patient="p"):
    return result(patient, 0, "", value) | {"code": codings(*((LOINC, code) for code in codes))}


@pytest.fixture(scope="module")
def table():
    rows = (f"{i % 2},{i % 3 % 2},{i % 5 % 2},{i % 7 % 2},{90.5 + i / 4},{60.5 + i},{10.5 + i}\n" for i in range(30))
    dataset = read("diabetes,aspirin,allergic,smoker,oxygen,pulse,breaths\n" + "".join(rows))
    return Translator(fit(dataset, floor=1, method="glrm", n_subtypes=2).pipeline, read_map([as_file(MAP)]))


SMOKES = result("p", 0, "72166-2", "") | {"valueCodeableConcept": codings((LOINC, "LA1"), (LOINC, "LA18976-3"))}


@pytest.mark.parametrize(
    ("resources", "expected"),
    [
        ([DIABETES], {"diabetes": True}),
        ([vital(97, "2708-6", "59408-5")], {"oxygen": 97}),
        ([vital(80, "8716-3", "8867-4"), vital(16, "8716-3", "9279-1")], {"pulse": 80, "breaths": 16}),
        ([SMOKES], {"smoker": True}),
        ([ALLERGY], {"allergic": True}),
        ([drug("p", "1191", intent="plan", reportedBoolean=True)], {"aspirin": True}),
        ([drug("p", "1191", intent="plan")], {}),
        ([drug("p", "5640")], {}),
    ],
)
def test_a_rule_matches_any_coding_in_its_kind_of_resource(table, resources, expected):
    patient, flags = as_read(table, PULSE, *resources)
    assert patient["record"] == {"pulse": 80, "diabetes": False, "aspirin": False, "allergic": False} | expected
    assert not flags


@pytest.mark.parametrize(
    ("unread", "column"),
    [
        (drug("p", None, medicationReference={"reference": "Medication/absent"}), "aspirin"),
        (drug("p", None, medicationCodeableConcept={"text": "a small white pill"}), "aspirin"),
        (drug("p", None), "aspirin"),
        (diagnosis("p", 0, "44054006"), "diabetes"),
    ],
)
def test_what_the_rules_cannot_read_is_unknown_and_flagged(table, unread, column):
    patient, flags = as_read(table, PULSE, unread)
    assert ({"diabetes", "aspirin", "allergic"} - patient["record"].keys(), flags) == ({column}, {"unread_records"})
    patient, flags = as_read(table, PULSE, unread, DIABETES, drug("p", "1191"))
    assert (patient["record"][column], flags) == (True, set())


@pytest.mark.parametrize(
    "entry",
    [
        {"resource": {"resourceType": "OperationOutcome", "issue": [{"severity": "error"}]}},
        {"response": {"status": "500 Internal Server Error"}},
    ],
)
def test_a_bundle_that_tells_of_a_failed_request_is_refused(entry):
    sent = bundle([PULSE])
    with pytest.raises(InputError, match="a request that failed"):
        read_bundle(sent | {"entry": [*sent["entry"], entry]})


@pytest.mark.parametrize("shared_code", ["8716-3", "1111-1"])
def test_an_upload_keeps_apart_the_results_that_share_a_grouping_code(shared_code):
    cohort, summary = read(
        bundle([vital(80.5, shared_code, "8867-4"), vital(16.5, shared_code, "9279-1"), vital(3.5, shared_code)])
    )
    assert next(to_patients(cohort))["visits"][0]["values"] == {"loinc:8867-4": 80.5, "loinc:9279-1": 16.5}
    assert summary.dropped == {"event with only the code of a group or panel": 1}


def test_results_with_one_code_and_a_vendors_own_stay_one_column():
    both = [PULSE | {"code": codings((LOINC, "8867-4"), ("urn:oid:1.2", code))} for code in "ab"]
    assert patients_in(bundle(both))[0]["visits"][0]["values"] == {"loinc:8867-4": 80}


def test_an_upload_names_a_concept_by_the_systems_that_the_user_prefers():
    assert patients_in(bundle([DIABETES, ALLERGY]))[0]["visits"][0]["codes"] == [
        "allergy:rxnorm|1191",
        "snomed:44054006",
    ]
    assert patients_in(bundle([DIABETES]), code_systems=[ICD10CM])[0]["visits"][0]["codes"] == ["icd10cm:E119"]


@pytest.fixture(scope="module")
def native():
    """Trained on one coding of each concept, a grouping code among them, as a stored model may be."""
    facts = ["icd10cm:E119,", "rxnorm:1191,", "loinc:59408-5,9{}.5", "loinc:8716-3,4{}.5"]
    rows = (f"{i},2020-01-01,{fact.format(i % 10)}\n" for i in range(30) for fact in facts[i % 2 :])
    return fit(read("id,time,code,value\n" + "".join(rows)), method="glrm", n_subtypes=2).pipeline


def test_a_models_column_matches_any_coding(native):
    resources = [DIABETES, vital(97, "2708-6", "59408-5"), vital(80, "8716-3", "8867-4")]
    expected = [{"time": "2020-01-01", "values": {"loinc:59408-5": 97, "loinc:8716-3": 80}, "codes": ["icd10cm:E119"]}]
    patient, flags = as_read(Translator(native, InputMap()), *resources)
    assert (patient["visits"], flags) == (expected, set())
    files = [as_file(bundle([person("p"), *resources]))]
    cohort, _ = read_dataset(files, DatasetOptions(), native.options_for_new_files())
    assert next(to_patients(cohort))["visits"] == expected


def test_an_allergy_is_no_prescription_unless_the_training_data_pooled_them(native):
    assert as_read(Translator(native, InputMap()), DIABETES, ALLERGY)[0]["visits"][0]["codes"] == ["icd10cm:E119"]
    conventions = replace(native.schema.conventions, allergies_apart=False)
    stored = Pipeline(native.model, native.schema.model_copy(update={"conventions": conventions}))
    assert as_read(Translator(stored, InputMap()), ALLERGY)[0]["visits"][0]["codes"] == ["rxnorm:1191"]


def test_a_model_of_codes_flags_a_drug_that_it_could_not_read(native):
    absent = drug("p", None, medicationReference={"reference": "Medication/absent"})
    assert as_read(Translator(native, InputMap()), DIABETES, absent)[1] == {"unread_records"}


def test_a_malformed_resource_is_flagged_and_is_not_taken_for_a_no(table, native):
    as_text = PULSE | {"id": "text", "valueQuantity": {"value": "72"}}
    assert "unread_records" in as_read(Translator(native, InputMap()), DIABETES, as_text)[1]
    patient, flags = as_read(table, PULSE, DIABETES | {"onsetDateTime": "25/03/2020"})
    assert "diabetes" not in patient["record"]
    assert flags == {"unread_records"}


def test_a_stored_model_keeps_apart_the_units_that_it_was_trained_with_apart():
    columns = UnitColumns(
        [Column("loinc:1", "real", unit="mg/d"), Column("loinc:1 [mg/(24.h)]", "real", unit="mg/(24.h)")]
    )
    assert [columns.find("loinc:1", unit).name for unit in ("mg/(24.h)", "g/d")] == ["loinc:1 [mg/(24.h)]", "loinc:1"]
