import numpy as np
import polars as pl
import pytest

from app.errors import InputError
from app.ingest.schema.input_schema import InputSchema, PatientReader
from models.data.study_frame import Frame
from tests.support.samples import patients_in, read

PRESSURES = list(range(100, 160, 2))


def column(cells, **options):
    frame = pl.DataFrame({"id": [f"{row:03}" for row in range(len(cells))], "x": list(map(str, cells))})
    return [one["record"].get("x") for one in patients_in(frame, **options)]


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (PRESSURES, [999, 999]),
        (PRESSURES, [7777, 9999]),
        (PRESSURES, [-9, -9]),
        ([*range(30), 0], [99, 99]),
        ([1, 2] * 10, [7, 9, 9]),
        ([*range(1, 8)] * 3, [99, 99]),
    ],
)
def test_a_repeated_code_far_from_the_rest_is_missing(values, codes):
    assert column(values + codes) == values + [None] * len(codes)
    assert column(values + codes, types={"x": "real"}) == values + codes


@pytest.mark.parametrize(
    "values", [[*range(88, 100)] * 3, [*range(10)] * 3, [-1, 0, 1, 2] * 5, [*PRESSURES, 999], [0, 99] * 10]
)
def test_true_values_stay(values):
    assert column(values) == values


def test_a_doubtful_code_is_asked_about():
    cells = [*range(1, 6)] * 4 + [9] * 3
    with pytest.raises(InputError, match=r'"missing_values": \{"x": \["9"\]\}'):
        column(cells)
    assert column(cells, missing_values={"x": ["9"]})[-4:] == [5, None, None, None]


def test_a_code_holds_for_its_own_column():
    (patient,) = patients_in("id,x,y,z\n1,9,9,-\n", missing_values={"x": [9], "*": ["-"]})
    assert patient["record"] == {"y": 9}


def test_a_lookup_knows_the_codes_of_its_training_files():
    cohort, summary = read(pl.DataFrame({"x": [*PRESSURES, 999, 999]}))
    schema = InputSchema(
        records=tuple(cohort.records.columns),
        visits=(),
        conventions=cohort.conventions,
        options=summary.options,
        has_ids=False,
        few_values=0,
        skipped=[],
        constant=[],
    )
    batch = PatientReader(schema, Frame()).read_each(enumerate([{"record": {"x": 999}}, {"record": {"x": 120}}]))
    assert (np.diff(batch.cohort.records.cells.starts).tolist(), batch.errors) == ([0, 1], {})


@pytest.mark.parametrize("negative", ["({})", "{}-"])
def test_many_bracketed_negatives_make_no_category(negative):
    cells = [2.5, negative.format(2.1), negative.format(0.4), 1.5]
    with pytest.raises(InputError, match="bracket_negatives"):
        column(cells)
    assert column(cells, bracket_negatives=True) == [2.5, -2.1, -0.4, 1.5]
    with pytest.raises(InputError, match="bracket_negatives"):
        column([*PRESSURES, cells[1], cells[1]])


def test_one_long_comment_does_not_refuse_a_file():
    summary = read(f"id,age,comments\n1,44,{'Doing well. ' * 30}\n2,73,\n").summary
    assert {one.name: one.role for one in summary.columns} == {"age": "input", "comments": "ignored"}
