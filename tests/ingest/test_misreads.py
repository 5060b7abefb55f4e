"""Files that could be misread without a word: each gives the right value, a count, or a refusal."""

from functools import cache

import pytest

from app.analysis.assignment import assign_cohort, assign_one
from app.errors import InputError
from app.ingest.dataset import read_dataset
from app.ingest.options import DatasetOptions
from app.ingest.schema.export import to_patients
from app.ingest.schema.vocabulary import _value_reader
from models.data.table import Column
from tests.support.samples import as_file, fit, patients_in, read


def times(*files, **options):
    return [visit["time"] for visit in patients_in(*files, **options)[0]["visits"]]


def warnings(*files, **options):
    return "\n".join(read(*files, **options).summary.warnings)


@pytest.mark.parametrize(
    ("header", "named"),
    [
        *((header, None) for header in ("date,time", "visit_date,time", "Visit Date,Visit Time")),
        *(("date,time", named) for named in ("date", "time")),
        *(("draw_date,draw_time", named) for named in ("draw_date", "draw_time")),
        ("collected,time", "collected"),
    ],
)
def test_a_date_and_a_clock_column_are_one_time(header, named):
    text = f"id,{header},x\n1,2024-01-01,08:00,1.5\n1,2024-03-01,8:00 PM,2.5\n1,2024-04-01,,3.5\n"
    visits = patients_in(text, time_column=named)[0]["visits"]
    assert [visit["time"] for visit in visits] == ["2024-01-01T08:00:00Z", "2024-03-01T20:00:00Z", "2024-04-01"]
    assert [visit["values"] for visit in visits] == [{"x": 1.5}, {"x": 2.5}, {"x": 3.5}]


def test_clock_times_beside_other_columns():
    assert times("id,day,time,x\n1,0,12:00,1.5\n1,2,06:00,2.5\n") == [0.5, 2.25]
    assert times("id,date,time,x\n1,2024-01-01,12:00,1.5\n1,2024-01-01,48:00,2.5\n") == [0.5, 2]
    with pytest.raises(InputError, match=r"column 'collected'.*`time_column`"):
        read("id,collected,time,x\n1,2024-01-01,08:00,1.5\n1,2024-03-01,07:00,2.5\n")


@pytest.mark.parametrize(
    ("born", "seen", "expected"),
    [
        ("3/25/55", "3/25/24", "1955-03-25"),
        ("3/25/22", "3/25/19", "1922-03-25"),
        ("3/25/24", "3/25/24", "2024-03-25"),
        ("3/25/68", None, "1968-03-25"),
        ("3/25/05", None, "2005-03-25"),
        ("2105-03-25", "2180-01-01", "2105-03-25"),
        ("2105-03-25", None, "2105-03-25"),
        ("2055-03-25", "2024-01-01", None),
    ],
)
def test_nobody_is_born_after_their_records(born, seen, expected):
    files = [f"id,dob,y\n1,{born},1.5\n", *([f"id,visit_date,x\n1,{seen},1.5\n"] if seen else [])]
    assert patients_in(*files)[0]["record"].get("dob") == expected


def test_the_time_of_one_file_is_the_time_of_the_others():
    repeated, once = "id,date,x\n1,2024-01-01,1.5\n1,2024-02-01,2.5\n", "id,date,y\n1,2025-01-01,3.5\n"
    (patient,) = patients_in(once, repeated)
    assert (patient["record"], patient["visits"][-1]) == ({}, {"time": "2025-01-01", "values": {"y": 3.5}, "codes": []})
    assert "`time_column`" in warnings(once, repeated.replace("date", "visit_date"))


def test_a_time_column_is_in_the_unit_of_its_name():
    weeks, days = "id,week,x\n1,1,1.5\n1,2,2.5\n", "id,day,y\n1,7,1.5\n1,10,2.5\n"
    assert (times(weeks), read(weeks).cohort.conventions.time_unit) == ([1, 2], "weeks")
    assert (times(weeks, days), read(weeks, days).cohort.conventions.time_unit) == ([7, 10, 14], "days")
    assert times(weeks, days, time_unit="days") == [1, 2, 7, 10]
    assert "named for weeks" in warnings(weeks, time_unit="days")


@pytest.mark.parametrize("stamp", ["1704096000", "1704096000000", "202401010800"])
def test_a_timestamp_is_a_date(stamp):
    assert times(f"id,timestamp,x\n1,{stamp},1.5\n") == ["2024-01-01T08:00:00Z"]


def test_placeholder_dates_are_missing():
    days = ["1900-01-01", "1899-12-30", "9999-12-31", "0001-01-01", "2024-01-01"]
    text = "id,date,x\n" + "".join(f"1,{day},1.5\n" for day in days)
    assert times(text) == ["2024-01-01"]
    assert read(text).summary.dropped == {"row with a placeholder date": 4}
    assert patients_in("id,date,code\n1,1900-01-01,A\n1,2024-01-01,B\n")[0]["codes"] == []


