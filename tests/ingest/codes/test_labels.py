"""Each source's names reach the dataset, and a model keeps those that enough patients share."""

import polars as pl
import pyreadstat
import pytest

from app.analysis.description import describe_inputs
from app.ingest.codes.name_tables import is_name_table
from app.ingest.formats.csv import read_delimited
from app.ingest.removal import without_patients
from benchmarks.writers import as_parquet, as_statistics_file
from tests.ehr.fhir import SNOMED, bundle, diagnosis
from tests.support.samples import fit, read

EVENTS = "id,code\n1,icd9cm:4019\n1,icd9proc:4019\n2,icd9cm:E8881\n2,icd10cm:E8881\n2,loinc:1975-2\n2,dx:38.9\n"


@pytest.mark.parametrize(
    ("table", "labels"),
    [
        ("code,label\n401.9,Pressure\n1975-2,Bilirubin\n", {"icd9cm:4019": "Pressure", "loinc:1975-2": "Bilirubin"}),
        ("Code;Description\n0389;Sepsis\n389;Deafness\n", {"dx:38.9": "Sepsis"}),
        (
            "system,code,name\npr,40.19,Lymph\n10,E88.81,Syndrome\n",
            {"icd9proc:4019": "Lymph", "icd10cm:E8881": "Syndrome"},
        ),
        ("system,code,display\nhttp://loinc.org,1975-2,Bilirubin\n", {"loinc:1975-2": "Bilirubin"}),
    ],
)
def test_a_table_of_names_labels_its_codes_and_changes_nothing_else(table, labels):
    cohort, summary = read(table, EVENTS)
    assert (summary.labels(), summary.warnings) == (labels, [])
    assert cohort.records.dense().tolist() == read(EVENTS).cohort.records.dense().tolist()


@pytest.mark.parametrize(
    ("rows", "cause"), [("E8881,Fall\n", "in doubt"), ("4019,Pressure\n4019,Lymph\n", "in doubt"), ("4019,\n", "none")]
)
def test_a_name_in_doubt_is_not_given(rows, cause):
    summary = read(EVENTS, "code,label\n" + rows).summary
    assert (summary.labels(), [cause in warning for warning in summary.warnings]) == ({}, [True])


def test_a_table_without_ids_takes_names_too_and_alone_is_no_table_of_names():
    names = "variable,label\nBILI,Bilirubin\nalb,Albumin\n"
    assert read("bili,age\n1.5,40\n2.5,50\n", names).summary.labels() == {"bili": "Bilirubin"}
    assert read("code,label,x\na,b,1.5\nc,d,2.5\n").summary.n_patients == 2
    classes = pl.DataFrame({"code": range(30), "label": ["ill", "well"] * 15})
    assert not is_name_table(read_delimited(classes.write_csv(), "classes.csv"))


@pytest.mark.parametrize("write", [pyreadstat.write_dta, pyreadstat.write_sav, pyreadstat.write_xport])
def test_variable_labels_are_kept_and_the_users_own_win(write):
    frame = pl.DataFrame({"id": [1, 2], "bili": [1.5, 2.5], "alb": [3.5, 4.5]})
    content = as_statistics_file(write, frame, column_labels=["Patient", "Serum bilirubin", "Serum albumin"])
    summary = read(content, "column,label\nalb,Albumin\n").summary
    assert summary.labels() == {"bili": "Serum bilirubin", "alb": "Albumin"}


def test_meds_metadata_names_its_codes():
    events = pl.DataFrame(
        {"subject_id": [1, 2], "time": pl.Series([0, 1], dtype=pl.Datetime), "code": ["A//1", "B//2"]}
    )
    codes = pl.DataFrame({"code": ["A//1", "C//3"], "description": ["First", "Unused"]})
    assert read(as_parquet(events), as_parquet(codes)).summary.labels() == {"A//1": "First"}


def test_a_display_that_few_patients_have_stays_out_of_the_model_however_common_its_code():
    def coded(patient, day, code, display=None):
        coding = {"system": SNOMED, "code": code} | ({"display": display} if display else {})
        return diagnosis(f"p{patient}", day, code) | {"id": f"{patient}-{day}-{code}", "code": {"coding": [coding]}}

    resources = [coded(i, i % 5, *[("1", "Asthma"), ("2",)][i % 2]) for i in range(40)]
    resources += [coded(1, day, "2", "Gout, as her brother has") for day in range(10, 40)]
    dataset = read(bundle(resources))
    assert dataset.summary.labels() == {"snomed:1": "Asthma", "snomed:2": "Gout, as her brother has"}
    trained = fit(dataset, method="glrm", n_subtypes=2)
    assert [one.label for one in describe_inputs(trained.pipeline).visits] == ["Asthma", None]
    assert b"brother" not in trained.content
    assert without_patients(lambda: [dataset.cohort], dataset.summary, {"p1"})[1].labels() == {"snomed:1": "Asthma"}
