import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from models.evidence.giveaways import find_giveaways
from models.evidence.variables import Variable

DIED = np.arange(300) % 4 == 0
DEATH = Variable("death", "flag", "", DIED * 1.0)


def number(name, values):
    return Variable(name, "number", "", values)


def named(inputs, outcome=DEATH, floor=11):
    return [one.input for one in find_giveaways(inputs, [outcome], floor)]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_number_is_named_from_an_auc_of_nine_tenths(sign):
    rng = np.random.default_rng(0)
    markers = {str(shift): rng.normal(shift * DIED) for shift in np.linspace(1, 3, 21)}
    aucs = {name: roc_auc_score(DIED, values) for name, values in markers.items()}
    expected = sorted((name for name in aucs if aucs[name] >= 0.9), key=aucs.get, reverse=True)
    assert 5 < len(expected) < 16
    assert named(number(name, sign * values) for name, values in markers.items()) == expected


def test_a_level_or_the_mere_presence_of_a_value_gives_it_away():
    ward = Variable("ward", "level", "", np.where(DIED, 1.0, np.arange(300) % 2 * 2), ("a", "morgue", "c"))
    assert named([ward, number("cause", np.where(DIED, np.arange(300), np.nan))]) == ["ward", "cause"]


def test_a_number_gives_a_number_away_by_rank():
    rng = np.random.default_rng(0)
    stay = rng.exponential(size=300)
    inputs = [number("charges", stay**3 * rng.uniform(0.8, 1.2, 300)), number("age", rng.normal(stay))]
    assert named(inputs, number("stay", stay)) == ["charges"]


def test_chance_and_counts_under_the_floor_name_nothing():
    rng = np.random.default_rng(0)
    rare = [number(str(j), np.where(rng.random(300) < 0.03, rng.normal(size=300), np.nan)) for j in range(200)]
    assert named(rare, floor=1) == []
    few = (np.arange(300) < 10) * 1.0
    assert named([number("x", few)], Variable("death", "flag", "", few)) == []
