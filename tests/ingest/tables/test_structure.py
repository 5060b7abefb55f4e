"""A table's structure is found from its content, or the upload is refused with the options that settle it."""

import json
import re
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from app.errors import InputError
from app.ingest.dataset import read_dataset
from app.ingest.options import DatasetOptions, ReadOptions
from app.ingest.schema.export import to_patients
from tests.support.samples import as_file, patients_in, read

TESTS = {"natrium": (140, 3), "kalium": (4.2, 0.3), "kreatinin": (0.9, 0.1)}
UNITS = {"natrium": "mmol/L", "kalium": "mmol/L", "kreatinin": "mg/dL"}


def visits(seed=0, n_patients=16):
    rng, rows = np.random.default_rng(seed), []
    for number in range(n_patients):
        for day in np.sort(rng.choice(900, 3, replace=False)).tolist():
            values = {name: round(rng.normal(*scale), 2) for name, scale in TESTS.items()}
            rows.append({"who": f"K{number:03}", "when": date(2019, 1, 1) + timedelta(day), **values})
    return pl.DataFrame(rows)


def long(frame):
    return frame.unpivot(index=["who", "when"], variable_name="what", value_name="much").sort("who", "when")


def wide(frame):
    numbered = frame.with_columns(number=pl.int_range(1, pl.len() + 1).over("who"))
    return numbered.pivot("number", index="who", values=["when", *TESTS])


def forms(frame):
    first = frame.select("who", "when", "natrium")
    return pl.concat([first, frame.select("who", "kalium", "kreatinin", other="when")], how="diagonal")


SHAPES = {
    "visits": lambda frame: frame,
    "long": long,
    "long with units": lambda frame: long(frame).with_columns(extra=pl.col("what").replace(UNITS)),
    "long with a remark": lambda frame: long(frame).with_columns(extra=pl.col("who").str.tail(1) + " days fasting"),
    "numbered rows": lambda frame: frame.with_row_index("id"),
    "wide": wide,
    "forms": forms,
    "day first": lambda frame: frame.with_columns(pl.col("when").dt.strftime("%d.%m.%Y")),
}


def read_as_advised(frame, **options):
    """Takes the first advice of each refusal: the options before its first "or"."""
    for _ in range(4):
        try:
            return read(frame, **options)
        except InputError as error:
            advice = re.findall(r'`("\w+": [^`]+)`', str(error).split(", or ")[0])
            if "has no patient ids" in str(error) or not advice:
                raise
            options |= json.loads("{" + ",".join(advice) + "}")
    raise AssertionError("The advice settles nothing")


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", SHAPES)
def test_one_cohort_in_many_shapes_under_unknown_names(shape, seed):
    rng, clean = np.random.default_rng(seed), visits(seed)
    names = {
        role: "".join(rng.choice(list("bfgkqxz"), 6)) for role in ("who", "when", "what", "much", "extra", "other")
    }
    frame = SHAPES[shape](clean)
    if seed % 2 and shape != "numbered rows":
        frame = frame.sample(fraction=1, shuffle=True, seed=seed).select(rng.permutation(frame.columns).tolist())
    frame = frame.rename(lambda name: re.sub("|".join(names), lambda role: names[role[0]], name))
    # With one row each, nothing shows which column is the id.
    options = {"patient_column": names["who"]} if shape == "wide" else {}
    expected = patients_in(clean.rename({"who": "patient_id", "when": "visit_date"}))
    cohort, summary = read_as_advised(frame, **options)
    assert list(to_patients(cohort)) == expected
    # The pages upload again with the options of the first answer.
    assert patients_in(frame, **summary.options.model_dump()) == expected


