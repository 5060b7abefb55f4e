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


def test_a_few_events_get_no_curve_and_curves_end_before_few_are_left():
    times, ended = np.arange(450.0) % 97 + 1, np.where(LABELS < 2, np.arange(450) % 2, np.arange(450) >= 446) > 0
    *others, few = compare_survival(times, ended, LABELS, [0, 1, 2], 11).subtypes
    assert (few.events.exact, few.curve, few.hazard_ratio) == (None, None, None)
    for k, group in enumerate(others):
        assert np.sum(times[k == LABELS] >= group.curve.times[-1]) >= 11
