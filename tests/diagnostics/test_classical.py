from dataclasses import replace

import numpy as np
import pytest
from simulated_class import note_kinds, sound_class, with_cells, with_item

import foilscope as fs
from foilscope.diagnostics.classical import alpha_interval
from foilscope.responses import Marks, Missing


def textbook_alpha(points):
    n_items = points.shape[1]
    return n_items / (n_items - 1) * (1 - points.var(axis=0).sum() / points.sum(axis=1).var())


def test_figures_equal_the_textbook_formulas():
    responses = with_cells(sound_class(300, 12), np.s_[::7, 3], Missing.BLANK)
    responses = with_item(responses, 5, key=("A", "C"))
    points = (responses.codes == 0).astype(float)
    points[:, 5] += responses.codes[:, 5] == 2
    total, diagnosis = points.sum(axis=1), fs.diagnose(responses)
    assert diagnosis.alpha == pytest.approx(textbook_alpha(points))
    assert diagnosis.sem == pytest.approx(total.std(ddof=1) * np.sqrt(1 - diagnosis.alpha))
    assert diagnosis.alpha_interval[0] < diagnosis.alpha < diagnosis.alpha_interval[1]
    assert diagnosis.score_distribution.to_dict() == dict(
        zip(*np.unique(total, return_counts=True), strict=True)
    )
    for place, (name, row) in enumerate(diagnosis.items.iterrows()):
        rest = total - points[:, place]
        assert row["difficulty"] == pytest.approx(points[:, place].mean())
        assert row["item_rest"] == pytest.approx(np.corrcoef(points[:, place], rest)[0, 1])
        assert row["alpha_if_dropped"] == pytest.approx(textbook_alpha(np.delete(points, place, axis=1)))
        chose_b, option = responses.codes[:, place] == 1, diagnosis.options.loc[name, "B"]
        assert option["item_rest"] == pytest.approx(np.corrcoef(chose_b, rest)[0, 1])
        assert option["upper_share"] == pytest.approx(chose_b[rest >= np.quantile(rest, 0.73)].mean())


def test_model_reliability_is_the_squared_correlation_with_true_ability():
    ability = np.random.default_rng(1).standard_normal(3000)
    responses = sound_class(ability=ability, n_items=15)
    curves = fs.fit_curves(responses)
    truth = np.corrcoef(curves.scores["theta"], ability)[0, 1] ** 2
    assert fs.diagnose(responses, curves).reliability == pytest.approx(truth, abs=0.025)


def test_omitted_not_reached_spoilt_and_not_shown_are_told_apart():
    responses = with_cells(sound_class(100, 6), np.s_[:10, 3:], Missing.BLANK)
    responses = with_cells(responses, np.s_[10:15, 1], Missing.MULTIPLE)
    responses = with_cells(responses, np.s_[50:, 4], Missing.NOT_SHOWN)
    items = fs.diagnose(responses).items
    assert items["shown"].tolist() == [100, 100, 100, 100, 50, 100]
    assert items["omitted"].tolist() == [0, 0, 0, 0.1, 0, 0]
    assert items["not_reached"].tolist() == [0, 0, 0, 0, 0.2, 0.1]
    assert items["spoilt"].tolist() == [0, 0.05, 0, 0, 0, 0]


def test_items_not_shown_are_not_counted_as_wrong():
    whole = sound_class(3000, 30)
    hidden = np.random.default_rng(1).random(whole.codes.shape) < 0.5
    full, half = fs.diagnose(whole), fs.diagnose(with_cells(whole, hidden, Missing.NOT_SHOWN))
    np.testing.assert_allclose(half.items["difficulty"], full.items["difficulty"], atol=0.04)
    assert half.alpha == pytest.approx(full.alpha / (2 - full.alpha), abs=0.015)  # Spearman and Brown
    assert "unequal_forms" in note_kinds(half)


def test_rows_without_answers_do_not_inflate_alpha():
    responses = sound_class(200)
    diagnosis = fs.diagnose(with_cells(responses, np.s_[:20], Missing.BLANK))
    assert diagnosis.alpha == pytest.approx(fs.diagnose(responses.take(np.s_[20:])).alpha)
    assert diagnosis.n_persons == diagnosis.score_distribution.sum() == 180
    assert "no_answers" in note_kinds(diagnosis)


def test_unscored_and_unseen_items_get_no_figures_and_no_flags():
    responses = with_cells(with_item(sound_class(), 0, key=()), np.s_[:, 1], Missing.NOT_SHOWN)
    diagnosis = fs.diagnose(responses, group=np.arange(600) % 2)
    assert diagnosis.items.loc[["Q1", "Q2"], ["difficulty", "item_rest"]].isna().all(axis=None)
    assert diagnosis.options.loc[("Q1", "A"), "item_rest"] > 0.3
    assert diagnosis.alpha == pytest.approx(textbook_alpha(responses.codes[:, 2:] == 0))
    assert diagnosis.flags.empty


def test_no_key_at_all():
    responses = sound_class(200, 10)
    diagnosis = fs.diagnose(
        replace(responses, items=tuple(replace(item, key=()) for item in responses.items))
    )
    assert np.isnan([diagnosis.alpha, diagnosis.mean]).all()
    assert diagnosis.reliability > 0.5
    assert diagnosis.options["share"].groupby("item").sum().to_numpy() == pytest.approx(1)
    assert list(diagnosis.tables()["flags"].columns) == [
        "item",
        "flag",
        "option",
        "detail",
        "action",
        "probability",
    ]
    assert note_kinds(diagnosis) == {"no_key"}
    assert "nan" not in repr(diagnosis)


