import gzip
import io

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.errors import InputError
from app.ingest.schema.export import to_patients
from app.store.cohort_file import Header, from_parquet, to_parquet
from tests.support.samples import patients_in, read

STATIC = "patient_id,age,sex\n007,61,f\n7,,m\n"
VISITS = "patient_id,time,bili,edema\n007,182,2.4,\n007,0,1.1,none\n7,5,0,marked\n"
CODES = "patient_id,time,code\n007,0,K74.3\n7,,Z80\n"
EVENTS = (
    "patient_id,time,code,value\n007,,age,61\n007,,sex,f\n7,,sex,m\n007,0,bili,1.1\n007,0,edema,none\n"
    "007,0,K74.3,\n007,182,bili,2.4\n7,5,bili,0\n7,5,edema,marked\n7,,Z80,\n"
)
EXPECTED = [
    {
        "id": "007",
        "record": {"age": 61, "sex": "f"},
        "codes": [],
        "visits": [
            {"time": 0, "values": {"bili": 1.1, "edema": "none"}, "codes": ["K74.3"]},
            {"time": 182, "values": {"bili": 2.4}, "codes": []},
        ],
    },
    {
        "id": "7",
        "record": {"sex": "m"},
        "codes": ["Z80"],
        "visits": [{"time": 5, "values": {"bili": 0, "edema": "marked"}, "codes": []}],
    },
]


def parquet(frame):
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()


def typed(text):
    return pl.read_csv(text.encode(), schema_overrides={"patient_id": pl.String})


@pytest.mark.parametrize(
    "files",
    [
        [STATIC, VISITS, CODES],
        [CODES, gzip.compress(VISITS.encode()), parquet(typed(STATIC))],
        [EVENTS],
        [parquet(typed(EVENTS))],
        [{"patients": EXPECTED}],
    ],
)
def test_every_layout_and_format_gives_the_same_patients(files):
    assert patients_in(*files) == EXPECTED


def test_the_summary_shows_types_roles_and_missing_shares():
    summary = read(STATIC, VISITS, CODES, outcomes=["EDEMA"], ignore=["sex"]).summary
    assert (summary.layout, summary.n_patients, summary.n_visits) == ("events", 2, 3)
    assert {column.name: (column.type, column.role, column.missing) for column in summary.columns} == {
        "age": ("real", "input", 0.5),
        "sex": ("categorical", "ignored", None),
        "bili": ("real", "input", 0),
        "edema": ("categorical", "outcome", 0),
        "K74.3": ("code", "input", 0),
        "Z80": ("code", "input", 0),
    }


def test_ids_stay_text():
    ids = ["-9223372036854775807", "1e5", "9007199254740993", "NA"]
    assert [one["id"] for one in patients_in("subject_id,x\n" + "".join(f"{id_},1.5\n" for id_ in ids))] == ids


def test_whole_ids_that_were_saved_as_floats_still_join():
    floats = parquet(pl.DataFrame({"patient_id": [7.0], "x": [1.5]}))
    assert [one["record"] for one in patients_in(floats, "patient_id,y\n7,2.5\n")] == [{"x": 1.5, "y": 2.5}]


def test_rows_without_ids_are_numbered():
    assert [one["id"] for one in patients_in("x,y\n1,2\n3,4\n")] == ["row-1", "row-2"]


def test_options_name_other_key_columns():
    options = {"patient_column": "Who", "time_column": "when", "code_column": "what", "value_column": "much"}
    assert patients_in(EVENTS.replace("patient_id,time,code,value", "who,when,what,much"), **options) == EXPECTED


def test_a_follow_up_column_named_time_is_no_visit_time():
    dataset = read("id,time,status,x\n1,400,1,2.5\n2,90,0,1.5\n", survival={"time": "time", "event": "status"})
    assert (dataset.summary.layout, next(to_patients(dataset.cohort))["record"]) == ("table", {"x": 2.5})


def test_cells_at_one_time_merge():
    text = "patient_id,time,x,flag,code\n1,0,1.25,0,A\n1,0,2.25,1,A\n"
    assert patients_in(text)[0]["visits"] == [{"time": 0, "values": {"flag": True, "x": 1.75}, "codes": ["A", "A"]}]


def test_one_code_in_two_units_is_never_pooled():
    text = "patient_id,time,code,value,unit\n1,0,glucose,5.5,mmol/L\n1,0,glucose,99,mg/dL\n1,0,hr,70,bpm\n"
    assert patients_in(text)[0]["visits"][0]["values"] == {"glucose": 99, "glucose [mmol/L]": 5.5, "hr": 70}


def test_code_columns_become_codes_of_their_kind():
    text = "id,DX1,DX2,PR1,PR2\n1,4019,0389,4019,\n2,V30,?,,\n"
    assert [one["codes"] for one in patients_in(text)] == [["dx:0389", "dx:4019", "pr:4019"], ["dx:V30"]]
    assert patients_in("id,dx_1,dx_2\n1,0,1.0\n")[0]["record"] == {"dx_1": False, "dx_2": True}
    assert patients_in("id,drug\n1,B01\n", types={"drug": "code"})[0]["codes"] == ["drug:B01"]


