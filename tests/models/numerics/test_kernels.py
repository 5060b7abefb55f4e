"""The shared loops, against their plain definitions."""

import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

from models.data.cohort import Cohort, Timeline
from models.data.csr import LARGEST, MEAN, SUM, pack
from models.data.features import Scales
from models.data.study_frame import count_values
from models.data.table import Column, Columns, Table
from models.numerics.inverse import invert, invert_each
from models.numerics.matmul import affine, aligned, matmul, sparse_product
from models.numerics.simd import WIDTH
from models.numerics.threads import in_order, one_library_thread

seeded = settings(derandomize=True, deadline=None, max_examples=40)
seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)
sizes = st.sampled_from([0, 1, 2, 3, 4, 5, 15, 16, 17, 31, 32, 33, 70, 129, 300])
precisions = st.sampled_from([np.float32, np.float64])


@seeded
@given(seeds, sizes, sizes, sizes, precisions)
def test_a_product_is_numpys_and_a_row_is_the_same_alone(rng, n_rows, depth, width, dtype):
    rows, matrix, bias = (rng.normal(size=shape).astype(dtype) for shape in [(n_rows, depth), (depth, width), width])
    together = affine(rows, matrix, bias)
    np.testing.assert_allclose(together, rows.astype(float) @ matrix + bias, atol=2000 * np.finfo(dtype).eps)
    for row in range(n_rows):
        assert affine(rows[row : row + 1], matrix, bias).tobytes() == together[row].tobytes()
    assert matmul(np.asfortranarray(rows), matrix).tobytes() == matmul(rows, matrix).tobytes()


@seeded
@given(seeds, sizes, sizes, st.booleans())
def test_a_sparse_product_is_scipys(rng, n_entries, width, by_row):
    rows, columns = rng.integers(6, size=(2, n_entries))
    rows, values = np.sort(rows) if by_row else rows, rng.normal(size=n_entries).astype(np.float32)
    dense = rng.normal(size=(6, width)).astype(np.float32)
    expected = sparse.coo_array((values, (rows, columns)), (6, 6)) @ dense
    np.testing.assert_allclose(sparse_product(rows, columns, values, 6, dense), expected, atol=1e-4)


@pytest.mark.parametrize(("size", "count"), [(1, 1), (7, 1), (16, 13), (40, WIDTH)])
def test_an_inverse_and_its_log_determinant_are_numpys(size, count):
    roots = np.random.default_rng(0).normal(size=(count, size, size + 3))
    matrices = roots @ roots.mT
    singly, together, log_determinants = matrices.copy(), np.zeros((size, size, WIDTH)), np.zeros(count)
    together[..., :count] = matrices.T
    invert_each(together, np.empty((size, WIDTH)), log_determinants)
    for found in ([invert(matrix, np.empty(size)) for matrix in singly], log_determinants):
        np.testing.assert_allclose(found, np.linalg.slogdet(matrices)[1])
    for found in (singly, together.T[:count]):
        np.testing.assert_allclose(found, np.linalg.inv(matrices), atol=1e-10)


def test_an_aligned_array_starts_at_a_cache_line():
    kept = [aligned(size, 3, np.dtype(np.float32)) for size in range(1, 30)]
    assert {array.ctypes.data % 64 for array in kept} == {0}


@seeded
@given(seeds, sizes, st.booleans())
def test_packing_sorts_cells_and_merges_repeats(rng, size, ordered):
    rows, columns, values = rng.integers(9, size=size), rng.integers(6, size=size, dtype=np.int32), rng.random(size)
    order = np.lexsort((columns, rows)) if ordered else np.arange(size)
    cells = pack(rows[order], columns[order], values[order], 9, np.array([MEAN, SUM, LARGEST] * 2))
    expected = np.full((9, 6), np.nan)
    for row, column in zip(rows, columns, strict=True):
        expected[row, column] = (np.mean, np.sum, np.max)[column % 3](values[(rows == row) & (columns == column)])
    np.testing.assert_allclose(Table(Columns([Column("x", "real")] * 6), cells).dense(), expected)
    assert cells.columns.tolist() == np.nonzero(~np.isnan(expected))[1].tolist()


