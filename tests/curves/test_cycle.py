"""What the cycle adds to the paper's description, for samples and designs that the paper did not have."""

import numpy as np
import pytest
from curves.simulated import adaptive, truth
from scipy.special import ndtr, ndtri

import foilscope as fs
from foilscope.core.layout import Layout
from foilscope.curves.answers import encode_answers
from foilscope.curves.cycle import equal_bins, jittered_ranks
from foilscope.responses import Missing


def encoded(responses):
    return encode_answers(responses.codes, Layout(responses.items, blank_option=False))


def test_fewer_splines_keep_a_small_sample_from_overfitting():
    """With the paper's seven, the scope would be 2.7 times the truth."""
    true = truth("lines", 1, n_items=15)
    curves = fs.fit_curves(true.draw(250, 1)[0], "cycle")
    assert curves.scope < 2.2 * true.scope(0.005, 0.995)


def test_an_option_that_nobody_chose_has_next_to_no_chance():
    responses, _ = truth("lines", 2, n_items=15).draw(1_000, 2)
    responses.codes[responses.codes[:, 0] == 3, 0] = 2
    assert fs.fit_curves(responses, "cycle", cycles=1).probabilities().loc["Q1", "D"].max() < 2 / 1_000


def test_rare_blanks_add_little_length():
    responses, _ = truth("lines", 3, n_items=15).draw(1_000, 3)
    responses.codes[np.random.default_rng(0).random(responses.codes.shape) < 0.01] = Missing.BLANK
    blanks = fs.fit_curves(responses, "cycle", cycles=1).surprisals().xs("(blank)", level="option")
    assert np.abs(np.diff(blanks)).sum(axis=1).mean() < 0.5


def test_bins_in_which_nobody_saw_an_item_do_not_pull_on_its_curves():
    """Five items are shown only to those who did well on the others."""
    true = truth("lines", 4, n_items=30)
    responses, _ = true.draw(3_000, 4)
    responses.codes[(responses.codes[:, 5:] == 0).sum(axis=1) < 19, :5] = Missing.NOT_SHOWN
    keys = fs.fit_curves(responses, "cycle", cycles=1).probabilities(80).xs("A", level="option")
    assert keys[:5].to_numpy() == pytest.approx(true.at(ndtri([0.8]))[:5, 0], abs=0.1)


def test_items_shown_only_to_the_strong_do_not_lengthen_the_scope():
    """With nothing to hold their curves among the weak, the scope would be five times as long."""
    responses, _ = truth("lines", 4, n_items=30).draw(3_000, 4)
    complete = fs.fit_curves(responses, "cycle", cycles=5).scope
    responses.codes[(responses.codes[:, 5:] == 0).sum(axis=1) < 19, :5] = Missing.NOT_SHOWN
    assert fs.fit_curves(responses, "cycle", cycles=5).scope == pytest.approx(complete, rel=0.15)


def test_an_adaptive_test_starts_from_the_level_of_the_items_given():
    """The cycle's scope is about one and a half times the marginal one on complete data too."""
    responses, theta = adaptive(2_000, 2, length=25)
    assert np.corrcoef(jittered_ranks(encoded(responses), seed=0), theta)[0, 1] > 0.9
    curves = fs.fit_curves(responses, "cycle", cycles=5)
    assert curves.scope < 2 * fs.fit_curves(responses).scope
    assert not curves.notes


def test_a_short_form_does_not_crowd_the_middle_of_the_first_ranks():
    responses, _ = truth("lines", 5, n_items=45).draw(1_000, 5)
    responses.codes[:500, 15:] = Missing.NOT_SHOWN
    ranks = jittered_ranks(encoded(responses), seed=0)
    assert ranks[:500].std() == pytest.approx(ranks[500:].std(), rel=0.15)


def test_reversed_ratings_are_turned_round_for_the_first_ranks():
    responses, theta = truth("ratings", 6, n_items=12).draw(300, 6)
    responses.codes[:, :5] = 3 - responses.codes[:, :5]
    assert np.corrcoef(jittered_ranks(encoded(responses), seed=0), theta)[0, 1] > 0.85


def test_people_at_the_ends_leave_the_inner_bins_even():
    responses, _ = truth("lines", 7, n_items=2).draw(2_000, 7)
    index = np.random.default_rng(0).uniform(-8, 108, 2_000).clip(0, 100)
    bins = equal_bins(encoded(responses), index, n_bins=20)
    assert bins.counts[:4, 1:-1].sum(axis=0) == pytest.approx(86, rel=0.35)


def test_score_intervals_allow_for_the_error_of_the_curves():
    responses, theta = truth("lines", 8, n_items=30).draw(150, 8)
    scores = fs.fit_curves(responses, "cycle", cycles=3).scores
    is_covered = (scores["index_low"] <= 100 * ndtr(theta)) & (100 * ndtr(theta) <= scores["index_high"])
    assert is_covered.mean() > 0.85
