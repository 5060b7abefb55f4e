"""A report of coded data: its names, the share of unmapped codes, and a split by the version of ICD."""

import numpy as np
import pytest

from app.analysis.plan import Plan
from app.report.assembly import build_report
from app.report.coding import icd10_shares, icd_versions, unmapped_codes
from app.report.explanation import explain
from app.report.page import report_page
from app.report.spreadsheet import table_csv
from app.report.subjects import read_subjects
from app.report.wording import Wording
from models.data.study_frame import Frame
from models.evidence.artefacts import check_icd_version
from tests.ingest.codes.test_published import CCSR, FORWARD, map_of
from tests.support.samples import QUICK, fit, read

NAMES = """code,label
icd9cm:4019,=Pressure <b>$x$</b>
icd9cm:25000,Diabetes (disorder)
icd10cm:I10,Hypertension
icd10cm:E119,Type 2 diabetes
icd10cm:Z7901,Anticoagulants
icd10cm:Q000,Rare
"""


@pytest.fixture(scope="module")
def dataset():
    """Two hospitals' codes for the same illnesses."""
    rng = np.random.default_rng(0)
    versions = (("icd9cm:4019", "icd9cm:25000", "icd9cm:V5861"), ("icd10cm:I10", "icd10cm:E119", "icd10cm:Z7901"))
    rows = [f"{i},{code}\n" for i in range(120) for code in rng.permutation(versions[i % 2])[: rng.integers(2, 4)]]
    return read("id,code\n" + "".join(rows) + "1,icd10cm:Q000\n", NAMES)


@pytest.fixture(scope="module")
def pipeline(dataset):
    return fit(dataset, method="glrm", n_subtypes=2).pipeline


@pytest.fixture(scope="module")
def report(dataset, pipeline):
    plan = Plan(method="glrm", n_subtypes=2, params=QUICK["glrm"])
    return build_report(pipeline, "m", dataset, plan, 10, lambda *_: None).model_copy(update={"names": ["a", "b"]})


def test_a_split_by_the_version_of_icd_is_an_artefact(report):
    assert "icd_version" in report.artefacts
    assert report.verdict != "supported"
    assert "Possible artefact: The version of ICD alone" in report_page(report)


def test_the_equivalence_files_end_that_split(dataset):
    pipeline = fit(dataset, map_of(FORWARD), method="glrm", n_subtypes=2).pipeline
    subjects = read_subjects(pipeline, dataset, 10, lambda _: None)
    assert check_icd_version(subjects.icd10_shares, subjects.subtypes).auc < 0.65
    assert pipeline.schema.labels["icd10cm:I10"] == "Hypertension"


def test_only_the_window_counts_towards_a_patients_version():
    cohort = read("id,time,code\n1,0,dx:401.9\n1,5,dx:I10\n1,50,dx:E11.9\n2,0,snomed:1\n2,50,dx:I10\n").cohort
    shares = icd10_shares(cohort, icd_versions(cohort, None), Frame(end=30), np.zeros(2))
    np.testing.assert_equal(shares, [0.5, np.nan])
    assert icd_versions(read("id,code\n1,C01\n1,dx:401.9\n2,dx:V58.61\n").cohort, None) is None


def test_names_are_shown_as_text_and_only_for_codes_that_are_shown(report):
    page, sheet = report_page(report), table_csv(report, report.names)
    assert "<bdi>=Pressure &lt;b&gt;$x$&lt;/b&gt; (icd9cm:4019)</bdi>" in page
    assert "<b>" not in page
    assert ",Anticoagulants," in sheet
    assert ",=Pressure" not in sheet
    assert "Rare" not in report.model_dump_json()
    assert not any("icd10cm" in name for name in report.suggested_names)


def test_an_explanation_says_the_name_and_keeps_the_code(pipeline):
    reasons = explain(pipeline, "m", {"codes": ["icd9cm:25000", "icd9cm:4019"]}).features
    found = {(one.feature, one.label, one.text) for one in reasons}
    assert ("icd9cm:25000", "Diabetes (disorder)", "Diabetes: recorded") in found


def test_two_codes_never_read_alike():
    wording = Wording({"loinc:1": "Glucose [Mass/volume]", "loinc:2": "Glucose [Moles/volume]", "a:1": "Smoker"})
    assert [wording.of("loinc:1"), wording.of("habit", "a:1")] == ["Glucose (loinc:1)", "habit: Smoker"]


def test_the_share_of_unmapped_codes_is_given_for_each_system():
    rows = "1,icd10cm:I10\n2,icd10cm:I10\n3,icd10cm:I10\n1,icd10cm:Q000\n1,icd9cm:4019\n2,icd9cm:4019\n3,atc:A10\n"
    found = unmapped_codes(read("id,code\n" + rows + "4,icd10cm:E119\n").cohort, map_of(CCSR), floor=2)
    assert [tuple(dict(one).values()) for one in found] == [("all", 0.6, 0.5), ("icd10cm", 0.33, 0.2), ("icd9cm", 1, 1)]
