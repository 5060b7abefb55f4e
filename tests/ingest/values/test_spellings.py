"""A file as people save or type it gives the same patients as the clean one."""

import pytest

from app.errors import InputError
from tests.support.samples import patients_in, read

CLEAN = "patient_id,time,weight,größe,ill\n1,0,70.5,groß,yes\n1,13,1200.25,klein,no\n2,0,,groß,no\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace("1200.25", '"1,200.25"'),
        CLEAN.replace("1200.25", "1 200.25 kg"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        "Clinic export\nMade on 3 May, by the registry\n\n" + CLEAN,
        "Clinic export,,,,\n,,,,\n" + CLEAN,
        "sep=,\n" + CLEAN,
        CLEAN.replace("ill\n", "ill\n,days,kg,,\n"),
        CLEAN + "Total,13,1270.75,,\n",
        CLEAN.replace("\n1,", "\n1.0,").replace("\n2,", "\n2.0,"),
        "".join(",".join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in CLEAN.splitlines()),
        CLEAN.replace("\n2", "\n\n,,,,\n2") + "\n\n",
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n2", "\n" + CLEAN.split()[0] + "\n2"),
        CLEAN.replace("patient_id,time", " Subject ID ,Visit Date"),
        CLEAN.replace("2,0,,groß", "2,0,,Groß ") + "2,0,,groß,no\n",
        CLEAN.replace("yes", "TRUE").replace("no\n", "N\n"),
        *(CLEAN.replace(",,", f",{missing},") for missing in ("NA", "n/a", "NULL", "?", ".", "-", "None", "#N/A")),
    ],
)
def test_a_saved_file_reads_as_the_clean_one(saved):
    assert patients_in(saved) == patients_in(CLEAN)


def column(cells, **options):
    """The type that these cells get, and their values."""
    files = "id\tx\ty\n" + "".join(f"{row:03}\t{cell}\t1\n" for row, cell in enumerate(cells))
    kind = next(
        one.type if one.role == "input" else one.role
        for one in read(files, **options).summary.columns
        if one.name == "x"
    )
    return kind, [patient["record"].get("x") for patient in patients_in(files, **options)]


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["0", "1.0", ""], "boolean", [False, True, None]),
        (["t", "F", "None"], "categorical", ["t", "F", "None"]),
        (["True", "False", "None"], "boolean", [True, False, None]),
        (["f", "m"], "categorical", ["f", "m"]),
        (["0", "2", "3"] * 2, "ordinal", [0, 2, 3] * 2),
        (["4.2", "<5", "7.1"], "real", [4.2, 5, 7.1]),
        (["4.2", "haemolysed", "7.1", "inf"] + ["5.5"] * 40, "real", [4.2, None, 7.1, None] + [5.5] * 40),
        (["None", ">7", "Norm"], "categorical", ["None", ">7", "Norm"]),
        (["-", "+", "++"], "categorical", ["-", "+", "++"]),
        (["1", "2", "3a", "2"], "categorical", ["1", "2", "3a", "2"]),
        (["0389", "389"], "categorical", ["0389", "389"]),
        (["1,234", "2,5"], "real", [1.234, 2.5]),
        (["1,234", "2.5"], "real", [1234, 2.5]),
        (["\N{MINUS SIGN}0.25", "\N{FULLWIDTH DIGIT THREE}.75"], "real", [-0.25, 3.75]),
        (["12.5%", "3%"], "real", [12.5, 3]),
        (["5 mg", "2 g"], "real", [0.005, 2.0]),
        (["2024-01-02", "2023-05-06"], "anchor", ["2024-01-02", "2023-05-06"]),
        (["01/02/2024", "03/04/2024"], "ignored", [None, None]),
        ([f"note {i}" for i in range(30)], "ignored", [None] * 30),
    ],
)
def test_types_are_inferred(cells, kind, values):
    assert column(cells) == (kind, values)


def test_types_are_open_to_override():
    assert column(["1.0", "1", "2"], types={"X": "categorical"}) == ("categorical", ["1.0", "1.0", "2"])
    assert column(["high", "Low"], levels={"x": ["low", "high"]}) == ("ordinal", ["high", "low"])
    assert column(["23", "1.5"], periods={"x": 24}) == ("periodic", [23, 1.5])
    assert column(["-9.0", "2.25"], missing_values=["-9"]) == ("real", [None, 2.25])


@pytest.mark.parametrize("name", ["", "Unnamed: 0", "encounter_id", "MRN", "visitId"])
def test_a_second_id_is_no_feature(name):
    assert patients_in(f"patient_id,{name},x\na,101,1.5\nb,102,2.5\n")[0]["record"] == {"x": 1.5}


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("id,x,birth date\n1,1.5,23456\n", "dates as numbers"),
        ("id,x,hospital_death\n1,1.5,1\n", "`survival`"),
        ("id,time,x\n" + "".join(f"{row},{row * 90},1.5\n" for row in range(10)), "follow-up time"),
        ("id,time,code,value\n1,0,x,1.5\n1,,x,2.5\n", "count as static"),
    ],
)
def test_likely_slips_get_a_warning(text, advice):
    assert advice in read(text).summary.warnings[0]


def times(cells, **options):
    (patient,) = patients_in("id\ttime\tx\n" + "".join(f"1\t{cell}\t1.5\n" for cell in cells), **options)
    return [visit["time"] for visit in patient["visits"]]


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-02", "2024-03-25 14:30"],
        ["2024/01/02", "2024/3/25 2:30 PM"],
        ["02.01.2024", "25.03.2024 14:30:00"],
        ["1/2/24", "3/25/24 14:30"],
        ["2 Jan 2024", "March 25, 2024 14:30"],
        ["02JAN2024", "25MAR2024:14:30:00"],
        ["2024-01-02T01:00+01:00", "2024-03-25T14:30:00Z"],
    ],
)
def test_dates_are_read_as_people_write_them(cells):
    assert times(cells) == ["2024-01-02", "2024-03-25T14:30:00Z"]


def test_other_times():
    assert times(["20240102", "20240325"]) == ["2024-01-02", "2024-03-25"]
    assert times(["00:30", "48:00"], time_unit="hours") == [0.5, 48]


def test_what_is_ambiguous_names_the_option_that_settles_it():
    with pytest.raises(InputError, match="date_order"):
        times(["01/02/2024", "03/04/2024"])
    assert times(["01/02/2024"], date_order="day_first") == ["2024-02-01"]
    assert times(["01/02/2024"], date_order="month_first") == ["2024-01-02"]
    for text, point, comma in (("x\ty\n1,234\t1\n", 1234, 1.234), ("x;y\n1.234;1\n", 1.234, 1234)):
        with pytest.raises(InputError, match="decimal_mark"):
            read(text)
        assert [patients_in(text, decimal_mark=mark)[0]["record"]["x"] for mark in ".,"] == [point, comma]
