"""Data and settings that trip fits up."""

from dataclasses import replace

import numpy as np
import pytest
from curves.simulated import kinds, truth

import foilscope as fs
from foilscope.errors import ConvergenceWarning
from foilscope.responses import Item, Missing, Responses

methods = pytest.mark.parametrize("method", ["marginal", "cycle", "nominal"])


def use_everything(curves):
    tables = curves.tables()
    assert np.isfinite(tables["curves"].select_dtypes("number")).all(axis=None)
    assert np.isfinite([curves.scope, curves.central_scope, *curves.scope_interval()]).all()
    assert np.isfinite(curves.log_likelihood()).all()
    assert np.isfinite(curves.density("information")).all()
    assert not fs.item_dependence(curves).pairs["dependent"].isna().any()


@methods
@pytest.mark.parametrize("blanks", ["option", "ignore"])
def test_a_small_class_with_everything_wrong(method, blanks):
    responses, _ = truth("lines", 1, n_items=10).draw(30, 1)
    codes, items = responses.codes, list(responses.items)
    codes[:, 0] = 0
    codes[:, [1, 6]] = Missing.NOT_SHOWN
    codes[:, 2] = np.minimum(codes[:, 2], 1)
    codes[4], codes[5, 3] = np.where(codes[4] >= 0, Missing.BLANK, codes[4]), Missing.MULTIPLE
    items[3], items[4] = replace(items[3], key=()), replace(items[4], key=("A", "C"))
    items[6], items[7], codes[:, 7] = Item("Q7", ()), Item("Q8", ("A",), ("A",)), np.minimum(codes[:, 7], 0)
    curves = fs.fit_curves(Responses.from_codes(codes, items), method, blanks)
    use_everything(curves)
    assert curves.converged
    assert {"no_answers", "unanswered_items"} <= set(kinds(curves))
    assert curves.scores["index"].isna().tolist() == [row == 4 for row in range(30)]
    assert curves.probabilities(50).loc["Q2"].isna().all(axis=None)
    assert curves.probabilities(50).loc[("Q1", "A"), 50] > 0.75
    assert curves.item_scopes()["Q1"] < 0.3


@methods
@pytest.mark.parametrize(("n_persons", "n_items"), [(2, 5), (5, 1), (200, 3), (30, 150)])
def test_tiny_shapes(method, n_persons, n_items):
    curves = fs.fit_curves(truth("lines", 2, n_items).draw(n_persons, 2)[0], method)
    use_everything(curves)
    assert curves.converged


@methods
def test_people_who_all_agree(method):
    items = truth("lines", 0, n_items=4).draw(1, 0)[0].items
    curves = fs.fit_curves(Responses.from_codes(np.zeros((40, 4)), items), method)
    use_everything(curves)
    assert curves.central_scope < 0.1


@methods
def test_with_no_key_the_data_orient_the_scale(method):
    responses, theta = truth("lines", 3).draw(1_000, 3)
    curves = fs.fit_curves(
        replace(responses, items=tuple(replace(i, key=()) for i in responses.items)), method
    )
    assert "direction_unknown" in kinds(curves)
    assert np.corrcoef(curves.scores["index"], theta)[0, 1] > 0.85
    assert curves.scores["expected_score"].isna().all()


@pytest.mark.parametrize("method", ["marginal", "nominal"])
def test_order_of_rows_and_options_changes_nothing(method, quiz):
    rows = np.random.default_rng(0).permutation(quiz.n_persons)
    turned = quiz.take(rows).conform([replace(item, options=item.options[::-1]) for item in quiz.items])
    first, second = fs.fit_curves(quiz, method), fs.fit_curves(turned, method)
    assert second.scores["index"].to_numpy() == pytest.approx(first.scores["index"].to_numpy()[rows], abs=0.3)
    assert second.scope == pytest.approx(first.scope, rel=5e-3)


def test_random_answers_are_called_weak(quiz, fitted):
    noise = replace(quiz, codes=np.random.default_rng(0).integers(0, 4, quiz.codes.shape, dtype=np.int8))
    assert "weak_trait" in kinds(fs.fit_curves(noise, fitted.method))
    assert "weak_trait" not in kinds(fitted)