def events(seed, n_patients=60):
    """Patients differ in their number of visits, and visits in their number of codes."""
    rng, rows = np.random.default_rng(seed), []
    for number in range(n_patients):
        for day in rng.choice(900, rng.geometric(0.3), replace=False).tolist():
            codes = {f"D{code:03}" for code in rng.zipf(1.3, rng.integers(1, 5)) % 200}
            rows += [{"who": number, "when": day, "what": code} for code in sorted(codes)]
    return pl.DataFrame(rows).sample(fraction=1, shuffle=True, seed=seed)


EVENT_SHAPES = {
    "codes": lambda frame: frame,
    "one code a visit": lambda frame: frame.unique(["who", "when"], keep="first", maintain_order=True),
    "long ids": lambda frame: frame.with_columns(pl.col("who") * 7919 + 10**6),
    "values": lambda frame: frame.with_columns(much=pl.int_range(pl.len()) % 97 / 7),
    "numbered rows": lambda frame: frame.with_row_index("id"),
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", EVENT_SHAPES)
def test_shuffled_events_under_unknown_names_never_become_patients(shape, seed):
    frame = EVENT_SHAPES[shape](events(seed))
    frame = frame.select(np.random.default_rng(seed).permutation(frame.columns).tolist())
    with pytest.raises(InputError, match='"patient_column": "who"'):
        read(frame)
    assert len(read_as_advised(frame, time_column="when", code_column="what").cohort) == 60


def test_ids_show_in_a_table_whose_first_rows_repeat_none():
    rng = np.random.default_rng(0)
    ids = rng.permutation(np.arange(30_000).repeat(rng.geometric(0.6, 30_000)))
    frame = pl.DataFrame({"nr": ids * 31 + 10**6, "sex": rng.integers(0, 2, 30_000)[ids], "x": rng.random(len(ids))})
    with pytest.raises(InputError, match='"patient_column": "nr"'):
        read(frame)


def test_an_id_of_visits_does_not_hide_that_of_patients():
    frame = long(visits()).with_columns(stay=pl.struct("who", "when").rank("dense") + 70_000)
    with pytest.raises(InputError, match=r"'stay'.*'who'"):
        read(frame)


@pytest.mark.parametrize("group", ["family_id", "Household", "pair", "centre"])
def test_a_group_of_patients_is_no_doubt(group):
    rows = [{group: number, "rank": turn, "x": number + turn / 7} for number in range(30) for turn in range(3)]
    assert len(read(pl.DataFrame(rows)).cohort) == 90


@pytest.mark.parametrize("seed", range(4))
def test_a_narrow_table_of_patients_without_ids_is_no_doubt(seed):
    rng, n = np.random.default_rng(seed), 1500
    ages, weights, heights = rng.integers(0, 90, n), rng.normal(80, 12, n).round(), rng.normal(170, 8, n).round()
    columns = {"age": ages, "weight": weights, "bmi": (weights / heights**2 * 1e4).round(1)}
    columns |= {
        "days": rng.exponential(60, n).round(),
        "score": rng.poisson(ages / 4),
        "centile": rng.integers(1, 101, n),
    }
    assert len(read(pl.DataFrame(columns)).cohort) == n


def test_ids_that_each_site_gives_anew_are_not_merged():
    def table(sex):
        rows = [(site, number, day + site) for site in range(2) for number in range(12) for day in (0, 30)]
        return "site,id,time,sex,x\n" + "".join(f"{s},{n},{t},{'fm'[sex(s, n) % 2]},{n + t / 7}\n" for s, n, t in rows)

    with pytest.raises(InputError, match="each site numbers its own patients"):
        read(table(lambda site, number: site + number))
    assert len(read(table(lambda site, number: site + number), patient_column="id").cohort) == 12
    assert len(read(table(lambda site, number: number)).cohort) == 12  # they were seen at both


def test_ids_that_lost_their_zeros_in_one_file_do_not_split_patients():
    padded, bare = "id,x\n001,1.5\n002,2.5\n003,3.5\n", "id,y\n1,1.5\n2,2.5\n3,3.5\n"
    with pytest.raises(InputError, match=r"2\.csv have leading zeros, which those of 1\.csv"):
        read(bare, padded)
    assert len(read(padded, padded.replace("x", "y")).cohort) == 3


def test_a_drug_and_its_dose_are_columns_of_a_visit():
    drugs = pl.DataFrame({"drug": ["amlodipine", "labetalol"] * 24, "dose": [5, 200, 10, 400] * 12})
    frame = visits().select("natrium", id="who", date="when").hstack(drugs)
    assert [column.name for column in read(frame).cohort.visits.columns] == ["dose", "drug", "natrium"]


@pytest.mark.parametrize(
    ("name", "levels"),
    [("stage", ["quiet", "flare"]), ("figo", ["Ia", "IIIc"]), ("edema", ["None", "marked"]), ("protein", ["+", "+++"])],
)
def test_a_score_that_rises_with_a_stage_is_one_measure(name, levels):
    frame = visits().select("natrium", id="who", date="when")
    frame = frame.hstack(pl.DataFrame({name: levels * 24, "score": np.tile([1.5, 30], 24) + np.arange(48) / 50}))
    assert {column.name for column in read(frame).cohort.visits.columns} == {name, "natrium", "score"}
    with pytest.raises(InputError, match="another test for each 'what'"):
        read(frame.drop(name).with_columns(what=pl.Series(["urate", "ferritin"] * 24)))


def test_times_that_may_be_a_spreadsheets_dates_get_a_warning():
    table = "id,time,x\na,45292,1.5\na,45300.5,2.5\n"
    assert "set `date_origin` to 1899-12-30" in read(table).summary.warnings[0]
    assert read(table, date_origin="1899-12-30").cohort.timeline.times.tolist() == [19_723, 19_731.5]
    assert not read(table, time_unit="days").summary.warnings


def test_two_eyes_are_not_taken_for_two_tests():
    rng, frame = np.random.default_rng(0), visits().rename({"who": "id", "when": "date"})
    eyes = [
        frame.select("id", "date", eye=pl.lit(eye), iop=rng.normal(16, 3, 48), cct=rng.normal(540, 30, 48))
        for eye in "LR"
    ]
    with pytest.raises(InputError, match="differ in column 'eye'"):
        read(pl.concat(eyes))
    assert {"iop", "cct"} <= {column.name for column in read_as_advised(pl.concat(eyes)).cohort.visits.columns}


def test_a_study_number_is_the_patient_id():
    frame = visits().rename({"who": "RID", "when": "EXAMDATE"}).with_row_index("ID", 500)
    assert read(frame).cohort.ids == [f"K{number:03}" for number in range(16)]
    assert read("SEQN,x\n9001,1.5\n9002,2.5\n").cohort.ids == ["9001", "9002"]


def test_ids_that_repeat_in_a_schedule_are_asked_about():
    rows = [{"nr": number, "round": turn, "x": number + turn / 7} for turn in range(3) for number in range(12)]
    with pytest.raises(InputError, match=r"'nr' repeats as a patient's id does.*\"patient_column\": \"nr\""):
        read(pl.DataFrame(rows))
    assert len(read(pl.DataFrame(rows), layout="table").cohort) == 36


def test_days_are_not_proposed_as_ids():
    rng = np.random.default_rng(0)
    days = [np.append(0, np.sort(rng.choice(np.arange(1, 400), 9, replace=False))) for _ in range(30)]
    frame = pl.DataFrame({"t": np.concatenate(days), "nr": np.arange(30).repeat(10), "x": rng.normal(size=300)})
    with pytest.raises(InputError, match='"patient_column": "nr"'):
        read(frame)


@pytest.mark.parametrize("even", [True, False])
def test_ids_in_shuffled_rows_are_asked_about(even):
    """They show by the equal numbers of their rows, or by each patient's own level."""
    rng = np.random.default_rng(0)
    ids = rng.permutation(np.arange(1, 41).repeat(3 if even else rng.geometric(0.25, 40)))
    levels = np.zeros(41) if even else rng.normal(0, 2, 41)
    frame = pl.DataFrame({"nr": ids, "t": rng.uniform(0, 900, len(ids)), "x": rng.normal(levels[ids])})
    with pytest.raises(InputError, match='"patient_column": "nr"'):
        read(frame)


@pytest.mark.parametrize("order", ["age", "ward", "admitted", ["age", "admitted"], ["ward", "admitted"]])
def test_a_sorted_table_of_patients_is_no_doubt(order):
    rng = np.random.default_rng(0)
    ages = rng.integers(30, 80, 300)
    columns = {"age": ages, "band": ages // 10, "born": 2020 - ages, "ward": rng.integers(1, 6, 300)}
    admitted = [date(2020, 1, 1) + timedelta(day) for day in rng.integers(0, 300, 300).tolist()]
    assert len(read(pl.DataFrame(columns | {"admitted": admitted}).sort(order, maintain_order=True)).cohort) == 300


def test_codes_keep_their_dates():
    text = "onset,resolved,patient,code\n2015-03-10,{},1,A\n2024-03-10,2024-05-01,1,B\n"
    (patient,) = patients_in(text.format(""))
    assert [(one["time"], one["codes"]) for one in patient["visits"]] == [("2015-03-10", ["A"]), ("2024-03-10", ["B"])]
    with pytest.raises(InputError, match=r"'onset' or 'resolved'.*time_column"):
        read(text.format("2015-04-01"))
    with pytest.raises(InputError, match="column 'resolved'"):
        read("resolved,patient,code\n2015-03-10,1,A\n,1,B\n,1,C\n2016-03-10,1,D\n,1,E\n")
    assert patients_in(text.format(""), ignore=["onset", "resolved"])[0]["codes"] == ["A", "B"]
    assert patients_in("patient,dob,code\n1,1950-03-10,A\n1,1950-03-10,B\n")[0]["codes"] == ["A", "B"]


def test_repeated_tests_without_a_known_time_are_not_averaged():
    frame = long(visits()).select(id="who", minute=pl.col("when").cast(int), code="what", value="much")
    with pytest.raises(InputError, match='"time_column": "minute"'):
        read(frame)


def test_tests_that_share_no_time_are_not_one_measure():
    frame = long(visits()).with_row_index("time").select("time", "what", "much", id="who")
    with pytest.raises(InputError, match='"code_column": "what"` and `"value_column": "much"'):
        read(frame)


def test_repeated_readings_are_still_averaged():
    frame = visits().rename({"who": "id", "when": "date"})
    twice = pl.concat([frame, frame.with_columns(pl.col("natrium") + 2)])
    assert patients_in(twice)[0]["visits"][0]["values"]["natrium"] == pytest.approx(frame["natrium"][0] + 1)


FORMS = (
    "id,form,age,visit_date,sbp,drawn,ldl\n"
    "1,first,63,,,,\n1,bp,,2022-01-05,138,,\n1,bp,,,150,,\n1,lipids,,,,2022-02-01,3.5\n1,lipids,,,,2022-06-01,2.5\n"
)


def test_each_form_keeps_its_own_time_or_has_none():
    (patient,) = patients_in(FORMS, ignore=["form"])
    assert patient["record"] == {"age": 63}
    assert {one["time"]: one["values"] for one in patient["visits"]} == {
        "2022-01-05": {"sbp": 138},
        "2022-02-01": {"ldl": 3.5},
        "2022-06-01": {"ldl": 2.5},
    }
    assert read(FORMS).summary.dropped == {"visit without a time": 1}
    assert patients_in(FORMS, ignore=["form"], fallback_time_columns=["drawn", "id"]) == [patient]
    with pytest.raises(InputError, match=r"'ldl' has several values.*`fallback_time_columns`"):
        read(FORMS, ignore=["drawn"])


def test_a_unit_column_is_found_by_its_content():
    text = "id,time,code,value,orresu\n1,0,glucose,5.5,mmol/L\n1,0,glucose,99,mg/dL\n"
    assert patients_in(text)[0]["visits"][0]["values"] == {"glucose": 99, "glucose [mmol/L]": 5.5}
    two = "id,time,code,a,b,value\n1,0,weight,kg,kg,70.5\n1,1,weight,g,kg,70000\n1,2,weight,kg,kg,71.5\n"
    with pytest.raises(InputError, match='"unit_column": "a"'):
        read(two)
    assert [one["values"]["weight"] for one in patients_in(two, unit_column="a")[0]["visits"]] == [70.5, 70, 71.5]


def test_two_units_in_one_column_are_converted():
    def weights(*files, **options):
        return [one["record"]["weight"] for one in patients_in(*files, **options)]

    text = "id,weight,{}\n1,70.5,kg\n2,80000,g\n3,60.5,kg\n"
    assert weights(text.format("weight_unit")) == [70.5, 80, 60.5]
    with pytest.raises(InputError, match="column 'einheit' holds several units"):
        read(text.format("einheit"))
    assert weights(text.format("einheit"), units={"weight": "einheit"}) == [70.5, 80, 60.5]
    assert weights("id,weight\n1,70.5 kg\n2,60.5kg\n", "id,weight\n3,80000 g\n") == [70.5, 60.5, 80]
    by_file = {"1.csv": {"units": {"weight": "kg"}}, "2.csv": {"units": {"weight": "g"}}}
    assert weights("id,weight\n1,70.5\n2,60.5\n", "id,weight\n3,80000\n", files=by_file) == [70.5, 60.5, 80]


@pytest.mark.parametrize(("bound", "value"), [("<5 mg/L", 5), ("<5mg/L", 5), ("< 0.5 mg/dL", 5), (">90 mg/L", 90)])
def test_a_bound_may_carry_its_unit(bound, value):
    text = f"id,time,code,value,unit\n1,0,crp,{bound},mg/L\n1,1,crp,12.5,mg/L\n1,2,crp,7.5,mg/L\n"
    assert [one["values"] for one in patients_in(text)[0]["visits"]] == [{"crp": value}, {"crp": 12.5}, {"crp": 7.5}]


def test_a_bound_with_a_long_unit_stands_among_bare_numbers():
    text = "id,egfr\n1,>90 mL/min/1.73m2\n2,45.5\n3,>90 mL/min/1.73m2\n"
    assert [one["record"]["egfr"] for one in patients_in(text)] == [90, 45.5, 90]


def times(*files, **options):
    return [visit["time"] for visit in patients_in(*files, **options)[0]["visits"]]


def test_named_visits():
    text = "id,round,x\n1,{},1.5\n1,{},2.5\n"
    dataset = read(text.format("baseline_arm_1", "month_6_arm_1"))
    assert (dataset.cohort.timeline.times.tolist(), dataset.cohort.conventions.time_unit) == ([0, 6], "months")
    assert times(text.format("Day 3", "Week 2")) == [3, 14]
    with pytest.raises(InputError, match="`visit_times`"):
        read(text.format("BL", "V04"), time_column="round")
    assert times(text.format("BL", "V04"), visit_times={"bl": 0, "v04": 365}) == [0, 365]
    with pytest.raises(InputError, match="row 4, column 'round': this visit has no time"):
        read(text.format("BL", "V04") + "1,V06,3.5\n", visit_times={"bl": 0, "v04": 365})


@pytest.mark.parametrize("written", ["04/2011", "04.2011", "Apr 2011", "APR2011", "2011-04", "2011Q2", "Q2 2011"])
def test_a_month_or_quarter_is_its_first_day(written):
    assert times(f"id,visit_date,x\n1,{written},1.5\n") == ["2011-04-01"]


def test_serial_dates():
    (patient,) = patients_in("id,dob,visit_date,x\n1,20000,45292.5,1.5\n")
    assert (patient["visits"][0]["time"], patient["record"]["dob"]) == ("2024-01-01T12:00:00Z", "1954-10-03")
    assert times("id,visit_date,x\n1,2023-12-01,1.5\n1,45292,2.5\n") == ["2023-12-01", "2024-01-01"]
    with pytest.raises(InputError, match="`date_origin`"):
        read("id,visit_date,x\n1,22000,1.5\n")
    assert times("id,visit_date,x\n1,22000,1.5\n", date_origin="1960-01-01") == ["2020-03-26"]
    assert times("id,visit_date,x\n1,22000,1.5\n", time_unit="days") == [22000]


def test_wide_tables():
    text = "id,spo2,date_1,sbp_1,date_2,sbp_2\n1,95,2021-01-05,120,2021-07-05,130\n2,97,2021-02-05,140,,\n"
    first, second = patients_in(text)
    assert (first["record"], first["visits"][1]["values"], len(second["visits"])) == ({"spo2": 95}, {"sbp": 130}, 1)
    assert patients_in(text, layout="table")[0]["record"]["sbp_2"] == 130
    undated = "id,Baseline SBP,Month 6 SBP\n1,120,130\n"
    assert read(undated).summary.layout == "table"
    assert [(one["time"], one["values"]) for one in patients_in(undated, layout="wide")[0]["visits"]] == [
        (0, {"SBP": 120}),
        (6, {"SBP": 130}),
    ]
    assert times("id,sbp1,sbp2\n1,120,130\n", layout="wide") == [1, 2]
    assert times("id,sbp_pre,sbp_post\n1,120,130\n", layout="wide", visit_times={"pre": 0, "post": 30}) == [0, 30]
    with pytest.raises(InputError, match="the layout wide needs"):
        read("id,sbp\n1,120\n", layout="wide")


FILES = "id,t,x,seen\n1,2,9,01/02/2024\n1,4,1.5,01/02/2024\n", "id,u,x,seen\n2,48,9,01/02/2024\n"
BY_FILE = {
    "1.*": {"time_column": "t", "time_unit": "weeks", "missing_values": {"x": [9]}, "date_order": "day_first"},
    "2.csv": {"time_column": "u", "time_unit": "hours", "date_order": "month_first"},
}


def test_options_differ_by_file():
    first, second = patients_in(*FILES, files=BY_FILE)
    assert [(one["time"], one["values"].get("x")) for one in first["visits"] + second["visits"]] == [
        (28, 1.5),
        (2, 9),
    ]
    assert (first["record"]["seen"], second["record"]["seen"]) == ("2024-02-01", "2024-01-02")


@pytest.mark.parametrize(
    "options",
    [{"files": {"3.csv": {}}}, {"missing_values": {"y": ["9"]}}, {"units": {"y": "kg"}}, {"unit_column": "y"}],
)
def test_a_misspelt_file_or_column_is_refused(options):
    with pytest.raises(InputError, match=f"{next(iter(options))}: "):
        read("id,x\n1,1.5\n", **options)


def test_one_new_patient_is_read_as_the_training_files_were():
    frame = long(visits()).rename({"who": "id"})
    trained = ReadOptions(findings=read(frame).summary.tables)
    cohort, _ = read_dataset([as_file(frame.head(1))], DatasetOptions(), trained)
    assert next(to_patients(cohort))["visits"][0]["values"] == {frame["what"][0]: frame["much"][0]}
    trained = ReadOptions(findings=read(*FILES, files=BY_FILE).summary.tables)
    cohort, _ = read_dataset([as_file(FILES[0], number=7)], DatasetOptions(), trained)
    assert cohort.timeline.times.tolist() == [28]
