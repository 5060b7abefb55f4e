"""The files for a manuscript, and what they and the page may show."""

import csv
import io
import zipfile
from xml.etree import ElementTree

import docx
import numpy as np
import openpyxl
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright

from app.analysis.members import to_csv, with_names
from app.analysis.plan import Plan, settle
from app.report.assembly import build_report
from app.report.document import Cell, Document, Section, Table
from app.report.manuscript import manuscript
from app.report.model_data import map_of
from app.report.office import excel_tables
from app.report.page import render
from app.report.sections.features import feature_table
from models.evidence.suppression import pooled_moments
from tests.support.samples import QUICK, fit, followed_patients, read

NAMES = ['=HYPERLINK("x")', "Late <flare>\x01 & $\\frac{$", "Früh"]
JOB = {"method": "glrm", "n_subtypes": 3, "params": QUICK["glrm"], "frame": {"end": 700, "min_age": 18}}
N_CHILDREN, N_EMPTY = 14, 3


@pytest.fixture(scope="module")
def study():
    patients, options = followed_patients(180)
    for patient in patients[:N_CHILDREN]:
        patient["record"]["age"] = 9
    for patient in patients[-N_EMPTY:]:
        patient["visits"] = patient["visits"][:1]
    dataset = read(patients, name="Liver clinic", **options)
    job = JOB | {"frame": JOB["frame"] | {"min_visits": 2}}
    trained = fit(dataset, **job)
    report = build_report(trained.pipeline, "m", dataset, settle(Plan(**job), dataset.summary), 11, lambda *_: None)
    return dataset, trained, report.model_copy(update={"names": NAMES})


