"""A value that its format typed is taken as it is, however the texts beside it are written."""

import io
import json
from datetime import date, datetime, time, timedelta
from functools import partial

import openpyxl
import polars as pl
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.errors import InputError, TooLargeError
from app.ingest.formats.archives import File
from app.ingest.formats.csv import decode
from benchmarks.writers import as_statistics_file, as_workbook
from tests.support.samples import patients_in, read

GRAVITIES = [1.015, 1.025, 1.005]


def parquet(frame):
    content = io.BytesIO()
    frame.write_parquet(content)
    return content.getvalue()


def xlsx(frame):
    return as_workbook([frame.columns, *frame.rows()])


def sav(frame):
    return as_statistics_file(pyreadstat.write_sav, frame)


def json_rows(frame):
    return frame.to_dicts()


def column(name, *contents, **options):
    return [one["record"].get(name) for one in patients_in(*contents, **options)]


def times(*contents, **options):
    return [visit["time"] for one in patients_in(*contents, **options) for visit in one["visits"]]


@pytest.mark.parametrize("write", [parquet, xlsx, sav, partial(as_statistics_file, pyreadstat.write_dta), json_rows])
def test_a_decimal_comma_in_a_text_does_not_reach_numbers(write):
    patients = patients_in(write(pl.DataFrame({"id": [1, 2, 3], "gravity": GRAVITIES, "dose": ["2,5", "1,5", "0,25"]})))
    assert [one["record"]["gravity"] for one in patients] == GRAVITIES
    assert [one["record"]["dose"] for one in patients] == [2.5, 1.5, 0.25]


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32, pl.Decimal(38, 3), pl.Decimal(38, 20)])
def test_nor_does_the_option(dtype):
    frame = pl.DataFrame({"gravity": ["1.015", "1.025", "1.005"]}).cast(dtype)
    assert column("gravity", parquet(frame), decimal_mark=",") == GRAVITIES


@pytest.mark.parametrize("write", [parquet, xlsx, json_rows])
def test_nor_the_times_and_values_of_a_long_table(write):
    events = write(pl.DataFrame({"id": 1, "time": GRAVITIES, "code": "sg", "value": GRAVITIES, "remark": "2,5"}))
    assert [(visit["time"], visit["values"]["sg"]) for visit in patients_in(events)[0]["visits"]] == [
        (gravity, gravity) for gravity in sorted(GRAVITIES)
    ]


def test_typed_numbers_do_not_settle_the_mark_of_a_text():
    frame = pl.DataFrame({"weight": [70.5, 80.25], "dose": ["1,250", "2,500"]})
    with pytest.raises(InputError, match=r"column 'dose'.*decimal_mark"):
        read(parquet(frame))


def test_one_column_mixes_typed_cells_and_texts():
    cells = [1.015, "1.015", "2,5", "0,75", 1.23456789012345e-12, "NA"]
    rows = [["id", "x"], *enumerate(cells)]
    expected = [1.015, 1015, 2.5, 0.75, 1.23456789012345e-12, None]
    assert column("x", as_workbook(rows)) == expected
    assert column("x", [{"id": id_, "x": cell} for id_, cell in rows[1:]]) == expected


def test_typed_dates_stand_beside_texts_of_either_order():
    for text in ("25/03/2024", "03/25/2024"):
        rows = [["id", "time", "x"], [7, datetime(2024, 1, 2, 8, 30), 1.5], ["7", text, 2.5], [7, date(2024, 4, 3), 3]]
        assert times(as_workbook(rows)) == ["2024-01-02T08:30:00Z", "2024-03-25", "2024-04-03"]


@pytest.mark.parametrize("write", [parquet, xlsx, sav])
def test_a_typed_date_joins_a_typed_clock_time(write):
    frame = pl.DataFrame({"id": 1, "date": date(1961, 2, 1), "time": [time(0), time(14, 30, 5)], "x": [1.5, 2.5]})
    assert times(write(frame), date_order="day_first") == ["1961-02-01", "1961-02-01T14:30:05Z"]


def test_a_workbook_tells_durations_from_early_dates():
    rows = [["id", "time", "born", "x"]]
    rows += [[1, timedelta(hours=hours), date(1901, 5, 6), 1.5] for hours in (2, 24, 2000)]
    content = as_workbook(rows)
    assert times(content, time_unit="hours") == [2, 24, 2000]
    assert {one.name: one.type for one in read(content).summary.columns}["born"] == "date"


def test_large_integer_ids_stay_apart():
    frame = pl.DataFrame({"id": [2**53, 2**53 + 1], "x": [1.5, 2.5]})
    for content in (parquet(frame), json_rows(frame)):
        assert [one["id"] for one in patients_in(content)] == ["9007199254740992", "9007199254740993"]


@pytest.mark.parametrize(
    ("write", "first", "dtype"),
    [(write, 2**53, pl.Float64) for write in (parquet, xlsx, sav, json_rows)] + [(parquet, 2**24, pl.Float32)],
)
def test_ids_that_a_float_has_merged_are_refused(write, first, dtype):
    frame = pl.DataFrame({"id": pl.Series([first, first + 1]).cast(dtype), "time": [0, 1], "x": [1.5, 2.5]})
    with pytest.raises(InputError, match="id was rounded"):
        read(write(frame))


def test_a_workbook_keeps_its_places_and_hides_its_hidden_sheets():
    book = openpyxl.Workbook()
    for place, value in {"C3": "id", "D3": "x", "C4": 1, "D4": 1.5, "D6": 2.5}.items():
        book.active[place] = value
    hidden = book.create_sheet()
    hidden.sheet_state = "hidden"
    hidden.append([1, 2])

    def saved():
        content = io.BytesIO()
        book.save(content)
        return content.getvalue()

    with pytest.raises(InputError, match=r"^1\.csv, row 6, column 'id'"):
        read(saved())
    book.active["XFD1048576"] = 1
    with pytest.raises(TooLargeError, match="cells"):
        read(saved())


@settings(max_examples=40)
@given(st.text("a1,;\n€°©µÃéß", min_size=1), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
def test_text_is_decoded_by_rule_however_odd_it_looks(text, encoding):
    text += "é,"  # in Windows-1252, this is not valid as UTF-8
    assert decode(File("a", text.encode(encoding))) == text


def test_json_may_be_saved_as_utf_16():
    assert column("ward", json.dumps([{"ward": "Süd"}], ensure_ascii=False).encode("utf-16")) == ["Süd"]
