"""Real exports, against their published counts."""

import gzip
import json
from functools import cache

import pytest

from app.analysis.assignment import assign_cohort, assign_one
from app.analysis.study import prepare_study
from app.ingest.codes.rules import CodeRules
from app.ingest.dataset import read_dataset
from app.ingest.formats.archives import File
from app.ingest.options import DatasetOptions
from app.ingest.schema.export import to_patients
from app.ingest.standards.fhir.index import Index
from app.local import files_at
from benchmarks.writers import zipped
from models.data.study_frame import Frame
from tests.support.samples import bundle_to_patient, fit

# Patients, deaths, and records read.
PUBLISHED = {
    "synthea_r4_bundles": (30, 3, "Observation 3875 Condition 218 MedicationRequest 156 Procedure 926 Encounter 784"),
    "mimic_iv_demo_fhir": (
        100,
        31,
        "Patient 100 Encounter 637 Condition 5051 Observation 20297 Procedure 3450 MedicationRequest 17552 "
        "Medication 1480",
    ),
    "mimic_iv_demo": (100, 31, "patients 100 admissions 275 diagnoses_icd 4506 labevents 107727"),
    "mimic_iv_demo_meds": (100, 31, "events 916166"),
    "mimic_iv_demo_omop": (
        100,
        15,
        "person 100 observation_period 100 visit_occurrence 852 condition_occurrence 16441 drug_exposure 18229 "
        "procedure_occurrence 18447 death 15 concept 3885",
    ),
    "eunomia_synthea27_omop": (
        28,
        3,
        "person 28 observation_period 28 visit_occurrence 1791 condition_occurrence 470 drug_exposure 883 "
        "procedure_occurrence 1649 measurement 10040 observation 8099 death 3 concept 2294",
    ),
}


@cache
def load(folder):
    files = [File(str(path.relative_to(folder)), path.read_bytes()) for path in folder.rglob("*") if path.is_file()]
    return read_dataset(zipped(files), DatasetOptions())


@pytest.mark.parametrize("name", PUBLISHED)
def test_an_export_loads_with_its_counts_and_trains_and_its_files_are_assigned_as_its_members(shared, name):
    (patients, deaths, counts), dataset = PUBLISHED[name], load(shared / "data" / name)
    cohort, summary = dataset
    words = counts.split()
    assert summary.n_patients == patients
    assert summary.read.items() >= dict(zip(words[::2], map(int, words[1::2]), strict=True)).items()
    dead, ends = cohort.records.with_roles("outcome").dense().T
    assert dead.sum() == deaths
    assert (cohort.timeline.times[cohort.timeline.starts[1:] - 1] < ends)[dead == 1].all()
    inputs = " ".join(column.name for column in summary.columns if column.role == "input").lower()
    assert not [sign for sign in ("death", "died", "expired", "69453-9", "308646001", "4216643") if sign in inputs]
    frame = {"min_code_patients": 20, "merge_within": 30}
    trained = fit(dataset, method="tlstm", n_subtypes=2, params={"epochs": 2}, frame=frame)
    assert trained.members["subtype"].count() == patients
    again = read_dataset(files_at(shared / "data" / name), DatasetOptions(), trained.pipeline.options_for_new_files())
    answers = assign_cohort(trained.pipeline, "", [again.cohort])
    assert [(one["patient_id"], one["subtype"], one["confidence"]) for one in answers] == trained.members.rows()


def test_a_window_holds_only_the_diagnoses_of_its_admissions(shared):
    cohort = load(shared / "data/mimic_iv_demo").cohort
    study = prepare_study(cohort, CodeRules(None, Frame(zero_codes=("encounter:IMP",), end=30)))
    inputs = study.framed.inputs
    assert (
        sum(one.name.startswith(("icd9cm:", "icd10cm:")) for one in inputs.visits.columns + inputs.records.columns)
        == 824
    )


def test_unresolved_medications_are_counted(shared):
    dropped = load(shared / "data/mimic_iv_demo_fhir").summary.dropped
    assert dropped["reference to a Medication that is absent or has no code"] == 2843


def test_each_synthea_bundle_alone_is_that_patient_of_the_dataset(shared):
    folder = shared / "data/synthea_r4_bundles"
    dataset = load(folder)
    trained, uploaded = (
        fit(dataset, floor=1, method="tlstm", n_subtypes=3),
        {one["id"]: one for one in to_patients(dataset.cohort)},
    )
    reader, reading, members = trained.pipeline.reader, trained.pipeline.schema, []
    for path in folder.iterdir():
        patient = bundle_to_patient(json.loads(gzip.decompress(path.read_bytes())), reading.records + reading.visits)
        as_bundle, as_stored = to_patients(
            reader.cohort(reader.parse_all([patient, uploaded[patient["id"]]]))[0].inputs()
        )
        assert as_bundle == as_stored
        answer = assign_one(trained.pipeline, "", patient)
        members.append((answer["patient_id"], answer["subtype"], answer["confidence"]))
    assert sorted(members) == trained.members.rows()


def test_every_hl7_example_is_read_or_dropped_with_a_reason(shared):
    folder = shared / "data/hl7_fhir_r4_examples"
    paths = sorted(folder.glob("*.json"))
    assert len(paths) == 129
    for path in paths:
        index = Index()
        index.add(json.loads(path.read_bytes()), path.name.format)
        histories = index.histories()
        assert index.dropped or any(one.facts for one in histories) or (index.read["Patient"] and histories), path.name
        assert not [reason for reason in index.dropped if "malformed" in reason], path.name
    assert load(folder).summary.read["Patient"] >= 22


def test_impossible_icu_values_are_reported(shared):
    path = shared / "data/physionet2012/set-a_long.csv.gz"
    summary = read_dataset([File(path.name, path.read_bytes())], DatasetOptions(missing_values=["-1"])).summary
    doubted = {warning.split("'")[1] for warning in summary.warnings if "impossible" in warning}
    assert summary.n_patients == 4000
    assert doubted >= {"pH", "Temp", "Height"}
    assert doubted.isdisjoint({"Bilirubin", "ALT", "AST", "Creatinine", "Lactate", "TroponinT"})
