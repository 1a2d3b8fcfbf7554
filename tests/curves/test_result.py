"""What every method's result must agree on with itself."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import foilscope as fs
from foilscope.curves import CurveModel
from foilscope.responses import Missing

FINE = np.linspace(5, 95, 901)


def test_probability_surprisal_and_entropy_agree(fitted):
    probabilities, surprisals = fitted.probabilities(), fitted.surprisals()
    assert list(probabilities.loc["Q1"].index) == ["A", "B", "C", "D", "(blank)"]
    assert probabilities.groupby("item").sum().to_numpy() == pytest.approx(1)
    assert (5.0**-surprisals).to_numpy() == pytest.approx(probabilities.to_numpy())
    assert fitted.surprisals(unit="2-bits").to_numpy() == pytest.approx(surprisals.to_numpy() * np.log2(5))
    entropy = (probabilities * surprisals).groupby("item", sort=False).sum()
    assert fitted.entropy().to_numpy() == pytest.approx(entropy.to_numpy())


def test_slopes_and_fisher_information_are_derivatives(fitted):
    steps = [39.999, 40.001]
    change = np.diff(fitted.surprisals(steps))[:, 0]
    assert fitted.slopes(40)[40].to_numpy() == pytest.approx(change / 0.002, rel=1e-4)
    along = change / np.diff(fitted.scales(steps)["information"])
    assert fitted.slopes(40, over="information")[40].to_numpy() == pytest.approx(along, rel=0.03)
    fisher = (np.diff(fitted.probabilities(steps))[:, 0] / 0.002) ** 2 / fitted.probabilities(40)[40]
    assert fitted.fisher_information(40)[40].sum() == pytest.approx(fisher.sum(), rel=1e-4)


def test_the_history_ends_without_a_jump_when_blanks_count(quiz):
    history = fs.fit_curves(quiz).history
    assert history.iloc[-1].to_numpy() == pytest.approx(history.iloc[-2].to_numpy(), rel=1e-3)


def test_scopes_add_up_and_integrate_power(fitted):
    assert fitted.scope_between(0, 37) + fitted.scope_between(37, 100) == pytest.approx(
        fitted.scope, rel=1e-4
    )
    assert fitted.history["scope"].iloc[-1] == pytest.approx(fitted.scope)
    assert fitted.scope_between(*fitted.markers["index"][[5, 95]]) == pytest.approx(
        fitted.central_scope, rel=1e-3
    )
    assert fitted.scope_between(unit="2-bits") == pytest.approx(fitted.scope * np.log2(5))
    assert np.trapezoid(fitted.power(FINE), FINE) == pytest.approx(
        fitted.item_scopes(5, 95).to_numpy(), rel=5e-3
    )
    low, high = fitted.scope_interval(central=True)
    assert fitted.scope_interval(0.99, central=True)[0] < low < fitted.central_scope < high


def test_arc_length_is_unchanged_by_a_monotone_change_of_index(fitted):
    for warped in (FINE, 5 + 90 * np.linspace(0, 1, 901) ** 3):
        curve = fitted.surprisals(warped).to_numpy()[fitted.model.chosen]
        length = np.linalg.norm(np.diff(curve), axis=0).sum()
        assert length == pytest.approx(fitted.scope_between(5, 95), rel=2e-3)


def test_scores_lie_on_the_curve(fitted):
    scores = fitted.scores
    scales = fitted.scales(scores["index"])
    assert scores["index"].between(scores["index_low"], scores["index_high"]).all()
    assert scores["information"].to_numpy() == pytest.approx(scales["information"].to_numpy())
    keys = fitted.probabilities(scores["index"][:20]).xs("A", level="option").sum()
    assert scores["expected_score"][:20].to_numpy() == pytest.approx(keys.to_numpy(), abs=0.01)
    assert np.corrcoef(scores["index"], fitted.responses.sum_scores)[0, 1] > 0.75


def test_the_best_index_is_the_global_minimum_where_pulls_balance(fitted):
    inner = np.flatnonzero(fitted.scores["best_index"].between(5, 95))[:15]
    for row in inner.tolist():
        fits, pulls = fitted.fit_function(row, np.linspace(0, 100, 1001)), fitted.pulls(row)["pull"]
        assert fitted.scores["best_fit"].iloc[row] == pytest.approx(fits.min(), abs=2e-3)
        assert abs(pulls.sum()) < 0.04 * pulls.abs().sum()
    assert fitted.fit_function("3").equals(fitted.fit_function(2))


def test_a_score_depends_on_its_own_row_alone(fitted, quiz):
    for rows in (np.random.default_rng(0).permutation(quiz.n_persons), [5], slice(0, 0)):
        expected = fitted.scores.iloc[rows]
        pd.testing.assert_frame_equal(fitted.model.score(quiz.take(rows)), expected, check_exact=True)


def test_a_saved_model_scores_the_same(fitted, quiz):
    file = io.BytesIO()
    np.savez(file, **fitted.model.to_arrays())
    file.seek(0)
    arrays = np.load(file, allow_pickle=False)
    assert CurveModel.from_arrays(arrays, quiz.items).score(quiz).equals(fitted.scores)
    with pytest.raises(fs.InputError, match="do not match"):
        CurveModel.from_arrays(arrays, quiz.items[1:])


def test_likelihoods_of_all_patterns_sum_to_one(fitted, quiz):
    patterns = np.stack(np.meshgrid(*[np.arange(-1, 4)] * 2), axis=-1).reshape(-1, 2)
    two_items = fs.Responses.from_codes(patterns, [quiz.items[4], quiz.items[1]])
    assert np.exp(fitted.log_likelihood(two_items)).sum() == pytest.approx(1)
    with pytest.raises(fs.InputError, match="conform"):
        fitted.model.score(two_items)


def test_a_blank_counts_but_an_item_not_shown_does_not(fitted, quiz):
    codes = np.repeat(quiz.codes[1:2], 4, axis=0)
    codes[:, 0] = [Missing.BLANK, Missing.MULTIPLE, Missing.NOT_SHOWN, Missing.NOT_REACHED]
    blank, spoilt, unseen, unreached = fitted.log_likelihood(fs.Responses.from_codes(codes, quiz.items))
    assert blank == spoilt < unseen - 1
    assert unseen == unreached


def test_binned_points_count_everyone_and_follow_the_curves(fitted, quiz):
    binned = fitted.binned().query("item == 'Q2' and option == 'A'")
    assert binned["people"].sum() == pytest.approx(quiz.n_persons)
    assert (binned["people"] * binned["share"]).sum() == pytest.approx(quiz.counts[1][0])
    gaps = binned["share"].to_numpy() - fitted.probabilities(binned["index"]).loc["Q2", "A"].to_numpy()
    assert np.average(np.abs(gaps), weights=binned["people"]) < 0.07


def test_density_manifold_and_tables(fitted):
    for over in ("index", "information"):
        density = fitted.density(over)
        assert np.trapezoid(density, density.index) == pytest.approx(1)
        assert np.trapezoid(density * density.index, density.index) == pytest.approx(
            fitted.scores[over].mean(), rel=0.02
        )
    assert 0.8 < fitted.variance_explained.sum() <= 1 + 1e-9
    table = fitted.tables()["curves"]
    assert table["probability"].between(table["low"], table["high"]).all()
    assert table.query("item == 'Q3'")["high"].to_numpy() == pytest.approx(
        fitted.bands("Q3", range(0, 101, 5))["high"].to_numpy()
    )
    assert f"Scope {fitted.scope:.1f}" in repr(fitted)


@pytest.mark.parametrize(
    "call",
    [
        lambda c: c.probabilities(101),
        lambda c: c.probabilities(np.nan),
        lambda c: c.surprisals(unit="bytes"),
        lambda c: c.slopes(over="theta"),
        lambda c: c.scope_between(60, 40),
        lambda c: c.bands("Q99"),
        lambda c: c.bands("Q1", level=95),
        lambda c: c.pulls("nobody"),
        lambda c: c.pulls(10**6),
        lambda c: c.log_likelihood(
            replace(c.responses, items=(fs.Item("new", tuple("ABCD")), *c.responses.items[1:]))
        ),
    ],
)
def test_bad_requests_are_refused(fitted, call):
    with pytest.raises(fs.InputError):
        call(fitted)
