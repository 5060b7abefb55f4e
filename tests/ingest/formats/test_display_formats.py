"""What a workbook or a statistics package shows of a cell says what its number means."""

import io
from datetime import date, timedelta

import numpy as np
import openpyxl
import polars as pl
import pyreadstat
import pytest

from app.errors import InputError
from app.ingest.dataset import read_dataset
from app.ingest.formats.stat_times import as_times
from app.ingest.options import DatasetOptions, ReadOptions
from app.ingest.schema.export import to_patients
from benchmarks.writers import as_statistics_file
from tests.support.samples import as_file, patients_in, read

DAYS = (date(2020, 4, 1) - date(1960, 1, 1)).days
SPSS_SECONDS = (date(2020, 4, 1) - date(1582, 10, 14)).days * 86_400
SAS_DATES = "DATE9. MONYY7 WORDDATE18 YYMMDDN8 DDMMYYS10 YYQ6 E8601DA10 JULIAN7 WEEKDATX29 NLDATE20 EURDFDE9"


@pytest.mark.parametrize(
    ("reader", "displays", "number", "expected"),
    [
        ("read_dta", "%td %tdnn/dd/CCYY %-tdDD/NN/CCYY %d %dM_d,_CY", DAYS, "2020-04-01"),
        ("read_dta", "%tc %tC %tcCCYY-NN-DD_HH:MM:SS", DAYS * 86_400_000 + 32_400_000, "2020-04-01 09:00:00"),
        ("read_dta", "%tw", 60 * 52 + 13, "2020-04-01"),
        ("read_dta", "%tm %tmMon_CCYY", 60 * 12 + 3, "2020-04-01"),
        ("read_dta", "%tq", 60 * 4 + 1, "2020-04-01"),
        ("read_dta", "%th", -1, "1959-07-01"),
        ("read_dta", "%ty", 2020, "2020-01-01"),
        ("read_dta", "%tcHH:MM", 5_400_000, "1:30:00"),
        ("read_xport", SAS_DATES, DAYS, "2020-04-01"),
        ("read_sas7bdat", "DATETIME20. DTDATE9 E8601DT19.3 DATEAMPM", DAYS * 86_400 + 60, "2020-04-01 00:01:00"),
        ("read_sas7bdat", "TIME8 HHMM5 TOD8 MMSS", 171_000, "47:30:00"),
        ("read_sav", "DATE11 ADATE10 EDATE10 SDATE10 JDATE7 MOYR8 QYR8 WKYR10 YMDHMS19", SPSS_SECONDS, "2020-04-01"),
        ("read_sav", "TIME8 DTIME11 MTIME8.2", 171_000, "47:30:00"),
        ("read_sav", "F8.2 WKDAY9 MONTH9", 3, None),
        ("read_xport", "BEST12 DOLLAR8.2 8.2", 3, None),
        ("read_dta", "%9.0g %tg", 3, None),
    ],
)
def test_times_in_every_format(reader, displays, number, expected):
    for display in displays.split():
        cells = as_times(np.array([number, np.nan], float), display, reader)
        assert (None if cells is None else cells.to_series().to_list()) == (expected and [expected, None]), display


def test_a_stata_file_with_months_and_labelled_missing_values():
    frame = pl.DataFrame({"id": [1, 1], "visit_date": [720, 723], "cigs": [12, 99], "x": [1.5, 2.5]})
    settings = {"variable_format": {"visit_date": "%tm"}, "variable_value_labels": {"cigs": {99: "Refused"}}}
    content = as_statistics_file(pyreadstat.write_dta, frame, **settings)
    assert {one["time"]: one["values"] for one in patients_in(content)[0]["visits"]} == {
        "2020-01-01": {"cigs": 12, "x": 1.5},
        "2020-04-01": {"x": 2.5},
    }
    as_before, _ = read_dataset([as_file(content)], DatasetOptions(), ReadOptions(by_content=False))
    assert [(one["time"], one["values"]["cigs"]) for one in next(to_patients(as_before))["visits"]] == [
        (720, 12),
        (723, 99),
    ]


def test_the_empty_cases_of_an_spss_file_are_no_patients():
    frame = pl.DataFrame({"id": [1, 2, None], "sex": ["f", "m", ""], "x": [1.5, 2.5, None]})
    assert read(as_statistics_file(pyreadstat.write_sav, frame)).cohort.ids == ["1", "2"]


def test_labelled_numbers_are_the_times_of_visits():
    frame = pl.DataFrame({"id": [1, 1, 1], "time": [0, 3, 12], "x": [1.5, 2.5, 3.5]})
    labels = {"time": {0: "Start", 3: "Early", 12: "Late"}}
    content = as_statistics_file(pyreadstat.write_sav, frame, variable_value_labels=labels)
    assert read(content).cohort.timeline.times.tolist() == [0, 3, 12]


def test_parquet_durations_are_times_since_a_start():
    content = io.BytesIO()
    pl.DataFrame({"id": 1, "time": [timedelta(hours=-12), timedelta(days=3)], "x": 1.5}).write_parquet(content)
    assert read(content.getvalue()).cohort.timeline.times.tolist() == [-0.5, 3]


def workbook(rows, merged=(), formats=()):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    for cell, code in formats:
        book.active[cell].number_format = code
    book.save(content)
    return content.getvalue()


def test_a_percentage_is_what_its_csv_shows():
    formats = [("B2", "0.0%"), ("B3", "0%"), ("C2", '0.0"%"')]
    content = workbook([["id", "ef", "fat"], [1, 0.575, 21.5], [2, 0.07, 30.5]], formats=formats)
    assert patients_in(content) == patients_in("id,ef,fat\n1,57.5%,21.5%\n2,7%,30.5\n")


def test_a_fraction_among_percentages_is_refused():
    content = workbook([["id", "ef"], [1, 0.575], [2, 0.41]], formats=[("B2", "0.0%")])
    with pytest.raises(InputError, match="column 2: some numbers are shown as percentages"):
        read(content)


def test_a_formula_without_a_result_is_refused_unless_ignored():
    content = workbook([["id", "kg", "lb"], [1, 70.5, 155.4], [2, 80.5, "=B3*2.2"]])
    with pytest.raises(InputError, match="row 3, column 'lb': this formula has no saved result"):
        read(content)
    assert patients_in(content, ignore=["lb"])[1]["record"] == {"kg": 80.5}


def test_text_below_a_formula_is_not_its_result():
    book, content = openpyxl.load_workbook(io.BytesIO(workbook([["id", "lb"], [1, "=70*2.2"], [2, 155]]))), io.BytesIO()
    book.active.oddFooter.center.text = "Page 1"
    book.save(content)
    with pytest.raises(InputError, match="row 2, column 'lb': this formula has no saved result"):
        read(content.getvalue())


def test_merged_cells():
    rows = [["id", "Before", None, "After", None], [None, "SBP", "DBP", "SBP", "DBP"], ["a", 150, 90, 130, 80]]
    (patient,) = patients_in(workbook(rows, ["A1:A2", "B1:C1", "D1:E1"]))
    assert patient["record"] == {"Before SBP": 150, "Before DBP": 90, "After SBP": 130, "After DBP": 80}
    rows = [["id", "time", "sbp"], ["a", 0, 150], [None, 30, 140], ["b", 0, 120]]
    assert [len(one["visits"]) for one in patients_in(workbook(rows, ["A2:A3"]))] == [2, 1]
