"""Counting moves between subtypes, with nobody counted after their last record and no small count given away."""

from collections import Counter
from itertools import product

import numpy as np
import pytest

from models.evidence.linked_counts import suppress_linked
from models.evidence.transitions import Histories, count_transitions

TIMES = np.array([0.0, 10, 20])


def wandering(seed, n_patients=200):
    rng = np.random.default_rng(seed)
    answers = [rng.integers(-1, 3, n_patients)]
    for _ in TIMES:
        moves = (rng.random(n_patients) < 0.15) | (answers[-1] < 0)
        answers.append(np.where(moves, rng.integers(3, size=n_patients), answers[-1]))
    return Histories(TIMES, np.array(answers), rng.uniform(-2, 60, n_patients) > TIMES[:, None])


def tally(histories, step):
    """Patient by patient."""
    moves = Counter()
    for answers, followed in zip(histories.answers.T.tolist(), histories.followed.T, strict=True):
        if step == 0 or followed[step - 1]:
            source = "unknown" if answers[step] < 0 else answers[step]
            moves[source, answers[step + 1] if followed[step] else "ended"] += 1
    return moves


@pytest.mark.parametrize("floor", [1, 11])
@pytest.mark.parametrize("seed", range(3))
def test_each_count_is_right_or_is_a_range_that_holds_it(seed, floor):
    histories = wandering(seed)
    for j, step in enumerate(count_transitions(histories, [0, 1, 2], floor).steps):
        moves, (now, final) = tally(histories, j), histories.answers[[j, -1]][:, histories.followed[j]]
        assert {(flow.source, flow.target) for flow in step.flows} == set(moves)
        pairs = [(flow.patients, moves[flow.source, flow.target]) for flow in step.flows]
        pairs += [(step.settled, sum(now == final)), (step.unsettled, sum(now != final))]
        for k, one in enumerate(step.subtypes):
            told = sum(now[final == k] == k)
            pairs += [(one.told, told), (one.missed, sum(final == k) - told), (one.mistaken, sum(now == k) - told)]
        for count, truth in pairs:
            assert count.at_least <= truth <= count.at_most
            assert count.exact == (truth if floor == 1 or not truth else None)
            assert not 0 < truth < floor or (count.at_least, count.at_most) == (1, 10)


def test_patients_whose_records_have_ended_do_not_make_a_subtype_look_early():
    """Nine in ten leave after one visit. The others get their final subtype only at the last time."""
    final, stays = np.arange(400) % 2, np.arange(400) < 40
    early = np.where(stays, 1 - final, final)
    histories = Histories(TIMES, np.array([early, early, final, final]), np.tile(stays, (3, 1)))
    found = count_transitions(histories, [0, 1], 11)
    assert [(step.settled.exact, step.unsettled.exact) for step in found.steps] == [(0, 40), (0, 40), (40, 0)]
    assert found.told_by == [20, 20]


def test_a_subtype_that_everybody_is_given_at_first_is_not_told_by_then():
    final = np.arange(100) % 2
    histories = Histories(TIMES[:1], np.array([0 * final, final]), np.ones((1, 100), bool))
    assert count_transitions(histories, [0, 1], 11).told_by == [None, None]


def test_no_small_count_follows_from_the_ranges_and_the_known_sizes():
    """Of two subtypes of known sizes, some patients came from the other. Every table that fits the ranges is tried."""
    for stayed, moved in product(range(18, 32), (1, 2, 9, 10)):
        cells = np.repeat(np.arange(4), [stayed, moved, 40, 0])
        groups = cells == np.arange(4)[:, None]
        stays, moves, *_ = suppress_linked(groups, np.array([cells < 2, cells >= 2]), 11)
        fitting = [one for one in range(1, 11) if stays.at_least <= stayed + moved - one <= stays.at_most]
        assert moves.exact is None
        assert moved in fitting
        assert len(fitting) >= 3
