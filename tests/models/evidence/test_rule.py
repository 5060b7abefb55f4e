"""The bedside rule, added up by hand."""

import numpy as np
import pytest

from models.evidence.rule import bedside_rule
from models.evidence.variables import Variable


def score(rule, patient):
    totals = np.array(rule.start)
    for condition in rule.conditions:
        if (value := patient.get(condition.feature)) is None:
            totals += condition.unknown_points
        elif (value > condition.value) == (condition.relation == "above"):
            totals += condition.points
    return totals.argmax()


@pytest.mark.parametrize("direction", [1, -1])
def test_an_unknown_value_is_no_sign_of_illness(direction):
    rng = np.random.default_rng(0)
    ill = rng.random(900) < 0.2
    coma = direction * np.where(ill, rng.uniform(40, 100, 900), 0)
    variables = [Variable("coma", "number", "", coma), Variable("pulse", "number", "", rng.normal(80 + 15 * ill, 10))]
    rule = bedside_rule(variables, ill.astype(int), 11)
    patients = ({"pulse": 80}, {"pulse": 80, "coma": 0}, {"pulse": 80, "coma": direction * 70})
    assert [score(rule, patient) for patient in patients] == [0, 0, 1]


def test_the_known_values_decide_where_one_is_unknown():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=900)
    rule = bedside_rule([Variable(name, "number", "", rng.normal(2 * labels)) for name in "abc"], labels, 11)
    for unknown in "abc":
        assert [score(rule, dict.fromkeys("abc", value) | {unknown: None}) for value in (-1, 3)] == [0, 1]


def test_no_question_is_worth_nothing():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=3000)
    variables = [Variable("sign", "flag", "", np.where(np.arange(3000) % 500, labels, 1 - labels).astype(float))]
    variables += [Variable(name, "flag", "", rng.integers(2, size=3000).astype(float)) for name in "ab"]
    rule = bedside_rule(variables, labels, 11)
    assert len(rule.conditions) < 3
    assert all(any(condition.points) for condition in rule.conditions)


def test_the_interval_covers_the_agreement_among_new_patients():
    """With many inputs that say nothing, a rule agrees better with the patients that it was made from."""
    rng, hits = np.random.default_rng(0), []

    def patients(size):
        labels = rng.integers(2, size=size)
        return rng.normal(labels[:, None] * (np.arange(6) < 2)), labels

    new, new_labels = patients(20_000)
    for _ in range(100):
        values, labels = patients(120)
        rule = bedside_rule([Variable(str(j), "number", "", own) for j, own in enumerate(values.T)], labels, 11)
        totals = np.array(rule.start) + sum(
            np.outer((new[:, int(one.feature)] > one.value) == (one.relation == "above"), one.points)
            for one in rule.conditions
        )
        hits.append(rule.interval[0] <= np.mean(totals.argmax(axis=1) == new_labels) <= rule.interval[1])
    assert 0.9 <= np.mean(hits) < 1