@pytest.mark.parametrize(("n_persons", "n_items"), [(30, 3), (3, 20), (40, 1)])
def test_tiny_data_say_that_keys_were_not_checked(n_persons, n_items):
    diagnosis = fs.diagnose(sound_class(n_persons, n_items))
    assert "keys_unchecked" in note_kinds(diagnosis)
    assert diagnosis.items["difficulty"].notna().all()


def test_curves_of_other_responses_are_refused():
    with pytest.raises(fs.InputError, match="other responses"):
        fs.diagnose(sound_class(50, 8), fs.fit_curves(sound_class(50, 8, seed=1)))


def test_case_weights_act_as_repeated_rows_but_widen_the_interval():
    responses = with_cells(sound_class(200, 10), np.s_[::9, 3], Missing.BLANK)
    repeats = np.where(responses.sum_scores < 6, 4, 1)
    weighted = fs.diagnose(replace(responses, case_weights=repeats * 2.5))
    repeated = fs.diagnose(responses.take(np.repeat(np.arange(200), repeats)))
    columns = ["difficulty", "item_rest", "alpha_if_dropped", "omitted"]
    np.testing.assert_allclose(weighted.items[columns], repeated.items[columns])
    np.testing.assert_allclose(
        weighted.options[["share", "item_rest"]], repeated.options[["share", "item_rest"]]
    )
    assert (weighted.mean, weighted.alpha) == pytest.approx((repeated.mean, repeated.alpha))
    assert weighted.percentiles.tolist() == repeated.percentiles.tolist()
    assert weighted.score_distribution.sum() == pytest.approx(200)
    kish = repeats.sum() ** 2 / (repeats**2).sum()
    assert weighted.alpha_interval == pytest.approx(alpha_interval(weighted.alpha, kish, 10))


def test_mean_distribution_and_alpha_are_of_the_points_as_graded():
    responses, worth = sound_class(100, 6), np.array([1, 1, 1, 3, 3, 3, 10.0])
    essay = np.random.default_rng(0).binomial(10, (responses.sum_scores + 1) / 8)
    earned = np.column_stack([(responses.codes == 0) * worth[:6], essay])
    marks = Marks(
        (*responses.item_names, "Essay", "Fudge"), np.append(worth, 0), np.pad(earned, ((0, 0), (0, 1)))
    )
    diagnosis = fs.diagnose(replace(responses, marks=marks))
    assert diagnosis.in_points
    assert diagnosis.mean == pytest.approx(earned.sum(axis=1).mean())
    assert diagnosis.score_distribution.index.max() == earned.sum(axis=1).max()
    assert diagnosis.alpha == pytest.approx(textbook_alpha(earned))
    assert diagnosis.items.loc["Q4", "alpha_if_dropped"] == pytest.approx(
        textbook_alpha(np.delete(earned, 3, axis=1))
    )
    assert diagnosis.items["difficulty"].tolist() == pytest.approx((responses.codes == 0).mean(axis=0))


def test_a_table_of_scores_gets_figures_and_no_verdict_on_keys():
    right = sound_class(200, 10).codes == 0
    items = [fs.Item(f"Q{number}", ("0", "1"), ("1",), pooled="0") for number in range(10)]
    diagnosis = fs.diagnose(fs.Responses.from_codes(right, items))
    assert diagnosis.alpha == pytest.approx(textbook_alpha(right))
    assert diagnosis.items["key_probability"].isna().all()
    assert "which wrong answers" in diagnosis.notes[0].message


def test_a_rating_is_measured_on_its_scales_range_whatever_was_chosen():
    rng = np.random.default_rng(0)
    tops = [3, 5, 5, 5, 7, 7]
    items = [
        fs.Item(f"S{n}", tuple("1234567"[:top]), weights=tuple(range(1, top + 1)))
        for n, top in enumerate(tops)
    ]
    codes = rng.integers(tops, size=(300, 6))
    one_scale = fs.diagnose(fs.Responses.from_codes(codes[:20, :4], items[:4], scale=True))
    assert one_scale.items["difficulty"].tolist() == pytest.approx(codes[:20, :4].mean(axis=0) / 4)
    two_scales = fs.diagnose(fs.Responses.from_codes(codes[:, 1:], items[1:], scale=True))
    assert two_scales.items["difficulty"].tolist() == pytest.approx(
        codes[:, 1:].mean(axis=0) / [4, 4, 4, 6, 6]
    )


@pytest.mark.parametrize(("n_persons", "n_short"), [(400, 1), (40, 2)])
def test_a_top_rating_that_nobody_chose_is_still_on_the_scale(n_persons, n_short):
    tops = [4] * n_short + [5] * 3
    items = [
        fs.Item(f"S{n}", tuple("12345"[:top]), weights=(1, 2, 3, 4, 5)[:top]) for n, top in enumerate(tops)
    ]
    codes = np.random.default_rng(0).integers(tops, size=(n_persons, len(tops)))
    diagnosis = fs.diagnose(fs.Responses.from_codes(codes, items, scale=True))
    assert diagnosis.items["difficulty"].tolist() == pytest.approx(codes.mean(axis=0) / 4)


def test_one_item_that_some_did_not_see_is_noted_but_makes_no_other_form():
    diagnosis = fs.diagnose(with_cells(sound_class(200, 12), np.s_[:100, 0], Missing.NOT_SHOWN))
    assert "unequal_forms" in note_kinds(diagnosis)
    assert not diagnosis.forms_differ
