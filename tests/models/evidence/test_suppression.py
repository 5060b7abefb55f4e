"""A hidden count cannot be worked out: cohorts that differ in it are published alike."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from models.evidence.suppression import suppress_parts
from models.evidence.survival import compare_survival
from models.evidence.table_one import tabulate
from models.evidence.variables import Variable

LABELS = np.repeat([0, 1, 2], [200, 150, 100])


@given(st.lists(st.integers(0, 40), min_size=2, max_size=6), st.sampled_from([None, 0]))
def test_no_small_part_is_shown_or_left_as_the_only_unknown(counts, spare):
    shown = suppress_parts(np.array(counts), 11, spare)
    assert all(one.at_least <= count <= one.at_most for one, count in zip(shown, counts, strict=True))
    if sum(counts) >= 11:
        assert not any(0 < (one.exact or 0) < 11 for one in shown)
        assert sum(one.exact is None for one in shown) != 1


@pytest.mark.parametrize(
    ("kind", "usual", "rare"),
    [("flag", 0, 1), ("flag", 1, 0), ("flag", 0, np.nan), ("level", 0, 2), ("level", 0, np.nan)],
)
def test_a_row_is_the_same_whatever_its_hidden_count(kind, usual, rare):
    def published(hidden):
        values = np.where(LABELS < 2, np.arange(450) % (2 if kind == "flag" else 3), usual).astype(float)
        values[-hidden:] = rare
        return tabulate([(Variable("x", kind, "", values, ("a", "b", "c")), True)], LABELS, 11)

    assert all(published(hidden) == published(1) for hidden in range(2, 11))
    assert published(11) != published(10)


def test_the_mean_of_a_few_patients_shows_nowhere():
    def published(few):
        values = np.where(LABELS < 2, np.sin(np.arange(450)), np.nan)
        values[-len(few) :] = few
        return tabulate([(Variable("x", "number", "", values), True)], LABELS, 11)

    assert published([5, 70, 900]) == published([-3] * 10)
    assert published([5, 70, 900])[0].subtypes[2].mean is None


def test_the_parts_of_a_hidden_total_do_not_tell_it():
    assert suppress_parts(np.array([5, 3, 0]), 11) == suppress_parts(np.array([1, 1, 0]), 11)


def test_a_few_events_get_no_curve_and_curves_end_before_few_are_left():
    times, ended = np.arange(450.0) % 97 + 1, np.where(LABELS < 2, np.arange(450) % 2, np.arange(450) >= 446) > 0
    *others, few = compare_survival(times, ended, LABELS, [0, 1, 2], 11).subtypes
    assert (few.events.exact, few.curve, few.hazard_ratio) == (None, None, None)
    for k, group in enumerate(others):
        assert np.sum(times[k == LABELS] >= group.curve.times[-1]) >= 11


@given(st.integers(0, 10_000), st.sampled_from(["flag", "level", "number"]), st.sampled_from([0, 0.03, 0.9]))
def test_each_figure_is_the_exact_one_or_is_withheld(seed, kind, unknown):
    rng = np.random.default_rng(seed)
    width = 2 if kind == "flag" else 5
    values = np.concatenate([rng.choice(width, n, p=rng.dirichlet([0.5] * width)) for n in np.bincount(LABELS)])
    variable = Variable("x", kind, "", np.where(rng.random(450) < unknown, np.nan, values), tuple("abcde"))
    shown, exact = (tabulate([(variable, True)], LABELS, floor) for floor in (11, 1))
    for row, true in zip(shown, exact, strict=True):
        assert row.effect in (None, true.effect)
        assert row.effect_range is None or row.effect_range[0] <= true.effect <= row.effect_range[1]
        for cell, right in zip([row.overall, *row.subtypes], [true.overall, *true.subtypes], strict=True):
            assert cell.difference in (None, right.difference)
            assert cell.mean in (None, pytest.approx(right.mean, rel=0.005)) or (row.partial and cell is row.overall)
            for count, truth in ((cell.count, right.count), (cell.missing, right.missing)):
                assert count is None or count.at_least <= truth.exact <= count.at_most
                assert count is None or not 0 < (count.exact or 0) < 11
        assert all(one.at_most - one.at_least <= 10 for one in (row.overall.count, row.overall.missing) if one)


def test_a_total_over_many_hidden_counts_is_exact_and_an_effect_has_its_range():
    labels = np.repeat(np.arange(6), 60)
    values = np.arange(360) % 60 >= np.array([1, 2, 3, 6, 8, 10])[labels]
    (row,) = tabulate([(Variable("x", "flag", "", 1.0 * values), True)], labels, 11)
    assert (row.overall.count.exact, row.effect) == (330, None)
    assert row.effect_range[0] < 0.2 < row.effect_range[1] < 0.4


def test_a_missing_hazard_ratio_has_its_true_reason():
    labels, ended = np.repeat([0, 1], [32, 100]), np.isin(np.arange(132), [*range(31), 40, 41])
    many, few = compare_survival(np.arange(132.0) % 50 + 1, ended, labels, [0, 1], 11).subtypes
    assert (many.no_ratio, few.no_ratio) == ("no other subtype to compare with", "withheld: fewer than 11 events")