@pytest.fixture(scope="module")
def files(study):
    with zipfile.ZipFile(io.BytesIO(manuscript(study[2]))) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rows_of(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def test_each_figure_comes_in_three_formats_with_data_that_names_no_patient(study, files):
    dataset, _, report = study
    for figure in report.pictures:
        stem = f"figures/{figure.name}"
        assert (files[f"{stem}.pdf"][:4], files[f"{stem}.png"][1:4]) == (b"%PDF", b"PNG")
        assert ElementTree.fromstring(files[f"{stem}.svg"]).tag.endswith("svg")
        cells = {cell for row in rows_of(files[f"{stem}.csv"]) for cell in row.values()}
        assert cells
        assert not cells & {*dataset.cohort.ids}
        assert not [cell for cell in cells if cell.startswith("=")]
        assert figure.title in files["figures/captions.txt"].decode()
    for name in ("flow", "heat_map", "trajectories", "survival", "embedding"):
        assert "2 Früh" in " ".join(ElementTree.fromstring(files[f"figures/{name}.svg"]).itertext())


def test_the_flow_diagram_adds_up_and_hides_a_small_reason(study, files):
    _, trained, _ = study
    n_in = trained.members["subtype"].count()
    steps = {(row["step"], row["of whom"]): row["patients"] for row in rows_of(files["figures/flow.csv"])}
    assert (steps["Patients in the dataset", ""], steps["Described", ""]) == ("180", str(n_in))
    assert steps["Left out", ""] == str(180 - n_in) == str(N_CHILDREN + N_EMPTY)
    assert steps["Left out", "Fewer than 2 visits in the window"] == "<11"
    assert steps["Left out", "Younger than 18, or of unknown age"] == "7 to 16"


def test_table_1_is_the_same_in_word_and_excel_and_names_stay_text(study, files):
    book = openpyxl.load_workbook(io.BytesIO(files["tables.xlsx"]))
    word = [[cell.text for cell in row.cells] for row in docx.Document(io.BytesIO(files["tables.docx"])).tables[0].rows]
    excel = list(book.worksheets[0].iter_rows(2, len(word) + 1, values_only=True))
    assert [[cell or "" for cell in row[:5]] for row in excel] == [row[:5] for row in word]
    assert word[0][2] == f"0 {NAMES[0]}\nn = {study[2].sizes[0].exact}"
    assert {row[0].partition("\n")[0] for row in word} >= {"bili", "albumin", "age"}
    assert book.worksheets[0].row_dimensions[2].height >= 30  # a name and its n, which would else overlap the next row
    hostile = Table("t", "=A1", "@x", ["=1+1", "+1"], [["=2+2", "=3+3"], [Cell("007"), "1,234.50"]])
    sheet = openpyxl.load_workbook(io.BytesIO(excel_tables([hostile]))).active
    assert [cell.value for row in sheet for cell in row if cell.value and cell.data_type != "s"] == [1234.5]


def test_the_methods_say_what_was_done(study, files):
    methods = files["methods.txt"].decode()
    in_word = [one.text for one in docx.Document(io.BytesIO(files["methods.docx"])).paragraphs]
    assert in_word[1:] == methods.strip().split("\n\n")
    said = ["Dataset: Liver clinic", "Event: event", "an age of at least 18", "albumin, bili", "Missing values"]
    said += ["not adjusted for any", "landmark analysis", "Efron", "The seed was 0", study[2].methods.data_checksum]
    assert [words for words in said if words not in methods] == []


def test_courses_start_at_baseline(study):
    course = study[2].trajectories[0]
    assert course.times[0] == 0
    assert min(sum(map(bool, points)) for points in course.subtypes) > 3


def test_members_have_their_name_and_each_probability(study):
    members = with_names(study[1].members_file, ["=a", "b\nc", "d"])
    assert members.columns[:4] == ["patient_id", "subtype", "confidence", "name"]
    placed, left_out = members.drop_nulls("subtype"), members.filter(pl.col("subtype").is_null())
    probabilities = placed.select("^probability_.*$").to_numpy()
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert probabilities[np.arange(len(placed)), placed["subtype"]].tolist() == placed["confidence"].to_list()
    assert set(placed.select("subtype", "name").rows()) == {(0, "=a"), (1, "b c"), (2, "d")}
    assert left_out.drop("patient_id").count().sum_horizontal().item() == 0 < len(left_out)
    assert ",=a" not in to_csv(members)


def test_prose_gets_the_names_of_subtypes():
    document = Document("", "", ["Subtype 0", "Late", "Early"], [], [], {})
    assert document.plain("Subtypes 0, 1 and 2 in `x`; subtype 1. Of subtypes 2.5% or subtype 7") == (
        "Subtypes 0, 1 “Late” and 2 “Early” in x; subtype 1 “Late”. Of subtypes 2.5% or subtype 7"
    )


@given(st.integers(0, 1000), st.integers(0, 120))
def test_no_fall_of_a_curve_is_that_of_a_few_patients(seed, n_events):
    events = np.random.default_rng(seed).exponential(40, n_events)
    shown = pooled_moments(np.arange(101.0), events, 11)
    falls = np.diff([0, *(np.sum(events <= moment) for moment in shown)])
    assert all(fall == 0 or fall >= 11 for fall in falls)
    assert (100 in shown) == (not n_events or np.sum(events <= 100) >= 11)


@given(st.integers(0, 1000), st.integers(30, 200))
def test_each_dot_of_the_map_is_the_mean_of_enough_patients(seed, n_patients):
    rng = np.random.default_rng(seed)
    subtypes = np.arange(n_patients) % 2
    dots = map_of(rng.normal(subtypes[:, None], 1, (n_patients, 4)), subtypes, [0, 1], 11)
    assert min(dot.patients for dot in dots) >= 11
    assert sum(dot.patients for dot in dots) == n_patients
    assert sum(dot.x * dot.patients for dot in dots) / n_patients == pytest.approx(0, abs=0.01)


def test_ten_long_names_fit_across_a4(study, need):
    """The subtypes are repeated, since it is the page that is tested."""
    report, ten = study[2], [k % 3 for k in range(10)]
    rows = [row.model_copy(update={"subtypes": [row.subtypes[k] for k in ten]}) for row in report.table]
    wide = report.model_copy(update={"sizes": [report.sizes[k] for k in ten], "described": list(range(10))})
    names = [f"{'Late-onset cholestatic disease ' * 2}{'x' * 30} {k}" for k in range(10)]
    table = feature_table("table_1", "Table 1", wide, rows, names)
    page = render(Document("", "", names, [Section("", [table])], [], {}), {})
    with sync_playwright() as driver, driver.chromium.launch(executable_path=need("chromium")) as browser:
        tab = browser.new_page(viewport={"width": 688, "height": 1000})  # A4, less the margins
        tab.emulate_media(media="print")
        tab.set_content(page)
        assert tab.evaluate("document.documentElement.scrollWidth") <= 688
        assert tab.locator("thead .subtype bdi").all_inner_texts() == [f"{k} {one}" for k, one in enumerate(names)]
