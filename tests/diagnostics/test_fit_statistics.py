import numpy as np
import pytest
from simulated_class import hard_class, sound_class, with_cells

import foilscope as fs
from foilscope.responses import Missing


def test_sound_items_and_people_misfit_at_the_stated_rate():
    found = [fs.diagnose(hard_class(1000, 0, seed, n_items=40)) for seed in range(3)]
    items = np.concatenate([one.items["fit_p"] for one in found])
    persons = np.concatenate([one.person_fit["p_value"] for one in found])
    assert (items < 0.05).mean() < 0.11
    assert 0.35 < (items < 0.5).mean() < 0.65
    assert 0.035 < (persons < 0.05).mean() < 0.06
    assert 0.004 < (persons < 0.01).mean() < 0.015


def test_an_item_that_bends_misfits_straight_lines_by_the_size_of_its_bend():
    rng = np.random.default_rng(3)
    ability = rng.standard_normal(3000)
    choices = np.where(rng.random(3000) < np.where(abs(ability) < 0.7, 0.2, 0.8), 0, rng.integers(1, 4, 3000))
    responses = with_cells(sound_class(ability=ability), np.s_[:, 0], choices)
    diagnosis = fs.diagnose(responses, fs.fit_curves(responses, "nominal"))
    assert diagnosis.items.loc["Q1", "fit_p"] < 1e-10
    assert (
        diagnosis.items["fit_rmsd"].iloc[1:].max()
        < 0.02
        < 0.06
        < diagnosis.items.loc["Q1", "fit_rmsd"]
        < 0.15
    )
    assert "misfit" in diagnosis.rewrite.set_index("item").loc["Q1", "reasons"]


def test_people_who_miss_the_easy_items_and_get_the_hard_ones_misfit():
    responses = hard_class(1000, -1, n_items=30)
    shares = (responses.codes == 0).mean(axis=0)
    hard = shares < np.quantile(shares, 0.7)
    responses = with_cells(responses, np.s_[:3], np.where(hard, 0, 1))
    fit = fs.diagnose(with_cells(responses, np.s_[3, 4:], Missing.BLANK)).person_fit
    assert (fit["p_value"][:3] < 0.01).all()
    assert fit["surprise"][:3].min() > 1.3 > 1.05 > fit["surprise"].mean() > 0.95
    assert fit["answers"].iloc[3] == 4
    assert np.isnan(fit["lz"].iloc[3])


def with_rare_options(n_persons, n_items, seed):
    """Items with ten options, of which six each draw one answer in a hundred."""
    rng = np.random.default_rng(seed)
    codes = sound_class(n_persons, n_items, seed).codes
    codes = np.where(rng.random(codes.shape) < 0.06, rng.integers(4, 10, codes.shape), codes)
    items = [fs.Item(f"Q{number}", tuple("ABCDEFGHIJ"), ("A",)) for number in range(n_items)]
    return fs.Responses.from_codes(codes, items)


@pytest.mark.parametrize("n_persons", [40, 400])
def test_rare_options_leave_the_test_of_item_fit_valid(n_persons):
    items = fs.diagnose(with_rare_options(n_persons, 100, seed=0)).items
    assert items["fit_p"].notna().all()
    assert 0.35 < items["fit_p"].mean() < 0.7
    assert (items["fit_p"] < 0.02).mean() < 0.06


def test_person_fit_keeps_its_level_far_in_the_tail_of_a_short_test():
    p_values = fs.diagnose(with_rare_options(10_000, 10, seed=0)).person_fit["p_value"]
    assert (p_values < 0.001).mean() < 0.002


def test_one_slip_by_an_able_person_makes_no_easy_item_misfit():
    ability = np.random.default_rng(1).normal(1, 1.3, 500)
    items = fs.diagnose(sound_class(n_items=100, seed=1, ability=ability)).items
    assert items["fit_p"].min() > 1e-4


@pytest.mark.parametrize("shift", [-2, 2])
def test_people_far_from_an_earlier_years_mean_misfit_at_the_stated_rate(shift):
    rng = np.random.default_rng(0)
    ability = np.append(rng.normal(0, 1, 2000), rng.normal(shift, 1, 1500))
    both = sound_class(n_items=12, ability=ability - 0.6 * shift)
    this_year = both.take(np.s_[2000:])
    anchored = fs.fit_curves(this_year, anchor=fs.fit_curves(both.take(np.s_[:2000])).model)
    assert 0.041 < (fs.diagnose(this_year, anchored).person_fit["p_value"] < 0.05).mean() < 0.059


def test_rare_options_raise_no_flags_on_small_groups():
    diagnosis = fs.diagnose(with_rare_options(300, 20, seed=0), group=np.arange(300) // 15)
    assert not diagnosis.group_differences["flagged"].any()
