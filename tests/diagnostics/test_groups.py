from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from simulated_class import flagged, note_kinds, sound_class, with_cells

import foilscope as fs
from foilscope.diagnostics.mantel_haenszel import compare_options, deltas
from foilscope.responses import Missing


def unequal_groups(n_persons, n_items, names=("low", "high")):
    rng = np.random.default_rng(5)
    members = rng.integers(len(names), size=n_persons)
    ability = rng.standard_normal(n_persons) + 1.2 * (members / members.max() - 0.5)
    return sound_class(n_items=n_items, ability=ability), np.array(names)[members]


def lure(responses, who, place):
    """A fifth of these people turn to option B."""
    return with_cells(responses, np.s_[np.flatnonzero(who)[::5], place], 1)


def test_mantel_haenszel_matches_r():
    counts = np.array([[[4, 11], [2, 13]], [[9, 6], [5, 10]], [[12, 3], [8, 7]]])
    _, _, odds_ratio, p_value = compare_options(counts)
    # From mantelhaen.test.
    assert (odds_ratio[0, 0], p_value[0, 0]) == pytest.approx((2.973684211, 0.041991088), rel=1e-4)


def test_a_gap_in_ability_alone_is_no_difference_even_on_a_short_test():
    responses, groups = unequal_groups(20_000, 8)
    diagnosis = fs.diagnose(responses, group=groups)
    assert diagnosis.group_differences["gap"].abs().max() < 0.025
    assert flagged(diagnosis, "group_difference") == []
    assert diagnosis.serious_dif.empty
    # Matching on the observed rest score would have found one.
    rest = (responses.codes[:, 1:] == 0).sum(axis=1)
    counts = np.zeros((8, 2, 4), dtype=int)
    np.add.at(counts, (rest, (groups == "high").astype(int), responses.codes[:, 0]), 1)
    share, others_share, _, _ = compare_options(counts)
    assert share[1, 0] - others_share[1, 0] > 0.05


def test_groups_that_took_different_forms_are_compared_on_the_shared_items():
    responses, groups = unequal_groups(4000, 24)
    responses = with_cells(responses, np.s_[groups == "low", :8], Missing.NOT_SHOWN)
    responses = with_cells(responses, np.s_[groups == "high", 16:], Missing.NOT_SHOWN)
    diagnosis = fs.diagnose(responses, group=groups)
    assert flagged(diagnosis, "group_difference") == []
    compared = diagnosis.group_differences.dropna(subset="gap")["item"].unique()
    deltas = diagnosis.dif.dropna(subset="delta")
    assert (deltas["class"] == "A").all()
    assert list(compared) == list(deltas["item"]) == [f"Q{number}" for number in range(9, 17)]


@pytest.mark.parametrize("names", [("low", "high"), ("low", "middle", "high")])
def test_a_planted_difference_is_named_with_its_group(names):
    responses, groups = unequal_groups(2000, 20, names)
    flags = fs.diagnose(lure(responses, groups == "high", 3), group=groups).flags
    assert set(flags["item"]) == {"Q4"}
    assert "in group high chose option B" in flags.set_index("option").loc["B", "detail"]


def test_cycle_curves_give_the_same_group_flags():
    responses, groups = unequal_groups(800, 15)
    responses = lure(responses, groups == "high", 3)
    diagnosis = fs.diagnose(responses, fs.fit_curves(responses, "cycle", cycles=2), group=groups)
    assert ("Q4", "group_difference", "B") in flagged(diagnosis, "group_difference")


def test_rows_without_a_usable_group_are_left_out():
    groups = ["a"] * 40 + ["b"] * 40 + ["Student 1"] * 5 + [None] * 5 + [""] * 10
    diagnosis = fs.diagnose(sound_class(100, 10), group=groups)
    assert set(diagnosis.group_differences["group"]) == {"a", "b"}
    assert any("20 of 100 rows" in note.message for note in diagnosis.notes)


def test_one_group_is_a_note_and_a_wrong_column_is_refused():
    responses = sound_class(50, 8)
    diagnosis = fs.diagnose(responses, group=["all"] * 50)
    assert "groups_not_compared" in note_kinds(diagnosis)
    assert "group_differences" not in diagnosis.tables()
    with pytest.raises(fs.InputError, match="no person column site"):
        fs.diagnose(responses, group="site")
    with pytest.raises(fs.InputError, match="each of the 50 rows"):
        fs.diagnose(responses, group=["a", "b"])


