from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from curves.simulated import SHAPES, truth
from scipy.stats import entropy

import foilscope as fs
from foilscope.diagnostics.dependence import _g_squared, holm
from foilscope.responses import Item, Missing


def named(dependence):
    return list(zip(dependence.dependent["item_1"], dependence.dependent["item_2"], strict=True))


@pytest.mark.parametrize("band", [(0, 100), (60, 90)])
def test_entropies_match_a_cross_table(fitted, quiz, band):
    found = fs.item_dependence(fitted, band)
    ranks = 100 * (fitted.scores["index"].rank() - 0.5) / quiz.n_persons
    codes = quiz.codes[ranks.between(*band)]
    table = pd.crosstab(codes[:, 0], codes[:, 4]).to_numpy()
    joint, first, second = entropy(table.ravel()), entropy(table.sum(axis=1)), entropy(table.sum(axis=0))
    assert found.entropy["Q1"] == pytest.approx(first)
    assert found.matrix("joint_entropy").loc["Q5", "Q1"] == pytest.approx(joint)
    assert found.matrix().loc["Q1", ["Q1", "Q5"]].tolist() == pytest.approx([first, first + second - joint])


@pytest.mark.parametrize("shape", SHAPES)
def test_independent_items_are_not_named(shape):
    curves = fs.fit_curves(truth(shape, 21, n_items=20).draw(3_000, 21)[0])
    everyone = fs.item_dependence(curves, level=0.01)
    assert everyone.pairs["mutual_information"].median() > 0.01
    assert named(everyone) == named(fs.item_dependence(curves, (80, 100), level=0.01)) == []


@pytest.mark.parametrize(("n_items", "copied"), [(30, 0.3), (8, 1.0)])
@pytest.mark.parametrize("shape", ["guessing", "ratings"])
def test_a_copied_item_is_named_and_no_other(shape, n_items, copied):
    responses, _ = truth(shape, 22, n_items).draw(2_000, 22)
    rows = np.random.default_rng(0).random(2_000) < copied
    responses.codes[rows, 5] = responses.codes[rows, 2]
    assert named(fs.item_dependence(responses)) == [("Q3", "Q6")]


def test_dependence_is_placed_in_its_band():
    responses, theta = truth("guessing", 23).draw(4_000, 23)
    responses.codes[theta < -1, 1] = responses.codes[theta < -1, 0]
    curves = fs.fit_curves(responses)
    assert named(fs.item_dependence(curves, (0, 20))) == [("Q1", "Q2")]
    assert named(fs.item_dependence(curves, (60, 100))) == []


def test_runs_of_blanks_and_unshared_items_are_no_dependence():
    responses, _ = truth("lines", 24).draw(1_500, 24)
    responses.codes[::6, 24:] = Missing.BLANK
    responses.codes[::2, 0] = responses.codes[1::2, 1] = Missing.NOT_SHOWN
    found = fs.item_dependence(responses, level=0.01)
    assert named(found) == []
    assert found.pairs.loc[0, "people"] == 0
    assert found.pairs.loc[0, ["mutual_information", "p_value"]].isna().all()


def test_copied_sheets_are_blamed_on_the_whole_test():
    responses, _ = truth("lines", 25, n_items=12).draw(600, 25)
    assert fs.item_dependence(responses).notes == ()
    responses.codes[:400] = responses.codes[np.arange(400) % 8]
    assert [note.kind for note in fs.item_dependence(responses).notes] == ["widespread_dependence"]


def test_a_long_table_keeps_the_strongest_pairs(quiz, monkeypatch):
    monkeypatch.setattr("foilscope.diagnostics.dependence._MOST_TABULATED", 5)
    found = fs.item_dependence(quiz)
    assert set(found.tables()["item_pairs"].index) == set(found.pairs["effect"].nlargest(5).index)


def test_holm():
    assert holm(np.array([0.04, 0.01, 0.03, 0.5])) == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_refusals(quiz):
    for settings in ({"band": (80, 20)}, {"band": (0, 101)}, {"level": 5}):
        with pytest.raises(fs.InputError):
            fs.item_dependence(quiz, **settings)
    items = [Item(str(number), tuple("ABCDE")) for number in range(2_500)]
    with pytest.raises(fs.InputError, match="limited to 12,000"):
        fs.item_dependence(fs.Responses.from_codes(np.zeros((3, 2_500)), items))


def test_a_pair_that_few_answered_is_not_tested():
    responses, _ = truth("lines", 26, n_items=12).draw(400, 26)
    responses.codes[15:, 0] = Missing.NOT_SHOWN
    pairs = fs.item_dependence(responses).pairs
    assert pairs["p_value"].isna().tolist() == (pairs["item_1"] == "Q1").tolist()


def test_a_trifling_dependence_is_not_named_however_significant():
    responses, _ = truth("lines", 27, n_items=12).draw(60_000, 27)
    responses.codes[::36, 5] = responses.codes[::36, 2]
    pair = fs.item_dependence(responses).pairs.set_index(["item_1", "item_2"]).loc["Q3", "Q6"]
    assert pair["p_value"] < 0.01
    assert not pair["dependent"]


def test_twins_that_have_captured_the_score_are_still_named():
    responses, _ = truth("ratings", 28, 6).draw(200, 28)
    responses.codes[:, 1:4] = responses.codes[:, :1]
    assert ("Q1", "Q2") in named(fs.item_dependence(responses))


@pytest.mark.parametrize(("n_items", "n_copies", "copied"), [(6, 1, 0.5), (3, 2, 1.0)])
def test_twins_that_pull_the_score_are_named_and_no_other(n_items, n_copies, copied):
    responses, _ = truth("guessing", 28, n_items).draw(8_000, 28)
    rows = np.random.default_rng(0).random(8_000) < copied
    responses.codes[rows, 1 : n_copies + 1] = responses.codes[rows, :1]
    found = fs.item_dependence(responses)
    assert set(named(found)) == set(combinations(responses.item_names[: n_copies + 1], 2))
    assert found.notes == ()


def test_a_few_testlets_in_a_long_test_are_not_blamed_on_the_whole():
    responses, _ = truth("lines", 29, n_items=30).draw(1_000, 29)
    responses.codes[::3, 1::2] = responses.codes[::3, ::2]
    found = fs.item_dependence(responses)
    assert len(found.dependent) > 10
    assert found.notes == ()


def test_pairs_are_tested_under_splines_whatever_curves_are_given():
    responses, _ = truth("guessing", 30, n_items=12).draw(3_000, 30)
    under_lines = fs.item_dependence(fs.fit_curves(responses, "nominal", blanks="ignore")).pairs
    under_splines = fs.item_dependence(fs.fit_curves(responses, blanks="ignore")).pairs
    np.testing.assert_allclose(under_lines["excess"], under_splines["excess"], atol=1e-6)


def test_a_small_class_is_not_refitted_for_twins_that_are_chance(monkeypatch):
    curves = fs.fit_curves(truth("lines", 31).draw(20, 31)[0])
    refits = []
    monkeypatch.setattr(
        "foilscope.diagnostics.dependence.fit_curves", lambda *args, **kwargs: refits.append(args) or curves
    )
    fs.item_dependence(curves)
    assert refits == []


def test_curves_that_miss_the_margins_of_a_table_show_no_dependence():
    observed = np.outer([30.0, 10, 20], [4, 1])[:, :, None]
    _, freedom, g_squared = _g_squared(observed, expected=np.full(observed.shape, 50.0))
    assert (freedom[0], g_squared[0]) == pytest.approx((2, 0), abs=1e-9)
