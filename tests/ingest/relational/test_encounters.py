"""An export that no list knows."""

import numpy as np
import polars as pl
import pytest

from app.errors import InputError
from tests.support.samples import patients_in, read

STAYS = pl.DataFrame(
    {
        "patient": ["a", "a", "b"],
        "fall": [501, 502, 503],
        "ende": ["2020-01-05", "2020-06-09", "2021-03-04"],
        "beginn": ["2020-01-01", "2020-06-01", "2021-03-01"],
    }
)
DIAGNOSES = pl.DataFrame({"patient": ["a", "a", "a", "b"], "fall": [501, 501, 502, 503], "code": list("wxyz")})
DATED = [{"2020-01-01": ["w", "x"], "2020-06-01": ["y"]}, {"2021-03-01": ["z"]}]


def codes_by_time(*tables, **options):
    patients = patients_in(*tables, **options)
    assert not [patient for patient in patients if patient.get("codes")]
    return [{one["time"]: one["codes"] for one in patient["visits"] if one.get("codes")} for patient in patients]


@pytest.mark.parametrize(
    "diagnoses",
    [
        DIAGNOSES,
        DIAGNOSES.rename({"fall": "bezug"}),
        DIAGNOSES.drop("patient"),
        DIAGNOSES.drop("patient").with_row_index("id"),
        DIAGNOSES.with_columns(pl.col("fall").cast(float)),
        DIAGNOSES.with_columns(date=pl.Series(["2020-01-01", None, None, None])),
    ],
)
def test_facts_take_the_start_of_their_encounter(diagnoses):
    assert codes_by_time(STAYS, diagnoses) == codes_by_time(diagnoses, STAYS) == DATED


def test_visits_may_be_numbered_within_each_patient():
    number = pl.col("fall").replace_strict({501: 1, 502: 2, 503: 1}).alias("visit")
    assert codes_by_time(*(table.with_columns(number).drop("fall") for table in (STAYS, DIAGNOSES))) == DATED


def test_a_row_of_another_patients_or_an_absent_encounter_is_dropped_and_counted():
    wrong = pl.DataFrame({"patient": ["b", "b"], "fall": [501, 999], "code": ["u", "v"]})
    tables = [table.rename({"fall": "encounter_id"}) for table in (STAYS, pl.concat([DIAGNOSES, wrong]))]
    assert codes_by_time(*tables) == DATED
    assert read(*tables).summary.dropped["row whose encounter is not in the upload"] == 2


def test_an_unclear_start_is_refused():
    stays = STAYS.with_columns(ende=pl.Series(["2019-12-01", "2020-06-09", "2021-03-04"]))
    with pytest.raises(InputError, match=r"ende, beginn says when they began.*`time_column`"):
        read(stays, DIAGNOSES)
    assert codes_by_time(stays, DIAGNOSES, time_column="beginn") == DATED


def test_encounters_that_no_file_dates_are_refused():
    labs = "patient,time,sodium\na,2020-01-01,140.5\nb,2020-01-02,139.5\n"
    diagnoses = DIAGNOSES.rename({"fall": "encounter_id"})
    with pytest.raises(InputError, match="no file dates the encounters of its column 'encounter_id'"):
        read(labs, diagnoses)
    assert patients_in(labs, diagnoses, relational=False)[1]["codes"] == ["z"]


def test_a_baseline_that_repeats_a_value_of_the_visits_stays_static():
    visits = "patient,day,platelets\na,0,190\na,30,183\nb,0,221\n"
    first, _ = patients_in(visits, "patient,platelets,age\na,190,58.5\nb,221,61.5\n")
    assert first["record"]["age"] == 58.5


@pytest.mark.parametrize("seed", range(5))
def test_any_names_and_ids_give_the_times_of_a_plain_join(seed):
    rng = np.random.default_rng(seed)
    key, link, start, end = ("".join(rng.choice(list("bcfgjkqvxz"), 6)) for _ in range(4))
    ids = rng.permutation(60) + rng.choice([1, 10**6])
    starts = np.datetime64("2020-01-01") + rng.choice(900, 60, replace=False)
    stays = pl.DataFrame(
        {"patient": rng.integers(1, 20, 60), end: starts + rng.integers(9, size=60), key: ids, start: starts}
    )
    facts = stays[rng.integers(60, size=150)].with_columns(code=rng.choice(list("wxyz"), 150))
    expected = codes_by_time(facts.select("patient", "code", time=start))
    found = codes_by_time(stays, facts.select("patient", pl.col(key).alias(link), "code"))
    assert [codes for codes in found if codes] == expected


def test_a_few_blank_or_repeated_encounters_do_not_hide_the_link():
    days = np.datetime64("2020-01-01") + np.arange(40)
    stays = pl.DataFrame({"patient": np.arange(40) // 2, "fall": np.arange(40) + 500, "date": days, "kg": 70.5})
    diagnoses = pl.concat([stays.select("patient", "fall", code=pl.lit(code)) for code in "xy"])
    blank = stays[:2].with_columns(fall=pl.lit(None, pl.Int64))
    assert codes_by_time(pl.concat([stays, stays[:1], blank]), diagnoses) == codes_by_time(stays, diagnoses)
    with pytest.raises(InputError, match="row 2, column 'fall': this encounter has several rows"):
        read(pl.concat([stays, stays[:1].with_columns(date=stays["date"][5])]), diagnoses)
