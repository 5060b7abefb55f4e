import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from models.data.cohort import Timeline
from models.data.table import Column
from models.glrm.design_matrix import MatrixLayout
from models.glrm.params import GlrmParams
from tests.models.glrm.samples import fit
from tests.support.cohorts import cohort_of, table_of

NAN = np.nan
COLUMNS = (
    Column("lab", "real"),
    Column("site", "categorical", levels=("arm", "leg", "trunk")),
    Column("common", "code", sparse=True),
    Column("rare", "code", sparse=True),
)
VISITS = np.array([[1, 0, 1, 0], [4, 1, 2, 0], [NAN, 1, 0, 1], [5, 1, 1, 0], [6, 2, 1, 0]])
RECORDS = table_of(np.array([[0.0], [NAN], [1]]), [Column("flag", "boolean", sparse=True)])
COHORT = cohort_of(RECORDS, table_of(VISITS, COLUMNS), [np.array([0.0, 4, 95]), np.array([0.0, 12]), np.empty(0)])


def cells(name, **params):
    layout = MatrixLayout.fit(COHORT, GlrmParams(time_bins=3, bin_width=10, **params))
    span = layout.spans[[source.column.name for source in layout.sources].index(name)]
    values, weights = layout.matrix(COHORT)
    return values[:, span].tolist(), weights[:, span].tolist()


def test_a_bin_holds_the_mean_of_its_values_or_is_missing():
    assert cells("lab") == ([[2.5, 0, 0], [5, 6, 0], [0, 0, 0]], [[1, 0, 0], [1, 1, 0], [0, 0, 0]])


def test_an_absent_sparse_flag_is_a_no_and_a_stored_nan_is_missing():
    assert cells("flag") == ([[0], [0], [1]], [[1], [0], [1]])


def test_a_category_is_a_chain_of_choices_from_the_rarest_level():
    values, weights = cells("site")  # in each bin: the arm? and if not, the trunk?
    assert values[:2] == [[0.5, 0, 0, 0, 0, 0], [0, 0, 0, 1, 0, 0]]
    assert weights[:2] == [[1, 1, 0, 0, 1, 1], [1, 1, 1, 1, 0, 0]]


def test_codes_count_for_each_visit_or_for_each_bin():
    assert cells("common") == ([[1.5, 0, 0], [1, 1, 0], [0, 0, 0]], [[2, 0, 1], [1, 1, 0], [0, 0, 0]])
    assert cells("common", code_counts="per_bin") == ([[3, 0, 0], [1, 1, 0], [0, 0, 0]], [[1, 1, 1]] * 3)


def test_rarer_codes_lose_their_bins_and_then_their_place():
    assert cells("rare", max_binned_codes=1) == ([[pytest.approx(1 / 3)], [0], [0]], [[3], [2], [0]])
    assert cells("rare", max_codes=1) == ([[], [], []], [[], [], []])


def test_subtypes_follow_the_order_of_codes_and_not_the_amount_of_care():
    random = np.random.default_rng(0)
    labels, seen_more = random.integers(2, size=(2, 300))
    times = [np.append(0, np.sort(random.uniform(0, 100, 80 if more else 8))) for more in seen_more]
    first_half = np.concatenate([(own < 50) == label for own, label in zip(times, labels, strict=True)])
    counts = random.poisson(np.where(first_half[:, None] == (np.arange(10) < 5), 0.4, 0.1))
    inputs = cohort_of(None, table_of(counts, [Column(f"dx{j}", "code", sparse=True) for j in range(10)]), times)

    def subtypes(**params):
        model = fit(inputs, rank=2, penalty=4, time_bins=4, **params)
        return KMeans(2, n_init=5, random_state=0).fit_predict(model.encode(inputs).embedding)

    assert adjusted_rand_score(labels, subtypes()) > 0.9
    assert adjusted_rand_score(seen_more, subtypes(code_counts="per_bin")) > 0.4  # the paper's artefact


def test_a_value_is_imputed_at_any_time_from_its_bin():
    slopes = np.random.default_rng(0).normal(size=200)
    times = np.arange(4.0)
    values = slopes[:, None] * (times - 1.5) + 10 * times
    inputs = cohort_of(None, table_of(values.reshape(-1, 1)), [times] * 200)
    model = fit(inputs, rank=1, penalty=0, bin_width=1)
    assert model.params.time_bins == 4
    new = cohort_of(None, table_of(np.array([[-3.0]])), [np.zeros(1)])
    filled = model.impute(new, Timeline(np.array([0, 4]), np.array([-5, 1.5, 2, 1e300])))
    np.testing.assert_allclose(filled.visits[:, 0], [-3, 9, 21, 33], atol=1e-3)
