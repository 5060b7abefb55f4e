"""Keeping an earlier model's numbers."""

from itertools import permutations

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from models.subtypes.subtypes import Subtypes, align_labels
from tests.models.subtypes.planted import fit, observe, planted


def refit(earlier_numbers):
    """Three planted subtypes, of which the earlier model knew half the patients. Gives each one's new number."""
    rng = np.random.default_rng(0)
    positions, labels = planted(400, rng)
    encoding = observe(positions, 0.02, rng)
    earlier = np.where(rng.random(400) < 0.5, np.array(earlier_numbers)[labels], -1)
    subtypes = Subtypes.load(fit(encoding, 3, earlier=earlier).save())
    found = subtypes.assign(encoding).subtype
    np.testing.assert_array_equal(subtypes.sizes, np.bincount(found))
    return [np.bincount(found[labels == label]).argmax() for label in range(3)], subtypes.continues


def test_numbers_are_kept():
    assert refit([2, 0, 1]) == ([2, 0, 1], (0, 1, 2))


def test_the_larger_part_of_a_split_keeps_the_number():
    assert refit([1, 0, 1]) == ([1, 0, 2], (0, 1, None))


def test_a_number_that_is_too_high_moves_into_the_gap():
    assert refit([4, 0, 2]) == ([1, 0, 2], (0, 4, 2))


def test_without_shared_patients_the_largest_comes_first():
    assert refit([-1, -1, -1]) == ([0, 1, 2], (None, None, None))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-1, 3)), min_size=1, max_size=30))
def test_no_other_order_keeps_more_patients(pairs):
    labels, earlier = np.array(pairs).T
    order, _ = align_labels(labels, 4, earlier)
    assert sorted(order) == [0, 1, 2, 3]
    most = max((np.array(numbers)[labels] == earlier).sum() for numbers in permutations(range(4)))
    assert (np.argsort(order)[labels] == earlier).sum() == most


def test_a_slight_overlap_continues_nothing():
    labels, earlier = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], [200, 40, 49, 3], axis=1)
    assert align_labels(labels, 2, earlier)[1] == (0, None)
