"""A column with one value for everybody changes nothing."""

import numpy as np
import polars as pl
import pytest

from app.analysis.assignment import assign_one
from app.analysis.study import prepare_study
from app.ingest.codes.rules import CodeRules
from models.data.study_frame import Frame
from models.errors import ModelError
from tests.support.samples import fit, read

N = 40
TABLE = pl.DataFrame(np.random.default_rng(0).normal(np.arange(N)[:, None] % 2 * 4, 1, (N, 3)).round(2), list("xyz"))
CONSTANTS = {"dose": 137.5, "grade": 2, "consent": True, "pregnant": False, "country": "UK"}


def inputs_of(table, **frame):
    inputs = prepare_study(read(table).cohort, CodeRules(None, Frame(**frame))).framed.inputs
    return [column.name for column in inputs.records.columns + inputs.visits.columns]


@pytest.mark.parametrize("method", ["glrm", "tlstm"])
def test_it_changes_neither_a_model_nor_a_lookup(method):
    table = TABLE.with_columns(**{name: pl.lit(value) for name, value in CONSTANTS.items()})
    plain, padded = (fit(read(one), method=method, n_subtypes=2).pipeline for one in (TABLE, table))
    record = TABLE.row(0, named=True)
    others = {"dose": 500, "grade": 4, "consent": False, "pregnant": True, "country": "FR"}
    assert assign_one(padded, "m", {"record": record | others}) == assign_one(plain, "m", {"record": record})
    assert assign_one(padded, "m", {"record": CONSTANTS})["flags"] == ["no_data"]


def test_it_is_left_out_at_visits_and_among_the_eligible():
    visits = TABLE.with_columns(id=pl.int_range(N) // 2, time=pl.int_range(N) % 2, version=3.5)
    assert inputs_of(visits) == ["x", "y", "z"]
    table = TABLE.with_columns(age=pl.int_range(N) + 0.5, adult=pl.int_range(N) >= 18)
    assert ("adult" in inputs_of(table), "adult" in inputs_of(table, min_age=18)) == (True, False)


def test_a_box_that_is_ticked_or_blank_stays():
    assert "ticked" in inputs_of(TABLE.with_columns(ticked=pl.when(pl.col("x") > 2).then(1)))


def test_nothing_else_is_refused_with_its_cause():
    with pytest.raises(ModelError, match="the same value for all"):
        inputs_of(pl.DataFrame({"a": [1.5] * N, "b": ["UK"] * N}))
