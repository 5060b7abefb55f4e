import numpy as np
import pytest
from pydantic import ValidationError

from models.data.cohort import Timeline
from models.data.study_frame import Frame, apply_frame
from models.data.table import Column
from models.encoder import part_of
from models.errors import ModelError
from models.tlstm.comparison.baseline import Summaries
from models.tlstm.comparison.scores import Comparison, score
from models.tlstm.comparison.splits import compare_on_split, gather
from models.tlstm.params import CompareParams
from tests.support.cohorts import cohort_of, table_of

PARAMS = CompareParams(cells=("tlstm", "lstm"), repeats=2, training={"epochs": 30, "hidden_sizes": (8,)})


@pytest.fixture(scope="module")
def cohort():
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=120)
    level = np.repeat(groups, 6) * 2.0
    visits = level[:, None] + rng.normal(0, 0.5, (720, 5))
    visits[:, 3:][rng.random((720, 2)) < 0.4] = np.nan
    return cohort_of(
        table_of(
            np.column_stack([groups, groups == 2, rng.integers(2, size=120)]).astype(float),
            [
                Column("group", "categorical", "outcome", ("a", "b", "c")),
                Column("died", "boolean", "outcome"),
                Column("coin", "boolean", "outcome"),
            ],
        ),
        table_of(visits, [Column(name, "real", "input" if name in "abc" else "outcome") for name in "abcde"]),
        [100 + np.cumsum(rng.exponential(size=6)) for _ in groups],
    )


def compare(cohort, frame, targets, labels, n_subtypes, params, seed, progress):
    task = apply_frame(cohort, frame), cohort, targets, labels, n_subtypes, params, seed
    splits = [compare_on_split(*task, n, part_of(progress, n, params.repeats)) for n in range(params.repeats)]
    return gather(cohort, targets, params, splits)


def test_every_method_is_scored_on_patients_it_never_saw(cohort):
    told = []
    result = compare(cohort, Frame(), ["d", "died", "group", "e", "coin"], None, None, PARAMS, 0, told.append)
    assert Comparison.model_validate_json(result.model_dump_json()) == result
    assert (result.n_training, result.n_test, told[-1]) == (84, 36, 1)
    assert told == sorted(told)
    assert [(own.method, len(own.loss_curves)) for own in result.methods] == [("tlstm", 2), ("lstm", 2), ("linear", 0)]
    for method in result.methods:
        scores = {name: own.mean for name, own in method.targets.items()}
        assert min(scores["died"], scores["group"]) > 0.85
        assert scores["coin"] < 0.7
        assert 0.15 < scores["d"] < 0.8
        assert 0.15 < scores["e"] < 0.8
        assert method.mse.mean == pytest.approx((scores["d"] + scores["e"]) / 2)
        assert method.auc.std == pytest.approx(abs(np.diff(method.auc.values)[0]) / 2**0.5)
        assert method.rand is None


def test_true_labels_alone_give_rand_indices_and_a_split_stands_alone(cohort):
    params = PARAMS.model_copy(update={"cells": ("tlstm",)})
    result = compare(cohort, Frame(), [], "group", None, params, 0, lambda _: None)
    second = compare_on_split(apply_frame(cohort, Frame()), cohort, [], "group", 3, params, 0, 1, lambda _: None)
    assert second["tlstm"].loss == result.methods[0].loss_curves[1] != result.methods[0].loss_curves[0]
    for method in result.methods:
        assert method.rand.mean >= method.adjusted_rand.mean > 0.8
        assert method.auc is None


def test_summaries_at_a_time_see_only_the_visits_up_to_then():
    inputs = cohort_of(visits=table_of(np.array([[-1.0], [1], [1], [-1]])), times=[np.arange(3.0), np.zeros(1)])
    summaries = Summaries(inputs)
    rows = summaries(inputs, Timeline(np.array([0, 3, 4]), np.array([-1, 1.5, 2, 0]))).toarray()
    expected = [[0, 0, 0], [0, 1, np.log(3)], [1 / 3, 1, np.log(4)], [-1, -1, np.log(2)]]
    np.testing.assert_allclose(rows[:, ::2], expected)
    np.testing.assert_array_equal(summaries(inputs, None).toarray(), rows[2:])


def test_scores_wrap_around_a_period_and_may_be_undefined():
    assert score(Column("hour", "periodic", period=24), np.array([23, np.nan]), np.array([[1.0], [5]])) == 4
    assert score(Column("died", "boolean"), np.zeros(3), np.ones((3, 1))) is None


def test_impossible_comparisons_are_refused(cohort):
    with pytest.raises(ModelError, match="needs `targets`"):
        compare(cohort, Frame(), [], None, None, PARAMS, 0, lambda _: None)
    with pytest.raises(ModelError, match="too few patients"):
        compare(cohort.take(np.arange(3)), Frame(), ["died"], None, None, PARAMS, 0, lambda _: None)
    with pytest.raises(ValidationError, match="twice"):
        CompareParams(cells=("lstm", "lstm"))