def test_a_file_that_is_sent_twice_counts_once():
    text = "id,time,code\n1,0,A\n"
    assert patients_in(text, text)[0]["visits"][0]["codes"] == ["A"]
    assert read(text, text).summary.dropped == {"file that was sent twice": 1}


@pytest.mark.parametrize(
    ("levels", "expected"),
    [(("N", "U", "Y"), [0, 2, 2, None]), (("No", "Unknown", "Yes"), [0, 2, 2, None]), (("F", "M"), [None] * 3 + [0])],
)
def test_true_and_false_match_levels_that_mean_yes_and_no(levels, expected):
    read_value = _value_reader(Column("x", "categorical", "input", levels=levels), "days")
    assert [read_value(value) for value in (False, True, "true", "f")] == expected


HEADER = "id;sex;smoker;seen;lab\n"


@cache
def pipeline():
    rows = (f"{n};{'FM'[n % 2]};{'YNU'[n % 3]};{n % 28 + 1}/03/2020;{n % 2 * 50 + n},5\n" for n in range(40))
    return fit(read(HEADER + "".join(rows)), method="glrm", n_subtypes=2).pipeline


def test_a_subset_is_assigned_as_its_patients_are_alone():
    answers = assign_cohort(pipeline(), "", [read("id,sex,smoker,lab\n1,F,Y,3.5\n2,F,N,9.5\n").cohort])
    records = {"1": {"sex": "F", "smoker": "Y", "lab": 3.5}, "2": {"sex": "F", "smoker": "N", "lab": 9.5}}
    assert list(answers) == [assign_one(pipeline(), "", {"id": id_, "record": one}) for id_, one in records.items()]


@pytest.mark.parametrize(
    ("rows", "seen", "lab"),
    [
        ("1;F;Y;01/02/2024;1,234\n", "2024-02-01", 1.234),
        ("1;F;Y;01/02/2024;1,234\n2;F;Y;01/25/2024;2.5\n", "2024-01-02", 1234),
        ("1;F;Y;01/02/2024;hemolyzed\n2;F;Y;01/02/2024;2,5\n", "2024-02-01", None),
    ],
)
def test_new_files_are_read_as_in_training_unless_they_show_otherwise(rows, seen, lab):
    cohort, _ = read_dataset([as_file(HEADER + rows)], DatasetOptions(), pipeline().options_for_new_files())
    record = next(to_patients(cohort))["record"]
    assert (record["seen"], record.get("lab")) == (seen, lab)


@pytest.mark.parametrize("unit", ["mg", "mL"])
def test_a_models_type_for_one_unit_of_a_code_is_not_forced_on_another(unit):
    header = "id,time,code,value,unit\n"
    doses = "".join(f"{i},{day},drug,{(i + day) % 2},dose\n" for i in range(40) for day in range(3))
    volumes = "".join(f"{i},{day},drug,{i + day + 0.25},mL\n" for i in range(40) for day in (3, 4))
    other = f"new,0,drug,750.5,{unit}\nnew,1,drug,12.5,{unit}\n"
    trained = fit(read(header + doses + volumes + other), method="glrm", n_subtypes=2).pipeline
    assert {one.name: one.type for one in trained.schema.visits if one.role == "input"}["drug"] == "boolean"
    values = [{"time": day, "values": {f"drug [{unit}]": value}} for day, value in enumerate((750.5, 12.5))]
    expected = assign_one(trained, "", {"id": "new", "visits": values})
    for rows in (other, other + doses):
        new = read_dataset([as_file(header + rows)], DatasetOptions(), trained.options_for_new_files())
        answer = next(one for one in assign_cohort(trained, "", [new.cohort]) if one["patient_id"] == "new")
        assert (answer["subtype"], answer["embedding"]) == (expected["subtype"], expected["embedding"])


@pytest.mark.parametrize("negative", ["({})", "(${})", "{}-"])
def test_negatives_as_accounts_write_them_are_not_dropped(negative):
    def table(*cells):
        return "id,excess\n" + "".join(
            f"{i},{cell}\n" for i, cell in enumerate([*cells, *(n + 0.5 for n in range(18))])
        )

    written = [negative.format(number) for number in (1.5, 12)]
    with pytest.raises(InputError, match=r"row 2, column 'excess': this has brackets or a minus .* may be negative"):
        read(table(*written))
    assert read(table(*written), missing_values=written).summary.columns[0].missing == 2 / 20
    # Beside a plain negative they mean something else, and one alone is a slip.
    assert read(table(*written, -3.5)).summary.dropped == {"value that is not a finite number": 2}
    assert read(table(written[0])).summary.dropped == {"value that is not a finite number": 1}
