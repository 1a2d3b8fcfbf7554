"""What counts as a changed anchor, and what does not."""

from dataclasses import replace

import numpy as np
import pytest
from curves.simulated import Truth, cohort, columns, kinds, truth

import foilscope as fs
from foilscope.curves.drift import Shifts, link_scatter
from foilscope.responses import Item, Missing, Responses

TRUE = truth("guessing", 21, n_items=12)


@pytest.fixture(scope="module")
def saved():
    return fs.fit_curves(cohort(TRUE, 8_000, 0, 1))


def test_a_small_drift_in_a_large_sample_frees_no_anchor(saved):
    row = fs.fit_curves(cohort(TRUE, 8_000, 0, 2, {4: 0.2}), anchor=saved).anchors.loc["Q5"]
    assert row["drift"] > 4 * row["drift_se"]
    assert row["held"]


def test_chance_in_a_class_frees_no_anchor_and_moves_no_distractor(saved):
    for seed in range(4):
        curves = fs.fit_curves(cohort(TRUE, 25, 1, seed), anchor=saved)
        assert curves.anchors["drift"].abs().max() > 0.3
        assert kinds(curves) == ["few_people", "anchored"]


def test_a_stray_choice_of_a_rare_distractor_is_no_reordering():
    """Nobody in the saved model chose D. Now one of the three people who are wrong does."""
    old, new = cohort(TRUE, 1_000, 0, 1), cohort(TRUE, 25, 1, 2)
    old.codes[old.codes[:, 0] == 3, 0] = 2
    new.codes[:, 0] = [3, 1, 2, *[0] * 22]
    assert not fs.fit_curves(new, anchor=fs.fit_curves(old)).anchors["distractors_moved"].any()


def test_a_slight_change_among_distractors_is_not_named(saved):
    new = cohort(TRUE, 4_000, 0, 2)
    chose_b = np.flatnonzero(new.codes[:, 0] == 1)
    new.codes[chose_b[::4], 0] = 2
    assert "distractors_moved" not in kinds(fs.fit_curves(new, anchor=saved))


def test_the_errors_of_a_saved_class_are_not_taken_for_changes():
    new = cohort(TRUE, 2_000, 0, 9)
    for seed in range(2):
        curves = fs.fit_curves(new, anchor=fs.fit_curves(cohort(TRUE, 50, 0, seed)))
        assert kinds(curves) == ["anchored"]
        # The 50 people's own mean has a standard error of 0.14.
        row = curves.populations.iloc[0]
        assert row["effect_size_se"] > row["mean_se"] + 0.05


def test_an_item_that_does_not_rise_has_no_drift():
    table = TRUE.table.copy()
    table[0] = 0.25
    old, new = (cohort(Truth(table), 2_000, 0, seed) for seed in (1, 2))
    new.codes[:200, 0] = 0
    row = fs.fit_curves(new, anchor=fs.fit_curves(old)).anchors.loc["Q1"]
    assert np.isnan(row["drift"])
    assert row["held"]


def test_most_anchors_stay_held(saved):
    new = cohort(TRUE, 1_000, 0, 2, {0: -1.2, 2: -1.2})
    assert fs.fit_curves(columns(new, [0, 2, 8, 9]), anchor=saved).anchors["held"].sum() == 3


def test_a_link_is_called_weak_when_as_many_have_drifted_as_may_be_set_free():
    true = truth("guessing", 1, n_items=40)
    saved = fs.fit_curves(columns(cohort(true, 1_000, 0, 1), range(25)))
    new = cohort(true, 1_000, 0, 2, {15: 1.3, 16: -1.3, 17: 1.3, 18: -1.3})
    curves = fs.fit_curves(columns(new, range(15, 40)), anchor=saved)
    assert any("rests on only 6 of 10" in note.message for note in curves.notes)


def test_a_link_is_called_weak_when_a_third_of_the_anchors_have_leaked(saved):
    """They take the mean up by a quarter of a standard deviation, and none of them stands out."""
    curves = fs.fit_curves(cohort(TRUE, 1_000, 0, 2, dict.fromkeys([0, 2, 4, 5], -1.2)), anchor=saved)
    assert kinds(curves) == ["anchored", "weak_link"]


def test_anchors_that_leaked_together_are_often_set_free_together(saved):
    n_found = 0
    for seed in range(2, 10):
        curves = fs.fit_curves(cohort(TRUE, 1_000, 0, seed, dict.fromkeys([0, 2, 4, 5], -1.2)), anchor=saved)
        if "weak_link" not in kinds(curves):
            assert list(curves.anchors.index[~curves.anchors["held"]]) == ["Q1", "Q3", "Q5", "Q6"]
            assert curves.populations["mean"].item() == pytest.approx(0, abs=0.1)
            n_found += 1
    assert n_found >= 3


