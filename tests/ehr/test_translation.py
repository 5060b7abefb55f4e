import gzip
import json

import pytest

from app.analysis.assignment import assign_parsed
from app.ehr.input_map import InputMap, read_map
from app.ehr.translation import Translator
from app.errors import InputError
from app.ingest.dataset import read_dataset
from app.ingest.formats.archives import File
from app.ingest.options import DatasetOptions
from app.ingest.schema.export import to_patients
from app.ingest.standards.fhir.bundles import read_bundle
from tests.ehr.fhir import bundle, diagnosis, person, result
from tests.support.samples import CLINIC_OPTIONS, as_file, clinic_patients, fit, read

MAP = """system,code,column,unit,factor,answer,value,resource
http://loinc.org,1975-2,bili,mg/dL,,,,
loinc,1975-2,BILI,umol/L,0.05,,,
loinc,1751-7,albumin,g/dL,,,,
loinc,44966-0,edema,,,255604002,slight,
snomed,31712002,K74.3,,,,,Condition
snomed,77176002,smoker,,,,,Condition
loinc,29463-7,weight,kg,,,,
"""


def translator(dataset, **plan):
    return Translator(fit(dataset, floor=1, method="glrm", n_subtypes=2, **plan).pipeline, read_map([as_file(MAP)]))


@pytest.fixture(scope="module")
def sequences():
    return translator(read(clinic_patients(), **CLINIC_OPTIONS), frame={"end": 400})


def translate(translator, *resources):
    return translator.translate(read_bundle(bundle([person("p"), *resources])))


def as_read(translator, *resources):
    """The patient that the model gets, as JSON, and the flags."""
    patient = translate(translator, *resources).patient
    cohort = translator._pipeline.reader.gather([patient]).cohort
    return next(to_patients(cohort.inputs())), patient.flags


def test_codes_units_answers_age_and_sex_go_to_their_columns(sequences):
    patient, flags = as_read(
        sequences,
        result("p", -900, "8867-4", 70, "/min"),
        result("p", 0, "1975-2", 11, "mg/L"),
        result("p", 10, "1975-2", 40, "umol/L"),
        result("p", 20, "44966-0", "255604002"),
        diagnosis("p", 30, "31712002"),
        diagnosis("p", 40, "31712002", recorded=500),
        diagnosis("p", 500, "77176002"),
    )
    assert (patient["record"], flags) == ({"age": 60, "sex": "f", "smoker": False}, set())
    assert patient["visits"] == [
        {"time": 0, "values": {"bili": 1.1}, "codes": []},
        {"time": 10, "values": {"bili": 2}, "codes": []},
        {"time": 20, "values": {"edema": "slight"}, "codes": []},
        {"time": 30, "values": {}, "codes": ["K74.3"]},
    ]


@pytest.mark.parametrize("unit", ["mm[Hg]", None])
def test_a_result_in_no_usable_unit_is_left_out_and_flagged(sequences, unit):
    patient, flags = as_read(sequences, result("p", 0, "1751-7", 40, "g/L"), result("p", 0, "1975-2", 20, unit))
    assert patient["visits"] == [{"time": 0, "values": {"albumin": 4}, "codes": []}]
    assert "unknown_units" in flags


def test_a_diagnosis_without_a_date_is_no_no(sequences):
    undated = {name: value for name, value in diagnosis("p", 0, "77176002").items() if "Date" not in name}
    assert "smoker" not in as_read(sequences, result("p", 0, "1975-2", 1.5, "mg/dL"), undated)[0]["record"]


def test_an_age_that_grew_from_visit_to_visit_in_training_does_so_at_lookup():
    rows = (f"{i},{366 * year},{40.5 + i + year},{i % 2 + i / 40 + year}\n" for i in range(30) for year in (0, 1))
    pipeline = fit(
        read("id,time,age,bili\n" + "".join(rows)), method="glrm", n_subtypes=2, frame={"min_age": 18}
    ).pipeline
    growing = Translator(pipeline, read_map([as_file(MAP)]))
    results = [result("p", day, "1975-2", 1.5, "mg/dL") for day in (0, 366)]
    assert [visit["values"]["age"] for visit in as_read(growing, *results)[0]["visits"]] == [60, 61]
    assert assign_parsed(pipeline, "m", [translate(growing, *results).patient])[0]["subtype"] is not None


def test_coverage_shows_what_is_still_unmapped(sequences):
    coverage = sequences.sources.coverage()
    assert (coverage.unmapped, coverage.unknown_columns) == (["stage", "I10"], ["weight"])
    assert sequences.sources.resource_types() == ["Observation", "Condition", "Encounter"]


def test_a_table_takes_the_latest_values():
    table = translator(
        read("age,sex,bili\n" + "".join(f"{40 + i},{'FM'[i % 2]},{i % 2 + i / 40}\n" for i in range(30)))
    )
    results = [result("p", 366, "1975-2", 2.5, "mg/dL"), result("p", 0, "1975-2", 1.5, "mg/dL")]
    assert as_read(table, *results)[0]["record"] == {"age": 61, "sex": "F", "bili": 2.5}
    assert table.has_enough_data(translate(table, *results))
    assert not table.has_enough_data(translate(table))


def test_a_bad_row_is_named():
    with pytest.raises(InputError, match=r"row 3\.factor"):
        read_map([as_file(MAP.replace("0.05", "half"))])


def test_each_synthea_bundle_alone_gets_its_members_subtype(shared):
    paths = sorted(path for path in (shared / "data/synthea_r4_bundles").rglob("*.json*"))
    files = [File(path.name, path.read_bytes()) for path in paths]
    trained = fit(read_dataset(files, DatasetOptions()), method="tlstm", n_subtypes=3)
    native = Translator(trained.pipeline, InputMap())
    translated = [native.translate(read_bundle(json.loads(text_of(file)))) for file in files]
    answers = assign_parsed(trained.pipeline, "m", [one.patient for one in translated])
    assert len(answers) == 30
    assert sorted((one["patient_id"], one["subtype"], one["confidence"]) for one in answers) == trained.members.rows()
    assert native.sources.coverage().unmapped == []


def text_of(file):
    return gzip.decompress(file.content) if file.name.endswith(".gz") else file.content
