"""Reading findings off draws that are written out by hand."""

import numpy as np
import pytest

from foilscope.misconceptions.categories import categorise
from foilscope.misconceptions.posterior import distractor_patterns, remaining_patterns
from foilscope.misconceptions.sampler import POLARITY, Draws, Kind
from foilscope.simulate import planted

N_ITEMS, N_DRAWS = 30, 20
# Item i has its key at 5 * i, and its distractors after it.
CATEGORIES = categorise(planted(2000, n_items=N_ITEMS).responses)


def on(*items, option=1):
    return [5 * item + option for item in items]


def draws_of(sets, kind=Kind.MISCONCEPTION, slope=1.2, polarity=0, linked=()):
    """The first draws hold one of the `sets` each, and the others nothing."""
    slopes, shape = np.zeros((len(sets), 5 * N_ITEMS)), np.zeros((len(sets), 4))
    for row, members in zip(slopes, sets, strict=True):
        row[members] = slope
    shape[:, POLARITY] = polarity
    links = np.zeros((N_ITEMS, N_ITEMS))
    for later, earlier in linked:
        links[later, earlier] = 1
    spans = np.array([len(members) for members in sets])
    return Draws(N_DRAWS, np.arange(len(sets)), np.full(len(sets), kind), spans, slopes, shape, links, None)


def sort_of(members, **factor):
    found = distractor_patterns(draws_of([members] * N_DRAWS, **factor), CATEGORIES)
    return [name for name, own in zip(("misconception", "small", "broad"), found, strict=True) if own]


def test_the_probability_is_the_share_of_draws_with_a_like_set_and_stability_that_with_a_nearly_equal_one():
    sets = [on(0, 5, 10, 15)] * 10 + [on(0, 5, 20, 25)] * 4 + [on(1, 6, 11)]
    (pattern,), _, _ = distractor_patterns(draws_of(sets), CATEGORIES)
    assert (pattern.probability, pattern.stability) == (14 / 20, 10 / 20)
    assert np.flatnonzero(pattern.members).tolist() == on(0, 5, 10, 15)
    assert pattern.inclusion[on(0, 10, 20)] == pytest.approx([14 / 20, 10 / 20, 4 / 20])


def test_a_lead_lists_options_that_a_finding_would_leave_out():
    for n_repeats, n_listed in ((4, 3), (2, 4)):
        sets = ([on(0, 5, 10)] * 3 + [on(0, 5, 10, 15)] * 2) * n_repeats
        (pattern,), _, _ = distractor_patterns(draws_of(sets), CATEGORIES)
        assert pattern.members.sum() == n_listed


def test_a_pair_with_another_third_in_every_draw_is_no_set():
    sets = [on(0, 5, third) for third in range(10, 30)]
    assert distractor_patterns(draws_of(sets), CATEGORIES) == ([], [], [])


@pytest.mark.parametrize(
    ("members", "factor", "sort"),
    [
        (on(0, 5, 10), {}, ["misconception"]),
        (on(0, 5), {}, []),
        (on(0, 1, 10), {"linked": [(1, 0)]}, []),
        (on(0, 5, 10), {"slope": 0.4}, ["small"]),
        (on(0, 5, 10), {"kind": Kind.TOPIC, "slope": 0.9}, []),
        (on(0, 5, 10), {"kind": Kind.TOPIC, "slope": 1.3}, ["misconception"]),
        (on(*range(15)), {}, ["misconception"]),
        (on(*range(18)), {}, ["broad"]),
        (on(*range(18)), {"polarity": 3}, ["misconception"]),
        (on(*range(25)), {"polarity": 3}, ["broad"]),
    ],
)
def test_which_sets_are_misconceptions(members, factor, sort):
    assert sort_of(members, **factor) == sort


def test_what_a_finding_leaves_over_can_be_a_pattern_of_its_own():
    listed, _, _ = distractor_patterns(draws_of([on(0, 5, 10)] * N_DRAWS), CATEGORIES)
    (rest,) = remaining_patterns(listed, draws_of([on(0, 5, 10, 15, 20, 25)] * 8), CATEGORIES)
    assert (np.flatnonzero(rest.members).tolist(), rest.probability) == (on(15, 20, 25), 0.4)
