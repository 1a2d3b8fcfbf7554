"""The default score: it starts as the sum, and nothing but ability carries it away."""

from dataclasses import replace

import numpy as np
import pytest
from curves.simulated import columns, truth, with_a_rule, with_omitters
from scipy.stats import spearmanr

import foilscope as fs
from foilscope.responses import Missing


def lead(responses, criterion, model=None):
    """The score's rank correlation with the criterion, less the sum's."""
    theta = (model or fs.fit_curves(responses).model).score(responses)["theta"].fillna(-9)
    return spearmanr(theta, criterion)[0] - spearmanr(responses.sum_scores, criterion)[0]


@pytest.mark.parametrize("n_persons", [12, 30, 600])
def test_putting_any_answer_right_raises_the_score(n_persons):
    """Even on an item that is miskeyed, or that has nothing to do with the rest."""
    responses, _ = truth("bumps", n_persons, n_items=10).draw(n_persons, 1)
    responses.codes[:, 0] = np.random.default_rng(0).integers(4, size=n_persons)
    responses.codes[:, 1] = (responses.codes[:, 1] + 1) % 4
    responses.codes[::5, 2] = Missing.BLANK
    curves = fs.fit_curves(responses)
    for item in range(10):
        codes = responses.codes.copy()
        was_wrong, codes[:, item] = codes[:, item] != 0, 0
        rise = curves.model.score(replace(responses, codes=codes))["theta"] - curves.scores["theta"]
        assert (rise[was_wrong] > 0).all()


def test_the_perfect_sheet_comes_first(shared):
    folder = shared / "cases" / "grading"
    index = fs.fit_curves(
        fs.read(folder / "perfect-scorer.csv", key=folder / "perfect-scorer.key.csv")
    ).scores["index"]
    assert index.iloc[0] > index.iloc[1:].max()


def test_leaving_blanks_does_not_pay():
    responses, theta = with_omitters(600, 1)
    assert lead(responses, theta) > -0.01
    assert fs.fit_curves(responses).scores["index"][responses.sum_scores <= 3].max() < 10


def test_a_model_that_never_saw_a_blank_scores_one_as_wrong():
    responses, _ = truth("lines", 2).draw(200, 2)
    sheet = replace(responses.take([0]), codes=np.array([[0] * 3 + [Missing.BLANK] * 27], dtype=np.int8))
    assert fs.fit_curves(responses).model.score(sheet)["index"].item() < 5
    assert fs.fit_curves(responses, blanks="ignore").model.score(sheet)["index"].item() > 50


@pytest.mark.parametrize(("n_persons", "n_items"), [(150, 12), (1_000, 8), (1_000, 12)])
def test_one_misconception_does_not_become_the_score(n_persons, n_items):
    assert lead(*with_a_rule(n_persons, 3, n_items)) > -0.02


def test_a_rule_on_half_of_a_short_test_does_not_turn_the_scale():
    leads = []
    for seed in range(3):
        responses, theta = with_a_rule(1_000, seed, 5)
        leads.append(lead(columns(responses, range(12)), theta))
    assert min(leads) > -0.02


def test_an_unscored_item_has_curves_but_counts_for_nothing(quiz):
    unkeyed = replace(quiz, items=(quiz.items[0], replace(quiz.items[1], key=()), *quiz.items[2:]))
    curves, codes = fs.fit_curves(unkeyed), quiz.codes.copy()
    codes[:, 1] = 3
    assert curves.model.score(replace(unkeyed, codes=codes))["theta"].equals(curves.scores["theta"])
    assert np.diff(curves.probabilities([10, 90]).loc["Q2", "A"]) > 0.2


def test_a_wrong_key_shows_in_a_class_of_60():
    responses, _ = truth("lines", 4, n_items=20).draw(60, 4)
    miskeyed = replace(responses, items=(replace(responses.items[0], key=("C",)), *responses.items[1:]))
    rises = fs.fit_curves(miskeyed).probabilities([10, 90]).loc["Q1"].diff(axis=1)[90]
    assert rises["A"] > 0.3
    assert rises["C"] < 0


@pytest.mark.parametrize(
    ("name", "n_persons", "least"), [("swesat13b", 1_000, 0.02), ("sphere_fci", 60, -0.01)]
)
def test_16_items_predict_the_rest_of_a_real_test(shared, name, n_persons, least):
    """The second holds copied sheets, which the options' own slopes would score."""
    test, leads = (
        fs.read(shared / "data" / name / "responses.csv", key=shared / "data" / name / "key.csv"),
        [],
    )
    for seed in range(4):
        rng = np.random.default_rng(seed)
        items, rows = rng.permutation(test.n_items), rng.permutation(test.n_persons)
        short, unseen = columns(test, items[:16]), rows[n_persons:][:1_000]
        model = fs.fit_curves(short.take(rows[:n_persons])).model
        leads.append(lead(short.take(unseen), columns(test, items[16:]).sum_scores[unseen], model))
    assert np.mean(leads) > least


@pytest.mark.parametrize("method", ["marginal", "nominal", "cycle"])
def test_case_weights_undo_a_biased_sample(method):
    responses, theta = truth("lines", 5, n_items=20).draw(4_000, 5)
    kept = np.flatnonzero((theta > 0) | (np.arange(4_000) % 4 == 0))
    sample = replace(responses.take(kept), case_weights=np.where(theta[kept] > 0, 250.0, 1000.0))
    models = (
        fs.fit_curves(own, method, cycles=5 if method == "cycle" else None).model
        for own in (sample, replace(sample, case_weights=None))
    )
    weighted, plain = (model.weights @ model.expected_score_at(model.nodes) for model in models)
    assert weighted == pytest.approx(responses.sum_scores.mean(), abs=0.25)
    assert plain > weighted + 1.5


def test_unequal_weights_widen_the_bands_and_their_unit_does_not(quiz):
    def width(weights):
        bands = fs.fit_curves(replace(quiz, case_weights=weights)).bands("Q2", 50)
        return (bands["high"] - bands["low"]).iloc[0]

    uneven = np.where(np.arange(quiz.n_persons) % 10 == 1, 20.0, 1.0)
    assert width(np.full(quiz.n_persons, 500.0)) == pytest.approx(width(None), rel=1e-3)
    assert width(uneven) > 1.7 * width(None)


def test_equal_sums_tie_when_the_score_is_drawn_back_to_the_sum():
    responses, _ = with_a_rule(1_000, 3)
    scores = fs.fit_curves(responses).scores
    assert scores["theta"].nunique() == len(np.unique(responses.sum_scores))
