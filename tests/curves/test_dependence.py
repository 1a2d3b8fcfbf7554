import numpy as np
import pandas as pd
import pytest
from curves.simulated import SHAPES, truth
from scipy.stats import entropy

import foilscope as fs
from foilscope.diagnostics.dependence import holm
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
