"""Simulated truth. The full study, over many seeds, is benchmarks/curves_accuracy.py."""

from dataclasses import replace

import numpy as np
import pytest
from curves.simulated import SHAPES, band_coverage, cohort, truth, two_forms, with_a_rule
from scipy.special import ndtr
from threadpoolctl import threadpool_limits

import foilscope as fs
from foilscope.curves import answers
from foilscope.responses import Missing


@pytest.mark.parametrize("shape", SHAPES)
def test_scope_bands_and_score_intervals(shape):
    true = truth(shape, 11)
    responses, theta = true.draw(5_000, 11)
    curves = fs.fit_curves(responses)
    scores = curves.scores
    assert curves.notes == ()
    assert curves.central_scope == pytest.approx(true.scope(0.05, 0.95), rel=0.1)
    assert 0.88 < band_coverage(curves, true) < 0.99
    assert (
        0.93
        < ((scores["index_low"] < 100 * ndtr(theta)) & (100 * ndtr(theta) < scores["index_high"])).mean()
        < 0.97
    )


@pytest.mark.parametrize("shape", ["ratings", "credit"])
def test_a_rating_scale_gets_the_tails_of_its_own_model(shape):
    """Straight logits would make the graded model's curve a quarter too long."""
    true = truth(shape, 16)
    curves = fs.fit_curves(true.draw(1_500, 16)[0])
    assert curves.scope == pytest.approx(true.scope(*ndtr([-3, 3])), rel=0.1)


def test_a_small_class_is_not_spread_beyond_the_normal():
    """Left to the prior on slopes, such a class would have a standard deviation near 1.4."""
    scores = fs.fit_curves(truth("credit", 17).draw(40, 17)[0]).scores
    assert scores["theta"].std() == pytest.approx(1, abs=0.12)


def test_the_index_is_a_percentile_when_items_outnumber_people():
    responses, theta = truth("guessing", 18, n_items=100).draw(80, 18)
    index = fs.fit_curves(responses).scores["index"]
    assert index.quantile([0.25, 0.5, 0.75]).tolist() == pytest.approx([25, 50, 75], abs=7)
    assert np.corrcoef(index, ndtr(theta))[0, 1] > 0.93


def test_a_class_of_100_predicts_no_worse_than_the_nominal_model():
    true = truth("guessing", 12)
    (seen, _), (unseen, _) = true.draw(100, 12), true.draw(2_000, 13)
    marginal, nominal = (
        fs.fit_curves(seen, m).log_likelihood(unseen).mean() for m in ("marginal", "nominal")
    )
    assert marginal > nominal


def test_booklets_given_to_unequal_groups_share_one_scale():
    true = truth("lines", 14, n_items=45)
    responses, theta = true.draw(4_000, 14)
    strong = theta + np.random.default_rng(0).normal(size=len(theta)) * 2 > 0
    responses.codes[strong, :15] = responses.codes[~strong, 30:] = Missing.NOT_SHOWN
    curves = fs.fit_curves(responses)
    assert curves.options("Q1") == ("A", "B", "C", "D")
    assert band_coverage(curves, true) > 0.88
    assert fs.item_dependence(curves).dependent.empty


def test_a_second_trait_does_not_fold_the_scale():
    first, theta = truth("guessing", 15, n_items=30).draw(4_000, 15)
    habit = np.random.default_rng(0).random(len(theta)) < 0.3
    codes = np.where(
        habit[:, None] & (first.codes > 0) & (np.random.default_rng(1).random(first.codes.shape) < 0.6),
        2,
        first.codes,
    )
    curves = fs.fit_curves(replace(first, codes=codes.astype(np.int8)))
    assert "stiffened" in [note.kind for note in curves.notes]
    assert (np.diff(curves.scales(np.arange(5, 96, 5))["expected_score"]) > 0).all()
    assert np.corrcoef(curves.scores["theta"], theta)[0, 1] > 0.8


@pytest.mark.parametrize("design", ["forms", "rule"])
def test_a_fit_that_starts_on_a_pilot_sample_ends_where_one_on_everyone_does(design, monkeypatch):
    if design == "forms":
        true = truth("guessing", 19)
        responses = two_forms(cohort(true, 3_000, 0, 1), cohort(true, 3_000, 0.8, 2), 10)[2]
    else:
        responses = with_a_rule(6_000, 19)[0]
    responses.codes[::11, 14] = Missing.BLANK
    whole = fs.fit_curves(responses)
    monkeypatch.setattr(answers, "PILOT_PEOPLE", 1_500)
    staged = fs.fit_curves(responses)
    assert not staged.history.equals(whole.history)
    assert staged.notes == whole.notes
    assert staged.history["mean_fit"].iloc[-1] == pytest.approx(whole.history["mean_fit"].iloc[-1], abs=0.005)
    assert (staged.scores["index"] - whole.scores["index"]).std() < 0.5
    assert staged.populations["mean"].to_numpy() == pytest.approx(whole.populations["mean"], abs=0.005)


def test_the_number_of_threads_changes_nothing():
    responses = truth("guessing", 20, n_items=12).draw(7_000, 20)[0]
    scores = []
    for n_threads in (1, 2):
        with threadpool_limits(n_threads):
            scores.append(fs.fit_curves(responses).scores)
    assert scores[0].equals(scores[1])
