from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from app.ingest.schema.export import to_patients
from app.ingest.values.times import iso_time
from app.ingest.values.ucum import convert
from app.ingest.values.units import UnitColumns, UnitConversion
from tests.support.samples import fit, patients_in, read


@pytest.mark.parametrize(
    ("value", "unit", "expected", "other"),
    [
        (1.1, "mg/dL", 11, "mg/L"),
        (1, "MG/DL", 0.01, "g/l"),
        (98.6, "[degF]", 37, "Cel"),
        (150, "[lb_av]", 68.0388555, "kg"),
        (70, "[in_i]", 177.8, "cm"),
        (5, "K/uL", 5, "10*9/L"),
        (4.5, "10*6/µL", 4500000, "/mm3"),
        (60, "{beats}/min", 1, "/s"),
        (1, "ukat/L", 60, "U/L"),
        (760, "mm[Hg]", 101.32472, "kPa"),
        (3, "drops", 3, "Drops"),
        (2.4, "MU", 2400000, "U"),
        (2.4, "mU", 0.0024, "U"),
        (3, "M[iU]/d", 3000000, "IU/day"),
        (2, "MIU/L", 2, "u[IU]/mL"),
        (5, "G/L", 5, "10*3/uL"),
        (4.5, "T/L", 4.5, "M/uL"),
        (1, "G/DL", 10, "g/L"),
        (150, "mg/(24.h)", 0.15, "g/d"),
        (150, "mg/24h", 300, "mg/(48.h)"),
        (1, "mL/(kg.h)", 24, "mL/kg/d"),
        (5, "mg/100mL", 5, "mg/dL"),
    ],
)
def test_units_convert_both_ways(value, unit, expected, other):
    assert convert(value, unit, other) == expected
    assert convert(expected, other, unit) == pytest.approx(value)


@pytest.mark.parametrize(
    "units",
    [
        ("mg/dL", "mmol/L"),
        ("mL/min", "mL/min/{1.73_m2}"),
        ("%", "mmol/mol"),
        ("Mg", "mg"),
        ("mEq/L", "mmol/L"),
        ("G/L", "g/L"),
        ("MU/L", "mU/L"),
        ("MU/L", "U/L"),
    ],
)
def test_other_quantities_do_not(units):
    assert convert(1, *units) is None


HEADER = "patient_id,time,code,value,unit\n"


def test_units_are_converted_across_files_and_an_outcome_is_one_in_each():
    files = (
        HEADER + "1,0,w,70.5,kg\n1,1,w,71,kg\n1,0,x,1.5,%\n",
        HEADER + '1,2,w,"72,000.5",g\n1,3,w,9,\n1,0,x,7,mm\n',
    )
    values = [visit["values"] for visit in patients_in(*files, outcomes=["x"])[0]["visits"]]
    assert values == [{"w": 70.5}, {"w": 71}, {"w": 72.0005}, {"w [no unit]": 9}]


def test_another_dataset_is_put_in_a_models_units():
    model = UnitColumns(read(HEADER + "1,0,w,70.5,kg\n1,0,x,1.5,%\n").cohort.visits.columns)
    other = read(HEADER + "2,0,w,500,g\n2,0,x,7,mm\n").cohort
    other = replace(other, visits=UnitConversion(other.visits.columns, model).apply(other.visits))
    assert next(to_patients(other))["visits"][0]["values"] == {"w": 0.5, "x [mm?]": 7}


def doubts(values):
    return read("x\n" + "".join(f"{value:.2f}\n" for value in values)).summary.warnings


def test_impossible_values_are_reported_by_place():
    ph = np.random.default_rng(0).normal(7.4, 0.07, 300)
    assert doubts(ph) == []
    assert doubts([735, *ph, 0.7]) == [
        "1.csv, row 2, column 'x' and 1 more: this value lies far from all the rest, and may be impossible"
    ]
    assert "missing_values" in doubts([*ph, -1])[0]


@pytest.mark.parametrize("spread", [0.5, 1, 2])
def test_a_skewed_lab_is_in_order(spread):
    values = np.random.default_rng(1).lognormal(3, spread, 3000).round(2)
    assert doubts(values) == []
    kept = read("x\n" + "".join(f"{value}\n" for value in values)).cohort.records.cells.values
    assert sorted(kept) == sorted(values)


def test_impossible_values_do_not_steer_a_model():
    rng, kinds = np.random.default_rng(2), np.arange(200) % 2
    table = {"ph": rng.normal(7.2 + 0.25 * kinds, 0.03), "x": rng.normal(kinds, 0.15), "y": rng.normal(-kinds, 0.15)}
    table["ph"][[1, 3]] *= 100
    members = fit(read(pl.DataFrame(table).with_row_index("id", 1000)), method="glrm", n_subtypes=2).members
    assert (members["subtype"] == members["subtype"][1]).to_list() == (kinds == 1).tolist()


@pytest.mark.parametrize("clock", ["", "T23:59Z", " 23:59:59", "T23:59:59.9", " 23:59:59.123999Z"])
def test_an_iso_time_in_a_table_is_that_of_a_lookup(clock):
    texts = [day + clock for day in ("1969-12-31", "2024-02-29")]
    times = read("id,time,x\n" + "".join(f"a,{text},1.5\n" for text in texts)).cohort.timeline.times
    assert times.tolist() == [iso_time(text, "days") for text in texts]