def test_codes_of_two_systems_stay_apart():
    text = "subject_id,seq_num,icd_code,icd_version\n1,1,E888.1,9\n1,2,E8881,10\n1,3,38.9,9\n"
    assert patients_in(text)[0]["codes"] == ["icd10cm:E8881", "icd9cm:0389", "icd9cm:E8881"]


def test_what_is_left_out_is_counted():
    summary = read("patient_id,time,x\n1,0,1.5\n1,,2.5\n1,4,\n", "patient_id,y\n1,2.5\n1,2.5\n").summary
    assert summary.dropped == {"visit without a time": 1, "visit without a value or code": 1, "duplicate row": 1}


SECRET = "zq7731"


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ([""], {}, "1.csv is empty"),
        (["a,b\n"], {}, "a header but no rows"),
        ([f"1,2,{SECRET}\n3,4,x\n"], {}, "row 1 holds numbers where the column names belong"),
        (["a,b,A\n1,2,3\n"], {}, "columns 1 and 3 have the same name"),
        ([f"a,b\n1,2\n3,4\n5,6,{SECRET}\n"], {}, "row 4 has 3 cells where the header has 2"),
        ([f"a,b,c\n1,2,3\n4,5,6\n{SECRET},5"], {}, "row 4 has 2 cells"),
        ([f'a,b\n1,2\n3,"{SECRET}\n'], {}, "row 3: a quotation mark"),
        ([gzip.compress(VISITS.encode())[:-6]], {}, "cut short or corrupt"),
        ([parquet(typed(VISITS))[:-6]], {}, "cut short or corrupt"),
        ([bytes(range(256))], {}, "neither a known binary format nor text"),
        ([f"patient_id,x\n{SECRET},1\n{SECRET},2\n"], {}, "row 3, column 'patient_id': this patient already has a row"),
        (["patient_id,x\n1,1\n,2\n"], {}, "row 3, column 'patient_id': the patient id is empty"),
        (["patient_id,x\n1.23457E+15,1\n"], {}, "rounded to scientific notation"),
        ([f"patient_id,time,x\n1,0,1\n1,{SECRET},2\n"], {}, "row 3, column 'time': this is not a number"),
        (["time,x\n0,1\n"], {}, "patient_column"),
        ([STATIC, "x,y\n1,2\n"], {}, "2.csv has no patient ids to join on"),
        ([VISITS, "patient_id,time,y\n7,2024-01-01,1\n"], {}, "2.csv are dates, but those of 1.csv are numbers"),
        ([STATIC], {"outcomes": ["dead"]}, "outcomes: there is no feature column 'dead'"),
        ([STATIC], {"time_column": "when"}, "time_column: no file has a column 'when'"),
        ([STATIC], {"ignore": ["age", "sex"]}, "No column is left as an input"),
        ([f"x,y\n{SECRET},1\n"], {"types": {"x": "real"}}, "row 2, column 'x': this is not a finite number"),
        (["x,y\n1,1\n-2,1\n"], {"types": {"x": "count"}}, "row 3, column 'x': this is not a whole number"),
        ([[{"record": {"x": 1}}, {"record": {"x": SECRET}}]], {}, r"patients\[1\]\.record\.x: this is n"),
        ([[{"record": {"x": float("nan")}}]], {}, r"patients\[0\]\.record\.x: must be finite"),
        ([[{"id": SECRET}, {"id": SECRET}]], {}, r"patients\[1\]\.id: is the same as that of patients\[0\]"),
        ([[{"visits": [{"time": 1}, {"time": "2024-01-01"}]}]], {}, r"visits\[1\]\.time: is a date"),
        ([f'{{"patients": [{{"id": "{SECRET}"'], {}, "not valid JSON"),
        ([{"patients": EXPECTED, "outcome": ["x"]}], {}, "outcome: unknown field"),
    ],
)
def test_bad_input_is_refused_by_place_and_cause_without_its_value(files, options, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(*files, **options)
    assert SECRET not in str(refusal.value)


values = st.fixed_dictionaries(
    {"x": st.floats(-1e9, 1e9)}, optional={"flag": st.booleans(), "kind": st.sampled_from(["a, b", 'say "c"', "é"])}
)
histories = st.dictionaries(st.integers(-999, 999), values, min_size=1, max_size=4)


@settings(max_examples=40)
@given(st.dictionaries(st.from_regex(r"[a-z0-9]{1,4}", fullmatch=True), st.tuples(values, histories), min_size=1))
def test_generated_cohorts_survive_json_csv_parquet_and_storage(cohort):
    expected = [
        {
            "id": id_,
            "record": {f"first {name}": value for name, value in record.items()},
            "codes": [],
            "visits": [{"time": time, "values": history[time], "codes": []} for time in sorted(history)],
        }
        for id_, (record, history) in sorted(cohort.items())
    ]
    static = [{"patient_id": one["id"], **one["record"]} for one in expected]
    timed = [{"patient_id": one["id"], "time": v["time"], **v["values"]} for one in expected for v in one["visits"]]
    frames = [pl.DataFrame(rows, infer_schema_length=None) for rows in (static, timed)]
    assert patients_in(expected) == patients_in(*frames) == patients_in(*map(parquet, frames)) == expected
    stored = read(expected).cohort
    assert list(to_patients(from_parquet(to_parquet(stored), Header.of(stored)))) == expected
