"""The first scores, and which options are expected to rise."""

from dataclasses import replace

import numpy as np
from curves.simulated import adaptive, truth, with_a_rule
from scipy.stats import rankdata

from foilscope.core.layout import Layout
from foilscope.curves.answers import encode_answers
from foilscope.curves.start import find_start, first_scores, routed_abilities
from foilscope.responses import Missing


def encoded(responses, blank_option=False):
    return encode_answers(responses.codes, Layout(responses.items, blank_option))


def keying(responses):
    """Return how far each option is expected to rise, as (items, options)."""
    answers = encoded(responses)
    return find_start(answers, answers).keying.reshape(responses.n_items, -1)


def test_chance_in_a_small_class_seldom_overturns_a_key():
    keys_stand = [keying(truth("guessing", seed).draw(15, seed)[0])[:, 0] for seed in range(10)]
    assert np.mean(keys_stand) > 0.99


def test_a_plainly_wrong_key_is_overturned():
    responses, _ = truth("lines", 0, n_items=15).draw(100, 0)
    items = (replace(responses.items[0], key=("C",)), *responses.items[1:])
    assert keying(replace(responses, items=items))[0].tolist() == [1, 0, 0, 0]


def test_both_keys_of_an_item_are_expected_to_rise():
    responses, _ = truth("lines", 1, n_items=15).draw(200, 1)
    responses.codes[::2, 0] = np.where(responses.codes[::2, 0] == 0, 1, responses.codes[::2, 0])
    items = (replace(responses.items[0], key=("A", "B")), *responses.items[1:])
    assert keying(replace(responses, items=items))[0].tolist() == [1, 1, 0, 0]


def test_a_reversed_rating_is_expected_to_fall():
    responses, _ = truth("ratings", 2, n_items=12).draw(100, 2)
    responses.codes[:, :5] = 3 - responses.codes[:, :5]
    assert keying(responses)[:, -1].tolist() == [0] * 5 + [1] * 7


def test_a_keyed_test_starts_from_the_number_right_even_if_a_rule_leads_its_component():
    responses, _ = with_a_rule(200, 3)
    scores = first_scores(encoded(responses))
    assert np.array_equal(rankdata(scores), rankdata(responses.sum_scores))


def test_a_skipped_rating_is_not_a_low_one():
    responses, _ = truth("ratings", 4, n_items=12).draw(200, 4)
    responses.codes[:40, ::2] = Missing.BLANK
    assert abs(first_scores(encoded(responses, blank_option=True))[:40].mean()) < 0.3


def test_an_adaptive_test_starts_from_the_level_of_the_items_given():
    responses, theta = adaptive(600, 5)
    assert np.corrcoef(first_scores(encoded(responses)), theta)[0, 1] > 0.9


def test_items_handed_out_at_random_show_no_routing():
    responses, _ = truth("lines", 6, n_items=60).draw(300, 6)
    responses.codes[np.random.default_rng(0).random(responses.codes.shape) < 0.7] = Missing.NOT_SHOWN
    assert routed_abilities(encoded(responses)) is None
