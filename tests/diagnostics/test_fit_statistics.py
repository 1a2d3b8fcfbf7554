import numpy as np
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
