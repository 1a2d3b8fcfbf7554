"""Each rule of the tests for repeats and copies, on simulated sheets whose option curves are known."""

import numpy as np
from scipy.special import expit

from foilscope.core.quadrature import NODES
from foilscope.screening.copy_groups import copy_group
from foilscope.screening.repeats import find_repeats
from foilscope.screening.sheets import Sheets
from foilscope.screening.similar_pairs import closest_pairs, judge_pairs


def curves(n_items, ability):
    """The chances of the key and of four equally likely distractors, as (items, options, persons)."""
    right = expit(1.2 * np.asarray(ability) - np.linspace(-1.5, 1.5, n_items)[:, None])
    return np.stack([right, *[(1 - right) / 4] * 4], axis=1)


def honest(rng, n_items, ability):
    below = curves(n_items, ability).cumsum(axis=1)[:, :-1]
    return (below < rng.random((n_items, 1, len(ability)))).sum(axis=1).T.astype(np.int8)


def sheets_of(choices):
    return Sheets(choices, np.arange(len(choices)), np.log(curves(choices.shape[1], NODES)))


def surplus(n_items, extra_rows):
    """The surplus among 300 honest sheets, to which `extra_rows(choices)` are added."""
    rng = np.random.default_rng(0)
    choices = honest(rng, n_items, np.linspace(-2, 2, 300))
    return find_repeats(sheets_of(np.r_[choices, extra_rows(choices)].astype(np.int8))).surplus


def test_two_pairs_of_equal_sheets_may_be_rare_rules_and_three_pairs_are_repeats():
    assert len(surplus(30, lambda choices: choices[:2])) == 0
    assert sorted(surplus(30, lambda choices: choices[:3])) == [300, 301, 302]


def test_a_sheet_that_many_gave_is_no_repeat_even_where_others_are():
    assert sorted(surplus(30, lambda choices: choices[[0, 1, 2] + [3] * 20])) == [300, 301, 302]


def test_a_likely_sheet_is_no_repeat_even_where_most_others_are():
    def with_perfect_sheets(choices):
        return np.r_[choices[:200], np.zeros((6, 20))]

    repeated = surplus(20, with_perfect_sheets)
    assert len(repeated) >= 195
    assert repeated.max() < 500


def p_values(choices, first, second, letters=None):
    shape = (choices.shape[1], 5)
    letters = np.full(shape, -1) if letters is None else letters
    return judge_pairs(sheets_of(choices), first, second, letters, np.zeros(shape, dtype=bool)).p_value


def test_strong_students_who_are_weak_on_the_same_topic_are_no_pair():
    # Both miss the easiest third of the test, and agree on six of those ten wrong answers.
    choices = np.zeros((2, 30), dtype=np.int8)
    choices[:, :10] = 1
    choices[1, 6:10] = 2
    bar_in_class_of_100 = 0.01 / (100 * 99 / 2)
    assert p_values(choices, np.array([0]), np.array([1]))[0] > bar_in_class_of_100


def test_two_sheets_that_end_in_a_run_of_one_letter_are_no_pair():
    rng = np.random.default_rng(0)
    choices = honest(rng, 40, [0, 0])
    choices[:, 25:] = 3
    pair = closest_pairs(sheets_of(choices))
    same_letters = np.tile(np.arange(5), (40, 1))
    shifted_letters = (same_letters + np.arange(40)[:, None]) % 5
    assert p_values(choices, *pair, same_letters)[0] > 0.01
    assert p_values(choices, *pair, shifted_letters)[0] < 1e-5


def copies_found(n_items, n_copies, fidelity, *, source=-0.5, n_holders=0, holders=None, seed=0):
    """The copies found among 200 sheets, of which the first copy one source and the next hold an idea.

    The idea gives the source's first four wrong answers. `source` and `holders` are abilities.
    """
    rng = np.random.default_rng(seed)
    ability = rng.standard_normal(200)
    n_suspects = n_copies + n_holders
    if holders is not None:
        ability[n_copies:n_suspects] = holders
    choices = honest(rng, n_items, ability)
    (copied,) = honest(rng, n_items, [source])
    is_copied = rng.random((n_copies, n_items)) < fidelity
    choices[:n_copies] = np.where(is_copied, copied, choices[:n_copies])

    idea = np.isin(np.arange(n_items), np.flatnonzero(copied)[:4])
    choices[n_copies:n_suspects, idea] = copied[idea]
    return copy_group(sheets_of(choices), np.arange(n_suspects), idea, others_copied=True).tolist()


def test_a_group_that_repeats_under_half_of_a_sheet_is_not_taken_for_copies():
    assert copies_found(40, n_copies=30, fidelity=0.8) == list(range(30))
    assert copies_found(40, n_copies=30, fidelity=0.4) == []


def test_a_group_of_over_a_quarter_of_the_class_is_not_taken_for_copies():
    assert copies_found(30, n_copies=45, fidelity=0.9) == list(range(45))
    assert copies_found(30, n_copies=70, fidelity=0.9) == []


def test_a_few_copies_among_many_holders_of_an_idea_show_by_their_other_wrong_answers():
    for seed in range(8):
        assert copies_found(30, n_copies=4, fidelity=0.95, n_holders=45, holders=-1.5, seed=seed) == [
            0,
            1,
            2,
            3,
        ]


def test_copies_are_found_where_ability_explains_the_suspects_only_slightly_better():
    copies = copies_found(16, n_copies=4, fidelity=0.95, source=0, n_holders=4, seed=20)
    assert set(copies) >= {0, 1, 2, 3}
