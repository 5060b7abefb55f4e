import numpy as np
import polars as pl
import pytest

from tests.support.samples import read

N = 200


def inputs_of(columns, visits=1, **options):
    table = pl.DataFrame({"patient_id": [f"p{i}" for i in range(N)], **columns})
    table = table.join(pl.DataFrame({"time": range(visits)}), how="cross") if visits > 1 else table
    table = table.with_columns(x=np.random.default_rng(1).random(table.height))
    return {one.name for one in read(table, **options).summary.columns if one.role == "input"} - {"x"}


@pytest.mark.parametrize("name", ["nhs_number", "SEQN", "Hospital No", "case.id", "accession_number"])
def test_an_id_is_known_by_its_name(name):
    columns = {name: np.arange(N) % 17 * 1000}
    assert inputs_of(columns) == set()
    assert inputs_of(columns, inputs=[name]) == inputs_of(columns, types={name: "real"}) == {name}


@pytest.mark.parametrize("visits", [1, 3])
@pytest.mark.parametrize("seed", range(3))
def test_an_id_is_known_by_its_content(visits, seed):
    rng = np.random.default_rng(seed)
    ids = {
        "laufnummer": 83_732 + rng.choice(2 * N, N, replace=False),
        "kennung": rng.integers(4 * 10**9, 5 * 10**9, N),
        "pseudonym": [f"AB{number}" for number in rng.permutation(N)],
    }
    measures = {
        "platelets": rng.normal(250_000, 60_000, N).round().astype(int),
        "viral_load": rng.lognormal(14, 2, N).round().astype(int),
        "age": rng.integers(20, 90, N),
        "number_inpatient": rng.poisson(2, N),
        "ward": rng.choice(list("ABCDEFGH"), N),
    }
    assert inputs_of(ids | measures, visits) == set(measures)


@pytest.mark.parametrize("visits", [1, 3])
def test_a_measure_whose_values_all_differ_is_no_id(visits):
    rng = np.random.default_rng(0)
    measures = {name: 20 + rng.permutation(N) for name in ("age", "AgeAtEntry", "weight_kg", "months_ill")}
    measures["rbc"] = rng.normal(4.6e6, 4e5, N).round()
    assert inputs_of(measures | {"nummer": measures["age"]}, visits) == set(measures)


def test_row_numbers_never_pass_for_ids():
    assert read("a,b\n1.5,2\n2.5,3\n").cohort.ids == ["row-1", "row-2"]
    assert read([{"record": {"a": 1.5}}, {"id": "1", "record": {"a": 2.5}}]).cohort.ids == ["1", "row-1"]
