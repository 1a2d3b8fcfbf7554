import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import foilscope as fs
from foilscope.misconceptions import MisconceptionModel
from foilscope.simulate import planted
from foilscope.simulate.planted import jaccard


def test_scores_track_the_truth_and_their_errors_are_honest(truth, found, option_sets):
    for name, options in option_sets(found).items():
        holding = truth.holdings[:, np.argmax([jaccard(options, own) for own in truth.sets])]
        assert np.corrcoef(found.scores[name], holding)[0, 1] > 0.55
        assert ((found.scores[name] - holding) / found.score_errors[name]).std() == pytest.approx(1, abs=0.1)


def test_shares_and_prevalence_can_be_counted_by_hand(truth, found, option_sets):
    frame, options = truth.responses.to_frame(), option_sets(found)["M1"]
    share = sum(frame[item] == option for item, option in options) / len({item for item, _ in options})
    row = found.summary.iloc[0]
    assert found.shares["M1"].to_numpy() == pytest.approx(share.to_numpy())
    assert row["prevalence"] == pytest.approx((share >= 0.5).mean())
    assert row["prevalence_low"] < row["prevalence"] < row["prevalence_high"]


def test_without_a_misconception_prevalence_is_what_ability_predicts():
    responses = planted(4000, n_misconceptions=0, seen=0.8).responses
    listed = [(item.name, min(set(item.options) - set(item.key))) for item in responses.items[:4]]
    row = fs.find_misconceptions(responses, known={"none": listed}).summary.iloc[0]
    assert row["prevalence_low"] < row["prevalence_by_chance"] < row["prevalence_high"]


def test_the_excess_is_zero_on_average_at_every_total_score(truth, found):
    totals = truth.responses.sum_scores
    assert found.excess.groupby(pd.qcut(totals, 4, labels=False)).mean().abs().max(axis=None) < 0.025
    assert (found.expected_shares[totals == 30] == 0).all(axis=None)
    assert np.corrcoef(found.expected_shares["M1"], totals)[0, 1] < -0.9


@pytest.mark.parametrize("n_misconceptions", [0, 2])
def test_a_saved_model_scores_each_row_as_the_analysis_did(n_misconceptions):
    responses = planted(600, n_misconceptions=n_misconceptions, seen=0.9).responses
    found, file = fs.find_misconceptions(responses), io.BytesIO()
    np.savez(file, **found.model.to_arrays())
    file.seek(0)
    model = MisconceptionModel.from_arrays(np.load(file, allow_pickle=False), responses.items)
    assert found.person_scores.shape == (600, 5 * n_misconceptions)
    for rows in (np.array([17]), np.arange(600)[::-7]):
        scores = model.score(responses.take(rows))
        pd.testing.assert_frame_equal(scores, found.person_scores.iloc[rows], rtol=1e-12, atol=1e-12)


def test_the_chance_of_holding_is_calibrated(option_sets):
    # One test is too few, since it matters whether each of its sets is fitted as graded or as held outright.
    chances, holds = [], []
    for seed in range(4):
        truth = planted(1500, seed=seed, n_misconceptions=4, sizes=(4, 6), holders=0.25)
        found = fs.find_misconceptions(truth.responses)
        for name, options in option_sets(found).items():
            chances.append(found.holders[name].to_numpy())
            holds.append(truth.holdings[:, np.argmax([jaccard(options, own) for own in truth.sets])] > 0)
    people = pd.DataFrame({"chance": np.concatenate(chances), "holds": np.concatenate(holds)})
    bands = people.groupby(pd.cut(people["chance"], [0, 0.1, 0.3, 0.7, 0.9, 1]), observed=True).mean()
    assert bands["holds"].to_numpy() == pytest.approx(bands["chance"], abs=0.17)
    assert found.summary["holders"].to_numpy() == pytest.approx(found.holders.mean(), abs=1e-5)


def test_few_hold_an_idea_whose_answers_hardly_anyone_gives():
    truth = planted(2000, seed=1, n_misconceptions=1, sizes=(5, 5), strength=(0.9, 0.9), popularity=-3.5)
    found = fs.find_misconceptions(truth.responses, known={"rare": sorted(truth.sets[0])})
    assert 0 < found.summary["holders"][0] < 3 * found.options["chosen"].mean() < 0.15


def test_case_weights_count_in_prevalence_and_widen_its_interval(truth, found, option_sets):
    weights = np.where(found.shares["M1"] >= 0.5, 3.0, 1.0)
    weighted = fs.find_misconceptions(replace(truth.responses, case_weights=weights))
    before, after = found.summary.iloc[0], weighted.summary.iloc[0]
    assert after["prevalence"] == pytest.approx(3 * before["prevalence"] / (1 + 2 * before["prevalence"]))
    assert after["holders"] == pytest.approx(np.average(found.holders["M1"], weights=weights))
    unweighted_width = 2 * 1.96 * np.sqrt(after["prevalence"] * (1 - after["prevalence"]) / 900)
    assert after["prevalence_high"] - after["prevalence_low"] > 1.1 * unweighted_width


def test_arrays_for_other_items_are_refused(truth, found):
    with pytest.raises(fs.InputError, match="do not fit"):
        MisconceptionModel.from_arrays(found.model.to_arrays(), truth.responses.items[:-1])