def counted_delta(right, total, focal):
    """By the definition, one stratum at a time."""
    above = below = 0
    for score in set(total):
        here = total == score
        above += (here & ~focal & right).sum() * (here & focal & ~right).sum() / here.sum()
        below += (here & ~focal & ~right).sum() * (here & focal & right).sum() / here.sum()
    return -2.35 * np.log(above / below)


def test_delta_and_its_interval_match_statsmodels():
    counts = np.array([[[4, 11], [2, 13]], [[9, 6], [5, 10]], [[12, 3], [8, 7]]])[None, :, :, ::-1]
    row = deltas(counts[:, :, 0], counts[:, :, 1]).iloc[0]
    odds_ratios = np.exp(row[["delta", "delta_high", "delta_low"]].to_numpy(float) / -2.35)
    # From StratifiedTable.oddsratio_pooled_confint.
    assert odds_ratios == pytest.approx([2.973684211, 1.1537591, 7.6643365], rel=1e-5)
    assert (row["p_value"], row["class"]) == (pytest.approx(0.041991088), "B")


def test_deltas_on_real_data_equal_a_plain_count(shared):
    folder = shared / "data" / "fims"
    responses = fs.read(folder / "responses.csv", key=folder / "key.csv")
    country = pd.read_csv(folder / "people.csv")["country"].to_numpy()
    diagnosis = fs.diagnose(responses, group=country, reference="2")
    kept = responses.answered
    right = [
        np.append(item.is_key, [False] * 5)[column]
        for item, column in zip(responses.items, responses.codes[kept].T, strict=True)
    ]
    expected = [counted_delta(own, responses.sum_scores[kept], country[kept] == 1) for own in right]
    assert diagnosis.dif["delta"].tolist() == pytest.approx(expected)
    assert diagnosis.serious_dif["item"].tolist() == ["M1PTI22", "M1PTI14", "M1PTI7"]


@pytest.mark.parametrize("forms_differ", [False, True])
def test_an_item_much_harder_for_one_group_is_serious_dif(forms_differ):
    responses, groups = unequal_groups(2000, 20)
    responses = with_cells(responses, np.s_[np.flatnonzero(groups == "high")[::3], 10], 1)
    if forms_differ:
        responses = with_cells(responses, np.s_[groups == "low", :5], Missing.NOT_SHOWN)
    diagnosis = fs.diagnose(responses, group=groups, reference="low")
    assert diagnosis.serious_dif[["item", "group"]].to_numpy().tolist() == [["Q11", "high"]]
    assert "much harder for group high than for group low" in diagnosis.serious_dif["detail"][0]
    assert diagnosis.dif["delta"].isna().sum() == 5 * forms_differ
    assert diagnosis.rewrite["item"][0] == "Q11"


def test_a_reference_must_be_one_of_the_groups():
    with pytest.raises(fs.InputError, match="reference group c is none of those compared: a, b"):
        fs.diagnose(sound_class(50, 8), group=["a", "b"] * 25, reference="c")
    with pytest.raises(fs.InputError, match="needs a column of groups"):
        fs.diagnose(sound_class(50, 8), reference="c")


def test_anchors_that_the_reference_group_did_not_meet_are_still_compared():
    responses, groups = unequal_groups(1500, 15, ("a", "b", "c"))
    responses = with_cells(responses, np.s_[groups == "a", 10:], Missing.NOT_SHOWN)
    table = fs.diagnose(responses, group=groups, reference="a").dif.dropna(subset="delta")
    assert table.groupby("item", sort=False).size().tolist() == [2] * 10 + [1] * 5
    assert (table["reference"] == "a").tolist() == [True] * 20 + [False] * 5


def test_a_difference_that_a_known_misconception_explains_asks_for_no_rewrite():
    responses, groups = unequal_groups(2000, 12)
    wrong = (groups == "high") & (responses.codes[:, 3] > 0)
    responses = with_cells(responses, np.s_[wrong, 3], 1)
    curves = fs.fit_curves(responses)
    assert fs.diagnose(responses, curves, groups).rewrite["reasons"].tolist() == ["group_difference"]
    assert fs.diagnose(responses, curves, groups, together=[{"Q4", "Q9"}]).rewrite.empty


def z_scores(p_values):
    return norm.isf(p_values.to_numpy() / 2)