def test_a_link_is_called_weak_when_all_the_anchors_scatter(saved):
    drifts = dict(enumerate(np.linspace(-0.8, 0.8, 12)))
    curves = fs.fit_curves(cohort(TRUE, 1_000, 0, 2, drifts), anchor=saved)
    assert kinds(curves) == ["anchored", "weak_link"]
    assert curves.populations["mean_se"].item() > 0.1


def test_a_link_through_four_anchors_is_called_weak(saved):
    new = cohort(TRUE, 300, 0, 2)
    assert "weak_link" in kinds(fs.fit_curves(columns(new, range(4)), anchor=saved))
    assert "weak_link" not in kinds(fs.fit_curves(columns(new, range(5)), anchor=saved))


@pytest.mark.parametrize("n_anchors", [2, 3, 10])
def test_sound_anchors_seldom_count_as_scattered(n_anchors):
    errors = np.random.default_rng(0).normal(0, 0.1, (500, n_anchors))
    variances, held = np.full(n_anchors, 0.01), np.ones(n_anchors, dtype=bool)
    assert np.mean([Shifts(sizes, variances).scatter(held) > 0 for sizes in errors]) < 0.02


def test_blanks_count_as_wrong_on_an_anchor_as_they_did_when_it_was_saved():
    old, new = (cohort(TRUE, 1_000, 0, seed) for seed in (1, 2))
    for responses in (old, new):
        skips = np.random.default_rng(0).random(responses.codes.shape) < 0.4
        responses.codes[skips & (responses.codes > 0)] = Missing.BLANK
    curves = fs.fit_curves(new, anchor=fs.fit_curves(old))
    assert curves.populations["mean"].item() == pytest.approx(0, abs=0.1)


def test_an_anchor_keeps_the_curve_of_its_blank_when_nobody_leaves_one():
    old = cohort(TRUE, 300, 0, 1)
    old.codes[::10, 0] = Missing.BLANK
    saved = fs.fit_curves(old)
    curves = fs.fit_curves(cohort(TRUE, 20, 2, 2), anchor=saved)
    assert curves.scope == pytest.approx(saved.scope)


def test_an_item_with_other_option_texts_is_no_anchor():
    def worded(responses, first_texts):
        items = [replace(item, texts=("up", "down", "left", "right")) for item in responses.items]
        return replace(responses, items=(replace(items[0], texts=first_texts), *items[1:]))

    saved = fs.fit_curves(worded(cohort(TRUE, 100, 0, 1), ("one", "two", "three", "four")))
    new = cohort(TRUE, 100, 0, 2)
    assert "Q1" in fs.fit_curves(worded(new, ("One", "two ", "three", "four")), anchor=saved).anchors.index
    assert "Q1" not in fs.fit_curves(worded(new, ("one", "six", "three", "four")), anchor=saved).anchors.index


def test_an_item_that_nobody_answered_is_no_anchor():
    old, new = (cohort(TRUE, 100, 0, seed) for seed in (1, 2))
    old.codes[:, 0] = new.codes[:, 1] = Missing.NOT_SHOWN
    anchors = fs.fit_curves(new, anchor=fs.fit_curves(old)).anchors
    assert list(anchors.index) == new.item_names[2:]


def test_a_typed_item_stays_an_anchor_when_other_answers_are_common():
    def typed(responses, answers):
        item = Item("Q1", (*answers, "(other)"), answers[:1], pooled="(other)")
        return Responses.from_codes(responses.codes, [item, *responses.items[1:]])

    saved = fs.fit_curves(typed(cohort(TRUE, 100, 0, 1), ("12", "7", "34")))
    curves = fs.fit_curves(typed(cohort(TRUE, 100, 0, 2), ("12", "7", "1")), anchor=saved)
    assert curves.options("Q1") == ("12", "7", "34", "(other)")
    assert curves.anchors["held"]["Q1"]


def test_slightly_scattered_anchors_are_no_weak_link(saved):
    drifts = dict(enumerate(np.linspace(-0.25, 0.25, 12)))
    curves = fs.fit_curves(cohort(TRUE, 8_000, 0, 2, drifts), anchor=saved)
    assert link_scatter(curves.anchors) > 0
    assert kinds(curves) == ["anchored"]