@seeded
@given(seeds, st.lists(st.booleans(), min_size=1, max_size=6))
def test_a_table_does_what_its_dense_matrix_does(rng, are_sparse):
    dense = rng.choice([0, 1, np.nan], (8, len(are_sparse)))
    rows, places = np.nonzero(np.where(are_sparse, dense != 0, ~np.isnan(dense)))
    columns = tuple(Column(str(j), "boolean", sparse=is_sparse) for j, is_sparse in enumerate(are_sparse))
    table = Table(
        Columns(columns), pack(rows, places.astype(np.int32), dense[rows, places], 8, np.full(len(columns), LARGEST))
    )
    taken, kept = rng.integers(8, size=5), np.flatnonzero(rng.random(len(columns)) < 0.5).tolist()
    np.testing.assert_array_equal(table.take(taken).select(kept).dense(), dense[taken][:, kept])
    for j, (holders, values) in enumerate(table.each_stored()):
        np.testing.assert_array_equal((holders, values), (rows[places == j], dense[rows[places == j], j]))
    explicit = table.with_explicit_noes().cells
    assert explicit.values.tolist() == dense[~np.isnan(dense)].tolist()
    assert explicit.columns.tolist() == np.nonzero(~np.isnan(dense))[1].tolist()
    no_visits = table.take(np.empty(0, int)), Timeline(np.zeros(9, int), np.empty(0))
    assert count_values(Cohort([""] * 8, table, *no_visits)).tolist() == (~np.isnan(dense)).sum(1).tolist()


@seeded
@given(seeds, sizes, st.booleans())
def test_a_timeline_holds_the_distinct_pairs_in_order(rng, size, ordered):
    patients, moments = rng.integers(4, size=size), rng.integers(20, size=size).astype(float)
    order = np.lexsort((moments, patients)) if ordered else np.arange(size)
    pairs, places = np.unique(np.c_[patients, moments][order], axis=0, return_inverse=True)
    timeline, rows = Timeline.of(patients[order], moments[order], 4)
    assert (timeline.times.tolist(), rows.tolist()) == (pairs[:, 1].tolist(), places.tolist())


@seeded
@given(seeds, st.integers(2, 70))
def test_a_scale_is_numpys_interpolation(rng, n_knots):
    def table(values):
        rows = np.arange(len(values))
        return Table(
            Columns([Column("x", "real")]), pack(rows, 0 * rows.astype(np.int32), values, len(rows), np.array([MEAN]))
        )

    scales = Scales.fit(table(rng.lognormal(size=200)), "normal_scores", np.linspace(0, 1, n_knots), np.arange(200), 1)
    values = np.append(rng.normal(2, 4, 100), scales.curves.given)
    expected = np.interp(values, scales.curves.given, scales.curves.scaled)
    np.testing.assert_allclose(scales.transform(table(values))[0].cells.values, expected, atol=1e-12)


def test_threads_keep_the_order_and_take_few_items_ahead(monkeypatch):
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 3)
    taken = []

    def work(item):
        time.sleep(0.002 * (item % 3 == 0))
        return item, set(in_order(lambda _: threading.get_ident(), range(5))) == {threading.get_ident()}

    for number, result in enumerate(in_order(work, (taken.append(item) or item for item in range(40)))):
        assert result == (number, True)
        assert len(taken) <= number + 6
    with pytest.raises(ZeroDivisionError):
        list(in_order(lambda item: 1 / item, range(-9, 9)))


def test_only_its_last_user_lifts_the_limit_on_blas():
    def threads():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    first, second = one_library_thread(), one_library_thread()
    with threadpool_limits(2):
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert threads() == {1}
        second.__exit__(None, None, None)
        assert threads() == {2}


def test_the_limit_covers_libraries_that_the_work_is_the_first_to_import(monkeypatch):
    script = """
from threadpoolctl import threadpool_info
from models.numerics.threads import one_library_thread
with one_library_thread():
    import sklearn.cluster
    print(sorted({(library["user_api"], library["num_threads"]) for library in threadpool_info()}))
"""
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    answer = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert answer.stdout.strip() == "[('blas', 1), ('openmp', 1)]"
