"""One cohort reads the same in every format, and a damaged file is refused whole."""

import gzip
import io
import zipfile
from datetime import datetime, timedelta

import polars as pl
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app import limits
from app.analysis.assignment import assign_one
from app.cli.offline import assign_files, fit_files
from app.errors import InputError, TooLargeError
from app.ingest.dataset import read_dataset
from app.ingest.formats.archives import File
from app.ingest.options import DatasetOptions
from app.ingest.schema.export import to_patients
from app.validation import parse_json
from benchmarks.writers import WRITERS, Sample, as_statistics_file, as_workbook, bundles, generate, zipped
from tests.support.samples import QUICK, bundle_to_patient, fit, patients_in, read


def read_files(files):
    return read_dataset(files, DatasetOptions())


# MEDS holds single precision, which is exact to six digits.
numbers = st.builds(
    lambda digits, power: float(f"{digits}e{power}"), st.integers(-999_999, 999_999), st.integers(-5, 2)
)
times = st.datetimes(datetime(1961, 1, 1), datetime(2200, 1, 1)).map(lambda time: time.replace(microsecond=0))
visits = st.tuples(
    st.dictionaries(st.sampled_from(["loinc:1975-2", "loinc:718-7"]), numbers, min_size=1),
    st.lists(st.sampled_from(["snomed:0389", "snomed:389", "snomed:3E04305"]), max_size=3).map(sorted),
)
people = st.tuples(
    st.dates(datetime(1901, 1, 1).date(), datetime(1960, 1, 1).date()),
    st.sampled_from(["female", "male"]),
    st.dictionaries(times, visits, min_size=1, max_size=3),
)


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=6)
@given(st.dictionaries(st.integers(-(2**63), 2**63 - 1).map(str), people, min_size=1, max_size=4))
def test_generated_cohorts_survive_every_format(name, cohort):
    events = [
        (id_, time, code, value, None if value is None else "mg/dL")
        for id_, (_, _, history) in cohort.items()
        for time, (values, codes) in history.items()
        for code, value in [*values.items(), *((code, None) for code in codes)]
    ]
    schema = {"patient_id": str, "time": pl.Datetime, "code": str, "value": float, "unit": str}
    rows = [(id_, born, sex) for id_, (born, sex, _) in cohort.items()]
    sample = Sample(
        pl.DataFrame(rows, ["patient_id", "birth_date", "sex"], orient="row"),
        pl.DataFrame(events, schema, orient="row"),
    )
    assert list(to_patients(read_files(WRITERS[name](sample)).cohort)) == [
        {
            "id": id_,
            "record": {"birth_date": born.isoformat(), "sex": sex},
            "codes": [],
            "visits": [
                {"time": f"{time.isoformat()}Z".removesuffix("T00:00:00Z"), "values": values, "codes": codes}
                for time, (values, codes) in sorted(history.items())
            ],
        }
        for id_, (born, sex, history) in sorted(cohort.items())
    ]


@pytest.mark.parametrize("method", ["tlstm", "glrm"])
def test_one_cohort_has_the_same_subtypes_in_every_format(method):
    sample, names = generate(45), ("CSV events", "CSV visits", "JSON", "FHIR NDJSON", "OMOP", "MEDS")
    first, *others = (fit(read_files(WRITERS[name](sample)), method=method, n_subtypes=3).members for name in names)
    assert first["subtype"].n_unique() == 3
    assert all(members.equals(first) for members in others)


def test_a_bundle_sent_alone_gets_its_subtype():
    files = bundles(generate(30))
    trained = fit(read_files(files), method="glrm", n_subtypes=3)
    columns = trained.pipeline.schema.records + trained.pipeline.schema.visits
    answers = [
        assign_one(trained.pipeline, "", bundle_to_patient(parse_json(one.content, ""), columns)) for one in files
    ]
    assert [(one["patient_id"], one["subtype"], one["confidence"]) for one in answers] == trained.members.rows()


def test_the_command_line_reads_a_folder(tmp_path, capsys):
    for name, content in [*WRITERS["MEDS"](generate(30)), File("README.txt", b"Words"), File(".git/index", b"\0")]:
        (tmp_path / "export" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "export" / name).write_bytes(content)
    model = tmp_path / "model"
    fit_files(
        [tmp_path / "export"], model, {"method": "glrm", "n_subtypes": 3, "params": QUICK["glrm"]}, "{}", [], None
    )
    assign_files(model, [tmp_path / "export"], "{}")
    assert pl.read_csv(capsys.readouterr().out.encode())["subtype"].count() == 30


@pytest.mark.parametrize("name", ["CSV events, gzip", "xlsx", "FHIR NDJSON", "FHIR Bundles, zip", "OMOP", "MEDS"])
def test_a_zip_reads_as_its_files(name):
    files = bundles(generate(3)) if name.endswith("zip") else WRITERS[name](generate(3))
    packed = zipped([*files, File("__MACOSX/._data", b"\0\5"), File("LICENSE.txt", b"Free, to all")])
    assert list(to_patients(read_files(packed).cohort)) == list(to_patients(read_files(files).cohort))


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("share", [0.31, 0.93])
def test_a_cut_file_is_refused_whole(name, share):
    *others, largest = sorted(WRITERS[name](generate(6)), key=lambda file: len(file.content))
    end = int(share * len(largest.content))
    if name in ("CSV events", "CSV visits", "OMOP"):  # only a row that lacks cells can show it
        end = largest.content.index(b"\n", end) + 8
    with pytest.raises(InputError):
        read_files([*others, File(largest.name, largest.content[:end])])