def test_a_wrong_key_leaves_the_curves_alone(quiz):
    miskeyed = replace(quiz, items=(replace(quiz.items[0], key=("C",)), *quiz.items[1:]))
    first, second = (fs.fit_curves(r).probabilities([10, 50, 90]).to_numpy() for r in (quiz, miskeyed))
    assert second == pytest.approx(first, abs=0.02)


def test_the_seed_fixes_the_cycle(quiz):
    first, same, other = (fs.fit_curves(quiz, "cycle", seed=seed, cycles=3) for seed in (1, 1, 2))
    assert first.scores.equals(same.scores)
    assert not first.scores.equals(other.scores)
    from_nominal = fs.fit_curves(quiz, "cycle", start="nominal", cycles=3)
    assert list(from_nominal.history.index) == [1, 2, 3]
    assert from_nominal.history.equals(
        fs.fit_curves(quiz, "cycle", seed=9, start="nominal", cycles=3).history
    )
    assert from_nominal.scores["index"].corr(first.scores["index"]) > 0.8


def test_people_who_ran_out_of_time_do_not_bend_the_curves():
    responses, _ = truth("guessing", 4).draw(3_000, 4)
    responses.codes[::25, 15:] = Missing.BLANK
    counted, ignored = (fs.fit_curves(responses, blanks=blanks) for blanks in ("option", "ignore"))
    theta = np.linspace(-2, 2, 9)
    real = np.exp(counted.model.without_blanks().log_probabilities(theta))
    assert real == pytest.approx(np.exp(ignored.model.log_probabilities(theta)), abs=0.02)
    assert counted.probabilities(50).loc[("Q20", "(blank)"), 50] == pytest.approx(0.04, abs=0.025)


def test_an_option_may_be_called_blank(quiz):
    items = tuple(replace(item, options=("A", "B", "C", "(blank)")) for item in quiz.items)
    assert fs.fit_curves(replace(quiz, items=items), "nominal").probabilities().index.is_unique


def test_a_fit_cut_short_says_so(quiz):
    with pytest.warns(ConvergenceWarning, match="not settled after 2 cycles"):
        curves = fs.fit_curves(quiz, cycles=2)
    assert not curves.converged
    assert "not_converged" in kinds(curves)


def test_more_smoothing_gives_straighter_curves(quiz):
    loose, stiff = (fs.fit_curves(quiz, blanks="ignore", smoothing=weight) for weight in (1, 1e6))
    assert stiff.flexibility < 2 < 3.5 < loose.flexibility


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "kernel"},
        {"blanks": "wrong"},
        {"cycles": 0},
        {"smoothing": -1},
        {"method": "cycle", "smoothing": 1},
        {"start": "nominal"},
    ],
)
def test_bad_settings_are_refused(quiz, settings):
    with pytest.raises(fs.InputError):
        fs.fit_curves(quiz, **settings)


def test_nobody_is_refused(quiz):
    with pytest.raises(fs.InputError, match="at least 2 people"):
        fs.fit_curves(quiz.take(slice(0, 0)))


@methods
def test_reversed_items_of_a_scale_are_pointed_out(method):
    responses, theta = truth("ratings", 5, n_items=12, n_options=5).draw(300, 5)
    assert "undeclared_reversed" not in kinds(fs.fit_curves(responses, method))
    turned = [1, 4, 6, 9]
    responses.codes[:, turned] = 4 - responses.codes[:, turned]
    responses.codes[::9, 2] = Missing.BLANK
    curves = fs.fit_curves(responses, method)
    (message,) = (note.message for note in curves.notes if note.kind == "undeclared_reversed")
    assert ": Q2, Q5, Q7, Q10." in message
    assert np.corrcoef(curves.scores["index"], theta)[0, 1] > 0.85

    items = list(responses.items)
    for place in [*turned, 0]:
        items[place] = replace(items[place], weights=items[place].weights[::-1], reversed=True)
    notes = {
        note.kind: note.message
        for note in fs.fit_curves(replace(responses, items=tuple(items)), method).notes
    }
    assert "undeclared_reversed" not in notes
    assert ": Q1." in notes["wrongly_reversed"]