@pytest.mark.parametrize("forms_differ", [False, True])
@pytest.mark.parametrize(("who_repeats", "design_effect"), [(("low", "high"), 2), (("low",), 4 / 3)])
def test_a_sitting_that_repeats_the_first_adds_no_evidence(who_repeats, design_effect, forms_differ):
    once, groups = unequal_groups(1200, 12)
    once = lure(once, groups == "high", 0)
    if forms_differ:
        once = with_cells(once, np.s_[::2, 11], Missing.NOT_SHOWN)
    rows = np.append(np.arange(1200), np.flatnonzero(np.isin(groups, who_repeats)))
    twice = once.take(rows)
    # With nothing flagged, all three are matched on all items.
    lenient = fs.Thresholds(group_gap=0.9)
    single = fs.diagnose(once, group=groups, thresholds=lenient)
    double = fs.diagnose(twice, group=groups[rows], thresholds=lenient)
    without_ids = fs.Responses.from_codes(twice.codes, twice.items)
    strangers = fs.diagnose(without_ids, group=groups[rows], thresholds=lenient)

    def median_width(diagnosis):
        return (diagnosis.dif["delta_high"] - diagnosis.dif["delta_low"]).median()

    assert median_width(double) == pytest.approx(median_width(single), rel=0.08)
    for table in ("dif", "group_differences"):
        z, overstated = (z_scores(getattr(one, table)["p_value"]).max() for one in (double, strangers))
        assert overstated / z == pytest.approx(np.sqrt(design_effect), rel=0.05)


def test_sittings_that_share_only_their_ability_keep_their_full_weight():
    rng = np.random.default_rng(0)
    ability = np.tile(rng.standard_normal(500), 2)
    groups = np.tile(["a", "b"], 500)
    strangers = lure(sound_class(n_items=20, ability=ability), (groups == "a") & (rng.random(1000) < 0.9), 3)
    twice = replace(strangers, persons=strangers.persons[np.tile(np.arange(500), 2)])
    first, second = (
        z_scores(fs.diagnose(responses, group=groups).group_differences["p_value"])
        for responses in (strangers, twice)
    )
    assert (second <= first + 1e-9).all()
    assert second.max() > 0.93 * first.max()


@pytest.mark.parametrize("threshold", [{"group_gap": 0.5}, {"group_odds": 20}])
def test_a_significant_difference_must_also_be_large(threshold):
    responses, groups = unequal_groups(1200, 12)
    responses = lure(responses, groups == "high", 0)
    table = fs.diagnose(responses, group=groups, thresholds=fs.Thresholds(**threshold)).group_differences
    assert table["p_value"].min() < 1e-5
    assert not table["flagged"].any()


def test_two_groups_are_charged_once_for_each_comparison():
    responses, groups = unequal_groups(1200, 12)
    responses = lure(responses, groups == "high", 0)
    curves = fs.fit_curves(responses)
    p_value = fs.diagnose(responses, curves, groups).group_differences["p_value"].min()
    n_options = 48
    just_enough = fs.Thresholds(group_significance=1.9 * n_options * p_value)
    assert fs.diagnose(responses, curves, groups, just_enough).group_differences["flagged"].any()


def test_class_c_by_chance_among_many_small_groups_is_not_serious():
    groups = np.arange(1200) % 20
    dif = fs.diagnose(sound_class(1200, 30), group=groups).dif
    assert (dif["class"] == "C").any()
    assert not dif["serious"].any()


def test_a_small_group_gets_finite_deltas_no_false_flag_and_no_thin_bands():
    groups = np.where(np.arange(1000) < 120, np.arange(1000) // 12, 10)
    responses = sound_class(ability=np.random.default_rng(0).normal(1, 1, 1000))
    diagnosis = fs.diagnose(responses, group=groups)
    assert np.isfinite(diagnosis.dif["delta"].dropna()).all()
    assert diagnosis.group_bands["people"].min() >= 5
    assert not diagnosis.group_differences["flagged"].any()


def test_a_group_that_only_two_members_represent_on_an_item_is_not_compared_there():
    responses, groups = unequal_groups(400, 12)
    responses = with_cells(responses, np.s_[np.flatnonzero(groups == "low")[2:], 0], Missing.NOT_SHOWN)
    table = fs.diagnose(responses, group=groups).group_differences
    assert set(table["item"][table["gap"].isna()]) == {"Q1"}