@pytest.mark.parametrize("name", ["CSV events, gzip", "xlsx", "FHIR Bundles, zip"])
def test_a_changed_byte_is_refused_where_a_format_has_checksums(name):
    *others, largest = sorted(WRITERS[name](generate(9)), key=lambda file: len(file.content))
    content = bytearray(largest.content)
    content[len(content) // 2] ^= 0x55
    with pytest.raises(InputError, match="corrupt"):
        read_files([*others, File(largest.name, bytes(content))])


def test_no_change_to_a_parquet_file_brings_the_reader_down():
    content, refused = WRITERS["MEDS"](generate(1))[0].content, 0
    for position in range(4, len(content), 23):
        try:
            read(content[:position] + b"\xff" + content[position + 1 :])
        except InputError:
            refused += 1
    assert refused > 10


def test_what_an_upload_unpacks_to_is_bounded(monkeypatch):
    table = b"id,x\n" + b"".join(b"%d,1.5\n" % row for row in range(800))
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 10_000)
    monkeypatch.setattr(limits, "ZIP_MEMBERS", 5)
    assert read(gzip.compress(table)).summary.n_patients == 800
    for files in (
        [File("a", gzip.compress(table))] * 2,
        zipped([File("a", table), File("b", table)]),
        zipped([File("a", gzip.compress(table * 2))]),
        zipped([File(str(number), b"id,x\n1,2\n") for number in range(6)]),
    ):
        with pytest.raises(TooLargeError):
            read_files(files)


def test_zips_that_cannot_be_read_say_why():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a.csv", "id,x\n1,2\n")
    for files, message in (
        ([File("a", content.getvalue())], "another method"),
        (zipped(zipped([File("a", b"id,x\n1,2\n")])), "a zip inside a zip"),
        (zipped([]), "No file of the upload holds patients"),
    ):
        with pytest.raises(InputError, match=message):
            read_files(files)


def test_a_workbook_has_titles_notes_and_typed_cells():
    rows = [
        ["Ward 4"],
        [],
        ["id", "time", "x", "ill"],
        [7, timedelta(hours=30), 0.1 + 0.2, True],
        [7, "1:30", "#N/A", False],
    ]
    dataset = read(as_workbook([["Made by"], ["the registry"]], rows), time_unit="hours")
    assert next(to_patients(dataset.cohort))["visits"] == [
        {"time": 1.5, "values": {"ill": False}, "codes": []},
        {"time": 30, "values": {"ill": True, "x": pytest.approx(0.3)}, "codes": []},
    ]
    assert "sheet 'Sheet'" in dataset.summary.warnings[-1]


@pytest.mark.parametrize("write", [pyreadstat.write_sav, pyreadstat.write_dta])
def test_value_labels_name_the_levels_where_all_have_one(write):
    frame = pl.DataFrame({"id": [1, 2], "sex": [1, 2], "pain": [0, 4]})
    content = as_statistics_file(write, frame, variable_value_labels={"sex": {1: "f", 2: "m"}, "pain": {0: "none"}})
    assert [one["record"] for one in patients_in(content)] == [{"pain": 0, "sex": "f"}, {"pain": 4, "sex": "m"}]


def test_a_sas_data_set_is_read():
    content = as_statistics_file(pyreadstat.write_sas7bdat, generate(40).events)
    assert patients_in(content) == patients_in(generate(40).events)
    with pytest.raises(InputError, match="cut short"):
        read(content[: len(content) * 2 // 3])


def test_a_crash_of_the_statistics_library_is_a_refusal(monkeypatch, tmp_path):
    content = as_statistics_file(pyreadstat.write_sav, generate(1).people)
    (tmp_path / "pyreadstat.py").write_text("import os, signal\nos.kill(os.getpid(), signal.SIGKILL)\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(InputError, match="corrupt"):
        read(content)


def test_flat_json_objects_are_a_table():
    lines = '{"id": 1, "x": 1.5}\n\n{"id": 2.0, "y": "a", "x": NaN}\n'
    assert (
        patients_in(lines)
        == patients_in([{"id": 1, "x": 1.5}, {"id": 2, "y": "a"}])
        == patients_in("id,x,y\n1,1.5,\n2,,a\n")
    )


@pytest.mark.parametrize("cell", ["plain", '"a,\n""b"""', ' "loose, quote"'])
def test_batches_of_rows_join_up(monkeypatch, cell):
    text = "id,x,note\n" + "".join(f"{row},{row / 8},{cell}\n" + "\n" * (row % 7 == 0) for row in range(40))
    whole = patients_in(text)
    monkeypatch.setattr("app.ingest.formats.csv._BATCH_CHARACTERS", 50)
    assert len(whole) == 40
    assert patients_in(text) == whole
    with pytest.raises(InputError, match="row 48 has 2 cells"):
        read(text + "40,1")
