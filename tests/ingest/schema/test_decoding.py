"""The decoder gives the reader's cells and flags, or else leaves the patient to it."""

import json

import numpy as np
import pytest

from app.errors import InputError
from app.ingest.options import DatasetOptions
from app.ingest.schema.decoding import PatientDecoder
from app.ingest.schema.input_schema import InputSchema, PatientReader
from app.ingest.schema.memo import Memo
from app.validation import parse_json
from models.data.cohort import Conventions
from models.data.study_frame import UNUSED_CODES, UNUSED_VALUES, Frame
from models.data.table import Column

MEASURES = (Column("bili", "real"), Column("Sodium, µmol", "real"), Column("K74", "code", sparse=True))
OTHERS = (Column("edema", "categorical", levels=("none", "Marked")), Column("falls", "count"), Column("sex", "boolean"))
ANCHORS = tuple(Column(name, "code", "anchor", sparse=True) for name in (UNUSED_VALUES, UNUSED_CODES))
USUAL = {
    "bili": [1.25, -3, 999, 0.1 + 0.2, 2**70 + 1, 1e-320, None],
    "Sodium, µmol": [140, 138.5],
    "edema": ["none", "marked", "some", None],
    "falls": [0, 2.0, "3"],
    "sex": [True, "no"],
}
ODD = [True, "1.5", "high", [1], {}, float("nan"), float("inf"), 10**400, -1.5, None, 1e16, "2020-01-02"]


def reader_of(visits, dated=False):
    schema = InputSchema(
        records=(Column("age", "real"), *ANCHORS),
        visits=visits + ANCHORS,
        conventions=Conventions(dated=dated),
        options=DatasetOptions(missing_values={"bili": ["999"]}),
        has_ids=True,
        few_values=0,
        skipped=[],
        constant=["sex"],
    )
    return PatientReader(schema, Frame())


def random_patient(rng, names, dated):
    def pick(options):
        options = ODD if rng.random() < 0.02 else options
        return options[rng.integers(len(options))]

    def some(fields):
        kept = {name.upper() if rng.random() < 0.01 else name: value for name, value in fields.items()}
        return {name: value for name, value in kept.items() if rng.random() < 0.8}

    def visit():
        values = some({name: pick(USUAL[name]) for name in rng.permutation(names).tolist()})
        time = pick(["2020-01-01", "2020-03-01T08:00+01:00", "2019-05-05"] if dated else [0, 7.5, -2])
        return some({"values": pick([values]), "codes": pick([[], ["K74"], ["k74", "Z99"]])}) | {"time": time}

    record = pick([{"age": 61}, {"age": 45.5, "weight": 70}, {}, {"Sex": False}])
    visits = [visit() for _ in range(rng.integers(4))]
    return some({"id": pick(["p", 7]), "record": record, "codes": pick([[], ["I10"]]), "visits": pick([visits])})


def contents(batch):
    return batch.cohort.records.cells, batch.cohort.visits.cells, batch.cohort.timeline, batch[1:]


@pytest.mark.parametrize("dated", [False, True])
@pytest.mark.parametrize("columns", [MEASURES, MEASURES + OTHERS], ids=["measures", "mixed"])
def test_every_cell_flag_and_error_is_that_of_the_reader(columns, dated):
    reader, rng = reader_of(columns, dated), np.random.default_rng(0)
    decoder, names = PatientDecoder(reader), [column.name for column in columns if column.type != "code"]
    patients = [random_patient(rng, names, dated) for _ in range(400)]
    decoded = [decoder.decode(json.dumps(patient).encode()) for patient in patients]
    assert 150 < sum(one is not None for one in decoded) < 380
    expected = reader.read_each(enumerate(patients))
    assert len(expected.errors) > 20
    found = reader.read_each(enumerate(one or patient for one, patient in zip(decoded, patients, strict=True)))
    np.testing.assert_equal(contents(found), contents(expected))

    finite = [patient for patient in patients if "NaN" not in (text := json.dumps(patient)) and "Inf" not in text]
    found = reader.read_each(enumerate(decoder.decode_batch(json.dumps({"patients": finite}).encode())))
    np.testing.assert_equal(contents(found), contents(reader.read_each(enumerate(finite))))


@pytest.mark.parametrize("name", ['height, "', "a\\b", "two\nlines", "", "class"])
def test_a_column_may_have_any_name(name):
    decoder = PatientDecoder(reader_of((Column(name, "real"),)))
    body = json.dumps({"patients": [{"visits": [{"time": 0, "values": {name: 1.5}}]}]}).encode()
    batch = reader_of((Column(name, "real"),)).read_each(enumerate(decoder.decode_batch(body)))
    assert batch.cohort.visits.cells.values.tolist() == [1.5]


@pytest.mark.parametrize("body", [b"[]", b"{}", b'{"patients": [], "dataset_id": "a"}', b'{"patients": [NaN]}', b"{"])
def test_any_other_batch_is_left_whole(body):
    assert PatientDecoder(reader_of(MEASURES)).decode_batch(body) is None


def test_a_bad_character_is_placed_in_the_whole_body():
    body = b'{"patients": [{},\n {"id": "\xff"}]}'
    with pytest.raises(InputError, match="line 2") as whole:
        parse_json(body, "The body")
    with pytest.raises(InputError) as split:
        list(PatientDecoder(reader_of(MEASURES)).decode_batch(body))
    assert str(split.value) == str(whole.value)


def test_callers_cannot_fill_the_memory_with_names(monkeypatch):
    monkeypatch.setattr("app.ingest.schema.memo._MOST_NAMES", 3)
    memo = Memo(len)
    assert [memo["x" * length] for length in (1, 2, 3, 4, 10_000)] == [1, 2, 3, 4, 10_000]
    assert list(memo) == ["xxxx"]
